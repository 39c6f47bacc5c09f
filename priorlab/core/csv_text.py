"""A table as CSV, in which users' text stays text."""

import csv
import io
import re
from typing import Any

from priorlab.core.table import Table

FORMULA = r"^(\s*[=+\-@]|[\t\r])"  # a spreadsheet would evaluate a cell that opens so


def as_csv(table: Table) -> str:
    """With every digit."""
    text = io.StringIO()
    rows: list[list[Any]] = [table.columns, *([row.get(column) for column in table.columns] for row in table.rows)]
    csv.writer(text).writerows([_inert(cell) for cell in row] for row in rows)
    return text.getvalue()


def _inert(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and re.match(FORMULA, cell) else cell
