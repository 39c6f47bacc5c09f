"""A table as LaTeX, in which users' text stays text."""

from collections.abc import Collection, Sequence

from priorlab.core.table import Table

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


def as_latex(table: Table, bold: Collection[tuple[int, str]] = (), breaks: Sequence[int] = ()) -> str:
    """It needs the booktabs package. `bold` has rows with columns, and `breaks` the rows that start a block."""

    def escaped(text: str) -> str:
        return " ".join(text.split()).translate(str.maketrans(_LATEX))

    header, body = " & ".join(map(escaped, table.columns)) + r" \\", []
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
    return "\n".join([*lines, header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])
