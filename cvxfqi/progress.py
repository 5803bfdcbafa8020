"""A progress bar for loops that turn out to be long."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from operator import length_hint

DELAY_SECONDS = 2.0  # a shorter loop is over before its bar could be read

_display_lock = threading.Lock()  # nested and concurrent loops would overwrite each other's line


def show_progress[T](items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield `items`; after DELAY_SECONDS, also show a bar on a terminal or in a notebook.

    `total` defaults to the length of `items`. The bar is erased when the loop ends. One bar is
    shown at a time: that of an inner loop appears only until the outer loop's does.
    """
    total = total or length_hint(items) or None
    iterator, display_time = iter(items), time.monotonic() + DELAY_SECONDS
    for done_count, item in enumerate(iterator, 1):
        yield item
        if time.monotonic() >= display_time and _display_lock.acquire(blocking=False):
            try:
                yield from _attach_bar(iterator, description, done_count, total)
            finally:
                _display_lock.release()


def _attach_bar[T](
    items: Iterator[T], description: str, done_count: int, total: int | None
) -> Iterable[T]:
    # Imported here so that short loops do not pay for the imports.
    from multiprocessing import parent_process

    from tqdm import tqdm

    is_interactive = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
    if not is_interactive or parent_process():  # worker processes share the parent's terminal
        return items
    return tqdm(items, description, total, leave=False, initial=done_count)
