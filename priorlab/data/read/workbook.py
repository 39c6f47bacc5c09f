"""A spreadsheet's sheet, as batches of text cells."""

import re
import warnings
from collections.abc import Iterator
from datetime import datetime, time
from pathlib import Path
from typing import Any

import polars as pl

from priorlab.core.errors import PriorlabError, some
from priorlab.data.read.delimited import HEADER_WITHIN, Row, as_frames
from priorlab.data.read.layouts import CLICKS, QRELS, RUN, Layout, plain_name
from priorlab.data.read.records import as_cell
from priorlab.data.read.text_files import MAX_COLUMNS

_NAMED_FOR = {"corpus": "corpus|documents|docs|products|catalog(ue)?", "qrels": "qrels|judge?ments|ratings"}


def read_workbook(path: Path, layout: Layout, sheet: str | None) -> Iterator[pl.DataFrame]:
    """The one sheet that has this kind of file's columns, unless `sheet` names it."""
    sheets = _sheets(path, sheet)
    headers = {name: _header(rows, layout) for name, rows in sheets.items()}
    fitting = {name: header for name, header in headers.items() if header is not None}
    if not fitting:
        rows = [cells for sheet_rows in sheets.values() for _, cells in sheet_rows[:HEADER_WITHIN]]
        widest = max(rows, key=lambda cells: sum(map(bool, cells)), default=[])
        layout.assign([plain_name(cell) for cell in widest if cell], str(path))  # which says what is missing
        raise PriorlabError(f"{path}: no header within the first {HEADER_WITHIN} rows of a sheet")
    name, *others = _likeliest({name: sheets[name][header][1] for name, header in fitting.items()}, layout)
    if others:
        raise PriorlabError(
            f"{path}: the {layout.kind} could be on {some([name, *others])}; "
            f"say which with --reading.sheet.{layout.kind} NAME"
        )
    return as_frames(sheets[name][fitting[name] + 1 :], sheets[name][fitting[name]][1], path)


def _header(rows: list[Row], layout: Layout) -> int | None:
    return next((place for place, (_, cells) in enumerate(rows[:HEADER_WITHIN]) if layout.is_header(cells)), None)


def _likeliest(headers: dict[str, list[str]], layout: Layout) -> list[str]:
    """A sheet of judgments has a column of ids too, and so would pass for a corpus."""
    names = list(headers)
    if layout.kind in ("corpus", "queries"):
        names = [
            name for name in names if not any(layout.is_header(headers[name]) for layout in (QRELS, CLICKS, RUN))
        ] or names
    named = [name for name in names if re.fullmatch(_NAMED_FOR.get(layout.kind, layout.kind), plain_name(name))]
    return named or names


def _sheets(path: Path, wanted: str | None) -> dict[str, list[Row]]:
    if not path.is_file():
        raise PriorlabError(f"{path}: no such file")
    try:
        grids = _office_grids(path) if path.suffix.lower() in (".xlsx", ".xlsm") else _other_grids(path)
    except Exception as error:  # each layer of the format has errors of its own
        raise PriorlabError(f"{path} is not a readable workbook: {error}") from None
    if wanted and wanted not in grids:
        raise PriorlabError(f"{path} has no sheet '{wanted}', only {some(grids)}")
    return {name: list(enumerate(grid, 1)) for name, grid in grids.items() if wanted in (None, name)}


def _office_grids(path: Path) -> dict[str, list[list[str]]]:
    """calamine is faster, but gives an error such as #N/A as an empty cell, and knows no number's format."""
    from openpyxl import load_workbook

    grids = {}
    with warnings.catch_warnings(), path.open("rb") as file:
        warnings.simplefilter("ignore")  # of styles and extensions that it does not know
        for sheet in load_workbook(file, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # which some writers misstate
            rows = [[_as_shown(cell) for cell in row[: MAX_COLUMNS + 1]] for row in sheet.iter_rows()]
            width = max(map(len, rows), default=0)
            grids[sheet.title] = [row + [""] * (width - len(row)) if row else row for row in rows]
    return grids


def _as_shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime) and value.time() == time() and "h" not in cell.number_format.lower():
        value = value.date()
    text = as_cell(value) or ""
    is_padded = cell.data_type == "n" and text.isdigit() and re.fullmatch("0+", cell.number_format)
    return text.zfill(len(cell.number_format)) if is_padded else text


def _other_grids(path: Path) -> dict[str, list[list[str]]]:
    """For .xls and .ods. Unlike in .xlsx, an error such as #N/A is an empty cell, and zero-padded ids lose zeros."""
    from python_calamine import CalamineWorkbook

    workbook = CalamineWorkbook.from_path(path)
    grids = {name: workbook.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in workbook.sheet_names}
    return {name: [[as_cell(value) or "" for value in row] for row in grid] for name, grid in grids.items()}
