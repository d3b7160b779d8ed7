"""The options, input images and server launcher that the performance benchmarks share."""

import subprocess
import sys
import uuid
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from random import Random

from benchmarks.images import encode_image, upscale_image
from benchmarks.servers import Server, run_gemzsl_server
from gemzsl_training.data.dataset import Dataset
from gemzsl_training.data.public.cub import read_cub

_SMALL_JPEG_COUNT = 1000
_LARGE_JPEG_COUNT = 12


@dataclass
class BenchmarkConfig:
    """The inputs of one run. `duration_seconds` applies to each load test."""

    data_directory: Path
    model: str
    device: str
    duration_seconds: float
    temporary_directory: Path

    @cached_property
    def dataset(self) -> Dataset:
        """The CUB dataset."""
        return read_cub(self.data_directory)

    @cached_property
    def image_paths(self) -> list[Path]:
        """The paths of all test images."""
        return [sample.path for sample in self.dataset.seen.test + self.dataset.unseen.test]

    @cached_property
    def small_jpegs(self) -> list[bytes]:
        """A random sample of the test images, whose longer side is about 500 pixels."""
        paths = Random(0).sample(self.image_paths, min(len(self.image_paths), _SMALL_JPEG_COUNT))
        return [path.read_bytes() for path in paths]

    @cached_property
    def large_jpegs(self) -> list[bytes]:
        """A random sample of the test images, upscaled to 12 megapixels."""
        paths = Random(1).sample(self.image_paths, _LARGE_JPEG_COUNT)
        return [encode_image(upscale_image(path), "JPEG", quality=92) for path in paths]

    def run_command(self, *arguments: object) -> None:
        """Run `gemzsl ARGUMENTS --model MODEL`. Raise `CalledProcessError` if it fails."""
        command = [sys.executable, "-m", "gemzsl", *map(str, arguments), "--model", self.model]
        subprocess.run(command, check=True, capture_output=True)

    def create_state(self) -> Path:
        """Create a state directory in which CUB's 50 unseen classes are registered."""
        state = self.temporary_directory / uuid.uuid4().hex
        self.run_command("classes", "import", self.data_directory, "--state", state)
        return state

    def run_server(self, state: Path | None = None) -> AbstractContextManager[Server]:
        """Run `gemzsl serve` with its default settings, on `state` or else on a new state."""
        state = state or self.create_state()
        return run_gemzsl_server(self.model, str(state), "--device", self.device)
