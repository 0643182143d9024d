"""The decoder's parts, as ordinary Keras layers. Equation numbers are the VRCDA paper's.

Shapes: B images, S captions or beams an image, R regions, T steps, D width, V vocabulary.
Masks are boolean, and true means real.
"""

from tfrecords_tools import keras_setup
from vrcda_tf.layers.attention import AdditiveAttention
from vrcda_tf.layers.context import ContextCell
from vrcda_tf.layers.linear import Linear
from vrcda_tf.layers.lstm import LSTMCell
from vrcda_tf.layers.onlstm import ONLSTMCell, cumax
from vrcda_tf.layers.relevance import RelevanceAttention
from vrcda_tf.layers.transformer import TransformerBlock
from vrcda_tf.layers.updown import UpDownCell
from vrcda_tf.layers.visual import VisualAttention

__all__ = [
    "AdditiveAttention",
    "ContextCell",
    "LSTMCell",
    "Linear",
    "ONLSTMCell",
    "RelevanceAttention",
    "TransformerBlock",
    "UpDownCell",
    "VisualAttention",
    "cumax",
]

keras_setup.require_tensorflow()
