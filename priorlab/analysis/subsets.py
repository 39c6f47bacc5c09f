"""Each prior alone and each left out, with λ refitted on dev, beside two controls."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from priorlab.analysis.findings import Findings
from priorlab.analysis.fusion import Fusion, Trial
from priorlab.core.console import progress
from priorlab.core.table import Table
from priorlab.evaluate.evaluation import units
from priorlab.metrics.comparison import difference_cells
from priorlab.metrics.measures import Measure
from priorlab.metrics.significance import adjust, paired
from priorlab.runs.run import Run

_SHUFFLED, _LENGTH = "control: shuffled", "control: length only"


def add_subsets(findings: Findings, run: Run, trials: Sequence[Trial], measure: Measure, split: str) -> None:
    names, settings = tuple(trials[0].dev.columns), run.config.evaluation
    pairs = [(_with_controls(trial.dev, run), _with_controls(trial.test, run)) for trial in trials]
    groups = [units(test.request.queries, settings) for _, test in pairs]
    known = [group for group in groups if group is not None]
    users = np.concatenate(known) if len(known) == len(groups) else None

    @cache
    def values(chosen: tuple[str, ...]) -> np.ndarray:
        skip_unjudged = run.config.training.unjudged == "skip"
        composers = [dev.refit(chosen, [_LENGTH], skip_unjudged, run.config.seed) for dev, _ in pairs]
        return np.concatenate(
            [test.values(composer, measure) for (_, test), composer in zip(pairs, composers, strict=True)]
        )

    def table(title: str, against: str, baseline: tuple[str, ...], variants: dict[str, tuple[str, ...]]) -> Table:
        differences = [
            paired(values(v), values(baseline), settings.test, users) for v in progress(list(variants.values()), title)
        ]
        corrected = adjust([difference.p for difference in differences], settings.correction)
        rows = [{"priors": against, measure.name: float(values(baseline).mean())}]
        for (label, chosen), difference, p in zip(variants.items(), differences, corrected, strict=True):
            rows.append(
                {"priors": label, measure.name: float(values(chosen).mean())} | difference_cells(difference) | {"p": p}
            )
        note = (
            f"On {split}, with λ refitted on dev. Paired {settings.test} test against the first row; correction: "
            f"{settings.correction}."
        )
        return Table(title, rows, [note])

    controls = [name for name in (_SHUFFLED, _LENGTH) if name in pairs[0][0].columns]
    findings.add("alone", table("Each prior alone", "none", (), {name: (name,) for name in (*names, *controls)}))
    for row in findings.tables["alone"].rows[1:]:
        if row["p"] < 0.05 and row["gain"] > 0:
            said = findings.warnings if row["priors"] == _SHUFFLED else findings.sentences
            said.append(f"Alone, {row['priors']} raises {measure.name} by {row['gain']:.4f}.")
    if len(names) > 1:
        variants = {f"without {name}": tuple(other for other in names if other != name) for name in names}
        findings.add("left-out", table("Each prior left out", "all", names, variants))
        needed = [
            name
            for name, row in zip(names, findings.tables["left-out"].rows[1:], strict=True)
            if row["p"] < 0.05 and row["gain"] < 0
        ]
        findings.sentences.append(
            f"Leaving a prior out costs significantly for: {', '.join(needed) or 'none of them'}."
        )


def _with_controls(fusion: Fusion, run: Run) -> Fusion:
    """The shuffled prior has the composed prior's values, dealt at random to the candidates of each query."""
    composer, ranking, words = fusion.stage.composer, fusion.ranking, run.collection.corpus.words
    draws = np.random.default_rng(run.config.seed).random(ranking.rows.shape) + ~ranking.valid
    controls = {_SHUFFLED: np.take_along_axis(fusion.added(composer, composer.names), draws.argsort(1), 1)}
    controls |= {_LENGTH: np.log1p(words[ranking.rows]) * ranking.valid} if words.any() else {}
    return fusion.with_columns(fusion.columns | controls)
