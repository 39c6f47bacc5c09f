"""Writes that are whole or absent, whenever the process dies, and that lose no file of the user's."""

import filecmp
import glob
import os
import shutil
import stat
import uuid
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from priorlab.core.errors import PriorlabError
from priorlab.storage import ownership
from priorlab.storage.failed_writes import writing
from priorlab.storage.versions import format_version

_LINKED_FROM = 2**28  # bytes. A smaller file is copied, so that damage to the cache cannot reach a run.


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which takes `path`'s place if the block succeeds."""
    draft = _draft(path)
    with writing(path, draft):
        path.parent.mkdir(parents=True, exist_ok=True)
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
    with writing(path, draft):
        draft.mkdir(parents=True)
        try:
            yield draft
            publish(draft, path)
        finally:
            _remove(draft)


def publish(draft: Path, path: Path, inputs: Collection[Path] = (), unlisted: Collection[Path] = ()) -> None:
    """Move a finished folder into place. Of what was there, only the files that priorlab wrote go.

    Those among `inputs` stay too. `unlisted` are the entries of the draft that priorlab did not write.
    """
    path = path.resolve()
    recover(path)
    held = ownership.entries(path)
    users = held - ownership.written_files(path)
    read = {entry for entry in held - users if path / entry in inputs and not (draft / entry).exists()}
    for entry in sorted(users):
        if _collides(path / entry, draft / entry):
            raise PriorlabError(f"{path / entry} is not priorlab's, and is in the way; move it, and repeat the command")
    ownership.record(draft, (ownership.entries(draft) | read) - users - set(unlisted))
    flush_folder(draft)
    for entry in users | read:
        _carry(path / entry, draft / entry)
    _swap(draft, path)


def recover(path: Path) -> None:
    """Put back a folder that was being replaced when its writer was killed."""
    path = path.resolve()
    if not path.exists() and _previous(path).is_dir():
        with suppress(OSError):  # another process was first
            _previous(path).rename(path)


def write_own_files(folder: Path, contents: Mapping[Path, bytes]) -> None:
    """Add files to a published folder, by their paths in it. They replace only files that priorlab wrote."""
    for entry in sorted(contents.keys() - ownership.written_files(folder)):
        if (folder / entry).exists():
            raise PriorlabError(f"{folder / entry} is not priorlab's, and is in the way; move it")
    ownership.record(folder, contents)
    for entry, content in contents.items():
        with atomic_file(folder / entry) as draft:
            draft.write_bytes(content)


def unfinished(path: Path) -> Path:
    """Where resumable work on `path` lives until it is published."""
    path = path.resolve()
    return path.with_name(f"{path.name}.unfinished")


@contextmanager
def sole_writer(path: Path, waits: bool = False) -> Iterator[None]:
    path = path.resolve()
    if Path.cwd().is_relative_to(path):
        raise PriorlabError(f"{path} holds the working directory, and would be replaced whole; name a place inside it")
    lock = path.with_name(f".{path.name}.lock")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(lock).acquire(timeout=-1 if waits else 0)
        except Timeout:
            raise PriorlabError(f"another process is writing {path}") from None
    with held:
        for left in path.parent.glob(f".{'[0-9a-f]' * 12}.{glob.escape(path.name)}"):  # by a writer that was killed
            _remove(left)
        try:
            yield
        finally:
            with suppress(OSError):
                lock.unlink()  # filelock tries again if the file that it has locked is gone


def check_replaceable(path: Path, overwrite: bool, manifest: str | None = None) -> None:
    """Refuse to replace anything unasked, and ever to replace a folder that lacks this manifest of priorlab's."""
    recover(path)
    if not path.exists() or (manifest and path.is_dir() and not any(path.iterdir())):
        return
    is_same_kind = format_version(path / manifest) if manifest else path.is_file()
    if not is_same_kind:
        raise PriorlabError(f"{path} exists and holds something else; choose another --out")
    if not overwrite:
        raise PriorlabError(f"{path} exists; pass --overwrite to replace it, or choose another --out")
    if not os.access(path, os.W_OK) or not path.stat().st_mode & stat.S_IWUSR:
        raise PriorlabError(f"{path} is read-only; make it writable to replace it, or choose another --out")


@contextmanager
def claimed(path: Path, overwrite: bool, manifest: str | None = None) -> Iterator[None]:
    """`check_replaceable`, with no other writer until the block ends, so that the answer stays true."""
    with sole_writer(path):
        check_replaceable(path, overwrite, manifest)
        yield


def copy_folder(source: Path, target: Path) -> None:
    """Of files that never change. A large one is a hard link where the file system allows."""
    with atomic_folder(target) as draft:
        for file in source.iterdir():
            if file.name.startswith("."):
                continue
            if file.stat().st_size >= _LINKED_FROM:
                _link(file, draft / file.name)
            else:
                shutil.copyfile(file, draft / file.name)


def remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def flush_folder(folder: Path) -> None:
    for file in folder.rglob("*"):
        if file.suffix == ".safetensors" and not file.is_symlink():  # which its library keeps from other accounts
            file.chmod(file.parent.stat().st_mode & 0o666)
        if file.is_file():
            _flush(file)


def _swap(draft: Path, path: Path) -> None:
    previous = _previous(path)
    for is_last_try in (False, False, True):
        if path.exists():
            _remove(previous)
            path.rename(previous)
        try:
            draft.rename(path)
            break
        except OSError:
            recover(path)
            if is_last_try:  # earlier tries may fail because a reader has just put the old folder back
                raise
    _remove(previous)


def _remove(path: Path) -> None:
    """One of our own, even if somebody has made it read-only."""
    if path.is_symlink() or path.is_file():
        path.unlink(missing_ok=True)
        return
    for parent, _, _ in os.walk(path):
        with suppress(OSError):
            Path(parent).chmod(stat.S_IRWXU)
    shutil.rmtree(path, ignore_errors=True)


def _collides(kept: Path, new: Path) -> bool:
    if not os.path.lexists(new):
        return any(parent.is_file() for parent in new.parents)
    if kept.is_symlink() or new.is_symlink():
        return not (kept.is_symlink() and new.is_symlink())
    if kept.is_dir() or new.is_dir():
        return not (kept.is_dir() and new.is_dir())
    return not filecmp.cmp(kept, new)  # an earlier try may have carried it over


def _carry(kept: Path, new: Path) -> None:
    new.parent.mkdir(parents=True, exist_ok=True)
    if os.path.lexists(new):
        return
    if kept.is_symlink():
        new.symlink_to(kept.readlink())
    elif kept.is_dir():
        new.mkdir()
    else:
        _link(kept, new)


def _link(old: Path, new: Path) -> None:
    try:
        os.link(old, new)
    except OSError:
        shutil.copy2(old, new)


def _previous(path: Path) -> Path:
    return path.with_name(f".{path.name}.priorlab-previous")


def _draft(path: Path) -> Path:
    path = path.absolute()
    return path.with_name(f".{uuid.uuid4().hex[:12]}.{path.name}")


def _flush(file: Path) -> None:
    """Windows flushes only a handle that may write. A read-only file is a link to one that is on disk already."""
    with suppress(PermissionError), file.open("r+b") as handle:
        os.fsync(handle.fileno())
