"""Compact, immutable copies of the class graph's inputs, which a `ClassSnapshot` retains."""

import mmap
import tempfile
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from gemzsl.inference.signatures import ClassInputs

_MAX_HEAP_BYTES = 2**20


class PackedInputs(NamedTuple):
    """One class's `ClassInputs`, at `offset` in a buffer that other classes share.

    The layout is a bit for each element of the concatenated fields that is 1, a bit for each
    that is neither 0 nor 1, and then the latter elements as float32.
    """

    buffer: bytes | mmap.mmap
    offset: int

    def unpack(self, attribute_count: int, embedding_size: int) -> ClassInputs:
        """Return the inputs as a batch of one class."""
        field_ends = list(accumulate([attribute_count, attribute_count, embedding_size]))
        size = field_ends[-1] + 1
        bits = np.frombuffer(self.buffer, np.uint8, (2 * size + 7) // 8, self.offset)
        is_one, is_stored = np.unpackbits(bits, count=2 * size).reshape(2, size).astype(np.bool_)
        row = is_one.astype(np.float32)
        start = self.offset + len(bits)
        row[is_stored] = np.frombuffer(self.buffer, np.float32, int(is_stored.sum()), start)
        values, known_mask, example_mean, example_count = np.split(row, field_ends)
        return ClassInputs(values[None], known_mask[None], example_mean[None], example_count)


def pack_inputs(inputs: ClassInputs) -> list[PackedInputs]:
    """Pack each class of a batch without loss.

    A batch above `_MAX_HEAP_BYTES` is mapped from an unlinked temporary file, so that only the
    pages that are read become resident. Without temporary storage it stays on the heap.
    """
    rows = np.column_stack(inputs).astype(np.float32, copy=False)
    is_one = rows == 1
    is_stored = (rows != 0) & ~is_one
    bits = np.packbits(np.hstack([is_one, is_stored]), axis=1)
    records = [
        row_bits.tobytes() + row[mask].tobytes()
        for row_bits, row, mask in zip(bits, rows, is_stored, strict=True)
    ]
    buffer: bytes | mmap.mmap = b"".join(records)
    if len(buffer) > _MAX_HEAP_BYTES:
        with suppress(OSError), tempfile.TemporaryFile() as file:
            file.write(buffer)
            file.flush()
            buffer = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    offsets = accumulate(map(len, records[:-1]), initial=0)
    return [PackedInputs(buffer, offset) for offset in offsets]
