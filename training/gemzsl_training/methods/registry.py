"""The registry of training methods, keyed by a recipe's `method`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from gemzsl.registry.benchmark_classes import contains_benchmark
from gemzsl.registry.importers import find_class_table
from gemzsl_training.config.finetune import PaperConfig
from gemzsl_training.config.recipe import Recipe, build_recipe_error, resolve_recipe_fields
from gemzsl_training.context import TrainedModel, TrainingContext
from gemzsl_training.engine.distributed import get_world_size
from gemzsl_training.methods.gem.config import GemConfig
from gemzsl_training.methods.gem.train import train_gem
from gemzsl_training.methods.gem_paper.config import GemPaperConfig
from gemzsl_training.methods.gem_paper.train import evaluate_gem_paper, train_gem_paper
from gemzsl_training.methods.vse.config import VseConfig, VsePaperConfig
from gemzsl_training.methods.vse.train_frozen import train_vse
from gemzsl_training.methods.vse.train_paper import evaluate_vse_paper, train_vse_paper


@dataclass(frozen=True)
class Method:
    """A method that produces an exportable model.

    `train` receives only the seen classes' training images. It returns None on all ranks but 0.
    """

    config_type: type[Recipe]
    train: Callable[[TrainingContext[Any]], TrainedModel | None]


@dataclass(frozen=True)
class EvaluationOnlyMethod:
    """A method that produces metrics and no model.

    `evaluate` receives the whole dataset, test images included. It returns None on all ranks but 0.
    """

    evaluate: Callable[[TrainingContext[Any]], dict[str, Any] | None]


METHODS = {
    "gem": Method(GemConfig, train_gem),
    "vse": Method(VseConfig, train_vse),
    "gem-paper": Method(GemPaperConfig, train_gem_paper),
    "vse-paper": Method(VsePaperConfig, train_vse_paper),
}
EVALUATION_ONLY_METHODS = {
    "gem-paper": EvaluationOnlyMethod(evaluate_gem_paper),
    "vse-paper": EvaluationOnlyMethod(evaluate_vse_paper),
}


def get_method(recipe: Recipe) -> Method | EvaluationOnlyMethod:
    """Return the method that `recipe` selects.

    Raise `InvalidInputError` under `torchrun` unless the method fine-tunes its backbone.
    """
    if isinstance(recipe, PaperConfig):
        return (METHODS if recipe.is_exported else EVALUATION_ONLY_METHODS)[recipe.method]
    if (world_size := get_world_size()) > 1:
        problem = f"method={recipe.method!r} trains in one process, got WORLD_SIZE={world_size}"
        raise build_recipe_error(f"{problem}. Run it without torchrun")
    return METHODS[recipe.method]


def get_benchmark_name(recipe: Recipe, data_directory: Path) -> str | None:
    """Return the benchmark that a paper's recipe requires, or None for other recipes or datasets.

    This keeps a recipe from silently training on a different benchmark.
    """
    is_custom = find_class_table(data_directory) or not contains_benchmark(data_directory)
    return recipe.dataset if isinstance(recipe, PaperConfig) and not is_custom else None


def load_recipe(name_or_file: str, overrides: Sequence[str], seed: int) -> Recipe:
    """Load a recipe, apply the `KEY=VALUE` overrides, and validate it against its method's config.

    Raise `InvalidInputError` for an unknown method or an invalid field.
    """
    fields = resolve_recipe_fields(name_or_file, overrides, seed)
    if (name := str(fields.get("method"))) not in METHODS:
        raise build_recipe_error(f"method must be one of {', '.join(METHODS)}, got {name!r}")
    try:
        return METHODS[name].config_type.model_validate(fields)
    except ValidationError as error:
        causes = [f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors()]
        raise build_recipe_error("; ".join(causes)) from error
