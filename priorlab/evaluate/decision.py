"""Whether a run meets its criteria. `evaluate` and `refresh` both decide here."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import polars as pl

from priorlab.core.errors import PriorlabError, SettingError, under_key
from priorlab.core.table import Table
from priorlab.data.ingest.parts import read_queries
from priorlab.data.queries import Queries, plain_query
from priorlab.data.read.layouts import QUERIES
from priorlab.data.read.tables import reader
from priorlab.data.source import Source
from priorlab.evaluate.known_items import known_items, known_items_table
from priorlab.metrics.comparison import Comparison
from priorlab.posterior.model import Model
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
    """`print` shows it all."""

    passes: bool
    reason: str  # with the figures, and their caveats
    rival: str  # what the run was compared with
    tables: list[Table]

    @property
    def verdict(self) -> str:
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
        return "\n\n".join([self.verdict, *map(str, self.tables)])


def decide(comparison: Comparison, criteria: Criteria, queries: Queries, model: Model, rival: str) -> Decision:
    """`comparison` has the rival and then the run, and its first metric decides. `queries` knows their fields."""
    metric, gain = next(iter(next(iter(comparison.differences.values())).items()))
    before, after = (values[metric] for values in comparison.values.values())
    checks = [_interval_check(gain.low, gain.high, criteria.margin)]
    if criteria.least_gain is not None:
        failure = "" if gain.mean >= criteria.least_gain else f"the new run gains less than {criteria.least_gain:g}"
        checks.append(Check("the gain", gain.mean, f"at least {criteria.least_gain:g}", failure))
    compared = queries.with_ids(pl.Series(comparison.query_ids, dtype=pl.String))
    for name, wanted in criteria.sets.items():
        with under_key("criteria", "sets", name):
            checks.append(_set_check(name, wanted, after - before, compared))
    tables = [comparison.table(f"Against {rival}")]
    if criteria.most_known_item_loss is not None:
        found = known_items(model)
        if not found:
            raise PriorlabError("criteria.most_known_item_loss needs a run that can search, and this one cannot")
        checks += [_known_item_check(own.asked_by, own.loss, criteria.most_known_item_loss) for own in found]
        tables.append(known_items_table(found))

    failures = [check.failure for check in checks if check.failure]
    standing = "it is better" if gain.low > 0 else f"it is no worse, to within {criteria.margin:g}"
    figures = f"The change in {metric} is {gain.mean:+.4f} (95% interval {gain.low:+.4f} to {gain.high:+.4f})"
    reason = " ".join([f"{'; '.join(failures) or standing}. {figures}.", *comparison.caveats])
    rows = [
        {"criterion": own.criterion, "found": own.found, "needed": own.needed, "met": "no" if own.failure else "yes"}
        for own in checks
    ]
    return Decision(not failures, reason, rival, [*tables, Table("Criteria", rows)])


def _interval_check(low: float, high: float, margin: float) -> Check:
    failure = ""
    if high < 0:
        failure = "the new run is worse"
    elif not low >= -margin:
        failure = f"the new run may be worse by over {margin:g}"
    return Check("the low end of the gain's interval", low, f"at least {-margin:g}", failure)


def _set_check(name: str, wanted: QuerySet, changes: np.ndarray, compared: Queries) -> Check:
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
    change = float(changes[is_in].mean())
    failure = "" if change >= -wanted.most_loss else f"the new run loses {-change:.4f} on {name}"
    return Check(f"the gain on {name} ({is_in.sum():,} queries)", change, f"at least {0 - wanted.most_loss:g}", failure)


def _known_item_check(asked_by: str, loss: float, most: float) -> Check:
    failure = "" if loss <= most else f"the new run spoils {loss:.0%} of searches by {asked_by}"
    return Check(f"the share lost of searches by {asked_by}", loss, f"at most {most:g}", failure)
