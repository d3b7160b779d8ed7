"""The CSV and JSON Lines output formats: formatting results, and parsing them to resume a run."""

import csv
import io
import json
from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol

from gemzsl.batch.tasks import ImageTask, TaskResult, escape_control_characters, format_box
from gemzsl.errors import GemzslError
from gemzsl.images.decode import Box
from gemzsl.tabular.formula_escape import escape_formula, unescape_formula

_CSV_COLUMNS = ("path", "rank", "name", "probability", "seen", "unknown", "error")


class ResultLine(NamedTuple):
    """A parsed output line: line `number`, from 1, of the `line_count` lines of one result."""

    path: str
    box_text: str
    is_error: bool
    number: int = 1
    line_count: int = 1


class OutputFormat(Protocol):
    """A line-based file format. No value contains a newline, so a terminated line is complete."""

    header: str
    file_prefix: str  # Every file of this format starts with it.

    def format_result(self, task: ImageTask, result: TaskResult) -> str:
        """Return the newline-terminated lines of one result."""

    def parse_line(self, line: str) -> ResultLine:
        """Parse a line that `format_result` produced. Raise `ValueError` for any other."""


class CsvFormat:
    """CSV with `prediction_count` rows per task, or one row for an error."""

    def __init__(self, prediction_count: int, *, has_boxes: bool) -> None:
        self._prediction_count = prediction_count
        self._box_columns = Box._fields if has_boxes else ()
        self.file_prefix = self.header = _format_csv_rows([_CSV_COLUMNS + self._box_columns])

    def format_result(self, task: ImageTask, result: TaskResult) -> str:
        path = escape_formula(task.display_path)
        box = task.box_text.split(",") if task.box_text else [""] * len(self._box_columns)
        if isinstance(result, GemzslError):
            error = escape_formula(escape_control_characters(result.detail))
            return _format_csv_rows([[path, "", "", "", "", "", error, *box]])
        rows, unknown = [], json.dumps(result.unknown)
        for rank, prediction in enumerate(result.predictions, 1):
            name, seen = escape_formula(prediction.name), json.dumps(prediction.seen)
            rows.append(
                [path, rank, name, f"{prediction.probability:.6f}", seen, unknown, "", *box]
            )
        return _format_csv_rows(rows)

    def parse_line(self, line: str) -> ResultLine:
        try:
            path, rank, _, _, _, _, error, *box = next(csv.reader([line], strict=True))
        except csv.Error as cause:
            raise ValueError(line) from cause
        parsed = ResultLine(unescape_formula(path), ",".join(filter(None, box)), bool(error))
        if parsed.is_error:
            return parsed
        return parsed._replace(number=int(rank), line_count=self._prediction_count)


class JsonLinesFormat:
    """One JSON object per task: its path and box, and the REST response's fields or an `error`."""

    header = ""
    file_prefix = '{"path": '

    def format_result(self, task: ImageTask, result: TaskResult) -> str:
        fields: dict[str, Any] = {"path": task.display_path}
        if task.box_text:
            fields["box"] = task.coordinates
        if isinstance(result, GemzslError):
            detail = escape_control_characters(result.detail)
            fields["error"] = {"code": result.code, "detail": detail}
        else:
            fields |= result.model_dump(mode="json", exclude={"image_id"})
        return json.dumps(fields, ensure_ascii=False) + "\n"

    def parse_line(self, line: str) -> ResultLine:
        try:
            fields = json.loads(line)
            path, box_text = str(fields["path"]), format_box(fields.get("box", []))
        except (KeyError, TypeError) as cause:
            raise ValueError(line) from cause
        return ResultLine(path, box_text, is_error="error" in fields)


def _format_csv_rows(rows: Iterable[Iterable[object]]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(rows)
    return buffer.getvalue()
