"""JSON parsing in bounded memory: a parsed number needs ten times the bytes of its text.

Streaming parsers such as ijson reject NaN and out-of-range numbers as syntax errors. Here they
are parsed, so that validation can name the class and the attribute that has one.
"""

import codecs
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from pydantic_core import from_json

from gemzsl.config import MAX_CLASSES, MAX_JSON_CONTAINERS, MAX_JSON_DEPTH, MAX_JSON_VALUES
from gemzsl.errors import ErrorCode, InvalidInputError, TooLargeError

_JSON_START_PATTERN = re.compile(rb"(?:\xef\xbb\xbf)?\s*+(?P<bracket>[\[{])")
# Matches up to and including the next bracket or brace that is outside a string.
_NEXT_BRACKET_PATTERN = re.compile(
    rb'(?:[^"\[\]{}]++|"(?:[^"\\]++|\\.)*+")*+(?:(?P<opening>[\[{])|[\]}])'
)
_CHUNK_BYTES = 2**18


def is_json(body: bytes) -> bool:
    """Return whether `body` starts like a JSON object or array, and not an image or a table."""
    return _JSON_START_PATTERN.match(body) is not None


def is_json_array(body: bytes) -> bool:
    """Return whether `body` starts like a JSON array."""
    match = _JSON_START_PATTERN.match(body)
    return match is not None and match["bracket"] == b"["


def parse_json(body: bytes, position_note: str = "") -> Any:
    """Parse `body`, accepting NaN and Infinity. Raise `TooLargeError` or `InvalidInputError`.

    `position_note` follows the line and column in the message of a syntax error.
    """
    if len(body) > MAX_JSON_VALUES and sum(map(body.count, b",[{")) > MAX_JSON_VALUES:
        detail = f"A JSON object exceeds the limit of {MAX_JSON_VALUES:,} values. Send fewer."
        raise TooLargeError(ErrorCode.JSON_TOO_LARGE, detail)
    try:
        return from_json(body.removeprefix(codecs.BOM_UTF8))
    except ValueError as error:
        if "recursion limit" in str(error):
            raise _build_depth_error() from error
        detail = f"The body is not valid JSON: {error}{position_note}."
        raise InvalidInputError(ErrorCode.INVALID_JSON, detail) from error


class LazyJsonArray:
    """A JSON array that is parsed in chunks of about `_CHUNK_BYTES` during iteration.

    Its length counts only the items that are objects or arrays, up to `MAX_CLASSES + 1`.
    """

    def __init__(self, body: bytes) -> None:
        if body.count(b"[") + body.count(b"{") > MAX_JSON_CONTAINERS:
            detail = f"The JSON exceeds the limit of {MAX_JSON_CONTAINERS:,} arrays and objects."
            raise TooLargeError(ErrorCode.JSON_TOO_LARGE, f"{detail} Use several requests.")
        self._body = body
        self._chunk_offsets = [0]
        self._length = depth = offset = 0
        while self._length <= MAX_CLASSES and (match := _NEXT_BRACKET_PATTERN.match(body, offset)):
            depth += 1 if match["opening"] else -1
            offset = match.end()
            if depth > MAX_JSON_DEPTH:
                raise _build_depth_error()
            if depth == 0:
                break
            if depth == 1 and not match["opening"]:
                self._length += 1
                if offset - self._chunk_offsets[-1] > _CHUNK_BYTES:
                    self._chunk_offsets.append(offset)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Any]:
        item_count = 0
        for start, end in pairwise([*self._chunk_offsets, None]):
            # Every chunk after the first starts with a comma, so it needs a placeholder item.
            chunk = b"".join([b"[0" if start else b"", self._body[start:end], b"]" if end else b""])
            position_note = f", counted from the end of item {item_count}" if start else ""
            items = parse_json(chunk, position_note)[1 if start else 0 :]
            item_count += len(items)
            yield from items


def _build_depth_error() -> TooLargeError:
    detail = f"The JSON exceeds the maximum nesting depth of {MAX_JSON_DEPTH}."
    return TooLargeError(ErrorCode.JSON_TOO_DEEP, detail)
