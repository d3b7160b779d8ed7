"""An ordered, bounded-memory parallel map."""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], thread_count: int
) -> Generator[Result]:
    """Yield `function(item)` in order, reading at most two items per thread ahead."""
    with ThreadPoolExecutor(thread_count, "gemzsl-image") as pool:
        yield from pool.map(function, items, buffersize=2 * thread_count)
