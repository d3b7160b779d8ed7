"""The config of GEM-ZSL as published. `recipes/gem-paper-cub.toml` documents each key."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from gemzsl_training.config.finetune import FinetuneConfig, PaperConfig
from gemzsl_training.config.recipe import ConfigSection


class EpisodeConfig(FinetuneConfig):
    """`[train]`: SGD on episodes of `batch // shots` classes, or shuffled batches if `shots=0`."""

    momentum: float = Field(ge=0, lt=1)
    episodes: PositiveInt
    shots: NonNegativeInt


class ClassifierConfig(ConfigSection):
    """`[classifier]`: the cosine classifier of Eq. 1, or the ablation's dot product."""

    cosine: bool
    sigma: PositiveFloat
    learn_sigma: bool


class WordVectorConfig(ConfigSection):
    """`[words]`: the source of the attributes' word vectors, and their encoder's hidden size."""

    file: str
    text_encoder: str
    hidden: NonNegativeInt


class LossConfig(ConfigSection):
    """`[loss]`: the loss weights of Eq. 6, and the number of gaze maps, D, of Eq. 5."""

    distance: NonNegativeFloat
    mse: NonNegativeFloat
    gaze: NonNegativeFloat
    gaze_maps: PositiveInt


class GemPaperConfig(PaperConfig):
    """A recipe with `method = "gem-paper"`."""

    train: EpisodeConfig
    classifier: ClassifierConfig
    words: WordVectorConfig
    loss: LossConfig
