"""Tables and findings on standard output. Users' text is never read as markup or as an escape sequence."""

from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from priorlab.core.errors import printable
from priorlab.core.table import Table


def show(*items: Table | str) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 200  # a log or a pipe has no edge to wrap at
    for item in items:
        if isinstance(item, str):
            console.print(_plain(item), soft_wrap=True)
        elif item.rows:
            title = Text("\n") + _plain(item.title, "bold")
            notes = [_plain(note, "dim") for note in item.notes]
            console.print(title, _grid(item), *notes, sep="\n")


def _grid(table: Table) -> Grid:
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in table.columns:
        grid.add_column(_plain(column), justify="right" if table.is_numeric(column) else "left", overflow="fold")
    for cells in table.cells():
        grid.add_row(*map(_plain, cells))
    return grid


def _plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)
