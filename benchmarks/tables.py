"""Prints benchmark results as Markdown tables."""

import sys
from collections.abc import Iterable, Iterator

from tabulate import tabulate


def print_table(title: str, headers: list[str], rows: Iterable[list[str]]) -> None:
    """Print `title` as a heading, then the table. The cells are printed as they are formatted."""
    table = tabulate(list(rows), headers, tablefmt="github", disable_numparse=True)
    print(f"\n## {title}\n\n{table}", flush=True)


def log_rows(rows: Iterable[list[str]]) -> Iterator[list[str]]:
    """Yield `rows` and print each to stderr, so that an interrupted run keeps its results."""
    for row in rows:
        print(*row, sep="\t", file=sys.stderr)
        yield row
