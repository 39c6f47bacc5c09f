"""The servers and W&B projects that this user has named.

A saved run names some too, and may be someone else's. Credentials and results go only to those that are listed here.
"""

from pathlib import Path

from priorlab.storage.cache import cache_home
from priorlab.storage.digest import digest


def remember(place: str) -> None:
    _mark(place).parent.mkdir(parents=True, exist_ok=True)
    _mark(place).touch()


def is_named(place: str) -> bool:
    return _mark(place).is_file()


def _mark(place: str) -> Path:
    return cache_home() / "named" / digest(place)
