"""Opens a model directory and reads its files with checksum verification."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

from safetensors import SafetensorError
from safetensors.numpy import load

from gemzsl._internal.atomic_write import write_atomically
from gemzsl._internal.types import FloatArray
from gemzsl.artifacts.checksums import FileVersion, hash_bytes, hash_json, read_file
from gemzsl.artifacts.filenames import get_onnx_filename, get_torchscript_filename
from gemzsl.artifacts.hub import fetch_backbone
from gemzsl.artifacts.manifest import (
    BACKBONE_FILES,
    FORMAT_VERSION,
    Manifest,
    compute_model_version,
)
from gemzsl.config import Precision
from gemzsl.errors import ErrorCode, InvalidInputError, UnavailableError

MANIFEST_FILE = "manifest.json"
WEIGHTS_FILE = "weights.safetensors"
CODEBOOK_FILE = "codebook.safetensors"
CARD_FILE = "README.md"
TORCHSCRIPT_FILES = (get_torchscript_filename("class"), get_torchscript_filename("image"))
GRAPH_FILES = (
    get_onnx_filename("class"),
    *(get_onnx_filename("image", precision) for precision in get_args(Precision)),
    *TORCHSCRIPT_FILES,
)

# gemzsl 0.1.0 wrote report.html into the model directory.
_MODEL_FILES = {MANIFEST_FILE, CARD_FILE, CODEBOOK_FILE, WEIGHTS_FILE, *GRAPH_FILES, "report.html"}
_PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
# A wheel holds the shipped models inside the package; a checkout holds them at its root.
_SHIPPED_MODELS_DIRECTORY = (
    _PACKAGE_DIRECTORY / "models"
    if (_PACKAGE_DIRECTORY / "models").is_dir()
    else _PACKAGE_DIRECTORY.parents[1] / "models"
)


@dataclass(frozen=True)
class ModelDirectory:
    """A directory with a manifest, the graphs and their weights.

    Every read returns content that belongs to `manifest`, or raises, whatever has happened to the
    directory since it was opened.
    """

    path: Path
    manifest: Manifest
    _verified: dict[str, FileVersion] = field(default_factory=dict, init=False, compare=False)

    @classmethod
    def open(cls, model: str | Path) -> ModelDirectory:
        """Open a directory, or a shipped model by name, and read its manifest."""
        shipped = {
            path.parent.name: path.parent
            for path in _SHIPPED_MODELS_DIRECTORY.glob(f"*/{MANIFEST_FILE}")
        }
        path = Path(model).expanduser()
        if not (path / MANIFEST_FILE).is_file():
            if str(model) not in shipped:
                detail = (
                    f"There is no model at {model}. Expected a directory with {MANIFEST_FILE}, "
                    f"or a shipped model's name: {', '.join(sorted(shipped))}."
                )
                raise UnavailableError(ErrorCode.MODEL_NOT_FOUND, detail)
            path = shipped[str(model)]
        path = path.resolve()
        return cls(path, _read_manifest(path / MANIFEST_FILE))

    @property
    def weight_files(self) -> list[str]:
        """The names of the files that hold the graphs' tensors."""
        return [WEIGHTS_FILE, *(source.file for source in self.manifest.backbones)]

    def has_file(self, name: str) -> bool:
        """Return whether the directory contains the file `name`."""
        return (self.path / name).is_file()

    def get_file_path(self, name: str) -> Path:
        """Return the path of the file `name`. Raise `UnavailableError` if it is missing."""
        if not self.has_file(name):
            detail = f"The model at {self.path} has no {name}. Export it for this runtime."
            raise UnavailableError(ErrorCode.MODEL_INCOMPLETE, detail)
        return self.path / name

    def read_file(self, name: str) -> bytes:
        """Return a file's verified content. A backbone that the directory lacks is downloaded.

        Only the first read hashes the file. A later one requires the same `FileVersion`.
        """
        try:
            if expected_version := self._verified.get(name):
                content, version = read_file(expected_version.path)
                if version != expected_version:
                    raise build_load_error(version.path, "it changed after the model was opened")
            else:
                content, self._verified[name] = self._read_and_verify(name)
        except OSError as error:
            raise build_load_error(self.path / name, error) from error
        return content

    def read_weights(self) -> dict[str, bytes]:
        """Return the verified content of each of `weight_files`."""
        return {name: self.read_file(name) for name in self.weight_files}

    def select_precision(self, requested: Precision | None, preferred: Precision) -> Precision:
        """Return `requested`, or else `preferred` if it was exported, or else fp32."""
        exported = self.manifest.precisions
        if requested not in (None, *exported):
            detail = (
                f"The model {self.manifest.name} runs in {', '.join(exported)}, not {requested}."
            )
            raise InvalidInputError(ErrorCode.INVALID_OPTION, detail)
        return requested or (preferred if preferred in exported else "fp32")

    def read_codebook(self) -> dict[str, FloatArray]:
        """Read the seen classes' prototypes, biases, map weights and predicted attributes."""
        try:
            return load(self.read_file(CODEBOOK_FILE))
        except SafetensorError as error:
            raise build_load_error(self.path / CODEBOOK_FILE, error) from error

    def write_manifest(self) -> None:
        """Save the manifest with its own checksum. A directory without one is not a model."""
        checksum = _hash_manifest(json.loads(self.manifest.model_dump_json()))
        checksums = self.manifest.checksums | {MANIFEST_FILE: checksum}
        text = self.manifest.model_copy(update={"checksums": checksums}).model_dump_json(indent=1)
        with write_atomically(self.path / MANIFEST_FILE) as temporary_path:
            temporary_path.write_bytes(f"{text}\n".encode())

    def _read_and_verify(self, name: str) -> tuple[bytes, FileVersion]:
        manifest = self.manifest
        backbone = next((source for source in manifest.backbones if source.file == name), None)
        if backbone and backbone.repo and not self.has_file(name):
            return fetch_backbone(backbone)
        content, version = read_file(self.get_file_path(name))
        if expected := backbone.sha256 if backbone else manifest.checksums.get(name):
            if hash_bytes(content) != expected:
                raise build_load_error(
                    version.path, f"it does not match its checksum in {MANIFEST_FILE}"
                )
        elif manifest.checksums.keys() - {MANIFEST_FILE}:
            raise build_load_error(version.path, f"{MANIFEST_FILE} has no checksum for it")
        # Without checksums, `version` covers the weights and the codebook, unless it was derived
        # from another version by `gemzsl calibrate`, which also clears `accuracy`.
        elif name == WEIGHTS_FILE and manifest.accuracy is not None:
            codebook = self.read_file(CODEBOOK_FILE)
            if compute_model_version(manifest.calibration, content, codebook) != manifest.version:
                cause = f"it, {CODEBOOK_FILE} or the calibration does not match the model version"
                raise build_load_error(version.path, cause)
        return content, version


