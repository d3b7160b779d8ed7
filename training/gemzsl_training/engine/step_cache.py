"""The disk cache of finished training steps and features, from which an interrupted run resumes."""

import hashlib
import json
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.lib.format import open_memmap
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from gemzsl._internal.atomic_write import write_atomically
from gemzsl._internal.progress import track_progress
from gemzsl.errors import ConflictError, ErrorCode

Tensors = dict[str, Tensor]

# Increment this when a code change alters the names, shapes or values that a step stores.
CACHE_FORMAT_VERSION = 3

_ROWS_PER_CHECKPOINT = 256


@dataclass(frozen=True)
class StepCache:
    """A cache directory under `root`, whose `key` hashes every input of its contents."""

    root: Path
    key: str
    seed: int = 0

    @property
    def directory(self) -> Path:
        """The directory of this key's files. It may not exist yet."""
        return self.root / f"v{CACHE_FORMAT_VERSION}-{self.key}"

    def with_key(self, *inputs: object) -> StepCache:
        """Return a cache whose key also hashes `inputs`: an array's bytes, or else the `repr`."""
        digest = hashlib.sha256(self.key.encode())
        for item in inputs:
            digest.update(item.tobytes() if isinstance(item, np.ndarray) else repr(item).encode())
        return replace(self, key=digest.hexdigest()[:20])

    def with_seed(self, seed: int) -> StepCache:
        """Return a cache that is keyed on `seed`, and seeds each step from it."""
        return replace(self.with_key(seed), seed=seed)

    def get_or_compute(self, name: str, compute: Callable[[], Tensors]) -> Tensors:
        """Return the tensors of step `name`, calling `compute` on a cache miss.

        The global RNG is seeded from `seed` and `name` alone, so a result does not depend on which
        other steps were cached. Renaming a step therefore changes its result.
        """
        self.directory.mkdir(parents=True, exist_ok=True)
        path = self.directory / f"{name}.safetensors"
        if not path.is_file():
            torch.manual_seed(zlib.crc32(f"{self.seed} {name}".encode()))
            tensors = {key: t.detach().cpu().contiguous().clone() for key, t in compute().items()}
            with write_atomically(path) as temporary_path:
                save_file(tensors, temporary_path)
        return load_file(path)

    def load_state(self, module: nn.Module, state: Tensors) -> None:
        """Load a cached `state` strictly. Raise `ConflictError` if a key or a shape differs."""
        try:
            module.load_state_dict(state)
        except RuntimeError as error:
            detail = (
                f"The cached step in {self.directory} does not match the training code "
                f"({' '.join(str(error).split())[:300]}). Delete that directory and train again."
            )
            raise ConflictError(ErrorCode.CACHE_INCOMPATIBLE, detail) from error

    def get_or_compute_rows(
        self, name: str, row_count: int, compute: Callable[[range], Iterator[Sequence[Tensor]]]
    ) -> list[Tensor]:
        """Return memory-mapped tensors of `row_count` rows each, computing the missing rows.

        `compute` receives the missing row indices, and yields for each index one value per
        tensor. Progress is saved every `_ROWS_PER_CHECKPOINT` rows.
        """
        self.directory.mkdir(parents=True, exist_ok=True)
        prefix, progress_path = self.directory / name, self.directory / f"{name}.json"
        saved_count, array_count = 0, 0
        if progress_path.is_file():
            saved_count, array_count = json.loads(progress_path.read_bytes())
        arrays = [np.load(f"{prefix}{number}.npy", "r+") for number in range(array_count)]
        missing = range(saved_count, row_count)
        rows = track_progress(compute(missing), name.capitalize(), len(missing)) if missing else ()
        for index, row in enumerate(rows, saved_count):
            values = [tensor.cpu().numpy() for tensor in row]
            arrays = arrays or [
                open_memmap(f"{prefix}{number}.npy", "w+", value.dtype, (row_count, *value.shape))
                for number, value in enumerate(values)
            ]
            for array, value in zip(arrays, values, strict=True):
                array[index] = value
            if (index + 1) % _ROWS_PER_CHECKPOINT == 0 or index + 1 == row_count:
                for array in arrays:
                    array.flush()
                with write_atomically(progress_path) as temporary_path:
                    temporary_path.write_text(json.dumps([index + 1, len(arrays)]))
        return [torch.from_numpy(array) for array in arrays]
