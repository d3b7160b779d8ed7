"""Loads recipes: TOML training configurations that inherit from a base recipe."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from gemzsl.artifacts.manifest import AttributeKind
from gemzsl.errors import ErrorCode, InvalidInputError

ColumnTypeOverrides = dict[str, AttributeKind | Literal["ignore"]]

_RECIPE_DIRECTORY = Path(__file__).parents[1] / "recipes"
_DEFAULT_BASE = "gem"
_MAX_INHERITANCE_DEPTH = 10


class ConfigSection(BaseModel):
    """An immutable TOML table of a recipe. Unknown keys are rejected."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class OptimizerConfig(ConfigSection):
    """AdamW with a one-cycle schedule. A small dataset gets more epochs, up to `least_steps`."""

    epochs: PositiveInt
    least_steps: int = Field(default=0, ge=0)
    batch: PositiveInt
    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat


class CrossValidationConfig(ConfigSection):
    """The keys of `[validation]` that every method has.

    `steps` limits the gating network's training. `unknown_share` is the fraction of the held-out
    classes' images that may be flagged as unknown.
    """

    folds: int = Field(ge=2)
    steps: PositiveInt
    unknown_share: float = Field(ge=0, lt=1)


class Recipe(ConfigSection):
    """The keys that every recipe has. `columns` overrides the class table's inferred types."""

    method: str
    seed: int
    columns: ColumnTypeOverrides = {}


def resolve_recipe_fields(name_or_file: str, overrides: Sequence[str], seed: int) -> dict[str, Any]:
    """Merge a recipe's bases, the recipe and the `KEY=VALUE` `overrides`, in that order.

    A recipe with neither `base` nor `method` inherits from the default recipe. Raise
    `InvalidInputError` if a recipe is missing or is not valid TOML.
    """
    layers: list[dict[str, Any]] = []
    name, directory = name_or_file, Path()
    try:
        while name:
            if len(layers) == _MAX_INHERITANCE_DEPTH:
                raise build_recipe_error(
                    f"base = {name!r} is circular or nested over {_MAX_INHERITANCE_DEPTH} deep"
                )
            path = _find_recipe(name, directory)
            layer = tomllib.loads(path.read_text(encoding="utf-8-sig"))
            name = str(layer.pop("base", "" if "method" in layer else _DEFAULT_BASE))
            directory = path.parent
            layers.insert(0, layer)
        layers += map(_parse_override, overrides)
    except ValueError as error:
        raise build_recipe_error(f"cannot parse it as TOML: {error}") from error
    fields: dict[str, Any] = {"seed": seed}
    for layer in layers:
        _merge_fields(fields, layer)
    return fields


def build_recipe_error(cause: str) -> InvalidInputError:
    """Return the `invalid_recipe` error for `cause`, a clause with no final period."""
    return InvalidInputError(ErrorCode.INVALID_RECIPE, f"Invalid recipe: {cause}.")


def _find_recipe(name: str, directory: Path) -> Path:
    builtin_paths = {path.stem: path for path in sorted(_RECIPE_DIRECTORY.glob("*.toml"))}
    path = builtin_paths.get(name, directory / name)
    if not path.is_file():
        choices = ", ".join(stem for stem in builtin_paths if not stem.startswith("_"))
        detail = f"Recipe {name!r} not found. Expected a TOML file or one of: {choices}."
        raise InvalidInputError(ErrorCode.INVALID_RECIPE, detail)
    return path


def _parse_override(override: str) -> dict[str, Any]:
    key, equals, value = override.partition("=")
    if not equals:
        raise build_recipe_error(f"--set expects KEY=VALUE, got {override!r}")
    if key.startswith("columns."):  # A column name may contain spaces and dots.
        return {"columns": {key.removeprefix("columns.").strip("\"' "): value.strip("\"' ")}}
    try:
        return tomllib.loads(override)
    except tomllib.TOMLDecodeError:
        return tomllib.loads(f"{key}='{value}'")


def _merge_fields(fields: dict[str, Any], changes: dict[str, Any]) -> None:
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(fields.get(key), dict):
            _merge_fields(fields[key], value)
        else:
            fields[key] = value
