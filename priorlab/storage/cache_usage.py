"""The cache's size, and clearing it. `PRIORLAB_CACHE` may name a folder that holds a user's files too."""

import json
import re
from collections import Counter
from pathlib import Path

from filelock import FileLock, Timeout

from priorlab.core.errors import PriorlabError
from priorlab.storage.atomic import remove_if_empty
from priorlab.storage.cache import IN_USE, PROCESS, SIZES, cache_home

_KEY = re.compile(r"[0-9a-f]{32}")  # an entry is named by its key's digest
_OUTPUTS_TABLE = b"CREATE TABLE outputs (key BLOB PRIMARY KEY, value BLOB)"


def sizes() -> dict[str, int]:
    """Bytes by kind, the largest first, over all versions of the cache."""
    found = Counter[str]()
    for entry in _entries():
        found[entry.parent.name] += sum(file.stat().st_size for file in _our_files(entry))
    return dict(found.most_common())


def clear(kinds: list[str]) -> int:
    """The bytes that were freed. No kinds stands for all."""
    _require_unused()
    held = sizes()
    if unknown := [kind for kind in kinds if kind not in held]:
        raise PriorlabError(f"the cache holds no '{unknown[0]}', only: {', '.join(held) or 'nothing'}")
    for entry in _entries():
        if kinds and entry.parent.name not in kinds:
            continue
        for file in _our_files(entry):
            file.unlink()
        remove_if_empty(entry)
    return sum(held.values()) - sum(sizes().values())


def _require_unused() -> None:
    for mark in (cache_home() / IN_USE).glob(f"{'[0-9a-f]' * 32}.lock"):
        if mark.stem == PROCESS:
            continue
        try:
            with FileLock(mark, timeout=0):
                pass
        except Timeout:
            raise PriorlabError("another priorlab process is using the cache; clear it when that has ended") from None
        mark.unlink(missing_ok=True)  # its process was killed


def _entries() -> list[Path]:
    named = [entry for entry in cache_home().glob("v[0-9]*/*/*") if _KEY.fullmatch(entry.stem)]
    return [entry for entry in named if not entry.is_symlink() and _our_files(entry)]


def _our_files(entry: Path) -> list[Path]:
    """A name proves nothing: an entry is priorlab's by its list of files, or by its table of outputs."""
    if entry.is_file():
        with entry.open("rb") as file:
            is_outputs = entry.suffix == ".sqlite" and _OUTPUTS_TABLE in file.read(4096)
        return [entry] if is_outputs else []
    try:
        listed = [*json.loads((entry / SIZES).read_bytes()), SIZES]
    except (OSError, ValueError, TypeError):
        return []
    return [file for file in entry.iterdir() if file.name in listed and file.is_file()]
