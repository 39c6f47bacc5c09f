"""Audits of the posterior: who gains, and who gets shown."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from priorlab.analysis.findings import Findings
from priorlab.core.context import DAY
from priorlab.core.table import Table
from priorlab.data.collection import Evidence
from priorlab.data.queries import Queries
from priorlab.evaluate.results import Results
from priorlab.metrics.comparison import difference_cells
from priorlab.metrics.significance import paired

_TOP = 10
_MOST_GROUPS = 8
_AGES = {"under a day": 1, "under a month": 30, "under a year": 365, "under 3 years": 1096, "3 years or more": np.inf}


def add_gains(findings: Findings, results: Results, fields: Sequence[str]) -> None:
    metric = next(iter(results.means["posterior"]))
    before, after = (values[metric] for values in results.comparison.values.values())
    rows: list[dict[str, Any]] = []
    for by, labels in _query_groups(results.queries, fields).items():
        names, counts = np.unique(labels, return_counts=True)
        for name in sorted(names[np.argsort(-counts, kind="stable")[:_MOST_GROUPS]]):
            own = labels == name
            means = {"likelihood": float(before[own].mean()), "posterior": float(after[own].mean())}
            rows.append(
                {"by": by, "group": str(name), "queries": int(own.sum())}
                | means
                | difference_cells(paired(after[own], before[own]))
            )
    findings.add(
        "groups", Table(f"{metric} by query group", rows, ["These p are not corrected for the number of groups."])
    )
    hurt = [f"{r['by']} {r['group']} ({r['gain']:+.3f})" for r in rows if r["gain"] < 0 and r["p"] < 0.05 / len(rows)]
    findings.warnings += [f"The priors hurt some groups of queries: {', '.join(hurt)}."] * bool(hurt)
    moved = [
        {
            "the priors": label,
            "query": results.queries.ids[q],
            "likelihood": float(before[q]),
            "posterior": float(after[q]),
        }
        | {"text": results.queries.texts[q][:90]}
        for label, sign in (("help", 1), ("hurt", -1))
        for q in most_moved(sign * (after - before))
    ]
    findings.add("queries", Table("The queries most helped and hurt", moved))


def most_moved(gains: np.ndarray, count: int = 5) -> list[int]:
    return [query for query in np.argsort(-gains, kind="stable")[:count].tolist() if gains[query] > 0]


def _query_groups(queries: Queries, fields: Sequence[str]) -> dict[str, np.ndarray]:
    words, times = np.array([len(text.split()) for text in queries.texts]), queries.context.times
    middle = int(np.median(words))
    groups = {"length": np.where(words <= middle, f"up to {middle} words", f"over {middle} words")}
    if np.isfinite(times).all():
        groups["time"] = np.where(times <= np.median(times), "earlier half", "later half")
    groups["user"] = queries.context.users.astype(str)
    for name in queries.field_names:
        if name in fields or queries.field(name).n_unique() <= _MOST_GROUPS:
            groups[name] = queries.field(name).fill_null("(none)").to_numpy().astype(str)
    return {by: labels for by, labels in groups.items() if len(set(labels)) > 1}


def add_seen(findings: Findings, results: Results, is_seen: np.ndarray) -> None:
    """`is_seen` says, for each judgment, whether its document was relevant to a training query."""
    judgments, rows = results.judgments, []
    keys = judgments.query.astype(np.int64) << 32 | judgments.rows.clip(0)
    tops = {
        s: np.arange(len(r))[:, None] << 32 | np.where(r.valid, r.rows, 2**31 - 1)[:, :_TOP]
        for s, r in results.rankings.items()
    }
    for label, wanted in (("relevant in training too", is_seen), ("never relevant in training", ~is_seen)):
        if len(own := keys[wanted & (judgments.grades > 0) & (judgments.rows >= 0)]):
            rows.append(
                {"documents": label, "judgments": len(own)}
                | {s: float(np.isin(own, top).mean()) for s, top in tops.items()}
            )
    findings.add("seen", Table(f"Relevant documents found in the top {_TOP}, seen and unseen", rows))
    findings.sentences += [
        f"Of the documents {r['documents']}, "
        f"the top {_TOP} finds {r['likelihood']:.0%} without priors and {r['posterior']:.0%} with them."
        for r in rows
    ]


def gini(counts: np.ndarray) -> float:
    ranks = np.arange(1, len(counts) + 1)
    return float(((2 * ranks - len(counts) - 1) * np.sort(counts)).sum() / max(len(counts) * counts.sum(), 1))


def add_exposure(findings: Findings, results: Results, evidence: Evidence, fields: Sequence[str]) -> None:
    corpus, shown = evidence.corpus, {}
    for system, ranking in results.rankings.items():
        query, column = np.nonzero(ranking.valid[:, :_TOP])
        rows = ranking.rows[query, column]
        ages = evidence.ages(rows, results.queries.context.times[query]) / DAY
        age = np.array([*_AGES, "no date"])[np.searchsorted(list(_AGES.values()), ages, "right")]
        shown[system] = pl.DataFrame({"row": rows.astype(np.uint32), "age": pl.Series(age, dtype=pl.String)})
    ginis: list[dict[str, Any]] = [
        {"over": "documents"} | {s: gini(np.bincount(f["row"], minlength=len(corpus))) for s, f in shown.items()}
    ]
    shares: list[dict[str, Any]] = []
    named = [name for name in dict.fromkeys(["source", "author", *fields]) if name in corpus.field_names]
    for by in ["age"] * bool(corpus.table["date"].count()) + named:
        pairs = None if by == "age" and by not in named else corpus.categories(by)
        values = {s: f["age"] if pairs is None else f.join(pairs, "row")["value"] for s, f in shown.items()}
        counts = {s: dict(v.value_counts().iter_rows()) for s, v in values.items()}
        groups = [*_AGES, "no date"] if pairs is None else pairs["value"].unique().sort().to_list()
        ginis.append({"over": by} | {s: gini(np.array([c.get(g, 0) for g in groups])) for s, c in counts.items()})
        totals = {group: sum(c.get(group, 0) for c in counts.values()) for group in groups}
        listed = groups if pairs is None else sorted(groups, key=lambda group: -totals[group])[:5]
        shares += [
            {"by": by, "group": g} | {s: c.get(g, 0) / max(1, len(shown[s])) for s, c in counts.items()}
            for g in listed
            if totals[g]
        ]
    findings.add("exposure", Table(f"Share of the top {_TOP}", shares))
    findings.add(
        "gini",
        Table("Gini coefficient of exposure", ginis, ["0 is equal exposure for all, and 1 is all of it for one."]),
    )
    findings.sentences.append(
        f"The Gini of exposure over documents goes from {ginis[0]['likelihood']:.3f} to {ginis[0]['posterior']:.3f}."
    )
