"""What priorlab tells the user while it works: notices and progress bars, on standard error."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress, track

from priorlab.core.errors import printable

T = TypeVar("T")
log = logging.getLogger("priorlab")
DETAIL = 15  # the level of what a command prints only with --details
stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_collectors: ContextVar[tuple[list[str], ...]] = ContextVar("collectors", default=())


def detail(message: str) -> None:
    log.log(DETAIL, message)


def notice(message: str, is_detail: bool = False) -> None:
    """Report something that was done to the user's data, with its count. Runs and reports keep it."""
    message, collectors = printable(message), _collectors.get()
    if not any(message in seen for seen in collectors):
        log.log(DETAIL if is_detail else logging.WARNING, message)
    for seen in collectors:
        if message not in seen:
            seen.append(message)


@contextmanager
def collect_notices() -> Iterator[list[str]]:
    """Gather the block's notices, and log each only once. Inner blocks gather repeats too."""
    seen: list[str] = []
    token = _collectors.set((*_collectors.get(), seen))
    try:
        yield seen
    finally:
        _collectors.reset(token)


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    if not stderr.is_terminal or (isinstance(items, Sequence) and len(items) < 2):
        return items
    return track(items, description, total=total, console=stderr, transient=True)


def progress_by_size(parts: Iterable[list[T]], description: str, total: int) -> Iterator[list[T]]:
    """`total` is the sum of their lengths."""
    with Progress(console=stderr, transient=True, disable=not stderr.is_terminal) as bar:
        task = bar.add_task(description, total=total)
        for part in parts:
            yield part
            bar.advance(task, len(part))