def is_model_file(name: str) -> bool:
    """Return whether `name` is a file that gemzsl writes into a model directory."""
    return name in _MODEL_FILES or re.fullmatch(BACKBONE_FILES, name) is not None


def build_load_error(path: Path, error: Exception | str) -> UnavailableError:
    """Build the error for a model file that cannot be loaded."""
    cause = " ".join(str(error).split())[:300]
    return UnavailableError(
        ErrorCode.MODEL_DAMAGED, f"Cannot load {path} ({cause}). Copy the model again."
    )


def _read_manifest(path: Path) -> Manifest:
    try:
        fields = json.loads(path.read_bytes())
        if fields["format_version"] > FORMAT_VERSION:
            detail = (
                f"The model at {path.parent} has format {fields['format_version']}, and this "
                f"gemzsl reads up to {FORMAT_VERSION}. Upgrade gemzsl."
            )
            raise UnavailableError(ErrorCode.MODEL_TOO_NEW, detail)
        manifest = Manifest.model_validate(fields)
    except (ValueError, KeyError, TypeError) as error:
        raise build_load_error(path, error) from error
    if manifest.checksums and manifest.checksums.get(MANIFEST_FILE) != _hash_manifest(fields):
        raise build_load_error(path, "it does not match its checksum")
    return manifest


def _hash_manifest(fields: dict[str, Any]) -> str:
    """Hash a manifest's JSON values, excluding the entry that stores this hash."""
    checksums = {
        name: value for name, value in fields["checksums"].items() if name != MANIFEST_FILE
    }
    return hash_json(fields | {"checksums": checksums})
