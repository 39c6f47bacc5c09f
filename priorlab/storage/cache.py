"""The cache of indexes, candidates and model outputs. Processes may share it, and no saved run needs it."""

import atexit
import json
import os
import shutil
import sqlite3
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import platformdirs
import xxhash
from filelock import FileLock

from priorlab.core.arrays import slices
from priorlab.core.console import progress_by_size
from priorlab.core.errors import PriorlabError
from priorlab.storage.atomic import flush_folder, unfinished
from priorlab.storage.digest import digest
from priorlab.storage.failed_writes import writing

VERSION = 9  # raise it whenever code changes what a key stands for
IN_USE, PROCESS = ".in-use", uuid.uuid4().hex
SIZES = ".sizes.json"
_PAGE = 4096  # bytes: SQLite's default
T = TypeVar("T")


def cache_home() -> Path:
    return Path(os.environ.get("PRIORLAB_CACHE") or platformdirs.user_cache_dir("priorlab")).resolve()


def cache_root(kind: str) -> Path:
    folder = cache_home() / f"v{VERSION}" / kind
    folder.mkdir(parents=True, exist_ok=True)
    _mark_in_use(folder.parent.parent)
    return folder


@cache
def _mark_in_use(home: Path) -> FileLock | None:
    """Until this process ends, so that no other clears the cache under it."""
    lock = FileLock(home / IN_USE / f"{PROCESS}.lock", thread_local=False)
    try:
        lock.acquire(timeout=0)
    except OSError:  # the cache is read-only, or this is a fork of the process that holds it
        return None
    atexit.register(_unmark, lock, os.getpid())
    return lock


def _unmark(lock: FileLock, holder: int) -> None:
    if os.getpid() == holder:
        with suppress(OSError):
            lock.release()
            Path(lock.lock_file).unlink()


def cached_folder(kind: str, key: Any, write: Callable[[Path], None]) -> Path:
    """The folder for `key`. One process writes it, once, and any other waits. A damaged one is written again."""
    folder = cache_root(kind) / digest(key)
    if not _is_whole(folder):
        with FileLock(folder.with_suffix(".lock")):
            if not _is_whole(folder):
                with writing(folder, unfinished(folder)):
                    _write_folder(folder, write)
    return folder


def _is_whole(folder: Path) -> bool:
    try:
        sizes = json.loads((folder / SIZES).read_bytes())
        return all((folder / name).stat().st_size == size for name, size in sizes.items())
    except (OSError, ValueError):
        return False


def _write_folder(folder: Path, write: Callable[[Path], None]) -> None:
    draft = unfinished(folder)
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    try:
        write(draft)
        (draft / SIZES).write_text(json.dumps({file.name: file.stat().st_size for file in draft.iterdir()}))
        flush_folder(draft)
        shutil.rmtree(folder, ignore_errors=True)
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _in_parts(inputs: list[T]) -> Iterator[list[T]]:
    return (inputs[part] for part in slices(len(inputs), 2048))


def memoised(
    model_key: Any,
    inputs: Sequence[T],
    compute: Callable[[list[T]], Sequence[bytes]],
    description: str,
    divide: Callable[[list[T]], Iterable[list[T]]] = _in_parts,
) -> list[bytes]:
    """A model's output for each text or tuple of texts. Only new inputs are computed, and kept part by part."""

    def computed(new: list[T]) -> Iterator[Sequence[bytes]]:
        return map(compute, progress_by_size(divide(new), description, len(new)))

    path = cache_root("outputs") / f"{digest(model_key)}.sqlite"
    try:
        try:
            return _memoised_in(path, inputs, computed)
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", None) not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise
            path.unlink(missing_ok=True)
            return _memoised_in(path, inputs, computed)
    except sqlite3.Error as error:
        raise PriorlabError(f"cannot use the cache file {path}: {error}") from None


def _memoised_in(
    path: Path, inputs: Sequence[T], computed: Callable[[list[T]], Iterator[Sequence[bytes]]]
) -> list[bytes]:
    keys = [xxhash.xxh3_128_digest(ascii(item).encode()) for item in inputs]
    if path.exists() and path.stat().st_size % _PAGE:  # SQLite would read the rest of a cut page as zeros
        path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path, timeout=600)) as database:
        database.execute("CREATE TABLE IF NOT EXISTS outputs (key BLOB PRIMARY KEY, value BLOB)")
        known = _stored(database, keys)
        missing = {key: item for key, item in zip(keys, inputs, strict=True) if key not in known}
        waiting = iter(missing)
        for values in computed(list(missing.values())) if missing else ():
            new_keys = list(islice(waiting, len(values)))
            with database:
                database.executemany("INSERT OR IGNORE INTO outputs VALUES (?, ?)", zip(new_keys, values, strict=True))
            known.update(_stored(database, new_keys))  # another process may have been first
    return [known[key] for key in keys]


def _stored(database: sqlite3.Connection, keys: list[bytes]) -> dict[bytes, bytes]:
    found: dict[bytes, bytes] = {}
    for part in slices(len(keys), 500):
        marks = ",".join("?" * len(keys[part]))
        found.update(database.execute(f"SELECT key, value FROM outputs WHERE key IN ({marks})", keys[part]))
    return found
