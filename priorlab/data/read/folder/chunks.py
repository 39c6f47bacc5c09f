"""A page cut into chunks under its headings."""

import html
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

from priorlab.data.read.folder.front_matter import Page
from priorlab.data.read.folder.listing import MARKDOWN
from priorlab.data.read.folder.sections import Section, sections_of

_WINDOW = 16  # chunks. The splitter's time grows with the square of what it is given.
_MARKUP = re.compile(
    r"^[ \t>]*(```|~~~).*$|^\.\. _.*:$|</?[A-Za-z][\w.-]*(\s[^<>]*)?/?>|<!--[^<>]*-->|\{/\*[^{}]*\*/\}|^:::\S*$",
    re.MULTILINE,
)
_NAMELESS = ("index", "_index", "readme")


@dataclass(frozen=True)
class Chunk:
    anchor: str  # unique in its file, and the same for as long as its section's heading is
    heading: str  # with those above it
    text: str


def chunks_of(page: Page, path: PurePosixPath, size: int) -> list[Chunk]:
    """A section longer than `size` characters is cut between paragraphs, or else sentences."""
    from semantic_text_splitter import MarkdownSplitter, TextSplitter

    suffix = path.suffix.lower()
    splitter = MarkdownSplitter(size) if suffix in MARKDOWN else TextSplitter(size)
    sections = sections_of(page.body, suffix)
    title = page.fields.get("title") or _name_as_title(path, sections)
    anchors = _Anchors()
    # Pieces of markup alone take their numbers too, so that no other piece's id depends on what counts as markup.
    pieces = [[(anchors.next(part), piece) for piece in _split(part.text, splitter, size)] for part in sections]
    chunks = []
    for section, of_section in zip(sections, pieces, strict=True):
        kept = [(anchor, piece) for anchor, piece in of_section if _has_words(piece)]
        if not kept and section.headings and not section.has_subsections:
            kept = [(of_section[0][0] if of_section else anchors.next(section), "")]
        chunks += [Chunk(anchor, _heading(title, section), piece) for anchor, piece in kept]
    description = page.fields.get("description") or page.fields.get("summary") or ""
    if not chunks:
        return [Chunk("~1", title, description)] if description or page.fields.get("title") else []
    if description not in chunks[0].text:
        chunks[0] = replace(chunks[0], text=f"{description}\n\n{chunks[0].text}".strip())
    return chunks


class _Anchors:
    def __init__(self) -> None:
        self.met = Counter[str]()

    def next(self, section: Section) -> str:
        anchor = section.headings[-1].anchor.replace("~", "-") if section.headings else ""
        self.met[anchor] += 1
        return anchor if anchor and self.met[anchor] == 1 else f"{anchor}~{self.met[anchor]}"


def _heading(title: str, section: Section) -> str:
    words = [heading.words for heading in section.headings]
    return " > ".join([title, *words] if title and title not in words[:1] else words)


def _name_as_title(path: PurePosixPath, sections: list[Section]) -> str:
    """A note is known by its file's name, unless its first heading says the same."""
    name = path.parent.name if path.stem.lower() in _NAMELESS else path.stem
    name = re.sub(r"[-_]+", " ", re.sub(r"^\d{4}-\d\d-\d\d[-_ ]", "", name))
    first = next((section.headings[0].words for section in sections if section.headings), "")
    is_said = set(re.findall(r"\w+", name.casefold())) <= set(re.findall(r"[^\W_]+", first.casefold()))
    return "" if is_said else name


def _split(text: str, splitter: Any, size: int) -> Iterator[str]:
    start, window = 0, _WINDOW * size
    while start + window < len(text):
        pieces = splitter.chunk_indices(text[start : start + window])
        is_cut_short = bool(pieces) and pieces[-1][0] > 0  # so the next window begins with that piece
        yield from (piece for _, piece in (pieces[:-1] if is_cut_short else pieces))
        start += pieces[-1][0] if is_cut_short else window
    yield from splitter.chunks(text[start:])


def _has_words(piece: str) -> bool:
    """False for only tags, comments, fences or link targets. Fenced markup and rST directives count as words."""
    is_example = piece.count("```") > 1 and "<" in piece
    return is_example or bool(re.search(r"[^\W_]", html.unescape(_MARKUP.sub("", piece))))
