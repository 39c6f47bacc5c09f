"""The words of text that is HTML."""

import polars as pl

_BLOCKS: tuple[str, ...] = (
    "p",
    "div",
    "br",
    "hr",
    "li",
    "ul",
    "ol",
    "dt",
    "dd",
    "table",
    "tr",
    "td",
    "th",
    "blockquote",
    "pre",
)
_BLOCKS += ("section", "article", "title", *(f"h{level}" for level in range(1, 7)))
_MARKED_UP = rf"(?i)</({'|'.join(_BLOCKS)}|span|strong|em|b|i|a)>|<(br|p)\s*/?>|&([a-z]{{2,8}}|#\d+|#x[0-9a-f]+);"
_COMMON = 0.05  # of the cells. A collection of plain text has a stray few, which its published figures include.


def is_html(cells: pl.Series) -> bool:
    """Markdown may quote HTML as code."""
    is_marked_up = cells.str.contains(_MARKED_UP) & ~cells.str.contains("`", literal=True)
    return bool(is_marked_up.sum() > _COMMON * cells.count())


def without_markup(cells: pl.Series) -> pl.Series:
    places = cells.str.contains("[<&]").fill_null(False).arg_true()
    words = pl.Series([_words(cell) for cell in cells.gather(places)], dtype=pl.String)
    return cells.clone().scatter(places, words).replace("", None) if len(places) else cells


def _words(cell: str) -> str:
    from lxml import etree

    root = etree.fromstring(f"<div>{cell}</div>".encode(), etree.HTMLParser(encoding="utf-8", huge_tree=True))
    etree.strip_elements(root, "script", "style", etree.Comment, with_tail=False)
    pieces = []
    for event, element in etree.iterwalk(root, ("start", "end")):
        pieces += [" " if element.tag in _BLOCKS else "", (element.text if event == "start" else element.tail) or ""]
    return " ".join("".join(pieces).split())
