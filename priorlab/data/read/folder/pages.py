"""A folder's pages as records, one for each chunk. An odd page never stops the others."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import polars as pl

from priorlab.core.console import notice
from priorlab.core.errors import some
from priorlab.data.read.folder.chunks import chunks_of
from priorlab.data.read.folder.front_matter import Page
from priorlab.data.read.folder.listing import MARKDOWN, Listing
from priorlab.data.read.folder.page_dates import page_dates
from priorlab.data.read.layouts import Layout, plain_name
from priorlab.data.read.records import from_records
from priorlab.data.read.text_files import not_text
from priorlab.data.source import Reading

_UNREADABLE = "\ufffd"
_MOST_LOST = 0.1  # of all the pages' characters


def read_folder(folder: Path, layout: Layout, reading: Reading) -> Iterator[pl.DataFrame]:
    return from_records(enumerate(_records(folder, layout, reading), 1), str(folder))


def _records(folder: Path, layout: Layout, reading: Reading) -> Iterator[dict[str, Any]]:
    listing = Listing.of(folder, reading.exclude)
    pages = _pages(folder, listing, reading.encoding_of("corpus"))
    listing.pages = list(pages)
    listing.require_pages(folder)
    chosen = next(map(plain_name, layout.named.get("date", ())), None)
    dates = {}
    if layout.named.get("date") != []:
        dates = page_dates({name: page.fields for name, page in pages.items()}, chosen, reading)
    for name in listing.pages:
        page = pages.pop(name)
        fields = page.fields | {"date": None} | {chosen or "date": dates.get(name)}
        chunks = chunks_of(page, PurePosixPath(name), reading.chunk_characters)
        if not chunks:
            listing.leave_out(name, "have no text")
        for chunk in chunks:
            record = {"_id": f"{name}#{chunk.anchor}", "title": chunk.heading, "text": chunk.text}
            yield fields | record | {"file": name, "heading": chunk.heading}
    listing.announce()


def _pages(folder: Path, listing: Listing, encoding: str) -> dict[str, Page]:
    pages, garbled = {}, []
    for name in listing.pages:
        text = (folder / name).read_text("utf-8-sig" if encoding == "utf-8" else encoding, errors="replace")
        if "\0" in text:
            listing.leave_out(name, "are binary, or UTF-16")
            continue
        page = Page.of(text) if name.lower().endswith(MARKDOWN) else Page({}, text)
        if page.is_draft:
            listing.leave_out(name, "are drafts")
            continue
        pages[name] = page
        if _UNREADABLE in text:
            garbled.append(name)
    lost = sum(page.body.count(_UNREADABLE) for page in pages.values())
    if len(garbled) > len(pages) / 2 or lost > _MOST_LOST * sum(len(page.body) for page in pages.values()):
        raise not_text(f"{folder / garbled[0]}, like {len(garbled) - 1:,} other pages,", encoding)
    if garbled:
        notice(
            f"{len(garbled):,} files are read without the characters that are not {encoding.upper()}: "
            f"{some(garbled, 8)}; see --reading.encoding.corpus"
        )
    if broken := [name for name, page in pages.items() if page.is_broken]:
        notice(f"{len(broken):,} files are read without the broken part of their front matter: {some(broken, 8)}")
    return pages
