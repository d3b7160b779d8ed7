"""The papers' recipes, scaled down to train on the generated datasets in seconds."""

from gemzsl_training.methods.registry import load_recipe
from gemzsl_training.pipeline import TrainingPipeline


def _build_backbone_overrides(section):
    fields = {"name": "timm/test_resnet", "weights": "random", "side": 64, "input_side": 128}
    fields |= {"least_crop": 1, "frozen_through": "maxpool", "cached": "true"}
    fields |= {"options.output_stride": 16}
    return [f"{section}.{key}={value}" for key, value in fields.items()]


_SHARED_OVERRIDES = [
    *_build_backbone_overrides("backbone"),
    *("train.precision=fp32", "train.batch=16", "validation.steps=60"),
]
GEM_OVERRIDES = [
    *_SHARED_OVERRIDES,
    *("train.epochs=2", "train.episodes=60", "train.learning_rate=0.02"),
    *("words.hidden=32", "words.text_encoder=''", "loss.gaze_maps=2", "loss.gaze=1"),
]
VSE_OVERRIDES = [
    *_SHARED_OVERRIDES,
    *_build_backbone_overrides("oracle.backbone"),
    *("oracle.backbone.side=48", "oracle.epochs=2", "oracle.temperature=2"),
    *("train.epochs=3", "train.learning_rate=3e-3", "parts.learning_rate=1e-4", "mixture.types=6"),
    *("mapping.hidden=32", "mapping.least_steps=150", "devise.least_steps=150"),
    # In so few steps the flat model fits the oracle only if Eq. 12 outweighs the label loss.
    *("visual.epochs=5", "visual.weight=1000", "visual.learning_rate=0.01"),
]
FROZEN_VSE_OVERRIDES = [
    *("adapter.channels=24", "train.least_steps=15", "mixture.types=12"),
    *("mapping.hidden=32", "mapping.least_steps=150"),
]


def load_tiny_recipe(name, *overrides):
    """Load the recipe `name`, scaled down, with `overrides` applied last."""
    defaults = GEM_OVERRIDES if name.startswith("gem") else VSE_OVERRIDES
    return load_recipe(name, [*defaults, *overrides], 0)


def run_recipe(data_directory, output_directory, name, *overrides):
    """Run a recipe as `gemzsl train` does. The model and the cache go under `output_directory`."""
    pipeline = TrainingPipeline(
        data_directory, load_tiny_recipe(name, *overrides), output_directory / name
    )
    return pipeline.run("cpu", output_directory / "cache")
