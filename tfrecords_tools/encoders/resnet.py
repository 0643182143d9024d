"""timm's ImageNet ResNets, through keras-hub."""

from tfrecords_tools.encoders.network import Network


def load(name: str) -> Network:
    import keras_hub

    model = keras_hub.models.Backbone.from_preset(f"hf://timm/{name}.a1_in1k", dtype="float32")
    return Network(lambda images: model(images, training=False), [w.value for w in model.weights])
