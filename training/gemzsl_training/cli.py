"""The `train`, `evaluate` and `calibrate` commands, registered as `gemzsl.commands` entry points.

Every `gemzsl` command loads this module, so it imports the training code inside its functions.
"""

import json
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from gemzsl.cli.options import (
    DeviceOption,
    ModelOptions,
    OutputDirectoryOption,
    OverwriteOption,
    build_option_error,
    expand_model_options,
)
from gemzsl.errors import ErrorCode, UnavailableError

if TYPE_CHECKING:
    from gemzsl_training.evaluation.evaluator import EvaluationResult

_TRAINING_MODULES = ("torch", "timm", "scipy", "onnxscript")
_TRAINING_DATA_HELP = "Directory with classes.csv and images/<class>/, or a benchmark dataset."

_LabeledDataArgument = Annotated[
    Path, Argument(exists=True, file_okay=False, description="Dataset or <class>/*.jpg directory.")
]
_DatasetOption = Annotated[
    str | None, Option(description="cub, awa2, sun or apy, if DATA has several benchmarks.")
]


def train(
    data: Annotated[Path, Argument(exists=True, file_okay=False, description=_TRAINING_DATA_HELP)],
    output: Annotated[Path | None, Option("--output", "-o", description="Model directory.")] = None,
    report: Annotated[
        Path | None, Option(description="HTML report.  [default: OUTPUT-report.html]")
    ] = None,
    overwrite: OverwriteOption = False,
    recipe: Annotated[str, Option(description="Recipe name or TOML file.")] = "gem",
    overrides: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", description="Recipe override.")
    ] = None,
    dataset: _DatasetOption = None,
    seed: Annotated[int, Option(ge=0, description="Random seed.")] = 0,
    check_only: Annotated[bool, Option("--check", description="Only validate the data.")] = False,
    cache_directory: Annotated[
        Path | None, Option("--cache", envvar="GEMZSL_CACHE", description="Step cache directory.")
    ] = None,
    device: DeviceOption = "auto",
) -> None:
    """Train, calibrate and export a model.

    To resume an interrupted run, repeat the command.

    Example: gemzsl train data --output my-model
    """
    if output is None and not check_only:
        raise build_option_error("--output is required, except with --check.")
    _require_train_extra("train")
    from gemzsl_training.data.factory import read_training_data
    from gemzsl_training.methods.registry import load_recipe
    from gemzsl_training.pipeline import TrainingPipeline

    config = load_recipe(recipe, overrides or [], seed)
    if check_only or output is None:
        read_training_data(data, dataset, config.columns)
        print("The data is valid for training.")
        return
    pipeline = TrainingPipeline(data, config, output, dataset, report=report, overwrite=overwrite)
    result = pipeline.run(device, cache_directory)
    if isinstance(result, dict):
        print(json.dumps(result))
    elif result:
        quoted_output = shlex.quote(str(output))
        print(f"Wrote the model to {quoted_output}.")
        if pipeline.report_path:
            print(
                f"Wrote the report, which contains some of your images, to {pipeline.report_path}."
            )
        print("The model contains the classes that have images. To register the others:")
        print(f"  gemzsl classes import {shlex.quote(str(data))} --model {quoted_output}")


@expand_model_options
def evaluate(
    data: _LabeledDataArgument,
    as_json: Annotated[bool, Option("--json", description="Print one JSON object.")] = False,
    dataset: _DatasetOption = None,
    *,
    model_options: ModelOptions,
) -> None:
    """Evaluate a model, as it is served, on labeled images.

    A dataset directory defines its own classes. A directory of <class>/*.jpg is evaluated against
    the classes in --state.

    Example: gemzsl evaluate labeled-images/ --json
    """
    from gemzsl_training.reporting.markdown_tables import format_class_table, format_metrics_table

    result = _run_evaluation("evaluate", data, dataset, model_options)
    class_metrics = result.compute_class_metrics()
    if as_json:
        print(json.dumps(result.metrics | {"classes": class_metrics}))
    else:
        print(f"{format_metrics_table(result.metrics)}\n\n{format_class_table(class_metrics)}")


@expand_model_options
def calibrate(
    data: _LabeledDataArgument,
    output_directory: OutputDirectoryOption,
    overwrite: OverwriteOption = False,
    dataset: _DatasetOption = None,
    *,
    model_options: ModelOptions,
) -> None:
    """Recalibrate a model's probabilities on labeled images.

    Example: gemzsl calibrate labeled-images/ --output my-calibrated-model
    """
    from gemzsl.artifacts.model_directory import ModelDirectory
    from gemzsl.artifacts.output_directory import validate_output_directory
    from gemzsl_training.recalibration import calibrate_model
    from gemzsl_training.reporting.markdown_tables import format_accuracy_table

    source = ModelDirectory.open(model_options.model)
    validate_output_directory(output_directory, overwrite=overwrite, source=source)
    result = _run_evaluation("calibrate", data, dataset, model_options)
    metrics = calibrate_model(source, result, output_directory, overwrite=overwrite)
    print(format_accuracy_table("On these images", metrics))
    if result.metrics["h"] is None:
        message = "Gamma is unchanged: it requires images of both seen and registered classes."
        print(message, file=sys.stderr)
    print(f"\nServe it with: gemzsl serve --model {shlex.quote(str(output_directory))}")


def _run_evaluation(
    command: str, data: Path, dataset: str | None, options: ModelOptions
) -> EvaluationResult:
    """Evaluate the model on the directory `data`. Only a benchmark requires the `train` extra."""
    from gemzsl.registry.benchmark_classes import contains_benchmark
    from gemzsl_training.evaluation.directory import evaluate_directory

    if dataset or contains_benchmark(data):
        _require_train_extra(command)
    return evaluate_directory(
        data, dataset, lambda use_state: options.load_recognizer(use_state=use_state)
    )


def _require_train_extra(command: str) -> None:
    """Raise `UnavailableError`, with the install command, if the `train` extra is missing."""
    if not all(map(find_spec, _TRAINING_MODULES)):
        detail = (
            f"`gemzsl {command}` needs the `train` extra: pip install '.[train]' in a checkout."
        )
        raise UnavailableError(ErrorCode.NO_TRAINING, detail)
