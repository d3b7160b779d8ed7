"""The `gemzsl classify` command."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from gemzsl.cli.options import ModelOptions, OverwriteOption, expand_model_options
from gemzsl.config import Mode
from gemzsl.errors import ErrorCode, InvalidInputError

_BOXES_HELP = "Detector boxes: a table with path,x0,y0,x1,y1, MegaDetector JSON or COCO JSON."


@expand_model_options
def classify_images(
    inputs: Annotated[list[Path], Argument(exists=True, description="Image files or directories.")],
    output_path: Annotated[
        Path | None, Option("--output", "-o", description="A .csv or .jsonl file to write.")
    ] = None,
    overwrite: OverwriteOption = False,
    format_name: Annotated[
        Literal["table", "csv", "jsonl"] | None,
        Option("--format", description="Default: table on a terminal, csv in a pipe."),
    ] = None,
    mode: Annotated[Mode, Option(description="zsl ranks only the registered classes.")] = "gzsl",
    top_k: Annotated[int, Option(ge=1, metavar="N", description="Predictions per image.")] = 5,
    class_list: Annotated[
        str | None, Option("--list", metavar="NAME", description="Rank only this list's classes.")
    ] = None,
    boxes: Annotated[
        Path | None, Option(exists=True, dir_okay=False, description=_BOXES_HELP)
    ] = None,
    min_confidence: Annotated[float, Option(ge=0, description="Threshold for --boxes.")] = 0.2,
    all_categories: Annotated[
        bool, Option("--all-categories", description="Also classify boxes of people and vehicles.")
    ] = False,
    explain: Annotated[bool, Option("--explain", description="Add per-trait evidence.")] = False,
    *,
    model_options: ModelOptions,
) -> None:
    """Classify image files or directories of images.

    An unreadable file gets an error in the results and does not stop the run. To resume an
    interrupted run with --output, repeat the command without --overwrite.

    \b
    Examples:
      gemzsl classify bird.jpg --explain
      gemzsl classify photos/ --output results.csv
      gemzsl classify photos/ --boxes boxes.csv --output results.jsonl
    """
    from gemzsl.batch.runner import BatchRunner
    from gemzsl.batch.task_queue import TaskQueue
    from gemzsl.batch.tasks import escape_control_characters
    from gemzsl.cli.classify_steps import load_boxes, run_batch
    from gemzsl.cli.destination import ResultDestination
    from gemzsl.options import ClassifyOptions

    options = ClassifyOptions(mode=mode, top_k=top_k, class_list=class_list, explain=explain)
    destination = ResultDestination(
        output_path,
        format_name,
        overwrite=overwrite,
        explain=explain,
        boxes_path=boxes,
        all_categories=all_categories,
    )
    with TaskQueue.open(inputs) as tasks:
        if not tasks.count_pending():
            detail = f"No images found in {', '.join(map(escape_control_characters, inputs))}."
            raise InvalidInputError(ErrorCode.NO_PHOTOS, detail)
        if boxes:
            load_boxes(tasks, boxes, min_confidence, all_categories=all_categories)
        with model_options.load_recognizer() as recognizer:
            run_batch(BatchRunner(recognizer, options), tasks, destination)
