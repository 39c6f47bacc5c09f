"""An audit of exposure: which documents reach the top of the rankings, with and without priors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from priorlab.analysis.findings import Findings
from priorlab.analysis.gains import TOP
from priorlab.core.candidates import Candidates
from priorlab.core.context import DAY
from priorlab.core.table import Table
from priorlab.data.collection import SideData
from priorlab.data.corpus import Corpus
from priorlab.evaluate.results import Results

_AGES = {"under a day": 1, "under a month": 30, "under a year": 365, "under 3 years": 1096, "3 years or more": np.inf}
_AGE_GROUPS = [*_AGES, "no date"]
_MOST_LISTED = 5  # of a field's values


@dataclass(frozen=True)
class _Exposure:
    """How often each group of documents is shown."""

    counts: dict[str, dict[str, int]]  # by system, then by group
    listed: list[str]  # the groups that get a row in the table


def gini(counts: np.ndarray) -> float:
    ranks = np.arange(1, len(counts) + 1)
    return float(((2 * ranks - len(counts) - 1) * np.sort(counts)).sum() / max(len(counts) * counts.sum(), 1))


def add_exposure(findings: Findings, results: Results, evidence: SideData, fields: Sequence[str]) -> None:
    corpus = evidence.corpus
    times = results.queries.context.times
    shown = {system: _shown(ranking, times, evidence) for system, ranking in results.rankings.items()}
    over_documents = {system: gini(np.bincount(top["row"], minlength=len(corpus))) for system, top in shown.items()}

    groupings = [name for name in dict.fromkeys(["source", "author", *fields]) if name in corpus.field_names]
    is_age_a_field = "age" in groupings
    if corpus.table["date"].count():
        groupings.insert(0, "age")

    gini_rows: list[dict[str, Any]] = [{"over": "documents", **over_documents}]
    share_rows = []
    for by in groupings:
        exposure = _by_age(shown) if by == "age" and not is_age_a_field else _by_field(shown, corpus, by)
        ginis = {system: gini(np.array(list(counts.values()))) for system, counts in exposure.counts.items()}
        gini_rows.append({"over": by, **ginis})
        for group in exposure.listed:
            shares = {system: counts[group] / max(1, len(shown[system])) for system, counts in exposure.counts.items()}
            if any(shares.values()):
                share_rows.append({"by": by, "group": group, **shares})

    findings.add("exposure", Table(f"Share of the top {TOP}", share_rows, private=["group"]))
    note = "0 is equal exposure for all, and 1 is all of it for one."
    findings.add("gini", Table("Gini coefficient of exposure", gini_rows, [note]))
    before, after = over_documents["likelihood"], over_documents["posterior"]
    findings.sentences.append(f"Inequality of the documents' exposure (Gini) goes from {before:.3f} to {after:.3f}.")


def _shown(ranking: Candidates, times: np.ndarray, evidence: SideData) -> pl.DataFrame:
    """Columns row and age (its group, at the query's time): a line for each place at the top of each list."""
    query, column = np.nonzero(ranking.valid[:, :TOP])
    rows = ranking.rows[query, column]
    days = evidence.ages(rows, times[query]) / DAY
    groups = np.array(_AGE_GROUPS)[np.searchsorted(list(_AGES.values()), days, "right")]  # NaN sorts last
    return pl.DataFrame({"row": rows.astype(np.uint32), "age": pl.Series(groups, dtype=pl.String)})


def _by_age(shown: dict[str, pl.DataFrame]) -> _Exposure:
    counts = {system: _count(top["age"], _AGE_GROUPS) for system, top in shown.items()}
    return _Exposure(counts, _AGE_GROUPS)


def _by_field(shown: dict[str, pl.DataFrame], corpus: Corpus, name: str) -> _Exposure:
    categories = corpus.categories(name)
    groups = categories["value"].unique().sort().to_list()
    counts = {system: _count(top.join(categories, "row")["value"], groups) for system, top in shown.items()}
    most_shown_first = sorted(groups, key=lambda group: -sum(by_group[group] for by_group in counts.values()))
    return _Exposure(counts, most_shown_first[:_MOST_LISTED])


def _count(values: pl.Series, groups: list[str]) -> dict[str, int]:
    found = dict(values.value_counts().iter_rows())
    return {group: found.get(group, 0) for group in groups}
