"""A page's text, divided at its headings."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any

_OWN_ANCHOR = re.compile(r" ?\{(?:/\* ?|: ?| )?#([^\s{}]+?)(?: ?\*/| )?\}$")  # {#id}, { #id } or {/* #id */}
_LINK = re.compile(r"!?\[([^\[\]]*)\](?:\((?:[^()]|\([^()]*\))*\)|\[[^\[\]]*\])")
_TAG = re.compile(r"</?(?:a|img|span|small|sup|code|br|[A-Z][a-z]\w*)(?: [^<>]*)?/?>")
_MODULE = re.compile(r"""import\s[^'"]{0,500}['"][^'"\s]+['"]|export (const|default|function) """)
_ADORNMENT = re.compile(r"([!-/:-@\[-`{-~])\1+")
_LONGEST_HEADING = 1000  # characters. A longer one is a paragraph above a rule.


@dataclass(frozen=True)
class Heading:
    lines: range
    level: int
    words: str
    anchor: str

    @classmethod
    def of(cls, lines: range, level: int, written: str) -> "Heading":
        words = " ".join(written.split())
        explicit = _OWN_ANCHOR.search(words)
        words = _OWN_ANCHOR.sub("", words)
        words = _TAG.sub("", _LINK.sub(r"\1", _LINK.sub(r"\1", words))).strip()  # twice, for a picture in a link
        return cls(lines, level, words, explicit[1] if explicit else "-".join(re.findall(r"\w+", words.lower()))[:60])


@dataclass(frozen=True)
class Section:
    headings: list[Heading]  # those that lead to it, and then its own
    text: str
    has_subsections: bool = False


def sections_of(body: str, suffix: str) -> list[Section]:
    lines = body.split("\n")
    if suffix in (".txt", ".text"):
        return [Section([], body)]
    headings = _rst_headings(lines) if suffix == ".rst" else _markdown_headings(lines, is_mdx=suffix == ".mdx")
    sections, above, start = [], list[Heading](), 0
    for heading in headings:
        is_nested = bool(above) and above[-1].level < heading.level
        sections.append(Section(above, "\n".join(lines[start : heading.lines.start]), is_nested))
        above = [*(earlier for earlier in above if earlier.level < heading.level), heading]
        start = heading.lines.stop
    return [*sections, Section(above, "\n".join(lines[start:]))]


def _markdown_headings(lines: list[str], is_mdx: bool) -> list[Heading]:
    """It also blanks the lines of MDX's imports, which are no text."""
    tokens, headings = _parser(is_mdx).parse("\n".join(lines)), []
    for place, token in enumerate(tokens):
        if token.level or token.type not in ("heading_open", "paragraph_open"):
            continue
        own_lines, content = range(*token.map), tokens[place + 1].content
        if token.type == "heading_open" and len(content) <= _LONGEST_HEADING:
            headings.append(Heading.of(own_lines, int(token.tag[1]), content))
        elif _MODULE.match(content):
            lines[own_lines.start : own_lines.stop] = [""] * len(own_lines)
    return headings


@cache
def _parser(is_mdx: bool) -> Any:
    """In MDX, a component's children are Markdown, however far they are indented."""
    from markdown_it import MarkdownIt

    return MarkdownIt().disable(["inline", "html_block", "code"] if is_mdx else "inline")


def _rst_headings(lines: list[str]) -> list[Heading]:
    """A line over a row of one sign, and perhaps under one too. Each new style is one level deeper.

    docutils would give up on a page with one very long line, and would need every directive of Sphinx's.
    """
    padded = ["", "", *(line.rstrip() for line in lines)]
    headings: list[Heading] = []
    styles: list[tuple[str, bool]] = []
    for place in range(len(lines) - 1):
        over, words, under = padded[place + 1 : place + 4]
        is_underlined = _ADORNMENT.fullmatch(under) and len(under) >= min(len(words), 4)
        if not is_underlined or not 0 < len(words) <= _LONGEST_HEADING or _ADORNMENT.fullmatch(words):
            continue
        follows_a_heading = bool(headings) and headings[-1].lines.stop == place
        has_overline = over == under and not follows_a_heading
        if not has_overline and (words[0].isspace() or (over and not follows_a_heading)):
            continue
        if (style := (under[0], has_overline)) not in styles:
            styles.append(style)
        headings.append(Heading.of(range(place - has_overline, place + 2), styles.index(style), words))
    return headings
