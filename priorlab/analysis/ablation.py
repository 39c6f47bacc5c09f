"""What if this weight were different, and is this gain real?"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from priorlab.analysis.curves import ALL, add_curve, add_grid, keep_earlier_curves
from priorlab.analysis.efficiency import add_depths, add_pruning
from priorlab.analysis.findings import Findings
from priorlab.analysis.record import findings_folder, record
from priorlab.analysis.subsets import add_subsets
from priorlab.analysis.trial import trials
from priorlab.core.component import suggestion
from priorlab.core.errors import PriorlabError
from priorlab.metrics.measures import Measure
from priorlab.posterior.titles import asks_for_its_first
from priorlab.runs.run import Run, opened
from priorlab.storage.manifest import has_manifest


def ablate(
    run: Run | str | Path,
    split: str = "test",
    metric: str | None = None,
    *,
    prior: str | None = None,
    gamma: bool = False,
    span: Sequence[float] | None = None,
    points: int = 41,
    grid: Sequence[str] | None = None,
    stage: str | None = None,
    margin: float = 0.01,
    budget: float | None = None,
) -> Findings:
    """Retrain on subsets of the priors, and sweep the weights. The findings are saved in the run's `ablate/`.

    `stage` names the fusion, by default the first. `prior` sweeps that weight alone, over `span`; with `gamma` the
    axis is the raw γ. `grid` names two priors to sweep together. `margin` is the equivalence margin for pruning.
    `budget` is in re-ranker calls per query; the sweep over depths runs the re-ranker on any pairs not yet scored.
    Exact curves need a cutoff of at most 100. The figures ignore the rule that keeps exact titles first.
    """
    run = opened(run)
    metrics = [Measure.parse(metric).name] if metric else run.config.evaluation.metrics
    is_span_valid = not span or (np.isfinite(span).all() and span[0] < span[1])
    if not (2 <= points <= 10_000 and margin > 0 and is_span_valid):
        raise PriorlabError("points must lie from 2 to 10,000, margin be positive, and span rise from LOW to HIGH")
    tried = trials(run, split, stage)
    measure = tried[0].test.evaluator.measures(metrics)[0][0]
    weights = tried[0].dev.stage.composer.weights
    named = list(grid or ())
    if prior is not None:
        named.append(prior)
    for name in named:
        if name not in weights:
            raise PriorlabError(f"this fusion has no prior '{name}'{suggestion(str(name), weights)}")
    if grid and (len(grid) != 2 or grid[0] == grid[1]):
        raise PriorlabError("a grid takes two different priors")

    findings = Findings()
    kept = [trial.test for trial in tried if trial.test.stage.keeps_titles]
    if count := sum(len(asks_for_its_first(inputs.labelled.ranking, inputs.request)) for inputs in kept):
        findings.warnings.append(f"These figures are of the sum alone. `evaluate` keeps {count:,} exact titles first.")
    add_depths(findings, tried, measure, split, budget)
    add_subsets(findings, run, tried, measure, split)
    limits = (span[0], span[1]) if span else None
    for name in _curve_names(weights, prior):
        add_curve(findings, tried, name, measure, split, limits, points, gamma)
    if len(weights) > 1:
        heaviest = sorted(weights, key=lambda name: -abs(weights[name]))[:2]
        add_grid(findings, tried, grid or heaviest, measure)
    add_pruning(findings, tried, measure, split, margin)
    folder = findings_folder(run, "ablate", split)
    if run.is_as_saved and has_manifest(folder, "findings"):
        keep_earlier_curves(findings, Findings.read(folder))
    record(run, "ablate", split, findings)
    return findings


def _curve_names(weights: dict[str, float], prior: str | None) -> list[str]:
    if prior:
        return [prior]
    if len(weights) > 1 and ALL not in weights and any(weights.values()):
        return [ALL, *weights]
    return list(weights)
