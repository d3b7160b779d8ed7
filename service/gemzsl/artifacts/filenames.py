"""The names of the graph files in a model directory."""

from typing import Literal

from gemzsl.config import Precision


def get_onnx_filename(graph: Literal["image", "class"], precision: Precision = "fp32") -> str:
    """Return the name of a graph's ONNX file."""
    return f"{graph}.onnx" if precision == "fp32" else f"{graph}.{precision}.onnx"


def get_torchscript_filename(graph: Literal["image", "class"]) -> str:
    """Return the name of a graph's TorchScript file."""
    return f"{graph}.pt"
