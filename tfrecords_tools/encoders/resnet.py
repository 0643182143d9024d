"""timm's ImageNet ResNets, through keras-hub: the last stage's 7 × 7 grid."""

from tfrecords_tools.encoders import weights
from tfrecords_tools.encoders.network import Network


def load(name: str, policy: str = "float32") -> Network:
    model = weights.backbone(f"timm/{name}.a1_in1k", policy)
    return Network(lambda images: model(images, training=False), [v.value for v in model.variables])
