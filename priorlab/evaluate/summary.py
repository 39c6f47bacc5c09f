"""An evaluation in a few lines, with the answer first."""

from dataclasses import dataclass, replace

import numpy as np

from priorlab.core.table import Table, p_phrase
from priorlab.metrics.comparison import Comparison
from priorlab.posterior.model import Model
from priorlab.posterior.rerank import EARLIER

_WIDTH = 80
_SYSTEM_COLUMNS = ("system", "ranking")


@dataclass(frozen=True)
class SystemNames:
    """What the likelihood and the posterior are, such as "BM25" and "BM25 + priors"."""

    likelihood: str = "the likelihood"
    posterior: str = "the posterior"

    @classmethod
    def of(cls, model: Model) -> "SystemNames":
        first = model.posterior.likelihood.display_name
        later = [stage.likelihood.display_name for stage in model.posterior.rerankers.values()]
        return cls(" + ".join([first, *later]), " + ".join([first, "priors", *later]))

    def in_table(self, table: Table) -> Table:
        """A stored table calls them likelihood and posterior."""
        names = vars(self)
        rows = [
            {
                names.get(column, column): names.get(cell, cell) if column in _SYSTEM_COLUMNS else cell
                for column, cell in row.items()
            }
            for row in table.rows
        ]
        notes = [note.replace("against likelihood", f"against {self.likelihood}") for note in table.notes]
        return replace(table, rows=rows, notes=notes)


def headline(comparison: Comparison, names: SystemNames, split: str) -> str:
    gain, queries = comparison.gain, f"{len(comparison.query_ids):,} {split} queries"
    if not gain.wins and not gain.losses:
        return f"{names.posterior} is the same as {names.likelihood} on {queries}."
    if not gain.p < 0.05:
        return f"{names.posterior} does not differ significantly from {names.likelihood} on {queries}."
    return f"{names.posterior} {'beats' if gain.mean > 0 else 'is worse than'} {names.likelihood} on {queries}."


def figures(comparison: Comparison, names: SystemNames) -> str:
    """A row for each system, and the gain by the first metric."""
    rows = [{"": name, **means} for name, means in zip(vars(names).values(), comparison.means.values(), strict=True)]
    lines = Table("", rows).as_text().splitlines()
    gain = comparison.gain
    if not gain.wins and not gain.losses:
        return "\n".join(lines)
    first_column_end = lines[0].index(comparison.first_metric) + len(comparison.first_metric)
    label = "gain" if comparison.users is None else "gain by user"
    figure = f" {gain.mean:+.4f}".rjust(first_column_end - len(label))
    interval = "" if np.isnan(gain.low) else f"95% interval {gain.low:+.4f} to {gain.high:+.4f}, "
    row, test = label + figure, f"({interval}{p_phrase(gain.p)})"
    return "\n".join([*lines, f"{row}  {test}"] if len(row) + 2 + len(test) <= _WIDTH else [*lines, row, test])


def what_was_learned(model: Model) -> list[str]:
    """The strongest prior; or, if none is used, why not."""
    fuse = next(iter(model.posterior.fusions.values()), None)
    if fuse is None:
        return []
    if model.is_idle:
        return [fuse.fitted.note or "Every λ is 0."]
    weights = {name: abs(weight) for name, weight in fuse.composer.weights.items() if weight and name != EARLIER}
    if not weights or fuse.gamma is not None:
        return []
    strongest = max(weights, key=weights.__getitem__)
    description = model.priors[strongest].describe(fuse.composer.log_odds_per_unit(strongest))
    if not description.startswith(("Favours", "Demotes")):
        return [f"The strongest prior is {strongest}. {description}".strip()]
    clause = description[0].lower() + description[1:].partition(": ")[0].rstrip(".")  # `train` has shown its figures
    if len(weights) == 1:
        return [f"The {strongest} prior {clause}."]
    return [f"The strongest prior is {strongest}, which {clause}."]
