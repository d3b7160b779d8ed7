"""Zero-shot image recognition: classify images into classes described only by attributes."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from gemzsl.errors import GemzslError

if TYPE_CHECKING:
    from gemzsl.describing import Describer
    from gemzsl.recognizer import Recognizer

# ONNX Runtime and huggingface_hub read these variables when they are first imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

__version__ = "0.1.0"
__all__ = ["Describer", "GemzslError", "Recognizer", "__version__"]

_LAZY_EXPORTS = {"Describer": "gemzsl.describing", "Recognizer": "gemzsl.recognizer"}


def __getattr__(name: str) -> Any:
    """Import `Describer` and `Recognizer` on first use, which keeps `gemzsl --help` fast."""
    if name in _LAZY_EXPORTS:
        return getattr(import_module(_LAZY_EXPORTS[name]), name)
    raise AttributeError(f"module 'gemzsl' has no attribute {name!r}")
