"""Resolves the path of the HTML report, which embeds images and so stays outside the model."""

import logging
from pathlib import Path

from gemzsl._internal.atomic_write import validate_output_file, validate_parent_directory
from gemzsl.errors import ErrorCode, InvalidInputError

log = logging.getLogger(__name__)


def resolve_report_path(output: Path, requested: Path | None, *, overwrite: bool) -> Path | None:
    """Return the validated report path: `requested`, or by default a sibling of `output`.

    Return None if the default is not writable, which is common when `output` is a mount point.
    """
    directory = output.resolve()
    path = requested or directory.parent / f"{directory.name}-report.html"
    if path.resolve().is_relative_to(directory):
        detail = f"--report {path} must be outside --output: the report contains dataset images."
        raise InvalidInputError(ErrorCode.INVALID_OPTION, detail)
    validate_output_file(path, overwrite=overwrite)
    # A missing ancestor of `output` is created together with the model.
    if path.parent.exists() or not directory.is_relative_to(path.resolve().parent):
        try:
            validate_parent_directory(path)
        except InvalidInputError:
            if requested:
                raise
            log.warning("Skipping the report: %s is not writable. Pass --report.", path.parent)
            return None
    return path
