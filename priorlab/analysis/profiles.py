"""Audits of each prior by itself, over a fair sample of the corpus."""

from itertools import combinations
from typing import Any

import numpy as np
from scipy import stats

from priorlab.analysis.findings import Chart, Findings
from priorlab.core.context import Context
from priorlab.core.table import Table
from priorlab.data.corpus import Corpus
from priorlab.priors.prior_set import PriorSet
from priorlab.priors.text import TextPrior

_SAMPLE, _COSTLY_SAMPLE = 100_000, 3_000
ALIKE = 0.9  # a rank correlation from which two signals count as one
_DRIFT = 0.1  # the largest gap between two distribution functions


def rank_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """0 where either is constant."""
    return (
        float(stats.spearmanr(first, second).statistic) if len(first) > 2 and np.ptp(first) and np.ptp(second) else 0.0
    )


def snippet(corpus: Corpus, row: int) -> str:
    words = " ".join(corpus.texts(np.array([row]))[0][:400].split())
    return words if len(words) <= 90 else words[:89] + "…"


def sample_rows(priors: PriorSet, context: Context) -> np.ndarray:
    corpus = priors.evidence.corpus
    is_costly = any(isinstance(prior, TextPrior) and prior.is_costly for prior in priors.priors.values())
    existing = np.flatnonzero(corpus.visible_from < context.times[0])
    return np.sort(existing[np.argsort(corpus.keys[existing])[: _COSTLY_SAMPLE if is_costly else _SAMPLE]])


def add_profiles(findings: Findings, priors: PriorSet, context: Context, relevant_rows: np.ndarray, split: str) -> None:
    corpus, rows = priors.evidence.corpus, sample_rows(priors, context)
    names = [name for name in priors.names if not priors[name].uses_user]
    findings.sentences += [
        f"{n} depends on the user, so it is audited only with the likelihood." for n in priors.names if n not in names
    ]
    scores = {name: priors.scores(name, rows[None], context)[0] for name in names}
    summary, extremes = [], []
    for name, values in scores.items():
        relevant, others = (priors.scores(name, relevant_rows[None], context)[0], values[~np.isin(rows, relevant_rows)])
        auc = (
            float(stats.mannwhitneyu(relevant, others).statistic / (len(relevant) * len(others)))
            if len(relevant) and len(others)
            else None
        )
        with_length = rank_correlation(values, corpus.words[rows])
        quantiles = dict(zip(("1%", "median", "99%"), np.quantile(values, (0.01, 0.5, 0.99)).tolist(), strict=True))
        coverage = 1 - float(priors[name].missing(rows)[0].mean())
        summary.append({"prior": name, "coverage": coverage, **quantiles, "AUC": auc, "ρ with length": with_length})
        counts, edges = np.histogram(
            values,
            30,
            (values.min() - 1e-6, values.max() + 1e-6)
            if np.ptp(values) > 1e-6 * abs(values[0])
            else (values[0] - 1, values[0] + 1),
        )
        bars = [
            {"value": float(v), "documents": int(n)} for v, n in zip((edges[1:] + edges[:-1]) / 2, counts, strict=True)
        ]
        findings.add(f"distribution-{name}", Table(f"{name}: distribution", bars), Chart("bars", "value", "documents"))
        falling = np.argsort(-values, kind="stable")
        for end, places in (("top", falling[:3]), ("bottom", falling[-3:])):
            extremes += [
                {
                    "prior": name,
                    "end": end,
                    "value": float(values[p]),
                    "doc": corpus.ids[int(rows[p])],
                    "text": snippet(corpus, rows[p]),
                }
                for p in places
            ]
        if abs(with_length) >= ALIKE and priors[name].spec()["type"] != "length":
            findings.warnings.append(
                f"{name} is little more than length: their rank correlation is {with_length:+.2f}."
            )
        if not np.ptp(values):
            findings.warnings.append(f"{name} gives every document the same value.")
        elif auc is not None:
            findings.sentences.append(
                f"{name} covers {coverage:.0%} of documents, "
                f"and ranks a relevant one above another {auc:.0%} of the time."
            )
    note = (
        f"Over {len(rows):,} of {len(corpus):,} documents. AUC is for being relevant to any query of {split}; "
        "ρ is Spearman's."
    )
    findings.add("profiles", Table("Each prior by itself", summary, [note]))
    findings.add("extremes", Table("Top and bottom documents", extremes))
    pairs: list[dict[str, Any]] = [
        {"prior": a, "with": b, "ρ": rank_correlation(scores[a], scores[b])} for a, b in combinations(names, 2)
    ]
    findings.add("correlations", Table("Priors against each other", pairs))
    findings.warnings += [
        f"{p['prior']} and {p['with']} say much the same (ρ = {p['ρ']:+.2f})." for p in pairs if abs(p["ρ"]) >= ALIKE
    ]


def add_drift(
    findings: Findings, before: tuple[PriorSet, Context], after: tuple[PriorSet, Context], label: str
) -> None:
    samples, rows = ([(priors, sample_rows(priors, context), context) for priors, context in (before, after)], [])
    for name in [name for name in before[0].names if not before[0][name].uses_user]:
        old, new = (priors.scores(name, sample[None], context)[0] for priors, sample, context in samples)
        if len(old) and len(new):
            test = stats.ks_2samp(old, new, method="asymp")
            shift = float((new.mean() - old.mean()) / (old.std() or 1))
            rows.append(
                {"prior": name, "mean shift": shift, "largest gap": float(test.statistic), "p": float(test.pvalue)}
            )
            if test.statistic >= _DRIFT and test.pvalue < 0.01:
                findings.warnings.append(
                    f"{name} has drifted {label}: its distribution is {test.statistic:.0%} apart, and its mean has "
                    f"moved {shift:+.2f} standard deviations. Check λ on recent queries."
                )
    findings.add(
        "drift",
        Table(
            f"Drift {label}", rows, ["The shift is in standard deviations. The gap and p are Kolmogorov and Smirnov's."]
        ),
    )
