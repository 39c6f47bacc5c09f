"""What a run's priors learned, each in the units of its own input."""

import numpy as np
import polars as pl

from priorlab.analysis.findings import Chart, Findings
from priorlab.core.context import DAY
from priorlab.core.table import Table
from priorlab.priors.base import Prior
from priorlab.priors.field import Field
from priorlab.priors.fields import Fields
from priorlab.priors.freshness import Freshness
from priorlab.priors.length import Length
from priorlab.priors.parts import Categories, Curve
from priorlab.runs.run import Run
from priorlab.runs.tracking import read_curves
from priorlab.settings.recipe import unused_fields

_AGE_UNITS = {"years": 365.25 * DAY, "days": DAY, "hours": 3600.0}
_LISTED = 8  # categories at each end


def learned_findings(run: Run) -> Findings:
    findings = Findings()
    weights = run.weights_table()
    uses_fields = any(isinstance(prior, Field | Fields) for prior in run.priors.values())
    advice = [] if uses_fields else unused_fields(run.collection)
    findings.add("weights", Table(weights.title, weights.rows, [*weights.notes, *advice]))
    composer = next((fuse.composer for fuse in run.model.posterior.fusions.values()), None)
    for name, prior in run.priors.items():
        if composer is None or name not in composer.names:
            continue
        unit = composer.log_odds_per_unit(name) or 1
        y = "log-odds of relevance" if composer.weights[name] else "prior (its λ is 0)"
        if isinstance(prior, Fields):
            effects = prior.by_effect()
            rows = [
                {"field": part.column, "effect": unit * size, "which way": part.describe(unit)}
                for part, size in effects
            ]
            note = "The effect is the standard deviation of a field's term over the corpus, in log-odds of relevance."
            findings.add(f"effects-of-{name}", Table(f"{name}: which fields matter", rows, [note]))
            for number, (part, _) in enumerate(effects[:_LISTED], 1):
                _add_shape(findings, f"{name}-{number}", part.column, part, unit, y)
        else:
            _add_shape(findings, name, name, prior, unit, y)
    metric = run.config.training.metric
    kind = "dev" if run.model.partition.dev.split else f"{run.labels.origin} dev".strip()
    epochs = [row | {"heads": f"training {row['heads']}"} for row in read_curves(run.folder) if metric in row]
    findings.add(
        "training", Table(f"Training: {kind} after each epoch", epochs), Chart("line", "epoch", metric, "heads")
    )
    return findings


def _curve(prior: object) -> tuple[str, np.ndarray, np.ndarray] | None:
    """The input's name, rising inputs, and the prior's value at each."""
    if isinstance(prior, Freshness):
        ages = prior.typical_ages.numpy()
        unit = next((unit for unit, size in _AGE_UNITS.items() if ages[-1] >= 3 * size), "hours")
        return f"age in {unit}", ages / _AGE_UNITS[unit], prior.at(ages)
    if isinstance(prior, Length):
        log_words, values = prior.curve.corners()
        return "words", np.exp(log_words), values
    if isinstance(prior, Field) and isinstance(prior.head, Curve):
        return prior.column, *prior.head.corners()
    return None


def _add_shape(findings: Findings, key: str, title: str, prior: Prior, unit: float, y: str) -> None:
    if isinstance(prior, Field) and isinstance(prior.head, Categories):
        offsets = prior.offsets_by_value()
        ends = pl.concat([offsets.head(_LISTED), offsets.tail(_LISTED)]).unique(maintain_order=True)
        rows = [{prior.column: value, "documents": count, y: unit * size} for value, count, size in ends.iter_rows()]
        findings.add(f"values-of-{key}", Table(f"{title}: its best and worst values", rows))
    elif curve := _curve(prior):
        x, inputs, values = curve
        changes = (unit * (values - values[0])).tolist()
        rows = [{x: at, y: change} for at, change in zip(inputs.tolist(), changes, strict=True)]
        findings.add(f"curve-of-{key}", Table(f"{title}: the learned curve", rows), Chart("line", x, y))
