"""Writes the weights and graphs of a trained model into a model directory."""

import shutil
from contextlib import ExitStack
from pathlib import Path
from typing import get_args

import torch
from safetensors.torch import save_file
from torch import Tensor

from gemzsl._internal.progress import track_progress
from gemzsl.artifacts.checksums import hash_file
from gemzsl.artifacts.filenames import get_onnx_filename, get_torchscript_filename
from gemzsl.artifacts.manifest import BackboneSource, compute_model_version
from gemzsl.artifacts.model_directory import CODEBOOK_FILE, GRAPH_FILES, WEIGHTS_FILE
from gemzsl.config import Precision
from gemzsl.inference import signatures
from gemzsl_training.context import TrainedModel
from gemzsl_training.engine.step_cache import Tensors
from gemzsl_training.export.onnx import locate_tensors, write_onnx
from gemzsl_training.export.torchscript import write_torchscript
from gemzsl_training.models.vit_backbone import VitBackbone


def get_export_precisions(trained: TrainedModel) -> tuple[Precision, ...]:
    """Return the image graph's precisions: all with a frozen backbone, otherwise only fp32."""
    return get_args(Precision) if trained.pretrained_weights else ("fp32",)


def build_backbone_sources(trained: TrainedModel) -> list[BackboneSource]:
    """Return each frozen backbone's manifest entry: its origin, filename and tensor prefix."""
    pairs = zip(_find_backbones(trained), trained.pretrained_weights, strict=True)
    return [
        BackboneSource(
            repo=pretrained.repo,
            revision=pretrained.revision,
            sha256=hash_file(pretrained.path),
            file=f"backbone{number if number > 1 else ''}.safetensors",
            prefix=f"{module_name}.vit.",
        )
        for number, (module_name, pretrained) in enumerate(pairs, 1)
    ]


def write_graphs(trained: TrainedModel, backbones: list[BackboneSource], directory: Path) -> str:
    """Write the weights, the codebook, the backbones and every graph. Return the model version."""
    image_graph, class_graph = trained.image_graph, trained.class_graph
    weights_path, codebook_path = directory / WEIGHTS_FILE, directory / CODEBOOK_FILE
    backbone_prefixes = tuple(backbone.prefix for backbone in backbones)
    weights = {
        prefix + name: tensor
        for prefix, graph in (("image.", image_graph), ("class.", class_graph))
        for name, tensor in graph.state_dict().items()
        if not name.startswith(backbone_prefixes)
    }
    _save_tensors(weights, weights_path)
    _save_tensors(trained.codebook, codebook_path)

    image_inputs, class_inputs = _create_example_inputs(trained)
    locations = locate_tensors(weights_path, prefix="class.")
    path = directory / get_onnx_filename("class")
    write_onnx(class_graph, class_inputs, signatures.CLASS_OUTPUT_NAMES, path, locations)
    locations = locate_tensors(weights_path, prefix="image.")
    for source, pretrained in zip(backbones, trained.pretrained_weights, strict=True):
        shutil.copyfile(pretrained.path, directory / source.file)
        locations |= locate_tensors(directory / source.file, new_prefix=source.prefix)
    precisions = get_export_precisions(trained)
    for precision in track_progress(precisions, "Exporting", len(precisions)):
        with ExitStack() as stack:
            for backbone in _find_backbones(trained).values():
                stack.enter_context(backbone.use_precision(precision))
            path = directory / get_onnx_filename("image", precision)
            write_onnx(image_graph, image_inputs, signatures.IMAGE_OUTPUT_NAMES, path, locations)
    write_torchscript(image_graph, image_inputs, directory / get_torchscript_filename("image"))
    write_torchscript(class_graph, class_inputs, directory / get_torchscript_filename("class"))
    contents = weights_path.read_bytes(), codebook_path.read_bytes()
    return compute_model_version(trained.calibration, *contents)


def compute_checksums(directory: Path) -> dict[str, str]:
    """Return `Manifest.checksums` for the files that `write_graphs` wrote into `directory`."""
    paths = (directory / name for name in (WEIGHTS_FILE, CODEBOOK_FILE, *GRAPH_FILES))
    return {path.name: hash_file(path) for path in paths if path.is_file()}


def _find_backbones(trained: TrainedModel) -> dict[str, VitBackbone]:
    modules = trained.image_graph.named_modules()
    return {name: module for name, module in modules if isinstance(module, VitBackbone)}


def _save_tensors(tensors: Tensors, path: Path) -> None:
    save_file({name: value.detach().contiguous().clone() for name, value in tensors.items()}, path)
    path.chmod(0o644)


def _create_example_inputs(trained: TrainedModel) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Return tracing inputs for both graphs, with batch size 2: a size of 1 would become static."""
    values = trained.codebook["predicted_attributes"][:2].clone()
    example_means = trained.codebook["prototype"][:2].clone()
    pixels = torch.zeros(2, 3, trained.input_size, trained.input_size, dtype=torch.uint8)
    image_inputs = pixels, torch.full((2, 2), float(trained.input_size)), torch.zeros(2)
    class_inputs = values, torch.ones_like(values), example_means, torch.ones(2)
    return (
        dict(zip(signatures.IMAGE_INPUT_NAMES, image_inputs, strict=True)),
        dict(zip(signatures.CLASS_INPUT_NAMES, class_inputs, strict=True)),
    )
