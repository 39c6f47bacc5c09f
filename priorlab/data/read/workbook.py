"""A spreadsheet's sheet, as batches of text cells."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from priorlab.core.errors import PriorlabError, some
from priorlab.data.read.delimited import HEADER_WITHIN, Row, as_frames
from priorlab.data.read.layouts import Layout, plain_name
from priorlab.data.read.records import as_cell


def read_workbook(path: Path, layout: Layout, sheet: str | None) -> Iterator[pl.DataFrame]:
    """The one sheet that has this kind of file's columns, unless `sheet` names it."""
    sheets = _sheets(path, sheet)
    headers = {name: _header(rows, layout) for name, rows in sheets.items()}
    fitting = {name: header for name, header in headers.items() if header is not None}
    if len(fitting) > 1:
        raise PriorlabError(
            f"{path}: the {layout.kind} could be on {some(fitting)}; say which with --reading.sheet NAME"
        )
    if not fitting:
        rows = [cells for own in sheets.values() for _, cells in own[:HEADER_WITHIN]]
        widest = max(rows, key=lambda cells: sum(map(bool, cells)), default=[])
        layout.assign([plain_name(cell) for cell in widest if cell], str(path))  # which says what is missing
        raise PriorlabError(f"{path}: no header within the first {HEADER_WITHIN} rows of a sheet")
    ((name, header),) = fitting.items()
    return as_frames(sheets[name][header + 1 :], sheets[name][header][1], path)


def _header(rows: list[Row], layout: Layout) -> int | None:
    return next((place for place, (_, cells) in enumerate(rows[:HEADER_WITHIN]) if layout.is_header(cells)), None)


def _sheets(path: Path, wanted: str | None) -> dict[str, list[Row]]:
    from python_calamine import CalamineError, CalamineWorkbook

    if not path.is_file():
        raise PriorlabError(f"{path}: no such file")
    try:
        workbook = CalamineWorkbook.from_path(path)
        if wanted and wanted not in workbook.sheet_names:
            raise PriorlabError(f"{path} has no sheet '{wanted}', only {some(workbook.sheet_names)}")
        names = [wanted] if wanted else workbook.sheet_names
        grids = {name: workbook.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names}
    except (CalamineError, OSError) as error:
        raise PriorlabError(f"{path} is not a readable workbook: {error}") from None
    return {
        name: [(number, [as_cell(value) or "" for value in row]) for number, row in enumerate(grid, 1)]
        for name, grid in grids.items()
    }
