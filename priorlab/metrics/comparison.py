"""Several systems on the same queries, each against the first."""

from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from priorlab.core.latex import as_latex
from priorlab.core.table import Table
from priorlab.metrics.significance import Correction, Difference, Test, adjust, half_width, paired


@dataclass(frozen=True)
class Comparison:
    query_ids: list[str]
    values: dict[str, dict[str, np.ndarray]]  # by system and metric, one value a query
    test: Test = "t"
    correction: Correction = "holm"
    users: np.ndarray | None = None  # given, they are the unit of significance
    # For a system whose values are means over several seeds: by metric, each seed's own mean.
    by_seed: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    caveats: list[str] = field(default_factory=list)  # shown beside every figure
    notes: list[str] = field(default_factory=list)  # shown under the table

    @property
    def means(self) -> dict[str, dict[str, float]]:
        return {system: {m: float(v.mean()) for m, v in values.items()} for system, values in self.values.items()}

    @cached_property
    def differences(self) -> dict[str, dict[str, Difference]]:
        """By system and metric. For each metric, p is corrected for the number of systems."""
        baseline, *systems = self.values
        found: dict[str, dict[str, Difference]] = {system: {} for system in systems}
        for metric, base in self.values[baseline].items():
            raw = [paired(self.values[system][metric], base, self.test, self.users) for system in systems]
            corrected = adjust([difference.p for difference in raw], self.correction)
            for system, difference, p in zip(systems, raw, corrected, strict=True):
                found[system][metric] = replace(difference, p=p)
        return found

    def per_query(self) -> pl.DataFrame:
        """Columns system, query, and one for each metric."""
        return pl.concat(
            pl.DataFrame({"system": system, "query": self.query_ids, **values})
            for system, values in self.values.items()
        )

    def to_dict(self) -> dict[str, Any]:
        """For each system: its means by metric, their `intervals`, and its `differences` from the first."""
        result: dict[str, Any] = {}
        for system, means in self.means.items():
            margins = {metric: float(half_width(values)) for metric, values in self.values[system].items()}
            result[system] = means | {
                "intervals": {m: [_number(means[m] - margins[m]), _number(means[m] + margins[m])] for m in means},
                "differences": {
                    metric: {key: _number(value) for key, value in asdict(difference).items()}
                    for metric, difference in self.differences.get(system, {}).items()
                },
            }
            if self.caveats:
                result[system]["caveats"] = self.caveats
            if system in self.by_seed:
                result[system]["by_seed"] = self.by_seed[system]
        return result

    def table(self, title: str = "Results") -> Table:
        means = self.means
        baseline = next(iter(means))
        rows = []
        for metric in means[baseline]:
            for system in means:
                row: dict[str, Any] = {"metric": metric, "system": system, "value": means[system][metric]}
                if self.by_seed:
                    row |= self._seed_cells(system, metric)
                if system != baseline:
                    row |= difference_cells(self.differences[system][metric])
                rows.append(row)
        return Table(title, rows, [self._method(), *self.notes, *self.caveats])

    def to_latex(self, title: str = "Results") -> str:
        """A row for each system and a column for each metric, as `mean ± sd` over seeds. It needs booktabs."""
        rows = []
        for system, means in self.means.items():
            row = {"system": system}
            for metric, mean in means.items():
                row[metric] = f"{mean:.4f}"
                if (deviation := self._seed_cells(system, metric)["sd"]) is not None:
                    row[metric] += f" ± {deviation:.4f}"
                if system in self.differences and self.differences[system][metric].p < 0.05:
                    row[metric] += "†"
            rows.append(row)
        return as_latex(Table(title, rows, [self._method(), "† marks p < 0.05.", *self.caveats]))

    def _seed_cells(self, system: str, metric: str) -> dict[str, Any]:
        if system not in self.by_seed:
            return {"seeds": None, "sd": None}
        means = self.by_seed[system][metric]
        return {"seeds": len(means), "sd": float(np.std(means, ddof=1))}

    def _method(self) -> str:
        sentences = [f"{len(self.query_ids):,} queries."]
        baseline, *others = self.values
        if others:
            test = f"Paired two-sided {self.test} test against {baseline}"
            if self.users is not None:
                test += f", on the means of {len(set(self.users))} users"
            if len(others) > 1 and self.correction != "none":
                test += f", with {self.correction.title()}'s correction"
            sentences.append(f"{test}.")
        if self.by_seed:
            sentences.append(
                "A query's value is its mean over seeds; sd is the standard deviation of the seeds' means."
            )
        return " ".join(sentences)

    def __str__(self) -> str:
        return str(self.table())


def difference_cells(difference: Difference) -> dict[str, Any]:
    return {
        "gain": difference.mean,
        "95% interval": "" if np.isnan(difference.low) else f"{difference.low:+.4f} to {difference.high:+.4f}",
        "p": difference.p,
        "win/tie/loss": f"{difference.wins}/{difference.ties}/{difference.losses}",
    }


def _number(value: float) -> float | None:
    return None if np.isnan(value) else value  # JSON has no NaN


def fitted_caveat(fitted: int, queries: int) -> str:
    return f"{fitted:,} of the {queries:,} queries were used in fitting, so these figures are optimistic."
