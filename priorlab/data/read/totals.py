"""A spreadsheet's closing row of totals, which is no record."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

from priorlab.core.console import notice
from priorlab.data.read.layouts import plain_name

_LABELS = ("total", "totals", "grand_total", "subtotal", "sum")
_KEPT = 20_000  # rows above the last one, by which it is judged


def without_totals(rows: Iterator[tuple[int, list[str]]], path: Path) -> Iterator[tuple[int, list[str]]]:
    above: deque[list[str]] = deque(maxlen=_KEPT)
    last = next(rows, None)
    if last is None:
        return
    for row in rows:
        above.append(last[1])
        yield last
        last = row
    if above and _is_totals(last[1], above):
        notice(f"{path.name}, line {last[0]} is a row of totals, and is left out")
    else:
        yield last


def _is_totals(cells: list[str], above: Sequence[list[str]]) -> bool:
    """A label alone may be an id. The row must also lack what most others have, or hold a column's sum."""
    label = next(cell for cell in cells if cell.strip())
    if plain_name(label) not in _LABELS:
        return False
    for place in range(len(above[-1])):
        last = cells[place].strip() if place < len(cells) else ""
        filled = [row[place] for row in above if place < len(row) and row[place].strip()]
        if not last and len(filled) > 0.9 * len(above):
            return True
        if filled and _is_sum(last, filled):
            return True
    return False


def _is_sum(cell: str, column: list[str]) -> bool:
    try:
        total, numbers = float(cell), [float(cell) for cell in column]
    except ValueError:
        return False
    return total > 0 and math.isclose(total, sum(numbers), rel_tol=1e-4)
