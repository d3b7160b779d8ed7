"""The TorchScript backend. An archive contains code, so it is loaded only on request."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load

from gemzsl.artifacts.filenames import get_torchscript_filename
from gemzsl.artifacts.model_directory import WEIGHTS_FILE, ModelDirectory, build_load_error
from gemzsl.config import Device, Precision, RuntimeName
from gemzsl.errors import ErrorCode, UnavailableError
from gemzsl.inference.signatures import Arrays


class TorchScriptRuntime:
    """Runs the graphs in float32: the image graph on the chosen device, the other on the CPU."""

    name: RuntimeName = "torchscript"
    precision: Precision = "fp32"

    def __init__(self, model: ModelDirectory, device: Device) -> None:
        self.device = select_torch_device(device).type
        self._image_module = load_archive(model, get_torchscript_filename("image")).to(self.device)
        self._class_module = load_archive(model, get_torchscript_filename("class"))

    def run_image(self, inputs: Arrays, use_all_cores: bool = False) -> Arrays:
        """Run the image graph."""
        return _run_module(self._image_module, inputs, self.device)

    def open_multithreaded_session(self) -> None:
        """Do nothing: PyTorch spreads every call over all cores."""

    def run_class(self, inputs: Arrays) -> Arrays:
        """Run the class graph."""
        return _run_module(self._class_module, inputs, "cpu")


def select_torch_device(device: Device) -> torch.device:
    """Resolve `device`. Raise `UnavailableError` if it is "cuda" and no GPU works."""
    cuda = device != "cpu" and torch.cuda.is_available()
    if device == "cuda" and not cuda:
        detail = "PyTorch finds no working CUDA GPU here. Use --device cpu to run without it."
        raise UnavailableError(ErrorCode.NO_CUDA, detail)
    return torch.device("cuda" if cuda else "cpu")


@contextmanager
def suppress_jit_warnings() -> Iterator[None]:
    """Silence PyTorch's notice that TorchScript is deprecated, which a user cannot act on."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*torch.jit.*")
        yield


def load_archive(model: ModelDirectory, file_name: str) -> Any:
    """Load an archive, and fill its empty tensors from the safetensors files."""
    try:
        with suppress_jit_warnings():
            module = torch.jit.load(io.BytesIO(model.read_file(file_name)), map_location="cpu")
    except RuntimeError as error:
        raise build_load_error(model.path / file_name, error) from error
    empty = {
        name: tensor
        for name, tensor in module.state_dict(keep_vars=True).items()
        if not tensor.numel()
    }
    tensors = load(model.read_file(WEIGHTS_FILE)) if empty else {}
    for source in model.manifest.backbones:
        if any(name.startswith(source.prefix) for name in empty):
            published = load(model.read_file(source.file))
            tensors |= {
                f"image.{source.prefix}{name}": tensor for name, tensor in published.items()
            }
    for name, tensor in empty.items():
        tensor.data = tensors[f"{Path(file_name).stem}.{name}"]
    return module.eval()


def _run_module(module: Any, inputs: Arrays, device: str) -> Arrays:
    # The profiling executor would recompile during the first requests of each batch size.
    with torch.inference_mode(), torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
        outputs = module(*(torch.from_numpy(array).to(device) for array in inputs))
    return [output.cpu().numpy() for output in outputs]
