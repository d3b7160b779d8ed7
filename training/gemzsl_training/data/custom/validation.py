"""Collects the errors and warnings of dataset validation, so that all are reported together."""

import logging
from collections.abc import Sequence

from gemzsl.errors import ErrorCode, InvalidInputError

log = logging.getLogger(__name__)


class ValidationReport:
    """Errors abort the run once every check has finished. Warnings are only logged."""

    def __init__(self) -> None:
        self.errors: list[str] = []
        self.warnings: list[str] = []

    def raise_if_errors(self) -> None:
        """Log the warnings, and raise `InvalidInputError` if there are errors.

        A single error is the exception's message. Several are logged, and the message counts them.
        """
        for warning in self.warnings:
            log.warning("Warning: %s", warning)
        if len(self.errors) == 1:
            raise InvalidInputError(ErrorCode.INVALID_DATASET, self.errors[0])
        if self.errors:
            for error in self.errors:
                log.error("Problem: %s", error)
            detail = f"The dataset has {len(self.errors)} problems, listed above. Fix them first."
            raise InvalidInputError(ErrorCode.INVALID_DATASET, detail)


def format_truncated_list(items: Sequence[object], max_count: int = 20) -> str:
    """Join the first `max_count` items with commas, and append the number of omitted items."""
    suffix = f" and {len(items) - max_count} more" if len(items) > max_count else ""
    return ", ".join(map(str, items[:max_count])) + suffix
