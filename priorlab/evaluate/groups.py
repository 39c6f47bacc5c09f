"""Who is worse off: the change on groups of queries, which a mean can hide."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from priorlab.core.table import Table
from priorlab.metrics.comparison import Comparison, difference_cells
from priorlab.metrics.significance import Difference

_FEWEST = 10  # queries, of a group that is measured


@dataclass(frozen=True)
class Group:
    name: str  # such as "rare queries"
    count: int
    metric: str
    before: float
    after: float
    change: Difference
    is_part: bool = False  # of the searches for a title, such as those for a new one

    @classmethod
    def of(cls, name: str, comparison: Comparison) -> "Group":
        metric = comparison.first_metric
        before, after = (means[metric] for means in comparison.means.values())
        return cls(name, len(comparison.query_ids), metric, before, after, comparison.gain)

    @property
    def is_worse(self) -> bool:
        return self.change.high < 0

    def __str__(self) -> str:
        if self.metric == FIRST:
            before, after = round(self.before * self.count), round(self.after * self.count)
            return f"{self.name} ({before:,} of {self.count:,} were first, now {after:,})"
        return f"{self.name} ({self.before:.3f} to {self.after:.3f})"


FIRST = "share first"  # the metric of searches for a title


def groups_of(comparison: Comparison, members: Mapping[str, np.ndarray]) -> list[Group]:
    """`comparison` has two systems, and `members` marks each group's queries."""
    large = {name: is_in for name, is_in in members.items() if is_in.sum() >= _FEWEST}
    return [Group.of(name, comparison.among(is_in)) for name, is_in in large.items()]


def by_frequency(comparison: Comparison) -> dict[str, np.ndarray]:
    """For a log. The frequent queries are the fewest that make half of the searches."""
    if comparison.weights is None:
        return {}
    falling = np.sort(comparison.weights)[::-1]
    least = falling[np.searchsorted(falling.cumsum(), falling.sum() / 2)]
    is_frequent = comparison.weights >= least
    return {} if is_frequent.all() else {"frequent queries": is_frequent, "rare queries": ~is_frequent}


def worst_of(groups: list[Group]) -> list[Group]:
    """Those that are significantly worse. Of the parts of a group, the one that falls furthest is enough."""
    worse = [group for group in groups if group.is_worse]
    parts = sorted((group for group in worse if group.is_part), key=lambda group: group.change.mean)
    return [group for group in worse if not group.is_part] + parts[:1]


def worse_off(groups: list[Group]) -> str:
    """A sentence for the verdict; empty if no group is significantly worse."""
    worst = worst_of(groups)
    return f"Worse: {'; '.join(map(str, worst))}." if worst else ""


def groups_table(groups: list[Group]) -> Table:
    rows = []
    for group in groups:
        row = {"group": group.name, "queries": group.count, "metric": group.metric}
        rows.append(row | {"before": group.before, "after": group.after} | difference_cells(group.change))
    has_seen = any(group.name.startswith("seen") for group in groups)
    return Table("By group", rows, ["A seen query repeats one that fitted the model."] if has_seen else [])
