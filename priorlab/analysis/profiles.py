"""Audits of each prior by itself, over a fair sample of the corpus."""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from scipy import stats

from priorlab.analysis.findings import Chart, Findings
from priorlab.core.context import Context
from priorlab.core.table import Table
from priorlab.data.corpus import Corpus
from priorlab.priors.length import Length
from priorlab.priors.prior_set import PriorSet
from priorlab.priors.text.base import TextPrior

_SAMPLE, _COSTLY_SAMPLE = 100_000, 3_000
ALIKE = 0.9  # a rank correlation from which two signals count as one
_DRIFT = 0.1  # the largest gap between two distribution functions


def rank_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """0 where either is constant."""
    if len(first) <= 2 or not np.ptp(first) or not np.ptp(second):
        return 0.0
    return float(stats.spearmanr(first, second).statistic)


def sample_rows(priors: PriorSet, context: Context) -> np.ndarray:
    corpus = priors.evidence.corpus
    is_costly = any(isinstance(prior, TextPrior) and prior.is_costly for prior in priors.priors.values())
    existing = np.flatnonzero(corpus.visible_from < context.times[0])
    size = _COSTLY_SAMPLE if is_costly else _SAMPLE
    by_key = np.argsort(corpus.keys[existing])  # keys are hashes, so the first ones are a fair sample
    return np.sort(existing[by_key[:size]])


def add_profiles(
    findings: Findings, priors: PriorSet, context: Context, relevant_rows: np.ndarray, split: str | None
) -> None:
    corpus = priors.evidence.corpus
    rows = sample_rows(priors, context)
    scores = {}
    for name in priors.names:
        for table in priors[name].audit_tables():
            findings.add(f"{name}-{table.title.lower().replace(' ', '-')}", replace(table, private=table.columns))
        if priors[name].uses_intent:
            findings.sentences.append(
                f"{name} depends on the query's words, so it is audited only with the likelihood."
            )
        elif priors[name].uses_user:
            findings.sentences.append(f"{name} depends on the user, so it is audited only with the likelihood.")
        else:
            scores[name] = priors.scores(name, rows[None], context)[0]

    summary, extremes = [], []
    for name, values in scores.items():
        of_relevant = priors.scores(name, relevant_rows[None], context)[0]
        auc = _auc(of_relevant, values[~np.isin(rows, relevant_rows)])
        with_length = rank_correlation(values, corpus.words[rows])
        low, median, high = np.quantile(values, (0.01, 0.5, 0.99)).tolist()
        coverage = 1 - float(priors[name].missing(rows)[0].mean())
        quantiles = {"1%": low, "median": median, "99%": high}
        summary.append({"prior": name, "coverage": coverage, **quantiles, "AUC": auc, "ρ with length": with_length})
        extremes += _extremes(name, values, rows, corpus)
        _add_distribution(findings, name, values)
        if abs(with_length) >= ALIKE and not isinstance(priors[name], Length):
            findings.warnings.append(
                f"{name} is little more than length: their rank correlation is {with_length:+.2f}."
            )
        if not np.ptp(values):
            findings.warnings.append(f"{name} gives every document the same value.")
        elif auc is not None:
            findings.sentences.append(
                f"{name} ranks a relevant document above another {auc:.0%} of the time."
                + (f" It covers {coverage:.0%}." if coverage < 0.995 else "")
            )

    note = f"Over {len(rows):,} of {len(corpus):,} documents. ρ is Spearman's."
    if split:
        note += f" AUC is for being relevant to any query of {split}."
    findings.add("profiles", Table("Each prior by itself", summary, [note]))
    findings.add("extremes", Table("Top and bottom documents", extremes, private=["doc", "text"]))
    _add_correlations(findings, scores)


def _auc(relevant: np.ndarray, others: np.ndarray) -> float | None:
    if not len(relevant) or not len(others):
        return None
    return float(stats.mannwhitneyu(relevant, others).statistic / (len(relevant) * len(others)))


def _extremes(name: str, values: np.ndarray, rows: np.ndarray, corpus: Corpus) -> list[dict[str, Any]]:
    falling = np.argsort(-values, kind="stable")
    found = []
    for end, places in (("top", falling[:3]), ("bottom", falling[-3:])):
        for place in places:
            row = int(rows[place])
            document = {"doc": corpus.ids[row], "text": corpus.snippet(row)}
            found.append({"prior": name, "end": end, "value": float(values[place]), **document})
    return found


def _add_distribution(findings: Findings, name: str, values: np.ndarray) -> None:
    if np.ptp(values) > 1e-6 * abs(values[0]):
        span = (values.min() - 1e-6, values.max() + 1e-6)
    else:  # too narrow to cut into bins
        span = (values[0] - 1, values[0] + 1)
    counts, edges = np.histogram(values, 30, span)
    middles = (edges[1:] + edges[:-1]) / 2
    bars = [{"value": float(middle), "documents": int(count)} for middle, count in zip(middles, counts, strict=True)]
    findings.add(f"distribution-{name}", Table(f"{name}: distribution", bars), Chart("bars", "value", "documents"))


def _add_correlations(findings: Findings, scores: dict[str, np.ndarray]) -> None:
    rows = []
    for first, second in combinations(scores, 2):
        correlation = rank_correlation(scores[first], scores[second])
        rows.append({"prior": first, "with": second, "ρ": correlation})
        if abs(correlation) >= ALIKE:
            findings.warnings.append(f"{first} and {second} say much the same (ρ = {correlation:+.2f}).")
    findings.add("correlations", Table("Priors against each other", rows))


def add_drift(
    findings: Findings, before: tuple[PriorSet, Context], after: tuple[PriorSet, Context], label: str
) -> None:
    old_priors, old_context = before
    new_priors, new_context = after
    old_sample = sample_rows(old_priors, old_context)
    new_sample = sample_rows(new_priors, new_context)
    rows = []
    for name in old_priors.names:
        if old_priors[name].uses_user or old_priors[name].uses_intent:
            continue
        old = old_priors.scores(name, old_sample[None], old_context)[0]
        new = new_priors.scores(name, new_sample[None], new_context)[0]
        if not len(old) or not len(new):
            continue
        test = stats.ks_2samp(old, new, method="asymp")
        shift = float((new.mean() - old.mean()) / (old.std() or 1))
        rows.append({"prior": name, "mean shift": shift, "largest gap": float(test.statistic), "p": float(test.pvalue)})
        if test.statistic >= _DRIFT and test.pvalue < 0.01:
            findings.warnings.append(
                f"{name} has drifted {label}: its distribution is {test.statistic:.0%} apart, and its mean has "
                f"moved {shift:+.2f} standard deviations. Check λ on recent queries."
            )
    note = "The shift is in standard deviations. The gap and p are Kolmogorov and Smirnov's."
    findings.add("drift", Table(f"Drift {label}", rows, [note]))
