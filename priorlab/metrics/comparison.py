"""Several systems on the same queries, each against the first."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from priorlab.core.table import Table
from priorlab.metrics.significance import Correction, Difference, Test, adjust, half_width, paired


@dataclass(frozen=True)
class Comparison:
    query_ids: list[str]
    values: dict[str, dict[str, np.ndarray]]  # by system and metric, one value a query
    test: Test = "t"
    correction: Correction = "holm"
    users: np.ndarray | None = None  # given, they are the unit of significance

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
        return result

    def table(self, title: str = "Results") -> Table:
        means = self.means
        baseline = next(iter(means))
        rows = [
            {"metric": metric, "system": system, "value": means[system][metric]}
            | (difference_cells(self.differences[system][metric]) if system != baseline else {})
            for metric in means[baseline]
            for system in means
        ]
        note = f"{len(self.query_ids):,} queries."
        if len(means) > 1:
            note += f" Paired two-sided {self.test} test against {baseline}"
            note += f", on the means of {len(set(self.users))} users" if self.users is not None else ""
            note += (
                f", with {self.correction.title()}'s correction."
                if len(means) > 2 and self.correction != "none"
                else "."
            )
        return Table(title, rows, [note])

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
