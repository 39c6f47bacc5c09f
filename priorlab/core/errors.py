"""The errors that a user can mend, as opposed to bugs."""

import importlib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from types import ModuleType

_CONTROL = re.compile("[\\x00-\\x1f\\x7f-\\x9f\\u2028\\u2029\\u202a-\\u202e\\u2066-\\u2069]")


def printable(text: str) -> str:
    """With each control character written as its escape, so that a user's text cannot command the terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


class PriorlabError(Exception):
    """A mistake in the input or the set-up. The command line prints it and exits with 2."""

    def __str__(self) -> str:
        return printable(super().__str__())


class SettingError(PriorlabError):
    """A bad setting. `key` is its path in the config, from which its file and line are found."""

    def __init__(self, key: tuple[str, ...], reason: str) -> None:
        super().__init__(key, reason)
        self.key, self.reason = key, reason

    def __str__(self) -> str:
        return printable(f"{'.'.join(self.key)}: {self.reason}" if self.key else self.reason)


@contextmanager
def under_key(*prefix: str) -> Iterator[None]:
    """Place any setting error of the block under this part of the config."""
    try:
        yield
    except SettingError as error:
        raise SettingError((*prefix, *error.key), error.reason) from None


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise PriorlabError(
            f"this needs the '{extra}' extra ({error}). In priorlab's checkout, run: pip install '.[{extra}]'"
        ) from None


def some(values: Iterable[object], limit: int = 3) -> str:
    """A few values, quoted and cut short, for a message."""
    first = [repr(str(value)[:60]) for value in islice(values, limit + 1)]
    return ", ".join(first[:limit]) + (", ..." if len(first) > limit else "") or "none"
