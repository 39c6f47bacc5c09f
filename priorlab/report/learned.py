"""What a run's priors learned, each in the units of its own input."""

import numpy as np

from priorlab.analysis.findings import Chart, Findings
from priorlab.core.context import DAY
from priorlab.core.table import Table
from priorlab.priors.field import Field
from priorlab.priors.freshness import Freshness
from priorlab.priors.length import Length
from priorlab.priors.parts import Categories, Curve
from priorlab.runs.run import Run
from priorlab.runs.tracking import read_curves
from priorlab.settings.recipe import unused_fields
from priorlab.storage.digest import text_keys

_AGE_UNITS = {"years": 365.25 * DAY, "days": DAY, "hours": 3600.0}
_LISTED = 8  # categories at each end


def learned_findings(run: Run) -> Findings:
    findings = Findings()
    weights = run.weights_table()
    uses_fields = any(isinstance(prior, Field) for prior in run.priors.values())
    advice = [] if uses_fields else unused_fields(run.collection)
    findings.add("weights", Table(weights.title, weights.rows, [*weights.notes, *advice]))
    composer = next((fuse.composer for fuse in run.model.posterior.fusions.values()), None)
    for name, prior in run.priors.items():
        if composer is None or name not in composer.names:
            continue
        unit = composer.log_odds_per_unit(name) or 1
        y = "log-odds of relevance" if composer.weights[name] else "prior (its λ is 0)"
        if isinstance(prior, Field) and isinstance(prior.head, Categories):
            findings.add(f"values-of-{name}", _categories(name, prior, prior.head, unit, y))
        elif curve := _curve(prior):
            x, inputs, values = curve
            changes = (unit * (values - values[0])).tolist()
            rows = [{x: at, y: change} for at, change in zip(inputs.tolist(), changes, strict=True)]
            findings.add(f"curve-of-{name}", Table(f"{name}: the learned curve", rows), Chart("line", x, y))
    metric = run.config.training.metric
    kind = "dev" if run.model.partition.dev.split else f"{run.labels.origin} dev".strip()
    epochs = [row | {"heads": f"training {row['heads']}"} for row in read_curves(run.folder)]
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


def _categories(name: str, prior: Field, head: Categories, unit: float, y: str) -> Table:
    counts = prior.corpus.categories(prior.column)["value"].value_counts().sort("value")
    learned = np.append(0, head.offsets.values.detach().numpy())[head.offsets.place(text_keys(counts["value"]))]
    falling = np.argsort(-learned, kind="stable").tolist()
    shown = dict.fromkeys(falling[:_LISTED] + falling[-_LISTED:])
    rows = [
        {prior.column: counts["value"][n], "documents": counts["count"][n], y: float(unit * learned[n])} for n in shown
    ]
    return Table(f"{name}: its best and worst values", rows)
