"""Parsing of booleans, numbers and lists in table cells and trait values."""

import re
from decimal import Decimal
from typing import NamedTuple, Self


class PercentText(str):
    """A number formatted as a percentage, such as `93.5%`."""

    __slots__ = ()

    @classmethod
    def from_fraction(cls, fraction: float) -> Self:
        """Format `fraction` without rounding error."""
        return cls(f"{Decimal(str(fraction)).scaleb(2):f}%")

    def get_fraction(self) -> float:
        """Return the percentage as a fraction."""
        return percent_to_fraction(float(self[:-1]))


def percent_to_fraction(percentage: float) -> float:
    """Divide `percentage` by 100 in decimal arithmetic, which avoids rounding error."""
    return float(Decimal(str(percentage)).scaleb(-2))


_BOOLEANS = {
    **dict.fromkeys(("yes", "y", "true", "x", "✓", "✔", "present"), True),
    **dict.fromkeys(("no", "n", "false", "absent"), False),
}
_MISSING_VALUES = ("", "na", "n/a", "#n/a", "?", "-", "unknown")
_NUMBER = re.compile(
    r"""(?P<sign>[+-]?)
    (?: (?P<integer>[1-9]\d{0,2} (?P<separator>[.,'\u2019\ \xa0\u202f])
                    \d{3} (?:(?P=separator)\d{3})*)
        (?:(?!(?P=separator))[.,](?P<decimals>\d+))?
      | (?P<digits>(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?) )
    \s*+(?P<unit>%|°\w?|(?!e\d+$)[^\W\d_][\w/²³]*)?""",
    re.IGNORECASE | re.VERBOSE,
)
_VALUE_SEPARATOR = re.compile(r";|(?<!\d),|,(?!\d)| and ")


class ParsedNumber(NamedTuple):
    """A parsed number and its unit suffix.

    If `has_ambiguous_separator`, as in `1,200`, `value` treats the separator as a decimal mark.
    `decimal_mark` is the mark that the text unambiguously implies, or "".
    """

    value: float
    unit: str
    has_ambiguous_separator: bool
    decimal_mark: str = ""


class LocalizedText(str):
    """A cell's unchanged text, with its table's `decimal_mark`: empty if that is unknown."""

    __slots__ = ("decimal_mark",)
    decimal_mark: str

    @classmethod
    def create(cls, text: str, decimal_mark: str) -> Self:
        """Attach `decimal_mark` to `text`."""
        localized = cls(text)
        localized.decimal_mark = decimal_mark
        return localized


def is_missing(text: str) -> bool:
    """Return whether `text` is empty or a missing-value marker such as `n/a`."""
    return text.casefold() in _MISSING_VALUES


def parse_bool(text: str) -> bool | None:
    """Parse `yes`, `no` or one of their synonyms. Return None for any other text."""
    return _BOOLEANS.get(text.casefold())


def parse_number(text: str) -> ParsedNumber | None:
    """Parse `12.5`, `12,5`, `1,200.5`, `93%` or `120 mm`. Return None if `text` is not a number.

    `1.200` and `1,200` are ambiguous unless their separator is the text's decimal mark, which is
    the point for any text but a `LocalizedText`.
    """
    if not (match := _NUMBER.fullmatch(text.replace("\N{MINUS SIGN}", "-"))):
        return None
    sign, integer, separator, decimals, digits, unit = match.groups("")
    is_ambiguous, decimal_mark = False, ""
    if digits:
        decimal_mark = "," if "," in digits else "." if "." in digits else ""
    elif separator in ".," and integer.count(separator) == 1 and not decimals:
        digits = integer
        is_ambiguous = separator != (text.decimal_mark if isinstance(text, LocalizedText) else ".")
    else:
        digits = f"{integer.replace(separator, '')}.{decimals}"
        decimal_mark = {".": ",", ",": "."}.get(separator, "")
    return ParsedNumber(float(sign + digits.replace(",", ".")), unit, is_ambiguous, decimal_mark)


def describe_ambiguity(number: ParsedNumber) -> str:
    """Return the end of an error message: an ambiguous number's two values, and the fix."""
    return (
        "which is ambiguous: the separator may mark thousands or decimals. "
        f"Write {number.value * 1000:.0f} for thousands, or {number.value:.4f} for decimals."
    )


def split_trait_value(trait: str) -> tuple[str, str]:
    """Split `length_mm: 120` at its last `:` or `=`. Without either, the name is empty."""
    index = max(trait.rfind(":"), trait.rfind("="))
    return trait[: max(index, 0)].strip(":= "), trait[index + 1 :].strip()


def split_traits(text: str) -> list[str]:
    """Split a cell or a command-line option into traits, at semicolons and line breaks."""
    return [trait.strip() for trait in re.split(r"[;\n]", text) if trait.strip()]


def split_values(text: str) -> list[str]:
    """Split `black, white` or `black and white`, but not inside parentheses or a decimal number."""
    parts, start = [], 0
    # A separator is inside parentheses if the next parenthesis after it is a closing one.
    for segment in re.finditer(r"[^()]++(?P<closing>\))?", text):
        if not segment["closing"]:
            for separator in _VALUE_SEPARATOR.finditer(text, *segment.span()):
                parts.append(text[start : separator.start()])
                start = separator.end()
    return [part.strip(": ") for part in (*parts, text[start:]) if part.strip(": ")]
