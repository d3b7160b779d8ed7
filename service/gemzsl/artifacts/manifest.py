"""The schema of `manifest.json`, a model's metadata. Field names are a stored format."""

import hashlib
from typing import Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field

from gemzsl._internal.fields import optional_field
from gemzsl.config import Precision

FORMAT_VERSION = 1
BACKBONE_FILES = r"backbone\d*\.safetensors"

AttributeKind = Literal["proportion", "binary", "categorical", "numeric"]


class _FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True)


class Attribute(_FrozenModel):
    """One element of a class's attribute vector, such as `has_wing_color::black`.

    An attribute with no `value` is a group of its own: a yes or no, a number or a proportion.
    """

    name: str
    group: str
    value: str
    kind: AttributeKind = "proportion"
    unit: str | None = optional_field("A number's unit in the training table.")
    low: float | None = optional_field("A number's lowest value among the seen classes.")
    high: float | None = optional_field("A number's highest value among the seen classes.")


class BackboneSource(_FrozenModel):
    """The hub location and checksum of a frozen backbone's weights.

    `file` is their name in a model directory. The image graph refers to each tensor by `prefix`
    followed by its published name.
    """

    repo: str | None
    revision: str | None
    sha256: str
    file: str = Field(pattern=f"^{BACKBONE_FILES}$")
    prefix: str


class Calibration(_FrozenModel):
    """The seen-class penalty, temperatures and OOD threshold, fitted on validation classes."""

    gamma: float
    gzsl_temperature: float
    zsl_temperature: float
    least_familiarity: float

    def is_out_of_distribution(self, in_distribution_score: float) -> bool:
        """Return whether an image with this score is `unknown`."""
        return bool(in_distribution_score < self.least_familiarity)


class Capabilities(_FrozenModel):
    """The features that the model was trained for."""

    human_gaze: bool
    partial_descriptions: bool
    examples: bool
    unknown: bool


class Manifest(_FrozenModel):
    """A model's metadata. `version` is a digest of its weights and calibration.

    A backbone that was fine-tuned is not in `backbones`, but among the trained weights. `parts`
    names the maps that follow the attribute maps. `ignored_columns` are the training table's
    columns that are not attributes, such as inventory numbers.

    `checksums` maps the name of each file that serving reads to its SHA-256, except for the
    backbones, which have their own. It is empty in a model written by gemzsl 0.1.0.
    """

    format_version: int = FORMAT_VERSION
    name: str
    version: str
    method: str
    terms: str
    input_side: int
    backbones: list[BackboneSource]
    checksums: dict[str, str] = {}
    precisions: tuple[Precision, ...] = get_args(Precision)
    calibration: Calibration
    capabilities: Capabilities
    accuracy: dict[str, Any] | None = None
    recipe: dict[str, Any]
    attributes: list[Attribute]
    parts: list[str] = []
    ignored_columns: list[str] = []
    seen_classes: list[str]


def compute_model_version(calibration: Calibration, weights: bytes, codebook: bytes) -> str:
    """Return `Manifest.version` for a trained model, from the content of its two tensor files."""
    digest = hashlib.sha256(calibration.model_dump_json().encode())
    digest.update(weights)
    digest.update(codebook)
    return digest.hexdigest()[:12]
