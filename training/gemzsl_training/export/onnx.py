"""Exports an ONNX graph whose weights are external data in safetensors files.

ONNX external data is a byte range of any file, so a safetensors file works unmodified. Any ONNX
tool can open the graph, and the backbone's published file needs no second copy in the model.
"""

import json
import logging
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import onnx_ir as ir
import torch
from onnxscript import optimizer
from torch import Tensor, nn

_OPSET_VERSION = 20


class TensorLocation(NamedTuple):
    """The byte range of a tensor in a file of the model directory."""

    filename: str
    offset: int
    length: int


def locate_tensors(path: Path, prefix: str = "", new_prefix: str = "") -> dict[str, TensorLocation]:
    """Locate the tensors named `prefix...` in a safetensors file, keyed `new_prefix...`."""
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data_offset = file.tell()
    header.pop("__metadata__", None)
    locations = {}
    for name, entry in header.items():
        if name.startswith(prefix):
            start, end = entry["data_offsets"]
            new_name = new_prefix + name.removeprefix(prefix)
            locations[new_name] = TensorLocation(path.name, data_offset + start, end - start)
    return locations


def write_onnx(
    module: nn.Module,
    example_inputs: Mapping[str, Tensor],
    output_names: Sequence[str],
    path: Path,
    external_tensors: Mapping[str, TensorLocation],
) -> None:
    """Export `module` with a dynamic batch size. `example_inputs` must have a batch size above 1.

    Weights in `external_tensors` are written as references, and the others are embedded.
    """
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    # The exporter warns about its own internals.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            module.eval(),
            tuple(example_inputs.values()),
            input_names=list(example_inputs),
            output_names=list(output_names),
            dynamic_shapes=[{0: "batch"}] * len(example_inputs),
            opset_version=_OPSET_VERSION,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    graph = program.model.graph
    # Optimize with the external weights as graph inputs, so that constant folding embeds none.
    names = [name for name in external_tensors if name in graph.initializers]
    weights = {name: graph.initializers.pop(name) for name in names}
    for value in weights.values():
        value.const_value = None
        graph.inputs.append(value)
    optimizer.optimize(program.model)
    for name, value in weights.items():
        graph.inputs.remove(value)
        if value.uses():
            assert value.dtype is not None
            assert value.shape is not None
            value.const_value = ir.ExternalTensor(
                *external_tensors[name], value.dtype, shape=value.shape, name=name
            )
            graph.register_initializer(value)
    _strip_metadata(graph)
    path.write_bytes(ir.to_proto(program.model).SerializeToString())


def _strip_metadata(graph: ir.Graph) -> None:
    """Remove the exporter's metadata, which contains local file paths."""
    graph.metadata_props.clear()
    for value in (*graph.inputs, *graph.initializers.values()):
        value.metadata_props.clear()
    for node in graph:
        node.metadata_props.clear()
        for value in node.outputs:
            value.metadata_props.clear()
