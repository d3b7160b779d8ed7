"""Pydantic field helpers for the manifest and the response models."""

from typing import Any

from pydantic import Field


def optional_field(description: str) -> Any:
    """Declare a field that defaults to None and is then omitted from JSON."""
    return Field(None, description=description, exclude_if=lambda value: value is None)
