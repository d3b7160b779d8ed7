"""The config of VSE. `recipes/vse-paper-cub.toml` and `recipes/vse.toml` document each key."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from gemzsl_training.config.encoder import EncoderConfig
from gemzsl_training.config.finetune import FinetuneBackboneConfig, FinetuneConfig, PaperConfig
from gemzsl_training.config.recipe import ConfigSection, OptimizerConfig


class PartTrainingConfig(FinetuneConfig):
    """`[train]`: step 2 of each epoch. A small dataset is repeated to reach `least_steps`."""

    least_steps: NonNegativeInt


class PartsConfig(ConfigSection):
    """`[parts]`: the multi-attention parts, and step 1 of each epoch."""

    count: int = Field(ge=2)
    diversity: NonNegativeFloat
    margin: NonNegativeFloat
    learning_rate: PositiveFloat


class MixtureConfig(ConfigSection):
    """`[mixture]`: the Gaussian mixture of each part, whose components the paper calls types."""

    types: int = Field(ge=2)
    steps: PositiveInt
    temperature: PositiveFloat


class MappingConfig(OptimizerConfig):
    """`[mapping]` and `[devise]`: a mapping into the class vector space, trained with Eq. 11."""

    shrinkage: float = Field(gt=0, le=1)
    hidden: NonNegativeInt
    cosine: bool
    margin: PositiveFloat


class OracleConfig(ConfigSection):
    """`[oracle]`: the visual oracle, a part model like the learner's on another backbone."""

    epochs: PositiveInt
    temperature: PositiveFloat
    backbone: FinetuneBackboneConfig


class VisualSupervisionConfig(ConfigSection):
    """`[visual]`: training with Eq. 12, after the learner's parts are aligned with the oracle's."""

    epochs: PositiveInt
    weight: PositiveFloat
    learning_rate: PositiveFloat


class AdapterConfig(ConfigSection):
    """`[adapter]`: the trainable layer on top of a frozen backbone."""

    channels: PositiveInt
    dropout: float = Field(ge=0, lt=1)
    context: NonNegativeFloat


class VsePaperConfig(PaperConfig):
    """A recipe with `method = "vse-paper"`: VSE as published, or one of its baselines."""

    learner: Literal["vse", "devise"]
    supervision: Literal["semantic", "structured", "flat"]
    train: PartTrainingConfig
    parts: PartsConfig
    mixture: MixtureConfig
    mapping: MappingConfig
    oracle: OracleConfig
    visual: VisualSupervisionConfig
    devise: MappingConfig

    @property
    def is_exported(self) -> bool:
        """Whether to export. Never for the oracle (needs labeled images) or DeViSE (no maps)."""
        return self.export and (self.learner, self.supervision) == ("vse", "semantic")


class VseConfig(EncoderConfig):
    """A recipe with `method = "vse"`: VSE on the default recipe's frozen crop features."""

    adapter: AdapterConfig
    train: PartTrainingConfig
    parts: PartsConfig
    mixture: MixtureConfig
    mapping: MappingConfig
