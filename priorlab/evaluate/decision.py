"""Whether a run meets its criteria. `evaluate` and `refresh` both decide here."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import polars as pl

from priorlab.core.errors import SettingError, under_key
from priorlab.core.table import Table
from priorlab.data.ingest.parts import read_queries
from priorlab.data.queries import Queries, plain_query
from priorlab.data.read.layouts import QUERIES
from priorlab.data.read.tables import reader
from priorlab.data.source import Source
from priorlab.evaluate.groups import FIRST, Group, groups_table, worse_off
from priorlab.evaluate.results import Results
from priorlab.metrics.comparison import Comparison
from priorlab.settings.criteria import Criteria, QuerySet
from priorlab.storage.atomic import atomic_folder
from priorlab.storage.manifest import read_manifest, write_manifest


@dataclass(frozen=True)
class Check:
    criterion: str
    found: float
    needed: str
    failure: str = ""  # in words, if it fails


@dataclass(frozen=True)
class Decision:
    """What `Run.decide` returns. `print` shows the verdict."""

    passes: bool  # whether the run meets every criterion
    reason: str  # with the figures, and their caveats
    rival: str  # what the run was compared with
    tables: list[Table]  # the comparison, the groups, and each criterion's check

    @property
    def verdict(self) -> str:
        """Whether the run passes, and why, in words."""
        return f"{'Passes' if self.passes else 'Fails'} against {self.rival}: {self.reason}"

    def write(self, folder: Path, criteria: Criteria) -> None:
        with atomic_folder(folder) as draft:
            write_manifest(
                draft,
                "decision",
                {"verdict": self.verdict, "criteria": criteria.model_dump(mode="json"), **asdict(self)},
            )

    @classmethod
    def read(cls, folder: Path) -> "Decision":
        saved = read_manifest(folder, "decision")
        return cls(saved["passes"], saved["reason"], saved["rival"], [Table(**table) for table in saved["tables"]])

    def __str__(self) -> str:
        return self.verdict


def decide(results: Results, criteria: Criteria, rival: str, favours_newer: bool = False) -> Decision:
    """`results` have the rival and then the run, and their first metric decides.

    Where there is too little data to tell, the run fails, unless it `favours_newer` and its mean is within the margin.
    """
    comparison, gain = results.comparison, results.comparison.gain
    is_excused = favours_newer and gain.high >= 0 and gain.mean >= -criteria.margin
    standing = _standing(results, criteria.margin)
    is_met = (gain.high >= 0 and gain.low >= -criteria.margin) or is_excused
    checks = [
        Check(
            "the low end of the gain's interval", gain.low, f"at least {-criteria.margin:g}", "" if is_met else standing
        )
    ]
    if is_excused:
        checks = [Check("the gain", gain.mean, f"at least {-criteria.margin:g}")]
    if criteria.least_gain is not None:
        failure = "" if gain.mean >= criteria.least_gain else f"the new run gains less than {criteria.least_gain:g}"
        checks.append(Check("the gain", gain.mean, f"at least {criteria.least_gain:g}", failure))
    for name, wanted in criteria.sets.items():
        with under_key("criteria", "sets", name):
            checks.append(_set_check(name, wanted, comparison, results.queries))
    if criteria.most_known_item_loss is not None:
        checks += _known_item_checks(results.groups, criteria.most_known_item_loss)

    failures = [check.failure for check in checks if check.failure]
    metric = comparison.first_metric
    figures = f"The change in {metric} is {gain.mean:+.4f} (95% interval {gain.low:+.4f} to {gain.high:+.4f})."
    sentences = [f"{'; '.join(failures) or standing}.", figures, worse_off(results.groups), *comparison.caveats]
    rows = [
        {
            "criterion": check.criterion,
            "found": check.found,
            "needed": check.needed,
            "met": "no" if check.failure else "yes",
        }
        for check in checks
    ]
    tables = [comparison.table(f"Against {rival}"), Table("Criteria", rows)]
    if results.groups:
        tables.insert(1, groups_table(results.groups))
    return Decision(not failures, " ".join(filter(None, sentences)), rival, tables)


def _standing(results: Results, margin: float) -> str:
    gain = results.comparison.gain
    if gain.high < 0:
        return "the new run is worse"
    if gain.low > 0:
        return "it is better"
    if gain.low >= -margin:
        return f"it is no worse, to within {margin:g}"
    unit = "queries" if results.comparison.weights is None else "searches"
    undecided = f"there are too few {unit} to tell whether it is within {margin:g} of the other"
    # The interval narrows with the square root of the data. It must clear the margin, or else fall below 0.
    factors = [((gain.high - gain.mean) / gain.mean) ** 2] if gain.mean < 0 else []
    if gain.mean > -margin:
        factors.append(((gain.mean - gain.low) / (gain.mean + margin)) ** 2)
    cure = "a live test"
    if factors and np.isfinite(min(factors)):
        cure = f"about {max(2, math.ceil(min(factors))):,} times as many, or a live test,"
    return f"{undecided}; {cure} would settle it"


def _set_check(name: str, wanted: QuerySet, comparison: Comparison, compared: Queries) -> Check:
    is_in = np.ones(len(compared), bool)
    for column, values in wanted.where.items():
        is_in &= compared.field(column).is_in(values).fill_null(False).to_numpy()
    if wanted.queries:
        listed = read_queries(reader(wanted.queries, QUERIES, Source()))
        names = pl.concat([listed["id"], listed["text"]]).drop_nulls().implode()
        texts = listed.select(plain_query(pl.col("text")).drop_nulls()).to_series().implode()
        is_listed = pl.col("id").is_in(names) | plain_query(pl.col("text")).is_in(texts).fill_null(False)
        is_in &= compared.table.select(is_listed).to_series().to_numpy()
    if not is_in.any():
        raise SettingError(
            (), f"it has none of the {len(compared):,} queries that were compared, so it cannot be checked"
        )
    group = Group.of(name, comparison.among(is_in))
    change = group.after - group.before
    failure = "" if change >= -wanted.most_loss else f"the new run loses {-change:.4f} on {name}"
    return Check(f"the gain on {name} ({is_in.sum():,} queries)", change, f"at least {0 - wanted.most_loss:g}", failure)


def _known_item_checks(groups: list[Group], most: float) -> list[Check]:
    titles = [group for group in groups if group.metric == FIRST and not group.is_part]
    if not titles:
        return [Check("searches for a title", 0.0, "at least 10", "too few queries name a title to check them")]
    checks = []
    for group in titles:
        loss = group.change.losses / group.count
        failure = "" if loss <= most else f"the new run spoils {loss:.0%} of {group.name}"
        checks.append(Check(f"the share lost of {group.name}", loss, f"at most {most:g}", failure))
    return checks
