"""A table as CSV, Markdown and LaTeX. Users' text stays text in each."""

import csv
import io
import re
from typing import Any

from priorlab.core.latex import as_latex
from priorlab.core.table import Table

FORMULA = r"^(\s*[=+\-@]|[\t\r])"  # a spreadsheet would evaluate a cell that opens so


def as_csv(table: Table) -> str:
    """With every digit."""
    text = io.StringIO()
    rows: list[list[Any]] = [table.columns, *([row.get(column) for column in table.columns] for row in table.rows)]
    csv.writer(text).writerows([_inert(cell) for cell in row] for row in rows)
    return text.getvalue()


def table_files(table: Table, name: str, with_text: bool = True) -> dict[str, bytes]:
    """By file name."""
    texts = {f"{name}.csv": as_csv(table)}
    if with_text:
        texts[f"{name}.md"] = f"{table}\n"
        texts[f"{name}.tex"] = as_latex(table)
    return {file: text.encode() for file, text in texts.items()}


def _inert(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and re.match(FORMULA, cell) else cell
