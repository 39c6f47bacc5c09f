"""The cache of indexes, candidates and model outputs. Processes may share it; it is safe to delete."""

import os
import shutil
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

import platformdirs
import xxhash
from filelock import FileLock

from priorlab.core.arrays import slices
from priorlab.core.console import progress
from priorlab.core.errors import PriorlabError
from priorlab.storage.atomic import publish, unfinished
from priorlab.storage.digest import digest

VERSION = 1  # raise it whenever code changes what a key stands for
T = TypeVar("T")


def cache_root(kind: str) -> Path:
    root = Path(os.environ.get("PRIORLAB_CACHE") or platformdirs.user_cache_dir("priorlab"))
    folder = root.resolve() / f"v{VERSION}" / kind
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def cached_folder(kind: str, key: Any, write: Callable[[Path], None]) -> Path:
    """The folder for `key`. One process writes it, once; any other waits."""
    folder = cache_root(kind) / digest(key)
    if not folder.exists():
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                draft = unfinished(folder)
                shutil.rmtree(draft, ignore_errors=True)
                draft.mkdir()
                try:
                    write(draft)
                    publish(draft, folder)
                finally:
                    shutil.rmtree(draft, ignore_errors=True)
    return folder


def memoised(
    model_key: Any, inputs: Sequence[T], compute: Callable[[list[T]], Sequence[bytes]], description: str
) -> list[bytes]:
    """A model's output for each text or tuple of texts. Only new inputs are computed, and kept as they come."""
    keys = [xxhash.xxh3_128_digest(ascii(item).encode()) for item in inputs]
    path = cache_root("outputs") / f"{digest(model_key)}.sqlite"
    try:
        with closing(sqlite3.connect(path, timeout=600)) as database:
            database.execute("CREATE TABLE IF NOT EXISTS outputs (key BLOB PRIMARY KEY, value BLOB)")
            known = _stored(database, keys)
            missing = list({k: item for k, item in zip(keys, inputs, strict=True) if k not in known}.items())
            for part in progress(slices(len(missing), 2048), description):
                new_keys = [key for key, _ in missing[part]]
                values = compute([item for _, item in missing[part]])
                with database:
                    rows = zip(new_keys, values, strict=True)
                    database.executemany("INSERT OR IGNORE INTO outputs VALUES (?, ?)", rows)
                known.update(_stored(database, new_keys))  # another process may have been first
    except sqlite3.Error as error:
        raise PriorlabError(f"cannot use the cache file {path}: {error}") from None
    return [known[key] for key in keys]


def _stored(database: sqlite3.Connection, keys: list[bytes]) -> dict[bytes, bytes]:
    found: dict[bytes, bytes] = {}
    for part in slices(len(keys), 500):
        marks = ",".join("?" * len(keys[part]))
        found.update(database.execute(f"SELECT key, value FROM outputs WHERE key IN ({marks})", keys[part]))
    return found
