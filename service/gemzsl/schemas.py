"""Result models of the Python and REST APIs. Their descriptions appear in the OpenAPI schema."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from gemzsl._internal.fields import optional_field
from gemzsl.config import Mode


class Point(BaseModel):
    """Pixel coordinates in the full-size image, after its EXIF orientation is applied."""

    x: int
    y: int


class Evidence(Point):
    """One attribute group's contribution to a score, with the peak of its attention map."""

    group: str
    attribute: str = Field(description="The class's highest-valued attribute in this group.")
    value: bool | float | None = optional_field("The value, unless `attribute` implies it.")
    weight: float = Field(description="The score minus the score with this group undescribed.")


class Explanation(BaseModel):
    """The attribute groups that raise and lower a class's score, largest effect first."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    for_: list[Evidence] = Field(alias="for")
    against: list[Evidence]


class Prediction(BaseModel):
    """The score and probability of one candidate class."""

    name: str
    probability: float = Field(description="The calibrated probability among all candidates.")
    score: float = Field(description="The calibrated logit: the input of the softmax.")
    seen: bool = Field(description="Whether the model was trained on images of this class.")
    explanation: Explanation | None = optional_field("Present if `explain` is true.")


class Classification(BaseModel):
    """The classification result for one image."""

    image_id: str | None = Field(description="The id for `GET /gaze`. Null if `keep` is false.")
    model: str
    model_version: str
    mode: Mode
    width: int
    height: int
    predictions: list[Prediction]
    unknown: bool = Field(description="True if the image is outside the model's domain.")
    embedding: list[float] | None = optional_field("Present if `embedding` is true.")


class ClassSummary(BaseModel):
    """The name, status and example count of a class."""

    name: str
    seen: bool
    active: bool = Field(default=True, description="False if this model cannot use the class.")
    reason: str | None = optional_field("Why the class is inactive.")
    examples: int = 0


_INFERRED_TRAITS = "The traits read from `text` and from loose traits, except overruled ones."


class ClassDetail(ClassSummary):
    """A class with its description."""

    attributes: list[float] | dict[str, Any] | None = optional_field("The attribute values.")
    traits: list[str] | None = optional_field("The traits, as registered.")
    text: str | None = optional_field("The text, as registered.")
    inferred_traits: list[str] | None = optional_field(_INFERRED_TRAITS)
    predicted: bool = Field(default=False, description="True if the model estimated `attributes`.")


class Lookalike(BaseModel):
    """A known class that a new one may be confused with."""

    name: str
    seen: bool
    similarity: float = Field(description="The cosine similarity of the two class prototypes.")


class Registration(BaseModel):
    """The result of registering one class."""

    name: str
    seen: bool = False
    status: Literal["created", "replaced", "unchanged", "skipped"]
    inferred_traits: list[str] | None = optional_field(_INFERRED_TRAITS)
    confused_with: list[Lookalike] | None = optional_field("The most similar known classes.")
    helpful_groups: list[str] | None = optional_field(
        "Undescribed groups that would separate them."
    )


class ClassList(BaseModel):
    """A named list of classes."""

    name: str
    classes: list[str]
