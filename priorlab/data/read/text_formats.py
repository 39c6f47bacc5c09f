"""Small text formats that no table reader knows."""

import re
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from priorlab.core.errors import PriorlabError
from priorlab.data.ids import ids_from
from priorlab.data.read.delimited import Row, as_frames
from priorlab.data.read.text_files import read_lines

_RANKLIB_LINE = re.compile(r"\s*(\S+)\s+qid:([^\s#]+)[^#]*(?:#\s*(?:docid\s*=\s*)?(\S+))?")
_RANKLIB_HEADER = re.compile(r"#\s*qid:(\S+?):\s(.*)")
_TOPIC_TAG = re.compile(r"<(/?[a-z]+)>", re.IGNORECASE)


def is_ranklib(line: str) -> bool:
    return bool(_RANKLIB_LINE.match(line))


def read_ranklib(path: Path, encoding: str) -> Iterator[pl.DataFrame]:
    """`GRADE qid:QUERY FEATURES # DOC`, under comments that may give each query's text."""

    def rows() -> Iterator[Row]:
        texts = {}
        for number, line in enumerate(read_lines(path, encoding), 1):
            if header := _RANKLIB_HEADER.match(line):
                texts[header[1]] = re.sub(r"\*\d+$", "", header[2].strip())  # which is a weight
            elif line.strip() and not line.startswith("#"):
                found = _RANKLIB_LINE.match(line)
                if not found or not found[3]:
                    raise PriorlabError(
                        f"{path}, line {number}: expected GRADE qid:QUERY, then # and the document's id"
                    )
                yield number, [found[1], found[2], texts.get(found[2], ""), found[3]]

    return as_frames(rows(), ["grade", "query_id", "query_text", "doc_id"], path)


def read_topics(path: Path, encoding: str) -> Iterator[pl.DataFrame]:
    """The title is the query. A tag need not be closed, and lasts until the next."""

    def rows() -> Iterator[Row]:
        topic: dict[str, str] = {}
        tag, start = "/top", 1
        for number, line in enumerate(read_lines(path, encoding), 1):
            for place, piece in enumerate(_TOPIC_TAG.split(line)):
                if place % 2 == 0:
                    if tag in ("num", "title", "query"):
                        topic[tag] = topic.get(tag, "") + piece
                    continue
                tag = piece.lower()
                if tag == "top" and not topic:
                    start = number
                elif tag in ("top", "/top"):
                    yield start, _topic_cells(topic, f"{path}, line {start}")
                    topic, start = {}, number
        if topic:
            raise PriorlabError(f"{path}, line {start}: this topic has no </top>")

    return as_frames(rows(), ["id", "text"], path)


def _topic_cells(topic: dict[str, str], where: str) -> list[str]:
    number = topic.get("num", "").strip().removeprefix("Number:")
    title = " ".join(topic.get("title", topic.get("query", "")).split()).removeprefix("Topic:")
    if not number.strip() or not title.strip():
        raise PriorlabError(f"{where}: this topic lacks its <num> or its <title>")
    return [number, title]


def read_questions(path: Path, encoding: str) -> Iterator[pl.DataFrame]:
    """Each id is made from its text, so it stays when other lines change. A repeated line counts once."""
    numbers: dict[str, int] = {}
    for number, line in enumerate(read_lines(path, encoding), 1):
        if line.strip():
            numbers.setdefault(line.strip(), number)
    rows = zip(numbers.values(), ids_from(pl.Series(list(numbers), dtype=pl.String)), numbers, strict=True)
    return as_frames(((number, [query, text]) for number, query, text in rows), ["id", "text"], path)


def read_short_run(path: Path, encoding: str, head: list[str]) -> Iterator[pl.DataFrame]:
    """Query, document and rank, as in MS MARCO; with a score after them, or in the rank's place."""
    first = [cells for line in head[:-1] or head if not line.startswith("#") and (cells := _cells(line))]
    names = ["query_id", "doc_id", "rank", "score"]
    if first and len(first[0]) == 3:
        names = ["query_id", "doc_id", _third_column([cells for cells in first if len(cells) == 3], path)]
    elif first and first[0][1] in ("0", "Q0") and len({cells[1] for cells in first if len(cells) > 1}) == 1:
        raise PriorlabError(f"{path} looks like judgments (query 0 document grade), and not like a run")
    lines = enumerate(read_lines(path, encoding), 1)
    return as_frames(((number, _cells(line)) for number, line in lines if not line.startswith("#")), names, path)


def _cells(line: str) -> list[str]:
    cells = line.strip().split("\t") if "\t" in line.strip() else line.split()
    return [cell.strip('"') for cell in cells]


def _is_whole(cell: str) -> bool:
    """Spreadsheets and pandas may write a rank as 1.0."""
    try:
        return float(cell).is_integer()
    except ValueError:
        return False


def _third_column(rows: list[list[str]], path: Path) -> str:
    by_query: dict[str, list[int]] = {}
    for query, _, value in rows:
        if not _is_whole(value):
            return "score"
        by_query.setdefault(query, []).append(int(float(value)))
    lists = by_query.values()
    if all(values == sorted(set(values)) and values[0] <= 1 for values in lists):
        return "rank"
    if all(values == sorted(values, reverse=True) for values in lists) and any(min(values) > 1 for values in lists):
        return "score"
    raise PriorlabError(
        f"{path}: its third column could hold ranks or scores; add the header query_id, doc_id, and rank or score"
    )
