"""Exports a self-contained copy of a model, with its backbones, for offline use."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from gemzsl.artifacts.checksums import hash_bytes, hash_file
from gemzsl.artifacts.filenames import get_onnx_filename
from gemzsl.artifacts.model_directory import (
    CARD_FILE,
    CODEBOOK_FILE,
    TORCHSCRIPT_FILES,
    ModelDirectory,
)
from gemzsl.artifacts.output_directory import stage_model_directory
from gemzsl.config import RuntimeName
from gemzsl.inference.engine import require_torch


def copy_model_files(
    model: ModelDirectory, names: Iterable[str], directory: Path
) -> dict[str, str]:
    """Copy verified files into `directory`. Return their entries for `Manifest.checksums`."""
    backbone_names, checksums = {source.file for source in model.manifest.backbones}, {}
    for name in names:
        content = model.read_file(name)
        (directory / name).write_bytes(content)
        if name not in backbone_names:
            checksums[name] = model.manifest.checksums.get(name) or hash_bytes(content)
    return checksums


def export_model(
    model: ModelDirectory, output: Path, output_format: RuntimeName, *, overwrite: bool = False
) -> None:
    """Write the graphs of `output_format` to `output`, in a form that opens without gemzsl."""
    with stage_model_directory(output, overwrite=overwrite, source=model) as staging:
        if (model.path / CARD_FILE).is_file():
            shutil.copyfile(model.path / CARD_FILE, staging / CARD_FILE)
        checksums = copy_model_files(model, [CODEBOOK_FILE], staging)
        if output_format == "onnx":
            images = (
                get_onnx_filename("image", precision) for precision in model.manifest.precisions
            )
            names = get_onnx_filename("class"), *images, *model.weight_files
            checksums |= copy_model_files(model, names, staging)
        else:
            require_torch()
            from gemzsl.inference.backends.torchscript import load_archive, suppress_jit_warnings

            for name in TORCHSCRIPT_FILES:
                with suppress_jit_warnings():
                    load_archive(model, name).save(str(staging / name))
                checksums[name] = hash_file(staging / name)
        manifest = model.manifest.model_copy(update={"checksums": checksums})
        ModelDirectory(staging, manifest).write_manifest()
