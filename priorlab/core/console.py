"""What priorlab tells the user while it works: notices and progress bars, on standard error."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import track

T = TypeVar("T")
log = logging.getLogger("priorlab")
stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def notice(message: str) -> None:
    """Report something that was done to the user's data, with its count."""
    log.warning(message)


@contextmanager
def collect_notices() -> Iterator[list[str]]:
    """Gather the block's notices, and let each through once. Inner blocks see repeats too."""
    seen: list[str] = []

    def first_time(record: logging.LogRecord) -> bool:
        if record.levelno != logging.WARNING:
            return True
        if record.getMessage() in seen:
            return False
        seen.append(record.getMessage())
        return True

    log.filters.insert(0, first_time)
    try:
        yield seen
    finally:
        log.removeFilter(first_time)


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    if not stderr.is_terminal or (isinstance(items, Sequence) and len(items) < 2):
        return items
    return track(items, description, total=total, console=stderr, transient=True)
