"""Audits of the posterior: which queries and which relevant documents gain from the priors."""

from collections.abc import Sequence

import numpy as np

from priorlab.analysis.findings import Findings
from priorlab.core.candidates import Candidates
from priorlab.core.table import Table
from priorlab.data.queries import Queries
from priorlab.evaluate.results import Results
from priorlab.metrics.comparison import difference_cells
from priorlab.metrics.significance import paired

TOP = 10  # the places of a ranking that count as shown
_MOST_GROUPS = 8


def add_gains(findings: Findings, results: Results, fields: Sequence[str]) -> None:
    metric = next(iter(results.means["posterior"]))
    before, after = (values[metric] for values in results.comparison.values.values())
    _add_groups(findings, _query_groups(results.queries, fields), metric, before, after)
    _add_most_moved(findings, results.queries, before, after)


def _add_groups(
    findings: Findings, groupings: dict[str, np.ndarray], metric: str, before: np.ndarray, after: np.ndarray
) -> None:
    rows = []
    differences = []
    for by, labels in groupings.items():
        for group in _largest_groups(labels):
            inside = labels == group
            difference = paired(after[inside], before[inside])
            differences.append((f"{by} {group}", difference))
            rows.append(
                {
                    "by": by,
                    "group": str(group),
                    "queries": int(inside.sum()),
                    "likelihood": float(before[inside].mean()),
                    "posterior": float(after[inside].mean()),
                    **difference_cells(difference),
                }
            )
    note = "These p are not corrected for the number of groups."
    findings.add("groups", Table(f"{metric} by query group", rows, [note], private=["group"]))

    hurt = []
    for name, difference in differences:
        if difference.mean < 0 and difference.p < 0.05 / len(differences):  # Bonferroni's correction
            hurt.append(f"{name} ({difference.mean:+.3f})")
    if hurt:
        findings.warnings.append(f"The priors hurt some groups of queries: {', '.join(hurt)}.")


def _largest_groups(labels: np.ndarray) -> list[str]:
    names, counts = np.unique(labels, return_counts=True)
    largest_first = np.argsort(-counts, kind="stable")
    return sorted(names[largest_first[:_MOST_GROUPS]])


def _add_most_moved(findings: Findings, queries: Queries, before: np.ndarray, after: np.ndarray) -> None:
    rows = []
    for effect, change in (("help", after - before), ("hurt", before - after)):
        for query in most_moved(change):
            rows.append(
                {
                    "the priors": effect,
                    "query": queries.ids[query],
                    "likelihood": float(before[query]),
                    "posterior": float(after[query]),
                    "text": queries.texts[query][:90],
                }
            )
    findings.add("queries", Table("The queries most helped and hurt", rows, private=["query", "text"]))


def most_moved(gains: np.ndarray, count: int = 5) -> list[int]:
    return [query for query in np.argsort(-gains, kind="stable")[:count].tolist() if gains[query] > 0]


def _query_groups(queries: Queries, fields: Sequence[str]) -> dict[str, np.ndarray]:
    """For each way to group the queries, every query's label."""
    words = np.array([len(text.split()) for text in queries.texts])
    times = queries.context.times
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
    judgments = results.judgments
    judged = _pair_keys(judgments.query, judgments.rows.clip(0))
    is_relevant = (judgments.grades > 0) & (judgments.rows >= 0)
    tops = {system: _top_pairs(ranking) for system, ranking in results.rankings.items()}
    rows = []
    for label, wanted in (("relevant in training too", is_seen), ("never relevant in training", ~is_seen)):
        relevant = judged[wanted & is_relevant]
        if not len(relevant):
            continue
        recall = {system: float(np.isin(relevant, top).mean()) for system, top in tops.items()}
        rows.append({"documents": label, "judgments": len(relevant), **recall})
        findings.sentences.append(
            f"Documents {label}: the top {TOP} finds {recall['likelihood']:.0%}, "
            f"and {recall['posterior']:.0%} with priors."
        )
    findings.add("seen", Table(f"Relevant documents found in the top {TOP}, seen and unseen", rows))


def _top_pairs(ranking: Candidates) -> np.ndarray:
    query, column = np.nonzero(ranking.valid[:, :TOP])
    return _pair_keys(query, ranking.rows[query, column])


def _pair_keys(query: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """One number for each (query, document) pair."""
    return (query.astype(np.int64) << 32) | rows
