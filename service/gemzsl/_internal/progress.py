"""Progress reporting on standard error."""

import sys
import time
from collections.abc import Generator, Iterable
from contextlib import AbstractContextManager, nullcontext

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

_LOG_INTERVAL_SECONDS = 15


def show_spinner(title: str) -> AbstractContextManager[object]:
    """Return a context that shows a spinner if standard error is a terminal."""
    return Console(stderr=True).status(title) if sys.stderr.isatty() else nullcontext()


def track_progress[Item](items: Iterable[Item], title: str, total: int) -> Generator[Item]:
    """Yield `items`, with a progress bar on a terminal and periodic log lines elsewhere."""
    if sys.stderr.isatty():
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        console = Console(stderr=True)
        with Progress(
            *columns, console=console, redirect_stdout=False, refresh_per_second=2
        ) as bar:
            yield from bar.track(items, total, description=title, update_period=0.5)
        return
    last_log_time, has_logged = time.monotonic(), False
    for count, item in enumerate(items, 1):
        yield item
        is_due = time.monotonic() - last_log_time > _LOG_INTERVAL_SECONDS
        if is_due or (has_logged and count == total):
            last_log_time, has_logged = time.monotonic(), True
            print(f"{title}: {count}/{total}", file=sys.stderr, flush=True)
