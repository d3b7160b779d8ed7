"""The `gemzsl export` command."""

import shlex
from typing import Annotated

from typer import Option

from gemzsl.cli.options import DEFAULT_MODEL, ModelOption, OutputDirectoryOption, OverwriteOption
from gemzsl.config import RuntimeName


def export_model_directory(
    output_directory: OutputDirectoryOption,
    runtime: Annotated[RuntimeName, Option("--format", description="Graph format.")] = "onnx",
    model: ModelOption = DEFAULT_MODEL,
    overwrite: OverwriteOption = False,
) -> None:
    """Write a self-contained model directory for offline use.

    Example: gemzsl export --output birds-offline --format onnx
    """
    from gemzsl.artifacts.model_directory import ModelDirectory
    from gemzsl.exporting import export_model

    export_model(ModelDirectory.open(model), output_directory, runtime, overwrite=overwrite)
    quoted_directory = shlex.quote(str(output_directory))
    print(f"Serve it with: gemzsl serve --model {quoted_directory} --runtime {runtime}")
