"""The trade-offs of the paper's section 6.1: pruning, and re-ranking depth against prior strength."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from priorlab.analysis.findings import Chart, Findings
from priorlab.analysis.trial import FuseInputs, Trial
from priorlab.core.candidates import Candidates
from priorlab.core.console import progress
from priorlab.core.errors import PriorlabError
from priorlab.core.table import Table
from priorlab.metrics.comparison import difference_cells
from priorlab.metrics.measures import Measure
from priorlab.metrics.significance import equivalence, paired
from priorlab.posterior.prune import threshold
from priorlab.posterior.rerank import Rerank

SHARES = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
STRENGTHS = (0.0, 1.0, 2.0)
_DEPTHS = (2, 5, 10, 15, 20, 30, 50, 100, 200, 500)


@dataclass(frozen=True)
class _Setting:
    """A prior strength and a re-ranking depth, with their cost and their mean metric."""

    strength: float
    depth: int
    calls: float  # a query, on dev
    dev: float
    test: float
    by_query: np.ndarray  # on test


def add_pruning(findings: Findings, trials: Sequence[Trial], measure: Measure, split: str, margin: float) -> None:
    """By the composed prior, at the thresholds that remove each share of dev's candidates."""
    if not all(trial.dev.stage.is_active for trial in trials):
        findings.sentences.append("Every λ is 0, so the composed prior says nothing of what could be pruned.")
        return
    removed = np.min([_removed_shares(trial.dev) for trial in trials], 0)
    dev = np.concatenate([_pruned(trial.dev, trial.dev, measure) for trial in trials], 1)
    test = np.concatenate([_pruned(trial.dev, trial.test, measure) for trial in trials], 1)
    dev_p = [equivalence(values, dev[0], margin) for values in dev]
    test_p = [equivalence(values, test[0], margin) for values in test]
    oracle = f"{split} (oracle)"

    rows = []
    for step, share in enumerate(SHARES):
        rows.append(
            {
                "pruned share": share,
                "removed": float(removed[step]),
                "dev": float(dev[step].mean()),
                "p (dev)": dev_p[step],
                oracle: float(test[step].mean()),
                f"p ({split})": test_p[step],
            }
        )
    note = (
        f"A small p says that {measure.name} is within {margin:g} of the unpruned posterior's (two one-sided t-tests)."
    )
    findings.add("pruning", Table("Pruning by the composed prior", rows, [note]))

    safe = 0  # the last step up to which every share is equivalent to pruning none
    while safe + 1 < len(SHARES) and dev_p[safe + 1] < 0.05 and removed[safe + 1] > SHARES[safe + 1] - 0.05:
        safe += 1
    points = []
    for label, curve in (("dev", dev), (oracle, test)):
        for share, values in zip(SHARES, curve, strict=True):
            points.append({"split": label, "pruned share": share, measure.name: float(values.mean())})
    chart = Chart("line", "pruned share", measure.name, "split", SHARES[safe])
    findings.add("pruning-curve", Table(f"{measure.name} against the pruned share", points), chart)

    if safe:
        change = test[safe].mean() - test[0].mean()
        findings.sentences.append(
            f"On dev, pruning {SHARES[safe]:.0%} of the candidates is equivalent to pruning none; "
            f"on {split} it changes {measure.name} by {change:+.4f}."
        )
    else:
        findings.sentences.append(
            f"Do not prune by prior: dropping even {SHARES[1]:.0%} may cost over {margin:g} {measure.name}."
        )


def _removed_shares(dev: FuseInputs) -> list[float]:
    """Less than was asked for, where many documents have the same prior."""
    values = dev.lift(dev.stage.composer)[dev.ranking.valid]
    return [float((values < threshold(values, share)).mean()) for share in SHARES]


def _pruned(dev: FuseInputs, fusion: FuseInputs, measure: Measure) -> np.ndarray:
    """[shares, queries]: the metric of `fusion`, pruned at thresholds chosen on `dev`."""
    composer = dev.stage.composer
    on_dev = dev.lift(composer)[dev.ranking.valid]
    prior = fusion.lift(composer)
    ranking = fusion.ranking.noting(prior=prior).rescored(fusion.ranking.scores + prior, {})
    values = []
    for share in SHARES:
        is_kept = ranking.extras["prior"] >= threshold(on_dev, share)
        values.append(fusion.judgments.evaluate(ranking.keep(is_kept), measure))
    return np.array(values)


