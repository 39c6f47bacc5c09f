"""Audits of the likelihood: what it already knows of each prior, and which documents it keeps getting wrong."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from priorlab.analysis.findings import Findings
from priorlab.analysis.gains import most_moved
from priorlab.analysis.trial import FuseInputs
from priorlab.core.arrays import centred, standard_deviation
from priorlab.core.table import Table
from priorlab.data.corpus import Corpus

_OVERLAP = 0.5
_FEWEST_LISTS = 3


def add_overlap(findings: Findings, fusions: Sequence[FuseInputs]) -> None:
    def within_queries(arrays: list[np.ndarray]) -> np.ndarray:
        return np.concatenate(
            [centred(a, f.ranking.valid)[f.ranking.valid] for a, f in zip(arrays, fusions, strict=True)]
        )

    scores = within_queries([fusion.ranking.scores for fusion in fusions])
    rows = []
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


def add_persistent_errors(findings: Findings, fusions: Sequence[FuseInputs], corpus: Corpus) -> None:
    """How often the likelihood expects each document to be relevant, against how often it is, over all queries."""
    expected, found, lists = np.zeros((3, len(corpus)))
    for fusion in fusions:
        valid = fusion.ranking.valid
        listed = fusion.ranking.rows[valid]
        expected += np.bincount(listed, _relevance_probabilities(fusion)[valid], len(corpus))
        found += np.bincount(listed, fusion.grades[valid] > 0, len(corpus))
        lists += np.bincount(listed, minlength=len(corpus))
    error = np.where(lists >= _FEWEST_LISTS, expected - found, 0)
    rows = []
    for fault, size in (("over-scores", error), ("under-scores", -error)):
        for row in most_moved(size):
            rows.append(
                {
                    "the likelihood": fault,
                    "doc": corpus.ids[row],
                    "lists": int(lists[row]),
                    "expected relevant": float(expected[row]),
                    "really": int(found[row]),
                    "text": corpus.snippet(row),
                }
            )
    findings.add("errors", Table("Documents that the likelihood keeps getting wrong", rows, private=["doc", "text"]))


def _relevance_probabilities(fusion: FuseInputs) -> np.ndarray:
    """[queries, depth]: the likelihood's softmax, times the number of relevant candidates that the query has."""
    scores, valid = fusion.ranking.scores, fusion.ranking.valid
    logits = fusion.stage.composer.scale * centred(scores, valid) / standard_deviation(scores, valid)
    relevant_count = (fusion.grades > 0).sum(1, keepdims=True)
    return (softmax(np.where(valid, logits, -1e9), 1) * relevant_count).clip(max=1)
