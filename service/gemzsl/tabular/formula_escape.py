"""Escaping of CSV cells that a spreadsheet program would evaluate as formulas."""

import re

_FORMULA_PREFIX = re.compile(r"'*[=+\-@\t\r]")


def escape_formula(cell: str) -> str:
    """Prefix `cell` with an apostrophe if it starts like a formula, escaped or not."""
    return f"'{cell}" if _FORMULA_PREFIX.match(cell) else cell


def unescape_formula(cell: str) -> str:
    """Reverse `escape_formula`."""
    return cell[1:] if cell.startswith("'") and _FORMULA_PREFIX.match(cell) else cell
