"""Options that several commands share, and the loading of a recognizer from them."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from platformdirs import user_data_dir
from typer import Context, Option, Typer

from gemzsl.config import Device, ImageCacheSettings, Precision, RuntimeName
from gemzsl.errors import ErrorCode, InvalidInputError

if TYPE_CHECKING:
    from gemzsl.recognizer import Recognizer

DEFAULT_MODEL = "birds"
DEFAULT_STATE = user_data_dir("gemzsl", appauthor=False)

ModelOption = Annotated[
    str, Option("--model", envvar="GEMZSL_MODEL", description="Model directory or name.")
]
StateOption = Annotated[
    str, Option("--state", envvar="GEMZSL_STATE", description="State directory or PostgreSQL URL.")
]
DeviceOption = Annotated[
    Device, Option("--device", envvar="GEMZSL_DEVICE", description="auto uses CUDA if usable.")
]
OutputDirectoryOption = Annotated[Path, Option("--output", "-o", description="Model directory.")]
OverwriteOption = Annotated[bool, Option("--overwrite", description="Replace an existing output.")]


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """The options of the commands that run inference. See `expand_model_options`."""

    model: ModelOption = DEFAULT_MODEL
    state: StateOption = DEFAULT_STATE
    device: DeviceOption = "auto"
    runtime: Annotated[
        RuntimeName, Option(envvar="GEMZSL_RUNTIME", description="Model runtime.")
    ] = "onnx"
    precision: Annotated[
        Precision | None,
        Option(envvar="GEMZSL_PRECISION", description="For onnx. Default: CPU int8, CUDA fp16."),
    ] = None

    def load_recognizer(
        self, *, use_state: bool = True, image_cache: ImageCacheSettings | None = None
    ) -> Recognizer:
        """Load the model. Without `use_state`, the recognizer reads and stores no state."""
        from gemzsl.recognizer import Recognizer

        return Recognizer.load(
            self.model,
            state=self.state if use_state else None,
            device=self.device,
            runtime=self.runtime,
            precision=self.precision,
            image_cache=image_cache,
        )


def expand_model_options(command: Callable[..., None]) -> Callable[..., None]:
    """Expose a command's keyword-only `model_options` parameter as one option per field.

    Typer has no option groups. It reads a command's options from `inspect.signature`.
    """
    fields = inspect.signature(ModelOptions).parameters

    @wraps(command)
    def run_command(**arguments: Any) -> None:
        model_options = ModelOptions(**{name: arguments.pop(name) for name in fields})
        command(**arguments, model_options=model_options)

    parameters = dict(inspect.signature(command).parameters) | dict(fields)
    del parameters["model_options"]
    run_command.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    return run_command


def load_cpu_recognizer(model: str, state: str) -> Recognizer:
    """Load a recognizer for managing classes and lists, which does not need a GPU."""
    return ModelOptions(model=model, state=state, device="cpu").load_recognizer()


def build_option_error(detail: str) -> InvalidInputError:
    """Return the error for an invalid option value or combination of options."""
    return InvalidInputError(ErrorCode.INVALID_OPTION, detail)


def create_command_group(help_text: str) -> Typer:
    """Create a command group that prints its help and exits with 0 if it gets no subcommand."""
    group = Typer(description=help_text, rich_markup_mode=None)

    @group.callback(invoke_without_command=True)
    def print_help(context: Context) -> None:
        if context.invoked_subcommand is None:
            print(context.get_help())

    return group
