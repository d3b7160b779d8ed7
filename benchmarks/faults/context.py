"""The options, resources and result type that the fault tests share."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.faults.load_generator import build_request
from benchmarks.images import encode_image, generate_image
from gemzsl.artifacts.model_directory import ModelDirectory
from tests.fixtures.postgres import PostgresCluster, find_postgres_directory, run_postgres

_JPEG_COUNT = 32


class MissingProgramError(Exception):
    """A test requires a program that is not installed. The message is the program's name."""


class FaultResult(NamedTuple):
    """The outcome of one scenario. `summary` describes what was measured."""

    scenario: str
    summary: str
    passed: bool


@dataclass
class FaultTestContext:
    """The options of one run. `exit_stack` releases the resources that the context creates.

    `duration_seconds` is the length of the overload. The other tests run for fractions of it.
    """

    exit_stack: ExitStack
    model: str
    storage_backend: str  # "sqlite" or "postgresql"
    kill_count: int
    duration_seconds: float

    @cached_property
    def jpegs(self) -> list[bytes]:
        """Generated JPEGs of 500 x 375 pixels."""
        images = (generate_image((500, 375), seed) for seed in range(_JPEG_COUNT))
        return [encode_image(image, "JPEG", quality=90) for image in images]

    @cached_property
    def attribute_names(self) -> list[str]:
        """The names of the model's attributes."""
        return [attribute.name for attribute in ModelDirectory.open(self.model).manifest.attributes]

    @cached_property
    def postgres(self) -> PostgresCluster:
        """A PostgreSQL cluster, started on first use. Raises `MissingProgramError`."""
        if (bin_directory := find_postgres_directory()) is None:
            raise MissingProgramError("PostgreSQL")
        return self.exit_stack.enter_context(run_postgres(bin_directory))

    def build_classify_requests(self, *headers: str) -> list[bytes]:
        """Return a serialized `POST /classify` request for each of `jpegs`."""
        return [build_request("POST", "/classify", jpeg, *headers) for jpeg in self.jpegs]

    def create_directory(self) -> Path:
        """Create a temporary directory."""
        return Path(self.exit_stack.enter_context(TemporaryDirectory()))

    def create_state(self) -> str:
        """Create an empty state in `storage_backend`, and return its `--state` value."""
        is_sqlite = self.storage_backend == "sqlite"
        return str(self.create_directory()) if is_sqlite else self.postgres.create_database()
