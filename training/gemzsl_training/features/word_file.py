"""Reads word vectors from a .npy file with one row per attribute, or from GloVe's text format."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from gemzsl._internal.types import FloatArray
from gemzsl.descriptions.normalization import normalize_attribute_name
from gemzsl.errors import ErrorCode, InvalidInputError

log = logging.getLogger(__name__)

_WORD_PATTERN = re.compile(r"[^\W_]+")
_MIN_SUBWORD_LENGTH = 3


def read_word_vectors(path: Path, names: Sequence[str]) -> FloatArray:
    """Return a vector for each attribute in `names`: [K, W].

    From a text file, each is the mean over the words of the name. Raise `InvalidInputError` if
    the file is unreadable or does not match `names`.
    """
    try:
        if path.suffix == ".npy":
            vectors = np.load(path).astype(np.float32)
        else:
            vectors = _average_word_vectors(path, names)
        if vectors.ndim != 2 or len(vectors) != len(names):
            raise ValueError(f"expected {len(names)} attributes, got shape {vectors.shape}")
        if not np.isfinite(vectors).all():
            raise ValueError("a value is NaN or infinite")
    except (OSError, EOFError, ValueError) as error:
        detail = (
            f"Cannot read word vectors from {path} ({error}). Expected a .npy file with one row "
            "per attribute, or a text file with a word and its vector on each line."
        )
        raise InvalidInputError(ErrorCode.INVALID_WORD_VECTORS, detail) from error
    return np.asarray(vectors)


def _average_word_vectors(path: Path, names: Sequence[str]) -> FloatArray:
    phrases = [_WORD_PATTERN.findall(normalize_attribute_name(name)) for name in names]
    splits = (split for phrase in phrases for word in phrase for split in _list_word_splits(word))
    lexicon = _read_lexicon(path, {subword for split in splits for subword in split})
    means = {}
    for index, phrase in enumerate(phrases):
        if matches := [vector for word in phrase for vector in _look_up_word(word, lexicon)]:
            means[index] = np.mean(matches, 0)
    if not means:
        raise ValueError("it contains no word of any attribute name")
    if missing := [name for index, name in enumerate(names) if index not in means]:
        log.warning("%s has no word of the attributes %s. Using random vectors.", path, missing)
    rows = np.stack(list(means.values()))
    vectors = np.random.default_rng(0).normal(0, rows.std(), (len(names), rows.shape[1]))
    vectors[list(means)] = rows
    return vectors.astype(np.float32)


def _list_word_splits(word: str) -> list[tuple[str, ...]]:
    """Return `word`, then its splits in two, most even first: AWA2 has `chewteeth`, `oldworld`."""
    indices = range(_MIN_SUBWORD_LENGTH, len(word) - _MIN_SUBWORD_LENGTH + 1)
    by_balance = sorted(indices, key=lambda index: abs(2 * index - len(word)))
    return [(word,), *((word[:index], word[index:]) for index in by_balance)]


def _look_up_word(word: str, lexicon: Mapping[str, FloatArray]) -> list[FloatArray]:
    """Return the vectors of the first split of `word` that is entirely in `lexicon`, if any."""
    for split in _list_word_splits(word):
        if all(subword in lexicon for subword in split):
            return [lexicon[subword] for subword in split]
    return []


def _read_lexicon(path: Path, words: set[str]) -> dict[str, FloatArray]:
    """Stream a file that may take gigabytes, and keep the first caseless match of each word."""
    lexicon: dict[str, FloatArray] = {}
    with path.open(encoding="utf-8-sig") as lines:
        for line in lines:
            fields = line.split(maxsplit=1)
            if fields and (word := fields[0].casefold()) in words and word not in lexicon:
                lexicon[word] = np.array(line.split()[1:], np.float32)
    if len(lengths := {len(vector) for vector in lexicon.values()}) > 1:
        raise ValueError(f"its vectors differ in length: {sorted(lengths)}")
    return lexicon
