"""Writes that are whole or absent, whenever the process dies."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from priorlab.core.errors import PriorlabError


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which takes `path`'s place if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = _draft(path)
    try:
        yield draft
        _flush(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield a temporary folder, which takes `path`'s place if the block succeeds."""
    draft = _draft(path)
    draft.mkdir(parents=True)
    try:
        yield draft
        publish(draft, path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def publish(draft: Path, path: Path) -> None:
    """Move a finished folder into place. What was there goes only once that has happened."""
    for file in draft.rglob("*"):
        if file.is_file():
            _flush(file)
    path = path.resolve()
    old = _draft(path)
    if path.exists():
        path.rename(old)
    draft.rename(path)
    shutil.rmtree(old, ignore_errors=True)


def unfinished(path: Path) -> Path:
    """Where resumable work on `path` lives until it is published."""
    path = path.resolve()
    return path.with_name(f"{path.name}.unfinished")


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(path.with_name(f".{path.name}.lock")).acquire(timeout=0)
    except Timeout:
        raise PriorlabError(f"another process is writing {path}") from None
    with held:
        yield


def check_replaceable(path: Path, overwrite: bool, marker: str | None = None) -> None:
    """Refuse to replace anything unasked, and ever to replace a folder that lacks our `marker` file."""
    if not path.exists() or (marker and path.is_dir() and not any(path.iterdir())):
        return
    if not (path / marker if marker else path).is_file():
        raise PriorlabError(f"{path} exists and holds something else; choose another --out")
    if not overwrite:
        raise PriorlabError(f"{path} exists; pass --overwrite to replace it, or choose another --out")


def link_folder(source: Path, target: Path) -> None:
    """Copy a folder of files that never change, as hard links where the file system allows."""

    def link(old: str, new: str) -> None:
        try:
            os.link(old, new)
        except OSError:
            shutil.copyfile(old, new)

    with atomic_folder(target) as draft:
        shutil.copytree(source, draft, copy_function=link, dirs_exist_ok=True)


def _draft(path: Path) -> Path:
    return path.with_name(f".{uuid.uuid4().hex[:12]}.{path.name}")


def _flush(file: Path) -> None:
    with file.open("rb") as handle:
        os.fsync(handle.fileno())
