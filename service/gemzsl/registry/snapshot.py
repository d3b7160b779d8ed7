"""An immutable view of all classes at one revision: their prototype matrix and their names."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from gemzsl._internal.types import FloatArray
from gemzsl.descriptions.normalization import KeyResolver, format_suggestions, normalize_class_name
from gemzsl.errors import ConflictError, ErrorCode, InvalidInputError, truncate_repr
from gemzsl.inference.scoring import compute_logits
from gemzsl.registry.packed_inputs import PackedInputs
from gemzsl.schemas import ClassSummary
from gemzsl.storage.class_repository import Revision

BLOCK_ROWS = 2048
INITIAL_REVISION = Revision(-1, 0)
# Spelling suggestions search only this many classes, which bounds the time of an error.
_MAX_SUGGESTION_CANDIDATES = 2000


@dataclass
class SnapshotChanges:
    """The registered classes that were written or removed up to `revision`.

    `summaries` has every written class. `prototypes` and `biases` are blocks that together have
    one row for each active class in `summaries`, in the same order.
    """

    revision: Revision
    removed_keys: set[str] = field(default_factory=set)
    summaries: dict[str, ClassSummary] = field(default_factory=dict)
    prototypes: list[FloatArray] = field(default_factory=list)
    biases: list[FloatArray] = field(default_factory=list)
    packed_inputs: dict[str, PackedInputs] = field(default_factory=dict)


@dataclass(frozen=True)
class ClassSnapshot:
    """The C active classes, one per row. Immutability keeps each score paired with its name.

    The first `seen_class_count` rows are the seen classes. `registered` also has the inactive
    classes, which have no row. The matrix is stored in blocks, so an update copies only the blocks
    that it changes. `packed_inputs` has the class graph's inputs for each active registered class.
    """

    keys: list[str]
    names: list[str]
    blocks: list[FloatArray]  # Concatenated: [C, D]
    biases: FloatArray  # [C]
    seen_class_count: int
    registered: dict[str, ClassSummary] = field(default_factory=dict)
    revision: Revision = INITIAL_REVISION
    packed_inputs: dict[str, PackedInputs] = field(default_factory=dict)
    # The cache of `ClassLists.get_class_indices`. It is per snapshot, because two snapshots of the
    # same revision may order their rows differently.
    indices_by_list: dict[str, NDArray[np.intp]] = field(default_factory=dict)

    @cached_property
    def index_by_key(self) -> dict[str, int]:
        """The row index of each active class."""
        return dict(zip(self.keys, range(len(self.keys)), strict=True))

    def resolve_key(self, name: str) -> str:
        """Return the key of the class, active or not, that `name` refers to. See `KeyResolver`."""
        return self._key_resolver.resolve_key(normalize_class_name(name))

    def compute_logits(self, embeddings: FloatArray) -> FloatArray:
        """Return the logits [..., C] of `embeddings` [..., D] for every class."""
        logits = []
        for block, rows in self._iter_blocks():
            logits.append(compute_logits(embeddings, block, self.biases[rows]))
        return np.concatenate(logits, -1)

    def compute_cosine_similarities(self, prototype: FloatArray) -> FloatArray:
        """Return the cosine similarities [C] between `prototype` [D] and every class."""
        products = np.concatenate([np.vecdot(block, prototype) for block in self.blocks])
        cosines: FloatArray = products / (self._norms * np.linalg.norm(prototype) + 1e-12)
        return cosines

    def with_changes(self, changes: SnapshotChanges) -> ClassSnapshot:
        """Return a new snapshot without the removed classes and with the written ones appended."""
        is_kept, registered = np.ones(len(self.keys), np.bool_), self.registered.copy()
        packed_inputs = self.packed_inputs.copy()
        for key in {*changes.removed_keys, *changes.summaries} & self.registered.keys():
            packed_inputs.pop(key, None)
            if registered.pop(key).active:
                is_kept[self.index_by_key[key]] = False
        blocks = []
        for block, rows in self._iter_blocks():
            blocks.append(block if is_kept[rows].all() else block[is_kept[rows]])
        active = {key: summary.name for key, summary in changes.summaries.items() if summary.active}
        packed_inputs.update(changes.packed_inputs)
        return ClassSnapshot(
            keys=[*compress(self.keys, is_kept.tolist()), *active],
            names=[*compress(self.names, is_kept.tolist()), *active.values()],
            blocks=_merge_small_blocks([*blocks, *changes.prototypes]),
            biases=np.concatenate([self.biases[is_kept], *changes.biases]),
            seen_class_count=self.seen_class_count,
            registered=registered | changes.summaries,
            revision=changes.revision,
            packed_inputs=packed_inputs,
        )

    def get_class_index(self, name: str) -> int:
        """Return the row index of a class.

        Raises `ConflictError` if it is inactive, and `InvalidInputError` if it does not exist.
        """
        key = self.resolve_key(name)
        if key in self.index_by_key:
            return self.index_by_key[key]
        if key in self.registered:
            detail = f"The class {truncate_repr(name)} is inactive: {self.registered[key].reason}"
            raise ConflictError(ErrorCode.CLASS_INACTIVE, detail)
        raise InvalidInputError(ErrorCode.UNKNOWN_CLASS, self.format_missing_class_message(name))

    def format_missing_class_message(self, name: str) -> str:
        """Return the error message for an unknown class name, with spelling suggestions."""
        names_by_key = dict(zip(self.keys[:_MAX_SUGGESTION_CANDIDATES], self.names, strict=False))
        hint = format_suggestions(normalize_class_name(name), names_by_key)
        return f"There is no class {truncate_repr(name)}.{hint}"

    @cached_property
    def _key_resolver(self) -> KeyResolver:
        return KeyResolver(self.index_by_key, self.registered)

    @cached_property
    def _norms(self) -> FloatArray:
        norms: FloatArray = np.sqrt(np.concatenate([np.vecdot(rows, rows) for rows in self.blocks]))
        return norms

    def _iter_blocks(self) -> Iterator[tuple[FloatArray, slice]]:
        """Yield each block with the slice of rows that it covers."""
        start = 0
        for block in self.blocks:
            yield block, slice(start, start + len(block))
            start += len(block)


def _merge_small_blocks(blocks: list[FloatArray]) -> list[FloatArray]:
    """Concatenate adjacent blocks that together have at most `BLOCK_ROWS` rows."""
    merged = blocks[:1]
    for block in filter(len, blocks[1:]):
        if len(merged[-1]) + len(block) <= BLOCK_ROWS:
            merged[-1] = np.concatenate([merged[-1], block])
        else:
            merged.append(block)
    return merged
