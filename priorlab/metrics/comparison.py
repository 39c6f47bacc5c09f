"""Several systems on the same queries, each against the first."""

from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from priorlab.core.latex import NO_TYPE_3, as_latex
from priorlab.core.table import Table
from priorlab.metrics.significance import Correction, Difference, Test, adjust, half_width, paired


@dataclass(frozen=True)
class Comparison:
    """What `compare` returns: several systems, measured on the same queries."""

    query_ids: list[str]
    values: dict[str, dict[str, np.ndarray]]  # by system and metric, one value a query
    test: Test = "t"
    correction: Correction = "holm"
    users: np.ndarray | None = None  # given, they are the unit of significance
    # For a system whose values are means over several seeds: by metric, each seed's own mean.
    by_seed: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    caveats: list[str] = field(default_factory=list)  # shown beside every figure
    notes: list[str] = field(default_factory=list)  # shown under the table
    against: dict[str, str] = field(default_factory=dict)  # a system's baseline, where that is not the first
    # Where a query counts for its searches: those, over their mean. Each of its `values` is multiplied by that.
    weights: np.ndarray | None = None
    shown_as: dict[str, str] = field(default_factory=dict)  # what a table calls a system, if not by its key

    @property
    def means(self) -> dict[str, dict[str, float]]:
        """By system and metric."""
        return {system: {m: float(v.mean()) for m, v in values.items()} for system, values in self.values.items()}

    @property
    def blocks(self) -> dict[str, list[str]]:
        """Each baseline, with the systems that are tested against it."""
        first = next(iter(self.values))
        blocks: dict[str, list[str]] = {name: [] for name in self.values if name in (first, *self.against.values())}
        for system in self.values:
            if system not in blocks:
                blocks[self.against.get(system, first)].append(system)
        return blocks

    @cached_property
    def differences(self) -> dict[str, dict[str, Difference]]:
        """Each gain with its interval and p, by system and metric. p is corrected for the number of systems."""
        baselines = {system: baseline for baseline, systems in self.blocks.items() for system in systems}
        found: dict[str, dict[str, Difference]] = {system: {} for system in baselines}
        for metric in next(iter(self.values.values())):
            pairs = [
                (self.values[system][metric], self.values[baseline][metric]) for system, baseline in baselines.items()
            ]
            raw = [paired(*pair, self.test, self.users) for pair in pairs]
            corrected = adjust([difference.p for difference in raw], self.correction)
            for system, difference, p in zip(baselines, raw, corrected, strict=True):
                found[system][metric] = replace(difference, p=p)
        return found

    @property
    def first_metric(self) -> str:
        return next(iter(next(iter(self.values.values()))))

    @property
    def gain(self) -> Difference:
        """Of the first system that is tested, by the first metric: what a verdict is about."""
        return next(iter(next(iter(self.differences.values())).values()))

    def among(self, is_kept: np.ndarray) -> "Comparison":
        """On some of the queries, by the same method."""
        share = 1.0 if self.weights is None else self.weights[is_kept].mean()
        values = {
            system: {metric: by_query[is_kept] / share for metric, by_query in by_metric.items()}
            for system, by_metric in self.values.items()
        }
        return replace(
            self,
            query_ids=list(compress(self.query_ids, is_kept)),
            values=values,
            users=None if self.users is None else self.users[is_kept],
            weights=None if self.weights is None else self.weights[is_kept] / share,
        )

    def of_each_query(self, system: str) -> dict[str, np.ndarray]:
        """By metric: the values of one search."""
        weights = 1.0 if self.weights is None else self.weights
        return {metric: values / weights for metric, values in self.values[system].items()}

    def per_query(self) -> pl.DataFrame:
        """A DataFrame with columns system, query, and one for each metric."""
        return pl.concat(
            pl.DataFrame({"system": system, "query": self.query_ids, **self.of_each_query(system)})
            for system in self.values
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
            for system in (name for head, systems in self.blocks.items() for name in (head, *systems)):
                row: dict[str, Any] = {"metric": metric, "system": self.shown_as.get(system, system)}
                row["value"] = means[system][metric]
                if self.by_seed:
                    row |= self._seed_cells(system, metric)
                if system in self.differences:
                    row |= difference_cells(self.differences[system][metric])
                rows.append(row)
        return Table(title, rows, [self._method(), *self.notes, *self.caveats])

    def to_latex(self, title: str = "Results") -> str:
        """A booktabs table of `mean ± sd` over seeds. † marks p < 0.05, and the best of each block is bold."""
        means, rows, bold, breaks = self.means, list[dict[str, str]](), set(), []
        for baseline, systems in self.blocks.items():
            breaks.append(len(rows))
            for system in (baseline, *systems):
                for metric, mean in means[system].items():
                    if systems and mean == max(means[rival][metric] for rival in (baseline, *systems)):
                        bold.add((len(rows), metric))
                rows.append(
                    {"system": self.shown_as.get(system, system)}
                    | {metric: self.cell(system, metric) for metric in means[system]}
                )
        notes = [self._method(), "† marks p < 0.05.", *self.notes, *self.caveats]
        return as_latex(Table(title, rows, notes), bold, breaks[1:])

    def plot(self, path: str | Path) -> None:
        """Draw each system's gain over its baseline, with its 95% interval. The file's extension gives the format."""
        from matplotlib import rc_context
        from matplotlib.figure import Figure

        metrics, places = list(next(iter(self.values.values()))), np.arange(len(self.differences))
        labels = [f"{name}\nover {self.against[name]}" if name in self.against else name for name in self.differences]
        figure = Figure((3 + 2.5 * len(metrics), 1 + 0.45 * len(places)), layout="constrained")
        for metric, axes in zip(metrics, figure.subplots(1, len(metrics), sharey=True, squeeze=False)[0], strict=True):
            gains = [by_metric[metric] for by_metric in self.differences.values()]
            axes.errorbar(
                [gain.mean for gain in gains], -places, xerr=[gain.high - gain.mean for gain in gains], fmt="o"
            )
            axes.axvline(0, color="grey", linewidth=0.8)
            axes.set_yticks(-places, labels, parse_math=False)
            axes.set_ylim(0.5 - len(places), 0.5)
            axes.set_xlabel(f"gain in {metric}")
        with rc_context(NO_TYPE_3):
            figure.savefig(path)

    def cell(self, system: str, metric: str) -> str:
        """As a paper's table has it."""
        cell = f"{self.means[system][metric]:.4f}"
        if (deviation := self._seed_cells(system, metric)["sd"]) is not None:
            cell += f" ± {deviation:.4f}"
        is_significant = system in self.differences and self.differences[system][metric].p < 0.05
        return cell + "†" * is_significant

    def _seed_cells(self, system: str, metric: str) -> dict[str, Any]:
        if system not in self.by_seed:
            return {"seeds": None, "sd": None}
        means = self.by_seed[system][metric]
        return {"seeds": len(means), "sd": float(np.std(means, ddof=1))}

    def _method(self) -> str:
        sentences = [f"{len(self.query_ids):,} queries."]
        baseline, *others = (self.shown_as.get(system, system) for system in self.values)
        if others:
            test = (
                f"Paired two-sided {self.test} test against {'the baseline above each' if self.against else baseline}"
            )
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