def add_depths(findings: Findings, trials: Sequence[Trial], measure: Measure, split: str, budget: float | None) -> None:
    """Later fusions keep their fitted weights. Pairs that the re-ranker has not met yet cost model calls."""
    reranker = _reranker_after(trials[0])
    if reranker is None:
        if budget is not None:
            raise PriorlabError("--budget counts a re-ranker's calls, and no rerank stage follows this fusion")
        return
    depths = [depth for depth in _DEPTHS if depth < reranker.depth] + [reranker.depth]
    pairs = [(strength, depth) for strength in STRENGTHS for depth in reversed(depths)]
    settings = [_measured(trials, strength, depth, measure) for strength, depth in progress(pairs, "Re-ranking depths")]
    settings.sort(key=lambda setting: (setting.strength, setting.depth))

    plain = next(tried for tried in settings if tried.strength == 0 and tried.depth == reranker.depth)
    rows = [
        {
            "prior strength": setting.strength,
            "depth": setting.depth,
            "calls a query": setting.calls,
            "dev": setting.dev,
            f"{split} (oracle)": setting.test,
            "95% interval": difference_cells(paired(setting.by_query, plain.by_query))["95% interval"],
        }
        for setting in settings
    ]
    note = "Strength multiplies this fusion's λ. Below the re-ranked depth, the list goes on in its fused order."
    note += f" The interval is of the gain on {split} over strength 0 at depth {plain.depth}."
    findings.add("depths", Table(f"{measure.name} by re-ranking depth", rows, [note]))
    chart = Chart("line", "calls a query", "dev", "prior strength")
    findings.add("depths-curve", Table(f"{measure.name} on dev against model calls", rows), chart)

    if match := next((tried for tried in settings if tried.strength == 1 and tried.dev >= plain.dev), None):
        findings.sentences.append(
            f"On dev, the posterior at depth {match.depth} matches the baseline at depth {plain.depth}; "
            f"on {split} they give {match.test:.4f} and {plain.test:.4f}."
        )
    best = _best_within(settings, budget)
    limit = "With no budget" if budget is None else f"Within {budget:g} calls a query"
    findings.sentences.append(
        f"{limit}, dev chooses depth {best.depth} at prior strength {best.strength:g}, "
        f"which gives {best.test:.4f} on {split}."
    )


def _measured(trials: Sequence[Trial], strength: float, depth: int, measure: Measure) -> _Setting:
    dev = [_reranked(trial, trial.dev, strength, depth, measure) for trial in trials]
    test = [_reranked(trial, trial.test, strength, depth, measure) for trial in trials]
    return _Setting(
        strength,
        depth,
        calls=float(np.mean([calls for _, calls in dev])),
        dev=float(np.concatenate([values for values, _ in dev]).mean()),
        test=float(np.concatenate([values for values, _ in test]).mean()),
        by_query=np.concatenate([values for values, _ in test]),
    )


def _best_within(settings: list[_Setting], budget: float | None) -> _Setting:
    """The best on dev; of equals, the cheapest."""
    affordable = [setting for setting in settings if budget is None or setting.calls <= budget]
    if not affordable:
        cheapest = min(setting.calls for setting in settings)
        raise PriorlabError(f"the cheapest depth takes {cheapest:g} calls a query, over the budget")
    return max(affordable, key=lambda setting: (setting.dev, -setting.calls))


def _following(trial: Trial) -> list:
    stages = list(trial.model.posterior.later.values())
    return stages[stages.index(trial.dev.stage) + 1 :]


def _reranker_after(trial: Trial) -> Rerank | None:
    return next((stage for stage in _following(trial) if isinstance(stage, Rerank)), None)


def _reranked(
    trial: Trial, fusion: FuseInputs, strength: float, depth: int, measure: Measure
) -> tuple[np.ndarray, float]:
    """Each query's metric, and the re-ranker's calls a query."""
    composer = fusion.stage.composer
    reranker = _reranker_after(trial)
    prior = fusion.lift(composer)
    ranking = fusion.ranking.rescored(fusion.ranking.scores + strength * prior, {})
    fused = ranking
    calls = 0.0
    for stage in _following(trial):
        if reranker and stage is reranker:
            fused = ranking
            stage = reranker.copy_with(depth=depth)
            calls = stage.calls(ranking)
        ranking = stage.apply(ranking, fusion.request)
    rows = np.hstack([ranking.rows, fused.rows[:, depth:]])
    rows = np.take_along_axis(rows, np.argsort(rows < 0, 1, kind="stable"), 1)  # padding goes last
    by_rank = np.where(rows >= 0, -np.arange(rows.shape[1], dtype=float), -np.inf)
    return fusion.judgments.evaluate(Candidates(rows, by_rank), measure), calls
