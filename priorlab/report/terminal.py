"""Sentences and tables on standard output. Users' text is never read as markup or as an escape sequence."""

import shutil
import sys
import textwrap

from priorlab.core.errors import printable
from priorlab.core.table import PIPE_WIDTH, Table


def show(*items: Table | str) -> None:
    """A sentence is wrapped between its words. A table has an empty line before it, and is wrapped only on a screen."""
    width = line_width()
    for item in items:
        if isinstance(item, str):
            for line in item.split("\n"):
                wrapped = textwrap.wrap(
                    line, width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
                )
                print(*map(printable, wrapped), sep="\n")
        elif item.rows:
            print()
            print(item.as_text(width if sys.stdout.isatty() else max(width, PIPE_WIDTH)))


def show_verbatim(*lines: str) -> None:
    """For commands and code, which must stay whole to be copied."""
    for line in lines:
        print(printable(line))


def line_width() -> int:
    return shutil.get_terminal_size().columns
