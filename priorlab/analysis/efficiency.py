"""The trade-offs of the paper's section 6.1: pruning, and re-ranking depth against prior strength."""

from collections.abc import Sequence

import numpy as np

from priorlab.analysis.findings import Chart, Findings
from priorlab.analysis.fusion import Fusion, Trial
from priorlab.core.console import progress
from priorlab.core.errors import PriorlabError
from priorlab.core.table import Table
from priorlab.metrics.measures import Measure
from priorlab.metrics.significance import equivalence
from priorlab.posterior.prune import threshold
from priorlab.posterior.rerank import Rerank

SHARES = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
STRENGTHS = (0.0, 1.0, 2.0)
_DEPTHS = (2, 5, 10, 15, 20, 30, 50, 100, 200, 500)


def add_pruning(findings: Findings, trials: Sequence[Trial], measure: Measure, split: str, margin: float) -> None:
    """By the composed prior, at the thresholds that remove each share of dev's candidates."""
    curves = {
        role: np.concatenate([_pruned(trial.dev, getattr(trial, role), measure) for trial in trials], 1)
        for role in ("dev", "test")
    }
    p = {role: [equivalence(values, curve[0], margin) for values in curve] for role, curve in curves.items()}
    rows = [
        {"pruned share": share, "dev": float(curves["dev"][n].mean()), "p (dev)": p["dev"][n]}
        | {f"{split} (oracle)": float(curves["test"][n].mean()), f"p ({split})": p["test"][n]}
        for n, share in enumerate(SHARES)
    ]
    note = (
        f"A small p says that {measure.name} is within {margin:g} of the unpruned posterior's (two one-sided t-tests)."
    )
    findings.add("pruning", Table("Pruning by the composed prior", rows, [note]))
    lines = [
        {"split": label, "pruned share": row["pruned share"], measure.name: row[label]}
        for label in ("dev", f"{split} (oracle)")
        for row in rows
    ]
    safe = int(np.cumprod([True, *(np.array(p["dev"][1:]) < 0.05)]).sum()) - 1
    findings.add(
        "pruning-curve",
        Table(f"{measure.name} against the pruned share", lines),
        Chart("line", "pruned share", measure.name, "split", SHARES[safe]),
    )
    change = curves["test"][safe].mean() - curves["test"][0].mean()
    findings.sentences.append(
        f"On dev, pruning {SHARES[safe]:.0%} of the candidates is equivalent to pruning none; "
        f"on {split} it changes {measure.name} by {change:+.4f}."
        if safe
        else f"Dev does not show that any pruning stays within {margin:g} {measure.name}."
    )


def _pruned(dev: Fusion, fusion: Fusion, measure: Measure) -> np.ndarray:
    composer = dev.stage.composer
    on_dev, prior = (dev.added(composer, composer.names)[dev.ranking.valid], fusion.added(composer, composer.names))
    ranking = fusion.ranking.noting(prior=prior).rescored(fusion.ranking.scores + prior, {})
    kept = (ranking.extras["prior"] >= threshold(on_dev, share) for share in SHARES)
    return np.array([fusion.judgments.evaluate(ranking.keep(wanted), measure) for wanted in kept])


def add_depths(findings: Findings, trials: Sequence[Trial], measure: Measure, split: str, budget: float | None) -> None:
    """Later fusions keep their fitted weights. Pairs that the re-ranker has not met yet cost model calls."""
    reranker = _reranker_after(trials[0])
    if reranker is None:
        if budget is not None:
            raise PriorlabError("--budget counts a re-ranker's calls, and no rerank stage follows this fusion")
        return
    depths = [depth for depth in _DEPTHS if depth < reranker.depth] + [reranker.depth]
    rows = []
    for strength, depth in progress([(s, d) for s in STRENGTHS for d in reversed(depths)], "Re-ranking depths"):
        dev, test = (
            [_reranked(t, getattr(t, role), strength, depth, measure) for t in trials] for role in ("dev", "test")
        )
        means = [float(np.concatenate([values for values, _ in runs]).mean()) for runs in (dev, test)]
        calls = float(np.mean([calls for _, calls in dev]))
        rows.append(
            {
                "prior strength": strength,
                "depth": depth,
                "calls a query": calls,
                "dev": means[0],
                f"{split} (oracle)": means[1],
            }
        )
    rows.sort(key=lambda row: (row["prior strength"], row["depth"]))
    note = "Strength multiplies this fusion's λ. Below the re-ranked depth, the list goes on in its fused order."
    findings.add("depths", Table(f"{measure.name} by re-ranking depth", rows, [note]))
    findings.add(
        "depths-curve",
        Table(f"{measure.name} on dev against model calls", rows),
        Chart("line", "calls a query", "dev", "prior strength"),
    )
    affordable = [row for row in rows if budget is None or row["calls a query"] <= budget]
    if not affordable:
        raise PriorlabError(
            f"the cheapest depth takes {min(row['calls a query'] for row in rows):g} calls a query, over the budget"
        )
    best = max(affordable, key=lambda row: (row["dev"], -row["calls a query"]))
    findings.sentences.append(
        ("With no budget" if budget is None else f"Within {budget:g} calls a query")
        + f", dev chooses depth {best['depth']} at prior strength {best['prior strength']:g}, "
        f"which gives {best[f'{split} (oracle)']:.4f} on {split}."
    )


def _following(trial: Trial) -> list:
    stages = list(trial.model.posterior.later.values())
    return stages[stages.index(trial.dev.stage) + 1 :]


def _reranker_after(trial: Trial) -> Rerank | None:
    return next((stage for stage in _following(trial) if isinstance(stage, Rerank)), None)


def _reranked(trial: Trial, fusion: Fusion, strength: float, depth: int, measure: Measure) -> tuple[np.ndarray, float]:
    composer, reranker = fusion.stage.composer, _reranker_after(trial)
    ranking = fused = fusion.ranking.rescored(
        fusion.ranking.scores + strength * fusion.added(composer, composer.names), {}
    )
    calls = 0.0
    for stage in _following(trial):
        if reranker and stage is reranker:
            stage, fused = reranker.copy_with(depth=depth), ranking
            calls = stage.calls(ranking)
        ranking = stage.apply(ranking, fusion.request)
    rows = np.hstack([ranking.rows, fused.rows[:, depth:]])
    rows = np.take_along_axis(rows, np.argsort(rows < 0, 1, kind="stable"), 1)
    return measure.values(fusion.judgments.grades_of(rows[:, : measure.cutoff]), fusion.judgments.best(measure)), calls
