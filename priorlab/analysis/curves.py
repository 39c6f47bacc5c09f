"""A metric along each weight, and over a grid of two."""

from collections.abc import Sequence

import numpy as np

from priorlab.analysis.findings import Chart, Findings
from priorlab.analysis.fusion import Fusion, Trial
from priorlab.analysis.sweep import Sweep
from priorlab.core.table import Table
from priorlab.metrics.measures import Measure
from priorlab.metrics.significance import half_width

ALL = "all"  # the weight that multiplies every fitted λ at once
_EXACT_CUTOFF = 100  # deeper, most candidates contend and the steps are too many to list


def add_curve(
    findings: Findings,
    trials: Sequence[Trial],
    name: str,
    measure: Measure,
    split: str,
    span: tuple[float, float] | None,
    points: int,
    raw: bool,
) -> None:
    """The other weights stay as fitted. With `raw` the axis is the paper's γ."""
    composer = trials[0].dev.stage.composer
    raw = raw or trials[0].dev.stage.gamma is not None
    fitted = 1.0 if name == ALL else (composer.gammas if raw else composer.weights)[name]
    unit = composer.gamma_per_weight(name) if raw and name != ALL else 1.0
    axis = "prior strength" if name == ALL else "γ" if raw else "λ"
    reach = 2.5 * abs(fitted) if name == ALL or trials[0].dev.stage.gamma else max(2.5 * abs(fitted), unit)
    low, high = span or (-reach if fitted < 0 or name in trials[0].dev.stage.signed else 0.0, reach)
    weights = np.linspace(low, high, points)
    sweeps = {role: _joined([_sweep(getattr(t, role), name, measure, raw) for t in trials]) for role in ("dev", "test")}
    labels = {"dev": "dev", "test": f"{split} (oracle)"}
    rows = []
    for role, sweep in sweeps.items():
        values = sweep.at(weights)
        gains = values - sweep.at(np.zeros(1))
        figures = zip(weights.tolist(), values.mean(1).tolist(), np.nan_to_num(half_width(gains)).tolist(), strict=True)
        rows += [{"split": labels[role], axis: w, measure.name: mean, "± 95%": margin} for w, mean, margin in figures]
    title = "All priors together" if name == ALL else name
    note = (
        "The band is the 95% interval of the gain over weight 0. "
        "Choosing a weight from an oracle curve would be tuning on test."
    )
    chart = Chart("line", axis, measure.name, "split", fitted)
    findings.add(f"curve-{name}", Table(f"{title}: {measure.name} along {axis}", rows, [note]), chart)
    if sweeps["dev"].cutoff <= _EXACT_CUTOFF:
        steps = {role: sweep.exact(low, high) for role, sweep in sweeps.items()}
        rows = [
            {"split": labels[role], axis: edge, measure.name: value}
            for role, own in steps.items()
            for edge, value in zip(own.edges.tolist(), [*own.values.tolist(), float(own.values[-1])], strict=True)
        ]
        findings.add(
            f"exact-{name}",
            Table(f"{title}: the exact curve", rows),
            Chart("steps", axis, measure.name, "split", fitted),
        )
        (chosen, on_dev), (oracle, ceiling) = steps["dev"].optimum, steps["test"].optimum
        tested = float(sweeps["test"].at(np.array([chosen])).mean())
        row = {"weight": f"{axis}: {name}", "fitted": fitted, "best on dev": chosen, "dev there": on_dev}
        row |= {f"{split} there": tested, "oracle's weight": oracle, "oracle": ceiling}
        earlier = findings.tables["optima"].rows if "optima" in findings.tables else []
        note = f"The oracle chooses on {split} itself: it is a ceiling, not a result."
        findings.add("optima", Table(f"The exact optimum of {measure.name} along each weight", [*earlier, row], [note]))


def add_grid(
    findings: Findings, trials: Sequence[Trial], pair: Sequence[str], measure: Measure, points: int = 21
) -> None:
    """On dev."""
    across, down = pair
    fitted = trials[0].dev.stage.composer.weights
    axes = {name: np.linspace(min(0, 2.5 * fitted[name]), max(2.5 * abs(fitted[name]), 1), points) for name in pair}
    rows = []
    for weight in axes[down].tolist():
        sweep = _joined([_sweep(trial.dev, across, measure, False, {down: weight}) for trial in trials])
        means = zip(axes[across].tolist(), sweep.at(axes[across]).mean(1).tolist(), strict=True)
        rows += [{f"λ {across}": w, f"λ {down}": weight, "value": value} for w, value in means]
    findings.add(
        "grid", Table(f"{measure.name} on dev over two weights", rows), Chart("heatmap", f"λ {across}", f"λ {down}")
    )


def _sweep(fusion: Fusion, name: str, measure: Measure, raw: bool, changed: dict[str, float] | None = None) -> Sweep:
    composer = fusion.stage.composer.with_weights(changed or {})
    if name == ALL:
        return fusion.sweep(fusion.added(composer, composer.names), measure)
    term = fusion.columns[name] * (1.0 if raw else composer.gamma_per_weight(name))
    return fusion.sweep(term, measure, fusion.added(composer, [other for other in composer.names if other != name]))


def _joined(sweeps: Sequence[Sweep]) -> Sweep:
    depth = max(sweep.rows.shape[1] for sweep in sweeps)

    def stacked(name: str, fill: float) -> np.ndarray:
        arrays = [getattr(sweep, name) for sweep in sweeps]
        return np.concatenate([np.pad(a, ((0, 0), (0, depth - a.shape[1])), constant_values=fill) for a in arrays])

    best = np.concatenate([sweep.best for sweep in sweeps])
    return Sweep(
        stacked("base", -np.inf),
        stacked("term", 0),
        stacked("rows", -1),
        stacked("grades", -np.inf),
        best,
        sweeps[0].measure,
    )
