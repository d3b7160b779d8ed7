"""Selects and opens the output of `gemzsl classify`: a file or stdout, in one of three formats."""

import logging
import sys
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

from gemzsl.batch.formats import CsvFormat, JsonLinesFormat, OutputFormat
from gemzsl.batch.output_file import OutputFile, ResultWriter
from gemzsl.batch.run_metadata import SettingKey
from gemzsl.batch.runner import BatchRunner
from gemzsl.batch.task_queue import TaskQueue
from gemzsl.batch.tasks import ImageTask, TaskResult
from gemzsl.cli.options import build_option_error
from gemzsl.cli.result_table import ResultTable

logger = logging.getLogger(__name__)

_FORMATS_BY_SUFFIX = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl"}


class ResultDestination:
    """The file `path`, or stdout if that is None. Construction validates the output options."""

    def __init__(
        self,
        path: Path | None,
        format_name: str | None = None,
        *,
        overwrite: bool = False,
        explain: bool = False,
        boxes_path: Path | None = None,
        all_categories: bool = False,
    ) -> None:
        self.path = path
        self._format_name = _resolve_format(path, format_name, explain=explain)
        self._overwrite = overwrite
        self._has_boxes = boxes_path is not None
        self._all_categories = all_categories
        if path and boxes_path and path.exists() and path.samefile(boxes_path):
            raise build_option_error(f"--output {path} is the --boxes file. Use another path.")
        if explain and self._format_name == "csv":
            raise build_option_error("CSV does not support --explain. Use JSON Lines (.jsonl).")
        if all_categories and boxes_path is None:
            raise build_option_error("--all-categories requires --boxes.")

    @contextmanager
    def open(self, runner: BatchRunner, tasks: TaskQueue) -> Generator[tuple[ResultWriter, int]]:
        """Yield a function that writes one result, and the number of errors from earlier runs."""
        if self._format_name == "table":
            yield ResultTable(runner.vocabulary, tasks.count_pending()).print_result, 0
            return
        output_format: OutputFormat = JsonLinesFormat()
        if self._format_name == "csv":
            output_format = CsvFormat(runner.prediction_count, has_boxes=self._has_boxes)

        def print_result(task: ImageTask, result: TaskResult) -> None:
            print(output_format.format_result(task, result), end="", flush=True)

        if self.path is None:
            sys.stdout.write(output_format.header)
            yield print_result, 0
            return
        settings = {
            **runner.get_settings(),
            SettingKey.BOXES: "on" if self._has_boxes else "off",
            SettingKey.ALL_CATEGORIES: "on" if self._all_categories else "off",
        }
        output = OutputFile(self.path, output_format, settings, tasks)
        with output.open(overwrite=self._overwrite) as write_result:
            if count := output.resumed_count:
                logger.info(f"{self.path} has {count:,} results; {tasks.count_pending():,} remain.")
            if count := output.missing_count:
                logger.info(f"Results kept for images that no longer exist: {count:,}.")
            if count := output.skipped_count:
                logger.info(f"Results removed for people and vehicles: {count:,}.")
            yield write_result, output.failed_count


def _resolve_format(path: Path | None, format_name: str | None, *, explain: bool) -> str:
    if path is None:
        return format_name or ("table" if sys.stdout.isatty() or explain else "csv")
    suffix_format = _FORMATS_BY_SUFFIX.get(path.suffix.lower())
    if suffix_format is None or format_name not in (None, suffix_format):
        detail = f"--output must end in .csv or .jsonl and agree with --format, got {path}."
        raise build_option_error(detail)
    return suffix_format
