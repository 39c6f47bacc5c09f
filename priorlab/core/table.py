"""A titled table: what every command reports, whatever it is then printed or saved as."""

import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from priorlab.core.errors import printable

PIPE_WIDTH = 200  # a log or a pipe has no edge to wrap at


@dataclass(frozen=True)
class Table:
    title: str
    rows: list[dict[str, Any]]
    notes: list[str] = field(default_factory=list)
    # The columns that may quote queries, documents or users. They stay on this machine unless the user says.
    private: Sequence[str] = ()
    is_listing: bool = False  # whether it is too long to show, and is only saved as CSV

    def __post_init__(self) -> None:
        """Users' text stays text, wherever the table goes."""
        rows = [{_clean(column): _clean(cell) for column, cell in row.items()} for row in self.rows]
        vars(self).update(title=_clean(self.title), rows=rows, notes=[_clean(note) for note in self.notes])

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for row in self.rows for column in row))

    def cells(self) -> list[list[str]]:
        """The rows as text, rounded for reading."""
        return [[_show(row.get(column), column) for column in self.columns] for row in self.rows]

    def is_numeric(self, column: str) -> bool:
        return all(isinstance(row.get(column), int | float | None) for row in self.rows)

    def __str__(self) -> str:
        return self.as_text()

    def as_text(self, width: int = PIPE_WIDTH) -> str:
        """In aligned columns. Users' text is never read as markup."""
        grid = Grid(box=None, pad_edge=False)
        for column in self.columns:
            grid.add_column(Text(column), justify="right" if self.is_numeric(column) else "left", overflow="fold")
        for cells in self.cells():
            grid.add_row(*map(Text, cells))
        text = io.StringIO()
        title = [Text(self.title)] if self.title else []
        Console(file=text, width=width, color_system=None, force_jupyter=False).print(
            *title, grid, *map(Text, self.notes), sep="\n"
        )
        return "\n".join(line.rstrip() for line in text.getvalue().splitlines())

    def as_markdown(self) -> str:
        header = [_escape(column) for column in self.columns]
        rule = ["--:" if self.is_numeric(column) else "---" for column in self.columns]
        body = [[_escape(cell) for cell in row] for row in self.cells()]
        grid = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *body))
        return "\n\n".join([_escape(self.title), grid, *map(_escape, self.notes)])


def show_p(p: float) -> str:
    return "<0.0001" if p < 1e-4 else f"{p:.4f}"


def p_phrase(p: float) -> str:
    return "p < 0.0001" if p < 1e-4 else f"p = {p:.4f}"


def _clean(cell: Any) -> Any:
    return printable(re.sub(r"[\t\r\n]+", " ", cell)) if isinstance(cell, str) else cell


def _show(value: Any, column: str) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float):
        if column == "p" or column.startswith("p "):
            return show_p(value)
        return f"{value:.4f}" if abs(value) < 100 else f"{value:,.1f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def _escape(text: str) -> str:
    return re.sub(r"([\\`*_|<>&]|\](?=\())", r"\\\1", printable(" ".join(text.split())))
