"""The Typer application, and the conversion of errors to messages and exit statuses."""

import io
import logging
import os
import sys
from importlib.metadata import entry_points
from typing import Annotated, NoReturn

import typer

from gemzsl import __version__
from gemzsl.cli.commands import attributes, classes, classify, export, gaze, key, lists, serve
from gemzsl.errors import ErrorCode, GemzslError

_HELP = """Zero-shot image recognition: add a class by its traits, without retraining.

\b
Examples:
  gemzsl serve                  # REST API and web page at http://127.0.0.1:8000
  gemzsl classify bird.jpg      # classify an image
  gemzsl classes add "Blue Tit" # describe a class interactively
"""
# Sentences appended to the errors of lower layers, which do not know the command line's options.
_ERROR_HINTS = {ErrorCode.CLASS_EXISTS: " To replace it, add --replace."}

app = typer.Typer(
    description=_HELP,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)
app.command("serve")(serve.serve_model)
app.command("classify")(classify.classify_images)
app.command("gaze")(gaze.write_heatmap)
app.command("attributes")(attributes.list_attributes)
app.command("key")(key.print_api_key)
app.add_typer(classes.app, name="classes")
app.add_typer(lists.app, name="lists")
# `train`, `evaluate` and `calibrate` are entry points, so this package has no training imports.
for entry_point in entry_points(group="gemzsl.commands"):
    app.command(entry_point.name)(entry_point.load())
app.command("export")(export.export_model_directory)


@app.callback(invoke_without_command=True)
def _print_version_or_help(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", description="Show the version.")] = False,
) -> None:
    if version or context.invoked_subcommand is None:
        print(f"gemzsl {__version__}" if version else context.get_help())
        raise typer.Exit


def main() -> None:
    """Run the command in `sys.argv`. Report an expected error in one line, without a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    logging.basicConfig(format="%(message)s")
    for logger_name in ("gemzsl", "gemzsl_training"):
        logging.getLogger(logger_name).setLevel(logging.INFO)
    try:
        sys.exit(app(prog_name="gemzsl", standalone_mode=False))
    except GemzslError as error:
        _exit_with_error(error.detail + _ERROR_HINTS.get(error.code, ""))
    except typer.Abort:
        _exit_with_error("Aborted. Nothing was changed.", exit_status=130)
    except typer.TyperException as error:
        _exit_with_error(f"{error.format_message()} See --help.", exit_status=2)
    except BrokenPipeError:
        # Otherwise the flush of stdout at interpreter shutdown would raise again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        _exit_with_error(f"{error.filename}: {error.strerror}." if error.filename else str(error))


def _exit_with_error(message: str, exit_status: int = 1) -> NoReturn:
    print(f"gemzsl: {' '.join(message.splitlines())}", file=sys.stderr)
    sys.exit(exit_status)
