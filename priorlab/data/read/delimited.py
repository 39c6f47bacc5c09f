"""CSV, TSV and TREC-style files, as batches of text cells."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import polars as pl

from priorlab.core.errors import PriorlabError
from priorlab.data.read.layouts import Layout, plain_name
from priorlab.data.read.text_files import BATCH_ROWS, LINE, MAX_COLUMNS, MAX_LINE, read_lines, suffix
from priorlab.data.read.totals import without_totals
from priorlab.data.source import Reading

SEPARATORS = "\t,;|"
HEADER_WITHIN = 30  # lines
_SQL_NULL = "\\N"  # as PostgreSQL and MySQL write it
Row = tuple[int, list[str]]


def read_delimited(path: Path, layout: Layout, reading: Reading) -> Iterator[pl.DataFrame]:
    csv.field_size_limit(max(MAX_LINE, csv.field_size_limit()))
    lines = read_lines(path, reading.encoding_of(layout.kind))
    head = list(islice(lines, HEADER_WITHIN))
    if layout.kind == "qrels" and suffix(path) != ".csv":
        head, lines = _without_comments(head, lines)
    header = None if _opens_with_data(head, layout, path) else find_header(head, layout)
    if header:
        index, separator, names = header
        body = chain(head[index + 1 :], lines)
        rows = _split_quoted(body, separator, reading.quoted, index + 1, path)
    else:
        names, rows = _without_header(head, lines, layout, path)
    return as_frames(rows, names, path)


def as_frames(rows: Iterable[Row], names: Sequence[str], path: Path) -> Iterator[pl.DataFrame]:
    if len(names) > MAX_COLUMNS:
        raise PriorlabError(f"{path} has more than the limit of {MAX_COLUMNS:,} columns")
    filled = without_totals((row for row in rows if "".join(row[1]).strip()), path)
    while batch := list(islice(filled, BATCH_ROWS)):
        yield _frame(batch, names, path)


def _without_comments(head: list[str], rest: Iterator[str]) -> tuple[list[str], Iterator[str]]:
    """As blank lines. A line that opens with # and is parted as the rows are is a header, or a query's text."""
    while head and all(line.startswith("#") for line in head) and (more := list(islice(rest, HEADER_WITHIN))):
        head += more
    first = next((line for line in head if line.strip() and not line.startswith("#")), "")
    separator = next((candidate for candidate in SEPARATORS if candidate in first), None)

    def blanked(line: str) -> str:
        is_a_row = separator is not None and line.count(separator) >= first.count(separator)
        return "\n" if line.startswith("#") and not is_a_row else line

    return [blanked(line) for line in head], map(blanked, rest)


def _opens_with_data(head: list[str], layout: Layout, path: Path) -> bool:
    """An id, a tab and a text: then a later text that happens to read like a header is none."""
    takes_pairs = layout.headerless.get(2) == ("id", "text") and not layout.named and suffix(path) != ".csv"
    return takes_pairs and bool(head) and bool(re.fullmatch(r"\S*\d\S*\t[^\t]*\S[^\t]*", head[0]))


def find_header(head: list[str], layout: Layout) -> tuple[int, str, list[str]] | None:
    """The first line that names the layout's columns; anything above it is a title."""
    for index, line in enumerate(head):
        splits = [(separator, _cells(line, separator)) for separator in SEPARATORS]
        fitting = [(separator, cells) for separator, cells in splits if layout.is_header(cells)]
        if fitting:
            return index, *max(fitting, key=lambda split: len(split[1]))
    return None


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line.rstrip("\r\n")], delimiter=separator, skipinitialspace=True), [])


def _split_quoted(lines: Iterable[str], separator: str, quoted: bool, skipped: int, path: Path) -> Iterator[Row]:
    quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(lines, delimiter=separator, quoting=quoting, strict=True, skipinitialspace=True)  # type: ignore[arg-type]
    start = skipped + 1
    try:
        for cells in reader:
            yield start, cells
            start = skipped + reader.line_num + 1
    except csv.Error as error:
        raise PriorlabError(
            f"{path}, line {start}: broken quoting ({error}). "
            'If " is ordinary text in this file, pass --reading.quoted false'
        ) from None


def _without_header(
    head: list[str], rest: Iterator[str], layout: Layout, path: Path
) -> tuple[list[str], Iterator[Row]]:
    """MS MARCO's and TREC's files: no header and no quoting."""
    first = next((line for line in head if line.strip()), "")
    if not first:
        raise PriorlabError(f"{path} is empty, or opens with {HEADER_WITHIN} blank lines")
    has_text = any("text" in roles or "positive" in roles for roles in layout.headerless.values())

    def split(line: str) -> list[str]:
        return line.rstrip("\r\n").split("\t") if has_text else re.findall(r"[^ \t\r\n]+", line)

    cells = split(first)
    # A first row without any digit is a header with names that we do not know, unless it is all prose.
    is_data = layout.kind == "triples" or re.search(r"\d", cells[0] if has_text else cells[-1])
    if len(cells) in layout.headerless and is_data and not layout.named and suffix(path) != ".csv":
        names = [layout.aliases[role][0] if role else "" for role in layout.headerless[len(cells)]]
        return names, enumerate(map(split, chain(head, rest)), 1)
    number, names = _likeliest_header(head, layout)
    layout.assign(names, f"{path}, line {number}")
    raise PriorlabError(f"{path}: no header within its first {HEADER_WITHIN} lines")


def _likeliest_header(head: list[str], layout: Layout) -> Row:
    """The line for a message to quote: it names the most roles, or else has the most cells and none is a number."""

    def likeness(row: Row) -> tuple[int, int, int, int]:
        number, names = row
        is_wordy = not any(name[0].isdigit() for name in names)
        wordy_cells = len(names) if is_wordy else 0
        return layout.count_roles(names), wordy_cells, -number, len(names)

    rows = []
    for number, line in enumerate(head, 1):
        for separator in SEPARATORS:
            names = [plain_name(cell) for cell in _cells(line, separator)]
            rows.append((number, [name for name in names if name]))
    return max((row for row in rows if row[1]), key=likeness, default=rows[0])


def _frame(rows: list[Row], names: Sequence[str], path: Path) -> pl.DataFrame:
    named_width = max(place for place, name in enumerate(names, 1) if name.strip())
    for number, cells in rows:
        if len(cells) != named_width and (len(cells) < named_width or "".join(cells[named_width:]).strip()):
            raise PriorlabError(f"{path}, line {number}: expected {named_width} columns, found {len(cells)}")
    wanted = [(place, name) for place, name in enumerate(names) if name.strip()]
    if len({name for _, name in wanted} - {LINE}) < len(wanted):
        raise PriorlabError(f"{path}: two columns have the same name")
    columns = [pl.Series(name, [cells[place] for _, cells in rows], pl.String) for place, name in wanted]
    columns = [column.replace(_SQL_NULL, None) for column in columns]
    return pl.DataFrame([pl.Series(LINE, [number for number, _ in rows], pl.Int64), *columns])
