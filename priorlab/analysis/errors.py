"""Audits of the likelihood: what it already knows of each prior, and which documents it keeps getting wrong."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from priorlab.analysis.findings import Findings
from priorlab.analysis.fusion import Fusion
from priorlab.analysis.profiles import snippet
from priorlab.core.arrays import centred, spread
from priorlab.core.table import Table
from priorlab.data.corpus import Corpus

_OVERLAP = 0.5
_FEWEST_LISTS = 3


def add_overlap(findings: Findings, fusions: Sequence[Fusion]) -> None:
    def within_queries(arrays: list[np.ndarray]) -> np.ndarray:
        return np.concatenate(
            [centred(a, f.ranking.valid)[f.ranking.valid] for a, f in zip(arrays, fusions, strict=True)]
        )

    scores, rows = within_queries([fusion.ranking.scores for fusion in fusions]), []
    for name in fusions[0].columns:
        values = within_queries([fusion.columns[name] for fusion in fusions])
        overlap = float(scores @ values / (np.linalg.norm(scores) * np.linalg.norm(values) or 1))
        rows.append(
            {"prior": name, "correlation with the likelihood": overlap, "λ": fusions[0].stage.composer.weights[name]}
        )
        if overlap >= _OVERLAP:
            findings.warnings.append(
                f"{name} repeats what the likelihood knows (correlation {overlap:.2f}); "
                "at a fixed γ it would count twice."
            )
    findings.add(
        "overlap", Table("Overlap with the likelihood", rows, ["Pearson's correlation among each query's candidates."])
    )


def add_persistent_errors(findings: Findings, fusions: Sequence[Fusion], corpus: Corpus) -> None:
    """The likelihood's softmax shares out each query's relevant documents. Errors are summed over queries."""
    expected, found, lists = np.zeros((3, len(corpus)))
    for fusion in fusions:
        ranking, relevant = fusion.ranking, fusion.grades > 0
        logits = (
            fusion.stage.composer.scale * centred(ranking.scores, ranking.valid) / spread(ranking.scores, ranking.valid)
        )
        shares = softmax(np.where(ranking.valid, logits, -1e9), 1) * relevant.sum(1, keepdims=True)
        for total, values in ((expected, shares.clip(max=1)), (found, relevant), (lists, ranking.valid)):
            total += np.bincount(ranking.rows[ranking.valid], values[ranking.valid], len(corpus))
    error = np.where(lists >= _FEWEST_LISTS, expected - found, 0)
    rows = [
        {
            "the likelihood": label,
            "doc": corpus.ids[row],
            "lists": int(lists[row]),
            "expected relevant": float(expected[row]),
        }
        | {"really": int(found[row]), "text": snippet(corpus, row)}
        for label, sign in (("over-scores", 1), ("under-scores", -1))
        for row in np.argsort(-sign * error, kind="stable")[:5].tolist()
        if sign * error[row] > 0
    ]
    findings.add("errors", Table("Documents that the likelihood keeps getting wrong", rows))
