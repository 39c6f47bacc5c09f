"""A metric along each weight, and over a grid of two."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from priorlab.analysis.findings import BAND, Chart, Findings
from priorlab.analysis.sweep import Steps, Sweep
from priorlab.analysis.trial import FuseInputs, Trial
from priorlab.core.arrays import standard_deviation
from priorlab.core.table import Table
from priorlab.metrics.measures import Measure
from priorlab.metrics.significance import half_width
from priorlab.posterior.composer import Composer

ALL = "all"  # the weight that multiplies every fitted λ at once
_EXACT_CUTOFF = 100  # deeper, most candidates contend and the steps are too many to list


@dataclass(frozen=True)
class _Axis:
    """The weight that a curve varies."""

    name: str  # a prior's, or `ALL`
    label: str
    fitted: float
    low: float
    high: float


@dataclass(frozen=True)
class _Pointwise:
    """A sweep of a composer that is not a sum, which has to be run at each weight."""

    inputs: Sequence[FuseInputs]
    composers: Sequence[Composer]
    name: str
    raw: bool
    measure: Measure

    def at(self, weights: np.ndarray) -> np.ndarray:
        pairs = list(zip(self.inputs, self.composers, strict=True))
        return np.array(
            [
                np.concatenate([fusion.values(self._at(c, weight), self.measure) for fusion, c in pairs])
                for weight in weights
            ]
        )

    def _at(self, composer: Composer, weight: float) -> Composer:
        if self.name == ALL:
            return composer.with_weights({name: weight * fitted for name, fitted in composer.weights.items()})
        return composer.with_weights({self.name: weight / composer.gamma_per_weight(self.name) if self.raw else weight})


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
    key = f"{name}-by-gamma" if raw and name != ALL else name  # so that it stands beside the curve of λ
    raw = raw or trials[0].dev.stage.gamma is not None
    is_uncurved = raw and name != ALL and not trials[0].dev.stage.composer.curve.is_identity
    if is_uncurved:
        trials = [replace(trial, dev=_uncurved(trial.dev, name), test=_uncurved(trial.test, name)) for trial in trials]
    axis = _axis(trials[0].dev, name, raw, span)
    dev = _sweeps([trial.dev for trial in trials], name, measure, raw)
    test = _sweeps([trial.test for trial in trials], name, measure, raw)
    title = "All priors together" if name == ALL else name
    chooser, oracle = _name_of(trials[0].dev, "dev"), f"{_name_of(trials[0].test, split)} (oracle)"
    if len(trials) > 1:  # each fold is its own part of one split
        chooser = "dev"
    rows = _sampled_rows(dev, chooser, axis, points) + _sampled_rows(test, oracle, axis, points)
    note = (
        "The band is the 95% interval of the gain over weight 0. "
        "Choosing a weight from an oracle curve would be tuning on test."
    )
    if is_uncurved:
        note += " This is s + γ·u on the ranker's own scores, without the run's score curve and its other priors."
    chart = Chart("line", axis.label, measure.name, "split", axis.fitted)
    findings.add(f"curve-{key}", Table(f"{title}: {measure.name} along {axis.label}", rows, [note]), chart)
    if not isinstance(dev, Sweep) or not isinstance(test, Sweep) or dev.cutoff > _EXACT_CUTOFF:
        return

    dev_steps = dev.exact(axis.low, axis.high)
    test_steps = test.exact(axis.low, axis.high)
    rows = _step_rows(dev_steps, chooser, axis, measure) + _step_rows(test_steps, oracle, axis, measure)
    chart = Chart("steps", axis.label, measure.name, "split", axis.fitted)
    findings.add(f"exact-{key}", Table(f"{title}: the exact curve", rows), chart)
    _add_optimum(findings, axis, dev_steps, test_steps, test, split)


def _name_of(inputs: FuseInputs, role: str) -> str:
    return inputs.part.split or role


def _uncurved(inputs: FuseInputs, name: str) -> FuseInputs:
    """The other priors' weights are in the curve's units, so they are left out with it."""
    ranking, fitted, stage = inputs.labelled.ranking, inputs.stage.composer, copy.copy(inputs.stage)
    composer = Composer(fitted.names, [standard_deviation(ranking.scores, ranking.valid), *fitted.deviations[1:]])
    stage.fitted = replace(stage.fitted, composer=composer.with_weights({name: fitted.weights[name] / fitted.scale}))
    return replace(inputs, stage=stage, ranking=ranking)


def _axis(dev: FuseInputs, name: str, raw: bool, span: tuple[float, float] | None) -> _Axis:
    stage, composer = dev.stage, dev.stage.composer
    if name == ALL:
        label, fitted, unit = "prior strength", 1.0, 1.0
    elif raw:
        label, fitted, unit = "γ", composer.gammas[name], composer.gamma_per_weight(name)
    else:
        label, fitted, unit = "λ", composer.weights[name], 1.0
    if span:
        return _Axis(name, label, fitted, *span)
    high = 2.5 * abs(fitted)
    if not stage.gamma:
        high = max(high, unit)  # a learned weight may be 0, so reach λ = 1 at least
    low = -high if fitted < 0 or name in stage.signed else 0.0
    return _Axis(name, label, fitted, low, high)


def _sampled_rows(sweep: Sweep | _Pointwise, split: str, axis: _Axis, points: int) -> list[dict]:
    weights = np.linspace(axis.low, axis.high, points)
    values = sweep.at(weights)
    margins = np.nan_to_num(half_width(values - sweep.at(np.zeros(1))))
    return [
        {"split": split, axis.label: weight, sweep.measure.name: mean, BAND: margin}
        for weight, mean, margin in zip(weights.tolist(), values.mean(1).tolist(), margins.tolist(), strict=True)
    ]


def _step_rows(steps: Steps, split: str, axis: _Axis, measure: Measure) -> list[dict]:
    values = [*steps.values.tolist(), float(steps.values[-1])]  # the last edge closes the last step
    return [
        {"split": split, axis.label: edge, measure.name: value}
        for edge, value in zip(steps.edges.tolist(), values, strict=True)
    ]


def _add_optimum(findings: Findings, axis: _Axis, dev_steps: Steps, test_steps: Steps, test: Sweep, split: str) -> None:
    """One more row of a table that every curve adds to."""
    chosen, on_dev = dev_steps.optimum
    oracle, ceiling = test_steps.optimum
    row = {
        "weight": f"{axis.label}: {axis.name}",
        "fitted": axis.fitted,
        "best on dev": chosen,
        "dev there": on_dev,
        f"{split} there": float(test.at(np.array([chosen])).mean()),
        "oracle's weight": oracle,
        "oracle": ceiling,
    }
    earlier = findings.tables["optima"].rows if "optima" in findings.tables else []
    title = f"The exact optimum of {test.measure.name} along each weight"
    note = f"The oracle chooses on {split} itself: it is a ceiling, not a result."
    findings.add("optima", Table(title, [*earlier, row], [note]))


def add_grid(
    findings: Findings, trials: Sequence[Trial], pair: Sequence[str], measure: Measure, points: int = 21
) -> None:
    """On dev."""
    across, down = pair
    fitted = trials[0].dev.stage.composer.weights
    axes = {name: np.linspace(min(0, 2.5 * fitted[name]), max(2.5 * abs(fitted[name]), 1), points) for name in pair}
    rows = []
    for weight in axes[down].tolist():
        sweep = _sweeps([trial.dev for trial in trials], across, measure, False, {down: weight})
        means = zip(axes[across].tolist(), sweep.at(axes[across]).mean(1).tolist(), strict=True)
        rows += [{f"λ {across}": w, f"λ {down}": weight, "value": value} for w, value in means]
    findings.add(
        "grid", Table(f"{measure.name} on dev over two weights", rows), Chart("heatmap", f"λ {across}", f"λ {down}")
    )


def _sweeps(
    inputs: Sequence[FuseInputs], name: str, measure: Measure, raw: bool, changed: dict[str, float] | None = None
) -> Sweep | _Pointwise:
    """Over the queries of every trial."""
    composers = [fusion.stage.composer.with_weights(changed or {}) for fusion in inputs]
    if not composers[0].is_sum:
        return _Pointwise(inputs, composers, name, raw, measure)
    return _joined(
        [_sweep(fusion, composer, name, measure, raw) for fusion, composer in zip(inputs, composers, strict=True)]
    )


def _sweep(inputs: FuseInputs, composer: Composer, name: str, measure: Measure, raw: bool) -> Sweep:
    if name == ALL:
        return inputs.sweep(inputs.lift(composer), measure)
    term = inputs.columns[name] * (1.0 if raw else composer.gamma_per_weight(name))
    return inputs.sweep(term, measure, inputs.lift(composer.with_weights({name: 0})))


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


def keep_earlier_curves(findings: Findings, earlier: Findings) -> None:
    """Those that this ablation has not drawn again, with their optima."""
    for name, chart in earlier.charts.items():
        if name.startswith(("curve-", "exact-")) and name not in findings.tables:
            findings.add(name, earlier.tables[name], chart)
    old, new = earlier.tables.get("optima"), findings.tables.get("optima")
    if old and new and old.title == new.title:
        rows = {row["weight"]: row for row in (*old.rows, *new.rows)}
        findings.add("optima", replace(new, rows=list(rows.values())))
