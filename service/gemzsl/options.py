"""Validation and conversion of the arguments of `Recognizer`'s methods."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_args

from gemzsl.config import MAX_EXPLAINED_PREDICTIONS, Mode
from gemzsl.errors import ErrorCode, InvalidInputError, truncate_repr
from gemzsl.images.decode import Box


@dataclass(frozen=True, kw_only=True)
class ClassifyOptions:
    """The options of `Recognizer.classify`. Invalid values raise `InvalidInputError`."""

    mode: Mode = "gzsl"
    top_k: int = 5
    classes: Sequence[str] | None = None
    class_list: str | None = None
    box: Sequence[float] | None = None
    explain: bool = False
    embedding: bool = False
    keep: bool = False

    def __post_init__(self) -> None:
        if self.top_k < 1:
            raise build_option_error(f"top_k must be at least 1, got {self.top_k}.")
        if self.explain and self.top_k > MAX_EXPLAINED_PREDICTIONS:
            detail = f"explain needs top_k <= {MAX_EXPLAINED_PREDICTIONS}, got {self.top_k}."
            raise build_option_error(detail)
        to_box(self.box)
        validate_choice("mode", self.mode, get_args(Mode))
        if self.classes is not None and self.class_list is not None:
            raise build_option_error("Pass either `classes` or a class list, not both.")


def build_option_error(detail: str) -> InvalidInputError:
    """Return the `invalid_option` error with the message `detail`."""
    return InvalidInputError(ErrorCode.INVALID_OPTION, detail)


def validate_choice(option_name: str, value: object, choices: tuple[object, ...]) -> None:
    """Raise `InvalidInputError` if `value` is not in `choices`."""
    if value not in choices:
        expected = ", ".join(str(choice) for choice in choices if choice)
        raise build_option_error(f"{option_name} must be one of {expected}, got {value!r}.")


def to_box(box: Sequence[float] | None) -> Box | None:
    """Convert x0, y0, x1, y1 to a `Box`. Raise `InvalidInputError` for any other length."""
    if box is not None and len(box) != len(Box._fields):
        detail = f"box must have four numbers (x0,y0,x1,y1), got {len(box)}."
        raise InvalidInputError(ErrorCode.INVALID_BOX, detail)
    return None if box is None else Box(*box)


def to_builtin_types(value: Any) -> Any:
    """Convert tuples, and NumPy or PyTorch arrays and scalars, to lists and Python scalars."""
    if isinstance(value, list | tuple):
        return [to_builtin_types(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def parse_box(text: str | None) -> list[float] | None:
    """Parse the comma-separated coordinates of a box. The recognizer validates their count."""
    try:
        return None if text is None else [float(coordinate) for coordinate in text.split(",")]
    except ValueError:
        detail = f"Invalid box: expected four numbers x0,y0,x1,y1, got {truncate_repr(text)}."
        raise InvalidInputError(ErrorCode.INVALID_BOX, detail) from None
