"""Recipe sections of the two-stage encoder. `recipes/_sight.toml` documents each key."""

from typing import Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from gemzsl_training.config.recipe import (
    ConfigSection,
    CrossValidationConfig,
    OptimizerConfig,
    Recipe,
)


class BackboneConfig(ConfigSection):
    """`[backbone]`: a timm DINOv2 with registers. An empty `repo` gives random weights."""

    architecture: str
    repo: str
    revision: str
    options: dict[str, int | float] = Field(default_factory=dict)
    input_side: PositiveInt
    sample_photos: PositiveInt


class CoarsePassConfig(OptimizerConfig):
    """`[glance]`: the low-resolution pass over the full image, and its gaze head."""

    side: PositiveInt
    blocks: PositiveInt
    width: PositiveInt
    dropout: float = Field(ge=0, lt=1)
    taught_photos: PositiveInt
    focus: PositiveFloat


class CropConfig(ConfigSection):
    """`[look]`: the crop pass. After `prune_after[i]` blocks, `keep[i]` patch tokens remain."""

    side: PositiveInt
    crop: Literal["auto", "always", "never"]
    reach: PositiveFloat
    least_reach: PositiveFloat
    prune_after: list[PositiveInt]
    keep: list[PositiveInt]

    @model_validator(mode="after")
    def _validate_pruning_stages(self) -> Self:
        if len(self.keep) != len(self.prune_after) or self.keep != sorted(self.keep)[::-1]:
            raise ValueError(
                f"keep must have one count for each of prune_after={self.prune_after}, "
                f"in descending order, got {self.keep}"
            )
        if self.prune_after != sorted(set(self.prune_after)):
            raise ValueError(f"prune_after must be strictly increasing, got {self.prune_after}")
        return self


class TransitionConfig(OptimizerConfig):
    """`[transition]`: GEM-ZSL's attention transition, which refines the coarse gaze."""

    width: PositiveInt


class ValidationConfig(CrossValidationConfig):
    """`[validation]` on a frozen backbone: the folds use a subset of `photos` images."""

    photos: PositiveInt


class BranchConfig(ConfigSection):
    """`[further.NAME]`: an additional crop branch, with its own backbone and heads."""

    backbone: BackboneConfig
    look: CropConfig
    mirror: bool


class EncoderConfig(Recipe):
    """A recipe on a frozen backbone. These sections determine the cached features."""

    backbone: BackboneConfig
    glance: CoarsePassConfig
    look: CropConfig
    validation: ValidationConfig
