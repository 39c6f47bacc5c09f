"""A table as LaTeX, in which users' text stays text."""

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


def as_latex(table: Table) -> str:
    """It needs the booktabs package."""

    def escaped(text: str) -> str:
        return " ".join(text.split()).translate(str.maketrans(_LATEX))

    header, *body = (" & ".join(map(escaped, row)) + r" \\" for row in (table.columns, *table.cells()))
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
