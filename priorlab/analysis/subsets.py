"""Each prior alone and each left out, trained again so, beside two controls."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from priorlab.analysis.findings import Findings
from priorlab.analysis.refit import fitted_jointly, is_cheap, refitted
from priorlab.analysis.trial import FuseInputs, Trial
from priorlab.core.console import progress
from priorlab.core.table import Table
from priorlab.evaluate.evaluation import units
from priorlab.metrics.comparison import difference_cells
from priorlab.metrics.measures import Measure
from priorlab.metrics.significance import Difference, adjust, paired
from priorlab.runs.run import Run

_SHUFFLED, _LENGTH = "control: shuffled", "control: length only"


Subset = tuple[str, ...]  # names of priors and controls


def add_subsets(findings: Findings, run: Run, trials: Sequence[Trial], measure: Measure, split: str) -> None:
    names = tuple(trials[0].dev.columns)
    refits = _Refits(run, trials, measure, split)

    alone: dict[str, Subset] = {name: (name,) for name in (*names, *refits.controls)}
    table, differences = refits.compare("Each prior alone", "none", (), alone)
    findings.add("alone", table)
    for name, difference in zip(alone, differences, strict=True):
        if difference.p < 0.05 and difference.mean > 0:
            sentence = f"Alone, {name} raises {measure.name} by {difference.mean:.4f}."
            if name == _SHUFFLED:
                findings.warnings.append(sentence)
            else:
                findings.sentences.append(sentence)

    if len(names) > 1:
        left_out = {f"without {name}": tuple(other for other in names if other != name) for name in names}
        table, differences = refits.compare("Each prior left out", "all", names, left_out)
        findings.add("left-out", table)
        needed = [name for name, change in zip(names, differences, strict=True) if change.p < 0.05 and change.mean < 0]
        if needed:
            findings.sentences.append(f"The result is significantly worse if you leave out {' or '.join(needed)}.")
        else:
            findings.sentences.append("Any one prior can be left out with no significant loss.")


class _Refits:
    """Measures subsets of the priors, each with its own λ from dev."""

    def __init__(self, run: Run, trials: Sequence[Trial], measure: Measure, split: str) -> None:
        self.config, self.measure, self.split = run.config, measure, split
        self.run, self.models = run, [trial.model for trial in trials]
        self.devs = [_with_controls(trial.dev, run) for trial in trials]
        self.tests = [_with_controls(trial.test, run) for trial in trials]
        self.controls = [name for name in (_SHUFFLED, _LENGTH) if name in self.devs[0].columns]
        groups = [units(test.request.queries, run.config.evaluation) for test in self.tests]
        known = [group for group in groups if group is not None]
        self.users = np.concatenate(known) if len(known) == len(groups) else None
        self._values: dict[Subset, np.ndarray] = {}

    def values(self, subset: Subset) -> np.ndarray:
        """Each test query's metric."""
        if subset not in self._values:
            parts = []
            for model, dev, test in zip(self.models, self.devs, self.tests, strict=True):
                if self._is_partial(subset):
                    priors = refitted(self.run, model, [name for name in subset if name in model.priors.names])
                    alone = replace(model, priors=priors)
                    dev, test = (
                        inputs.with_priors(alone.request_for(inputs.part, self.run.labels)) for inputs in (dev, test)
                    )
                # The test would set the shuffled control's λ to 0, and hide what fitting to chance costs.
                composer = dev.refit(subset, [_LENGTH], self.config, guard=_SHUFFLED not in subset)
                parts.append(test.values(composer, self.measure))
            self._values[subset] = np.concatenate(parts)
        return self._values[subset]

    def compare(
        self, title: str, baseline_label: str, baseline: Subset, variants: dict[str, Subset]
    ) -> tuple[Table, list[Difference]]:
        """The table, and each variant's difference from the baseline, with its p corrected."""
        settings = self.config.evaluation
        differences = []
        for subset in progress(list(variants.values()), title):
            differences.append(paired(self.values(subset), self.values(baseline), settings.test, self.users))
        corrected = adjust([difference.p for difference in differences], settings.correction)
        differences = [replace(difference, p=p) for difference, p in zip(differences, corrected, strict=True)]

        rows = [{"priors": baseline_label, self.measure.name: float(self.values(baseline).mean())}]
        for (label, subset), difference in zip(variants.items(), differences, strict=True):
            mean = float(self.values(subset).mean())
            row = {"priors": label, self.measure.name: mean, **difference_cells(difference)}
            kept = [name for name in fitted_jointly(self.run, subset) if not is_cheap(self.run, name)]
            if kept and self._is_partial(subset):
                row["not trained again"] = ", ".join(kept)
            rows.append(row)
        note = (
            f"On {self.split}, with the priors and λ fitted again for each row. Paired {settings.test} test against "
            f"the first row; correction: {settings.correction}."
        )
        return Table(title, rows, [note]), differences

    def _is_partial(self, subset: Subset) -> bool:
        return not set(self.devs[0].stage.composer.names) <= set(subset)


def _with_controls(fusion: FuseInputs, run: Run) -> FuseInputs:
    """The shuffled prior has the composed prior's values, dealt at random to the candidates of each query."""
    composer, ranking = fusion.stage.composer, fusion.ranking
    draws = np.random.default_rng(run.config.seed).random(ranking.rows.shape)
    draws[~ranking.valid] += 1  # padding stays last
    controls = {_SHUFFLED: np.take_along_axis(fusion.lift(composer), draws.argsort(1), 1)}
    words = run.collection.corpus.words
    if words.any():
        controls[_LENGTH] = np.where(ranking.valid, np.log1p(words[ranking.rows]), 0)
    return fusion.with_columns(fusion.columns | controls)
