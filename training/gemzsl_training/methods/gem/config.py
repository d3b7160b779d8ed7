"""Recipe sections of GEM-ZSL on a frozen backbone. `recipes/gem.toml` documents each key."""

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from gemzsl_training.config.encoder import BranchConfig, EncoderConfig, TransitionConfig
from gemzsl_training.config.recipe import ConfigSection, OptimizerConfig


class AttentionConfig(OptimizerConfig):
    """`[attention]`: GEM-ZSL's word encoder, attribute attention and losses."""

    text_encoder: str
    hidden: int = Field(ge=0)
    sigma: PositiveFloat
    dropout: float = Field(ge=0, lt=1)
    distance_weight: NonNegativeFloat
    localisation_weight: NonNegativeFloat
    part_weight: NonNegativeFloat
    subject_share: float = Field(ge=0, le=1)
    trait_weight: NonNegativeFloat


class GlobalHeadConfig(ConfigSection):
    """`[whole]`: the cosine classifier on the crop's class token."""

    size: PositiveInt
    shrinkage: float = Field(gt=0, le=1)
    class_shrinkage: float = Field(gt=0, le=1)
    kernel_width: PositiveFloat
    ridge: PositiveFloat


class GemConfig(EncoderConfig):
    """A recipe with `method = "gem"`. `further` adds crop branches to the ensemble."""

    attention: AttentionConfig
    transition: TransitionConfig
    whole: GlobalHeadConfig
    further: dict[str, BranchConfig] = Field(default_factory=dict)
