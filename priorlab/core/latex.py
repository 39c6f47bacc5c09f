"""A table as LaTeX, in which users' text stays text."""

from collections.abc import Collection, Sequence
from itertools import groupby
from typing import Any

from priorlab.core.table import Table

NO_TYPE_3: Any = {"pdf.fonttype": 42, "ps.fonttype": 42}  # for matplotlib: publishers refuse those fonts
_LATEX = {sign: f"\\{sign}" for sign in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "λ": r"$\lambda$",
    "γ": r"$\gamma$",
    "ρ": r"$\rho$",
    "±": r"$\pm$",
    "†": r"$^\dagger$",
}


def as_latex(
    table: Table, bold: Collection[tuple[int, str]] = (), breaks: Sequence[int] = (), groups: Sequence[str] = ()
) -> str:
    """It needs the booktabs package. `bold` has rows with columns, and `breaks` the rows that start a block.

    `groups` has each column's heading above it, or "". A column's name then loses that prefix.
    """

    def escaped(text: str) -> str:
        return " ".join(text.split()).translate(str.maketrans(_LATEX))

    names, above, body = table.columns, [], []
    if groups:
        names = [name.removeprefix(f"{group} ") for name, group in zip(names, groups, strict=True)]
        headings, rules, first = [], [], 1
        for group, members in groupby(groups):
            count = len(list(members))
            headings.append(rf"\multicolumn{{{count}}}{{c}}{{{escaped(group)}}}")
            rules += [rf"\cmidrule(lr){{{first}-{first + count - 1}}}"] if group else []
            first += count
        above = [" & ".join(headings) + r" \\", " ".join(rules)]
    header = " & ".join(map(escaped, names)) + r" \\"
    for number, row in enumerate(table.cells()):
        cells = zip(table.columns, map(escaped, row), strict=True)
        body += [r"\midrule"] if number in breaks else []
        body.append(
            " & ".join(rf"\textbf{{{cell}}}" if (number, name) in bold else cell for name, cell in cells) + r" \\"
        )
    alignment = "".join("r" if table.is_numeric(column) else "l" for column in table.columns)
    caption = escaped(" ".join([f"{table.title}.", *table.notes]))
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{caption}}}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
    ]
    return "\n".join([*lines, *above, header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])
