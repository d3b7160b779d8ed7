"""The `table` output format of `gemzsl classify`."""

from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from gemzsl.batch.tasks import ImageTask, TaskResult, escape_control_characters
from gemzsl.descriptions.formatting import format_evidence, format_probability
from gemzsl.descriptions.vocabulary import Vocabulary
from gemzsl.errors import GemzslError
from gemzsl.schemas import Classification

_BAR_WIDTH = 20
_NAME_WIDTH = 32
_MAX_TRAITS_PER_LINE = 4


class ResultTable:
    """Prints each result as it arrives, under its image's path and its number of `task_count`."""

    def __init__(self, vocabulary: Vocabulary, task_count: int) -> None:
        self._console = Console(markup=False, emoji=False, highlight=False)
        self._vocabulary = vocabulary
        self._task_count = task_count
        self._number = 0

    def print_result(self, task: ImageTask, result: TaskResult) -> None:
        """Print the predictions or the error of one task."""
        self._number += 1
        title = Text.assemble(
            "\n" if self._number > 1 else "",
            (task.display_path, "bold"),
            f"  box {task.box_text}" if task.box_text else "",
            (f"  {self._number:,} of {self._task_count:,}" if self._task_count > 1 else "", "dim"),
        )
        self._console.print(title, soft_wrap=True)
        if isinstance(result, GemzslError):
            self._print_indented(Text(escape_control_characters(result.detail), "red"))
        elif result.unknown:
            message = "None of these: it is unlike the model's training images."
            nearest = f" Nearest: {result.predictions[0].name}."
            self._print_indented(Text.assemble((message, "yellow"), (nearest, "dim")))
        else:
            self._print_indented(_build_prediction_table(result))
            self._print_explanation(result)

    def _print_indented(self, content: Text | Table) -> None:
        self._console.print(Padding.indent(content, 2))

    def _print_explanation(self, result: Classification) -> None:
        if explanation := result.predictions[0].explanation:
            for label, evidence in (("For", explanation.for_), ("Against", explanation.against)):
                top_evidence = evidence[:_MAX_TRAITS_PER_LINE]
                traits = "; ".join(format_evidence(self._vocabulary, item) for item in top_evidence)
                self._print_indented(Text.assemble((f"{label}: ", "dim"), traits or "nothing"))


def _build_prediction_table(result: Classification) -> Table:
    table = Table.grid(
        Column(width=_NAME_WIDTH, overflow="fold"),
        Column(width=6, justify="right", no_wrap=True),
        Column(width=_BAR_WIDTH, style="green", overflow="crop"),
        Column(style="dim", no_wrap=True),
        padding=(0, 2),
    )
    for index, prediction in enumerate(result.predictions):
        name = Text(prediction.name, "" if index else "bold")
        bar = "█" * round(_BAR_WIDTH * prediction.probability)
        kind = "seen" if prediction.seen else "unseen"
        table.add_row(name, format_probability(prediction.probability), bar, kind)
    return table
