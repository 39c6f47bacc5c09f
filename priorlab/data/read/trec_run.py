"""A TREC run file, read a block at a time, since it may have millions of lines."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from priorlab.data.read.checks import refuse
from priorlab.data.read.text_files import LINE, MAX_LINE, open_text, too_long

BLOCK = 2**22  # characters
_PLACES = {"query": 0, "doc": 2, "rank": 3, "score": 4, "tag": 5}


def read_trec_run(path: Path, encoding: str) -> Iterator[pl.DataFrame]:
    """As trec_eval 10 reads it: a line that opens with # is a comment, and columns past the tag are ignored."""
    start = 1
    with open_text(path, encoding, newline=None) as file:
        while block := file.read(BLOCK):
            ending = file.readline(MAX_LINE)
            if len(ending) == MAX_LINE:
                raise too_long(path, start + block.count("\n"))
            text = (block + ending).replace("\t", " ").removesuffix("\n")
            regular = _regular_columns(text, start)
            if regular is not None:
                start += len(regular)
                yield regular
                continue
            lines = pl.Series("cells", [text]).str.split("\n").explode().to_frame().with_row_index(LINE, start)
            start += len(lines)
            yield _columns(lines, path)


def _regular_columns(text: str, start: int) -> pl.DataFrame | None:
    """Several times as fast as `_columns`; None unless each line is six cells with one space between them."""
    if "#" in text and (text.startswith("#") or "\n#" in text):
        return None
    if text.startswith("\ufeff") or text.endswith(("\n", " ")):  # which the CSV reader would drop
        return None
    names = ["query", "iteration", "doc", "rank", "score", "tag"]
    try:
        cells = pl.read_csv(
            text.encode(), has_header=False, separator=" ", quote_char=None, schema=dict.fromkeys(names, pl.String)
        )
    except pl.exceptions.PolarsError:
        return None
    if any(column.has_nulls() for column in cells.get_columns()):
        return None
    return cells.select(*_PLACES).with_row_index(LINE, start)


def _columns(lines: pl.DataFrame, path: Path) -> pl.DataFrame:
    cells = pl.col("cells")
    split = lines.filter(~cells.str.starts_with("#")).with_columns(cells.str.split(" "))
    if (split["cells"].list.len() != 6).any() or split["cells"].list.contains("").any():
        split = split.with_columns(cells.list.filter(pl.element() != "")).filter(cells.list.len() > 0)
        counted = split.with_columns(found=cells.list.len(), rank=cells.list.get(3, null_on_oob=True))
        # An id with a space in it would push the columns along.
        is_shifted = (pl.col("found") > 6) & pl.col("rank").cast(pl.Float64, strict=False).is_null()
        is_uneven = (pl.col("found") > 6) & (pl.col("found") != pl.col("found").min())
        is_uneven &= cells.list.get(5, null_on_oob=True).cast(pl.Float64, strict=False).is_not_null()
        complaint = "expected 6 columns (query Q0 document rank score tag), found {found}"
        refuse(counted, (pl.col("found") < 6) | is_shifted | is_uneven, str(path), complaint)
    return split.select(LINE, **{name: cells.list.get(place) for name, place in _PLACES.items()})
