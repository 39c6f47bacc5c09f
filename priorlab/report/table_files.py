"""A table as CSV, Markdown and LaTeX. Users' text stays text in each."""

import csv
import io
import re
from pathlib import Path
from typing import Any

from priorlab.core.latex import as_latex
from priorlab.core.table import Table
from priorlab.storage.atomic import atomic_file


def as_csv(table: Table) -> str:
    """With every digit."""
    text = io.StringIO()
    rows: list[list[Any]] = [table.columns, *([row.get(column) for column in table.columns] for row in table.rows)]
    csv.writer(text).writerows([_inert(cell) for cell in row] for row in rows)
    return text.getvalue()


def write_table(table: Table, folder: Path, name: str, with_text: bool = True) -> None:
    texts = {"csv": as_csv(table)}
    if with_text:
        texts["md"] = f"{table}\n"
        texts["tex"] = as_latex(table)
    for suffix, text in texts.items():
        with atomic_file(folder / f"{name}.{suffix}") as draft:
            draft.write_text(text, encoding="utf-8", newline="")


def _inert(cell: Any) -> Any:
    """A spreadsheet would evaluate a cell that opens with one of these."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell
