"""timm's ImageNet ResNets, through keras-hub: the last stage's grid, with a cell for each 32 pixels."""

from tfrecords_tools.encoders import weights
from tfrecords_tools.encoders.network import Network


def load(name: str, size: int, policy: str = "float32") -> Network:
    model = weights.backbone(f"timm/{name}.a1_in1k", policy)
    return Network(model, lambda images: model(images, training=False), (size, size))
