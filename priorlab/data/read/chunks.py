"""One file's front matter, and its text cut into chunks under their headings."""

import re
import tomllib
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from priorlab.core.errors import PriorlabError


@dataclass(frozen=True)
class Chunk:
    anchor: str  # unique in its file, and the same for as long as its section's heading is
    heading: str  # with those above it
    text: str


def split_front_matter(text: str, path: Path) -> tuple[dict[str, Any], str]:
    """YAML between lines of ---, or TOML between lines of +++. YAML's values stay text, so 1.10 is not 1.1."""
    from frontmatter.default_handlers import YAMLHandler

    is_toml = text.startswith("+++")
    handler = YAMLHandler(re.compile(r"^\+{3}\s*$", re.MULTILINE)) if is_toml else YAMLHandler()
    if not handler.detect(text):
        return {}, text
    try:
        front, body = handler.split(text)
    except ValueError:
        raise PriorlabError(f"{path}: its front matter is never closed") from None
    try:
        if not is_toml and any(isinstance(token, yaml.AliasToken) for token in yaml.scan(front)):
            raise PriorlabError(f"{path}: its front matter has a YAML alias; write the value out")
        fields = tomllib.loads(front) if is_toml else yaml.load(front, yaml.BaseLoader)
    except (yaml.YAMLError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise PriorlabError(f"{path}: its front matter is broken: {' '.join(str(error).split())[:200]}") from None
    if not isinstance(fields or {}, dict):
        raise PriorlabError(f"{path}: its front matter is not a list of KEY: VALUE")
    return fields or {}, body


def chunks_of(body: str, is_markdown: bool, size: int, title: str) -> list[Chunk]:
    """A section longer than `size` characters is cut between paragraphs, or else sentences."""
    from semantic_text_splitter import MarkdownSplitter, TextSplitter

    splitter = MarkdownSplitter(size) if is_markdown else TextSplitter(size)
    sections = _sections(body) if is_markdown else [([], body)]
    chunks, met = [], Counter[str]()
    for headings, text in sections:
        slug = "-".join(re.findall(r"\w+", headings[-1].lower()))[:60] if headings else ""
        above = [title] if title and title not in headings[:1] else []
        for piece in splitter.chunks(text):
            met[slug] += 1
            anchor = slug if slug and met[slug] == 1 else f"{slug}~{met[slug]}"
            chunks.append(Chunk(anchor, " > ".join(above + headings), piece))
    if not chunks and body.strip():  # it is all headings
        return [Chunk("~1", title, body.strip())]
    return chunks


def _sections(body: str) -> list[tuple[list[str], str]]:
    """The text under each heading, with the headings that lead to it."""
    lines, tokens = body.split("\n"), _parser().parse(body)
    sections, start = [], 0
    open_headings: dict[int, str] = {}
    for place, token in enumerate(tokens):
        if token.type == "heading_open" and token.level == 0:
            sections.append((list(open_headings.values()), "\n".join(lines[start : token.map[0]])))
            level, start = int(token.tag[1]), token.map[1]
            open_headings = {own: text for own, text in open_headings.items() if own < level}
            open_headings[level] = " ".join(tokens[place + 1].content.split())
    return [*sections, (list(open_headings.values()), "\n".join(lines[start:]))]


@cache
def _parser() -> Any:
    from markdown_it import MarkdownIt

    return MarkdownIt().disable("inline")
