"""Normalization of class, list and attribute names to lookup keys, and validation of names.

The keys are stored in the database, so the output of the normalization must not change.
"""

import difflib
import re
import unicodedata
from collections.abc import Collection, Mapping
from functools import cached_property, lru_cache

from gemzsl.config import MAX_NAME_LENGTH
from gemzsl.errors import ErrorCode, InvalidInputError, TooLargeError, truncate_repr

_CUB_NUMBER = re.compile(r"^(\d{3})\.(?=[^\W\d_])")
_CLASS_WORD_SEPARATOR = re.compile(r"[\s_]+|(?<=[^\W\d_])-(?=[^\W\d_])")
# Normalization removes tabs, and a tab sorts first: numbered keys are unique and ordered by name.
NUMBER_SEPARATOR = "\t"
_PARENTHESIZED = re.compile(r"\([^()]*\)")
_ATTRIBUTE_WORD_SEPARATOR = re.compile(r"[\s_:=()]+|(?<=[^\W_])-(?=[^\W_])")
_CANONICAL_SPELLINGS = {"colour": "color", "coloured": "colored", "gray": "grey"}


def normalize_class_name(name: str) -> str:
    """Return the key of a class or list name, which ignores case, spacing, `_` and hyphens.

    The number of a name such as `100.Bolt` moves to the end, after `NUMBER_SEPARATOR`.
    """
    folded = unicodedata.normalize("NFKC", name).strip().casefold()
    match = _CUB_NUMBER.match(folded)
    key = _CLASS_WORD_SEPARATOR.sub(" ", folded[match.end() if match else 0 :]).strip()
    return f"{key}{NUMBER_SEPARATOR}{match[1]}" if match else key


def remove_key_number(key: str) -> str:
    """Convert the key of `100.Bolt` to the key of `Bolt`."""
    return key.partition(NUMBER_SEPARATOR)[0]


class KeyResolver:
    """Looks up class keys in `collections`, allowing a number to be added or omitted."""

    def __init__(self, *collections: Collection[str]) -> None:
        self._collections = collections

    def resolve_key(self, key: str) -> str:
        """Return the existing key that `key` refers to, or `key` itself if there is none.

        An exact match has priority. Otherwise `100.Bolt` refers to `Bolt`, and `Bolt` to
        `100.Bolt` if no other number exists. `100.Bolt` never refers to `200.Bolt`.
        """
        for candidate in (key, remove_key_number(key)):
            if any(candidate in keys for keys in self._collections):
                return candidate
        return self._numbered_keys.get(key) or key

    @cached_property
    def _numbered_keys(self) -> dict[str, str | None]:
        """Map each key without its number to the only numbered key, or to None for several."""
        numbered_keys: dict[str, str | None] = {}
        for key in {key for keys in self._collections for key in keys if NUMBER_SEPARATOR in key}:
            base_key = remove_key_number(key)
            numbered_keys[base_key] = None if base_key in numbered_keys else key
        return numbered_keys


def format_directory_name(directory_name: str) -> str:
    """Convert CUB's directory name `139.Scarlet_Tanager` to the class name `Scarlet Tanager`."""
    return _CUB_NUMBER.sub("", directory_name).replace("_", " ")


@lru_cache(maxsize=4096)
def _normalize_words(name: str, keep_parentheses: bool) -> str:
    text = unicodedata.normalize("NFKC", name).casefold()
    text = text if keep_parentheses else _PARENTHESIZED.sub(" ", text)
    tokens = (token.rstrip(".") for token in _ATTRIBUTE_WORD_SEPARATOR.split(text))
    words = [_CANONICAL_SPELLINGS.get(token, token) for token in tokens if token.strip("-")]
    return " ".join(words[1:] if words[:1] == ["has"] else words)


def normalize_attribute_name(name: str, *, keep_parentheses: bool = False) -> str:
    """Return the key of an attribute or group name. Only names of bounded length are cached.

    `has_size::very_small_(3_-_5_in)` and `Size: very small` have the same key, unless
    `keep_parentheses` retains the words in parentheses.
    """
    normalize = _normalize_words if len(name) <= MAX_NAME_LENGTH else _normalize_words.__wrapped__
    return normalize(name, keep_parentheses)


def validate_name(name: object, resource_type: str = "class") -> str:
    """Return `name` stripped. Raise an error unless it can be stored and used in a URL path."""
    prefix = f"A {resource_type} `name` must"
    key = normalize_class_name(name[: MAX_NAME_LENGTH + 1]) if isinstance(name, str) else ""
    if not isinstance(name, str) or not key.strip("."):
        requirement = "be a string with at least one letter, digit or symbol"
    elif len(name) > MAX_NAME_LENGTH:
        detail = f"{prefix} have at most {MAX_NAME_LENGTH} characters, got {len(name)}."
        raise TooLargeError(ErrorCode.NAME_TOO_LONG, detail)
    elif any(unicodedata.category(character) in ("Cc", "Cs") for character in name.strip()):
        requirement = "not contain control characters or line breaks"
    else:
        return name.strip()
    detail = f"{prefix} {requirement}, got {truncate_repr(name)}."
    raise InvalidInputError(ErrorCode.INVALID_NAME, detail)


def format_suggestions(key: str, names_by_key: Mapping[str, str]) -> str:
    """Return a sentence, with a leading space, of the names most similar to `key`, or ""."""
    keys = difflib.get_close_matches(key[:MAX_NAME_LENGTH], names_by_key, n=3, cutoff=0.5)
    return f" Nearest: {', '.join(repr(names_by_key[key]) for key in keys)}." if keys else ""
