"""The decoder interface and registry, and one module for each decoder family.

The names here load on first use, so that the settings can be read without TensorFlow. Importing any of them
registers all the built-in models with Keras, which `keras.saving.load_model` needs.
"""

import pkgutil
from typing import Any

_MODULES = {
    "Captioner": "captioner",
    "ModelConfig": "config",
    "SoftAttentionCaptioner": "soft_attention",
    "TransformerCaptioner": "transformer",
    "UpDownCaptioner": "updown",
}
__all__ = ["Captioner", "ModelConfig", "SoftAttentionCaptioner", "TransformerCaptioner", "UpDownCaptioner"]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    classes = {key: pkgutil.resolve_name(f"{__name__}.{module}:{key}") for key, module in _MODULES.items()}
    return classes[name]
