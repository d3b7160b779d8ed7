"""Exports a TorchScript archive without its weights, which stay in safetensors files."""

import copy
import io
import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn


def write_torchscript(module: nn.Module, example_inputs: Mapping[str, Tensor], path: Path) -> None:
    """Trace `module` and save it with empty tensors, which the runtime fills when loading."""
    buffer = io.BytesIO()
    # TorchScript emits deprecation warnings.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        inputs = tuple(example_inputs.values())
        traced = torch.jit.trace(copy.deepcopy(module).eval(), inputs, check_trace=False)
        for tensor in traced.state_dict(keep_vars=True).values():
            tensor.data = tensor.new_empty(0)
        torch.jit.save(traced, buffer)
    # Omit the debug records, which contain local file paths.
    with zipfile.ZipFile(buffer) as source, zipfile.ZipFile(path, "w") as target:
        for member in source.infolist():
            if not member.filename.endswith(".debug_pkl"):
                target.writestr(member, source.read(member))
