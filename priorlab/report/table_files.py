"""A table as CSV, Markdown and LaTeX. Users' text stays text in each."""

from priorlab.core.csv_text import as_csv
from priorlab.core.latex import as_latex
from priorlab.core.table import Table


def table_files(table: Table, name: str, with_text: bool = True) -> dict[str, bytes]:
    """By file name."""
    texts = {f"{name}.csv": as_csv(table)}
    if with_text:
        texts[f"{name}.md"] = f"{table.as_markdown()}\n"
        texts[f"{name}.tex"] = as_latex(table)
    return {file: text.encode() for file, text in texts.items()}
