"""What an evaluation found: its figures, its verdict and its files."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from priorlab.core.candidates import Candidates
from priorlab.core.table import Table, p_phrase
from priorlab.data.collection import Collection
from priorlab.data.queries import Queries
from priorlab.data.trec.files import write_qrels, write_run_file
from priorlab.evaluate.groups import Group, worse_off, worst_of
from priorlab.evaluate.served import Served
from priorlab.evaluate.summary import SystemNames, figures, headline
from priorlab.labels.evaluator import Evaluator
from priorlab.metrics.comparison import Comparison
from priorlab.metrics.judgments import Judgments
from priorlab.storage.atomic import atomic_folder
from priorlab.storage.manifest import write_manifest

_QRELS = pl.Schema({"query": pl.String, "doc": pl.String, "grade": pl.Float64})


@dataclass(frozen=True)
class Results:
    """What `Run.evaluate` returns. `print` shows the answer."""

    split: str
    comparison: Comparison
    tables: list[Table]  # the tables that `--details` prints
    evaluator: Evaluator
    rankings: dict[str, Candidates]
    fitted: list[str] = field(default_factory=list)  # the ids of those that fitted the model
    is_seen: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))  # whether each is or repeats one of those
    names: SystemNames = field(default_factory=SystemNames)
    learned: list[str] = field(default_factory=list)  # sentences on the priors
    groups: list[Group] = field(default_factory=list)
    served: Served = field(default_factory=Served)

    @property
    def queries(self) -> Queries:
        return self.evaluator.queries

    @property
    def judgments(self) -> Judgments:
        """The gains that the figures add up."""
        return self.evaluator.judgments

    @property
    def qrels(self) -> pl.DataFrame:
        """Columns query, doc and grade; empty unless the figures rest on judgments."""
        return pl.DataFrame(schema=_QRELS) if self.evaluator.qrels is None else self.evaluator.qrels

    @property
    def caveat(self) -> str:
        return " ".join(self.comparison.caveats)

    @property
    def means(self) -> dict[str, dict[str, float]]:
        """By system and metric. The systems are `likelihood` and `posterior`."""
        return self.comparison.means

    def per_query(self) -> pl.DataFrame:
        """A DataFrame with columns system, query, and one for each metric."""
        return self.comparison.per_query()

    @property
    def verdict(self) -> str:
        """The gain, its significance, the groups that are worse, and the caveats, as one paragraph."""
        return " ".join(filter(None, (self._change(), worse_off(self.groups), self.served.assumption, self.caveat)))

    @property
    def headline(self) -> str:
        return headline(self.comparison, self.names, self.split)

    @property
    def worse_off(self) -> list[Group]:
        return worst_of(self.groups)

    @property
    def assumptions(self) -> list[str]:
        """All that the figures rest on."""
        return [*filter(None, [self.served.assumption]), *self.comparison.notes, *self.comparison.caveats]

    def _change(self) -> str:
        metric, difference = next(iter(self.comparison.differences["posterior"].items()))
        before, after = (means[metric] for means in self.means.values())
        if not difference.wins and not difference.losses:
            return f"The priors leave {metric} on {self.split} at {before:.4f}."
        sureness = "significant" if difference.p < 0.05 else "not significant"
        p = p_phrase(difference.p)
        change = (
            f"The priors {'raise' if after > before else 'lower'} {metric} on {self.split} from {before:.4f} to "
            f"{after:.4f}"
        )
        if self.comparison.weights is not None:
            interval = f"The gain is between {difference.low:+.4f} and {difference.high:+.4f} a search."
            return f"{change}, which is {sureness} ({p}). {interval}"
        if self.comparison.users is None:
            return f"{change}, which is {sureness} ({p})."
        return f"{change}. By user the change is {difference.mean:+.4f}, which is {sureness} ({p})."

    def write(self, folder: Path, collection: Collection, notices: Sequence[str]) -> None:
        with atomic_folder(folder) as draft:
            if len(self.qrels):
                write_qrels(draft / "judgments.qrels", self.qrels)
            for system, ranking in self.rankings.items():
                fitted = self.fitted if system == "posterior" else []
                path = draft / f"{system}.run"
                ids, listed = self.evaluator.as_listed(ranking, collection.corpus)
                write_run_file(path, self.queries.ids, ids, listed, system, fitted)
            by_query = {
                system: {metric: values.tolist() for metric, values in self.comparison.of_each_query(system).items()}
                for system in self.rankings
            }
            content = {
                "split": self.split,
                "verdict": self.verdict,
                **self.comparison.to_dict(),
                "notices": list(notices),
                "needs": self.served.needs and asdict(self.served.needs),
            }
            content |= {"tables": [asdict(table) for table in self.tables], "queries": self.comparison.query_ids}
            write_manifest(draft, "results", content | {"per_query": by_query})

    def __str__(self) -> str:
        remarks = [*self.learned, *(f"Worse: {group}." for group in self.worse_off), *self.assumptions]
        remarks = [re.sub(r"\. (?=[A-Z])", ".\n", remark) for remark in remarks]  # a line for each sentence
        parts = [self.headline, figures(self.comparison, self.names), "\n".join(remarks)]
        return "\n\n".join(filter(None, parts))
