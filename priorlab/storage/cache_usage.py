"""The cache's size, and clearing it. `PRIORLAB_CACHE` may name a folder that holds a user's files too."""

import re
import shutil
from collections import Counter
from pathlib import Path

from priorlab.core.errors import PriorlabError
from priorlab.storage.cache import cache_home

_OURS = re.compile(r"[0-9a-f]{32}(\.[\w.-]+)?")  # an entry is named by its key's digest


def sizes() -> dict[str, int]:
    """Bytes by kind, the largest first, over all versions of the cache."""
    found = Counter[str]()
    for entry in _entries():
        found[entry.parent.name] += _size(entry)
    return dict(found.most_common())


def clear(kinds: list[str]) -> int:
    """The bytes that were freed. No kinds stands for all."""
    held = sizes()
    if unknown := [kind for kind in kinds if kind not in held]:
        raise PriorlabError(f"the cache holds no '{unknown[0]}', only: {', '.join(held) or 'nothing'}")
    for entry in _entries():
        if kinds and entry.parent.name not in kinds:
            continue
        if entry.is_dir():
            shutil.rmtree(entry)
        else:
            entry.unlink()
    return sum(held.values()) - sum(sizes().values())


def _entries() -> list[Path]:
    return [entry for entry in cache_home().glob("v[0-9]*/*/*") if _OURS.fullmatch(entry.name)]


def _size(entry: Path) -> int:
    return sum(path.stat().st_size for path in (entry, *entry.rglob("*")) if path.is_file())
