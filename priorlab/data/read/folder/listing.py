"""Which of a folder's files are its pages."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pathspec import GitIgnoreSpec

from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError, some
from priorlab.storage.digest import file_digest
from priorlab.storage.versions import format_version

MARKDOWN, PLAIN = (".md", ".markdown", ".mdx"), (".txt", ".rst", ".text")
MAX_FILE = 2**24  # bytes
_OUR_MANIFESTS = ("run.json", "store.json", "export.json", "bundle.json", "checkpoints/*/draft.json")

Rules = list[tuple[Path, GitIgnoreSpec]]  # each with the folder that its patterns start from


@dataclass
class Listing:
    """By their paths in the folder."""

    pages: list[str] = field(default_factory=list)
    left_out: dict[str, list[str]] = field(default_factory=dict)  # by the reason

    @classmethod
    def of(cls, folder: Path, exclude: Sequence[str] = ()) -> "Listing":
        listing, walked = cls(), set[Path]()
        rules: dict[Path, Rules] = {folder.parent: []}
        excluded = [(folder, _patterns(exclude, "--reading.exclude"))]

        def keeps(path: Path) -> bool:
            is_ignored = _is_ignored(path, [*rules[path.parent], *excluded])
            reason = "are excluded, or in a .gitignore" if is_ignored else _reason_to_skip(path, folder)
            if reason:
                listing.leave_out(path.relative_to(folder).as_posix(), reason)
            return not reason

        def unreadable(error: OSError) -> None:
            listing.leave_out(Path(error.filename).relative_to(folder).as_posix(), "cannot be read")

        for parent, folders, files in os.walk(folder, onerror=unreadable, followlinks=True):
            home = Path(parent)
            if home.resolve() in walked:
                listing.leave_out(home.relative_to(folder).as_posix(), "lead back to a folder that is read already")
                folders.clear()
                continue
            walked.add(home.resolve())
            rules[home] = [*rules[home.parent], *_gitignore(home)]
            links_last = sorted(folders, key=lambda name: ((home / name).is_symlink(), name))
            folders[:] = [name for name in links_last if keeps(home / name)]
            listing.pages += [
                (home / name).relative_to(folder).as_posix() for name in sorted(files) if keeps(home / name)
            ]
        return listing

    def leave_out(self, name: str, reason: str) -> None:
        self.left_out.setdefault(reason, []).append(ascii(name)[1:-1] if _is_garbled(name) else name)

    def require_pages(self, folder: Path) -> None:
        if not self.pages:
            found = "; ".join(f"{some(names)}, which {reason}" for reason, names in self.left_out.items())
            kinds = ", ".join(MARKDOWN + PLAIN)
            raise PriorlabError(f"{folder} has no Markdown or text file ({kinds}) to read; found {found or 'no file'}")

    def announce(self) -> None:
        for reason, names in self.left_out.items():
            notice(f"{len(names):,} files or folders {reason}, and are left out: {some(names, 8)}")


def folder_digest(folder: Path, exclude: Sequence[str]) -> Any:
    listing = Listing.of(folder, exclude)
    return [vars(listing), [file_digest(folder / name) for name in listing.pages]]


def _reason_to_skip(path: Path, folder: Path) -> str:
    if path.name.startswith("."):
        return "are hidden"
    if path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(folder.resolve()):
        return "lead out of the folder"
    if _is_garbled(path.name):
        return "have names that are not UTF-8"
    if path.is_dir():
        if _is_our_output(path):
            return "are priorlab's own output"
        return "are drafts" if path.name == "_drafts" else ""
    if path.suffix.lower() not in MARKDOWN + PLAIN:
        return "are neither Markdown nor text"
    if not path.is_file() or not os.access(path, os.R_OK):
        return "cannot be read"
    return f"pass the limit of {MAX_FILE // 2**20} MB" if path.stat().st_size > MAX_FILE else ""


def _is_our_output(folder: Path) -> bool:
    """W&B's files lie beside the runs that it tracked."""
    if folder.name == "wandb" and any(folder.glob("*run-*/*.wandb")):
        return True
    return any(format_version(manifest) for pattern in _OUR_MANIFESTS for manifest in folder.glob(pattern))


def _is_garbled(name: str) -> bool:
    return any("\ud800" <= character <= "\udfff" for character in name)


def _gitignore(home: Path) -> Rules:
    file = home / ".gitignore"
    if not file.is_file() or not os.access(file, os.R_OK):
        return []
    try:
        return [(home, _patterns(file.read_text("utf-8-sig", "replace").splitlines(), str(file)))]
    except PriorlabError as error:
        notice(f"{error}; it is not heeded")
        return []


def _patterns(lines: Sequence[str], origin: str) -> GitIgnoreSpec:
    try:
        return GitIgnoreSpec.from_lines(lines)
    except ValueError as error:
        raise PriorlabError(f"{origin}: {error}") from None


def _is_ignored(path: Path, rules: Rules) -> bool:
    """As in git, the last rule that speaks of it wins."""
    ending = "/" if path.is_dir() else ""
    for home, patterns in reversed(rules):
        verdict = patterns.check_file(path.relative_to(home).as_posix() + ending).include
        if verdict is not None:
            return verdict
    return False
