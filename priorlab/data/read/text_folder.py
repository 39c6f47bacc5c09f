"""A folder of Markdown and text files: which files it holds, and their chunks as records."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError, some
from priorlab.data.read.chunks import chunks_of, split_front_matter
from priorlab.data.read.dates import parse_dates
from priorlab.data.read.layouts import plain_name
from priorlab.data.read.records import as_cell, from_records
from priorlab.data.read.text_files import LINE, open_text
from priorlab.data.source import Reading
from priorlab.storage.digest import file_digest

MARKDOWN, PLAIN = (".md", ".markdown", ".mdx"), (".txt", ".rst", ".text")
MAX_FILE = 2**24  # bytes
_DATES = ("date", "updated", "lastmod", "last_modified_at", "last_updated", "modified", "created", "published_at")


@dataclass
class Listing:
    """By their paths in the folder."""

    texts: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)
    loops: list[str] = field(default_factory=list)
    outside: list[str] = field(default_factory=list)  # links that lead out of the folder

    @classmethod
    def of(cls, folder: Path) -> "Listing":
        listing, walked = cls(), set[Path]()
        for parent, folders, files in os.walk(folder, onerror=_raise, followlinks=True):
            home = Path(parent)
            if _leads_outside(home, folder):
                listing.outside.append(home.relative_to(folder).as_posix())
                folders.clear()
                continue
            if home.resolve() in walked:
                listing.loops.append(home.relative_to(folder).as_posix())
                folders.clear()
                continue
            walked.add(home.resolve())
            listing.hidden += [(home / name).relative_to(folder).as_posix() for name in folders if name[0] == "."]
            folders[:] = sorted(
                (name for name in folders if name[0] != "."), key=lambda n: ((home / n).is_symlink(), n)
            )
            for name in sorted(files):
                listing._add(home / name, folder)
        return listing

    def _add(self, path: Path, folder: Path) -> None:
        name = path.relative_to(folder).as_posix()
        if path.name.startswith("."):
            self.hidden.append(name)
        elif path.suffix.lower() not in MARKDOWN + PLAIN:
            self.others.append(name)
        elif _leads_outside(path, folder):
            self.outside.append(name)
        elif not path.is_file():
            raise PriorlabError(f"{path} is a broken or looping link, or no regular file; mend or remove it")
        elif path.stat().st_size > MAX_FILE:
            raise PriorlabError(f"{path} passes the limit of {MAX_FILE // 2**20} MB for one file; split or remove it")
        else:
            self.texts.append(name)


def folder_digest(folder: Path) -> Any:
    listing = Listing.of(folder)
    return [vars(listing), [file_digest(folder / name) for name in listing.texts]]


def _leads_outside(path: Path, folder: Path) -> bool:
    return path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(folder.resolve())


def read_folder(folder: Path, reading: Reading) -> Iterator[pl.DataFrame]:
    listing = Listing.of(folder)
    if not listing.texts:
        found = some(listing.others) if listing.others else "no file"
        if listing.outside:
            found = f"links that lead out of it, which are not followed: {some(listing.outside)}"
        raise PriorlabError(f"{folder} has no Markdown or text file ({', '.join(MARKDOWN + PLAIN)}); found {found}")
    _count(listing.others, "files are neither Markdown nor text")
    _count(listing.hidden, "files and folders are hidden")
    _count(listing.outside, "links lead out of the folder")
    _count(listing.loops, "links lead back to a folder that is read already")
    return from_records(enumerate(_records(folder, listing.texts, reading), 1), str(folder))


def _records(folder: Path, names: list[str], reading: Reading) -> Iterator[dict[str, Any]]:
    empty, dates = [], dict[str, str]()
    for name in names:
        path = folder / name
        with open_text(path, reading.encoding_of("corpus"), newline=None) as file:
            text = file.read()
        if "\0" in text:
            raise PriorlabError(f"{path} is binary, or UTF-16; remove it, or save it as UTF-8")
        is_markdown = path.suffix.lower() in MARKDOWN
        front, body = split_front_matter(text, path) if is_markdown else ({}, text)
        fields = {plain_name(str(key)): value for key, value in front.items()}
        date = as_cell(next((fields[key] for key in _DATES if fields.get(key)), None))
        if date:
            dates.setdefault(date.strip(), name)
        chunks = chunks_of(body, is_markdown, reading.chunk_characters, as_cell(fields.get("title")) or "")
        if not chunks:
            empty.append(name)
        for chunk in chunks:
            own = {"_id": f"{name}#{chunk.anchor}", "title": chunk.heading, "text": chunk.text, "date": date}
            yield fields | own | {"file": name, "heading": chunk.heading}
    _count(empty, "files have no text")
    _require_dates(dates, folder, reading)


def _require_dates(files_by_date: dict[str, str], folder: Path, reading: Reading) -> None:
    """Here, so that the message names the file."""
    frame = pl.DataFrame({LINE: list(files_by_date.values()), "date": list(files_by_date)}, {LINE: str, "date": str})
    try:
        parse_dates(frame, "date", "", reading)
    except PriorlabError as error:
        raise PriorlabError(f"{folder}/{str(error).removeprefix(', line ')}") from None


def _count(names: list[str], what: str) -> None:
    if names:
        notice(f"{len(names):,} {what}, and are left out: {some(names, 8)}")


def _raise(error: OSError) -> None:
    raise PriorlabError(f"cannot read {error.filename}: {error.strerror}")
