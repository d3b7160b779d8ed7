"""Recipe sections of the methods that fine-tune a backbone, as the papers do."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from gemzsl_training.config.recipe import ConfigSection, CrossValidationConfig, Recipe

TrainingPrecision = Literal["auto", "fp32", "bf16", "fp16"]


class FinetuneBackboneConfig(ConfigSection):
    """`[backbone]`: a timm or torchvision model, and its image preprocessing."""

    name: str = Field(pattern=r"^(timm|torchvision)/.+")
    weights: str
    options: dict[str, bool | int | float | str | list[int]] = Field(default_factory=dict)
    side: PositiveInt
    input_side: PositiveInt
    least_crop: float = Field(gt=0, le=1)
    frozen_through: str
    cached: bool


class FinetuneConfig(ConfigSection):
    """`[train]`: the optimization hyperparameters."""

    epochs: PositiveInt
    batch: PositiveInt
    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat
    precision: TrainingPrecision


class HoldOutConfig(CrossValidationConfig):
    """`[validation]` with fine-tuning: only the first `runs` folds are trained."""

    runs: PositiveInt

    @model_validator(mode="after")
    def _validate_runs(self) -> Self:
        if self.runs > self.folds:
            raise ValueError(f"runs must be at most folds={self.folds}, got {self.runs}")
        return self


class PaperConfig(Recipe):
    """A recipe that fine-tunes its backbone. Without `export`, it is only evaluated.

    `dataset` names its benchmark, and is ignored if DATA is a custom dataset directory.
    """

    dataset: str
    export: bool
    backbone: FinetuneBackboneConfig
    train: FinetuneConfig
    validation: HoldOutConfig

    @property
    def is_exported(self) -> bool:
        """Whether the run writes a model, or only reports metrics."""
        return self.export
