"""Turn scores into P(relevant | q, d)."""

from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Literal

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from scipy.special import expit, log_softmax

from priorlab.core.arrays import centred, standard_deviation
from priorlab.core.candidates import Candidates
from priorlab.core.errors import PriorlabError, SettingError
from priorlab.core.table import Table
from priorlab.metrics import calibration, prp
from priorlab.metrics.judgments import Judgments
from priorlab.posterior.rerank import Rerank
from priorlab.posterior.stage import Request, Stage

PROBABILITY = "probability"
_TEMPERATURES = (0.25, 0.5, 1, 2, 4)  # in units of the scores' standard deviation
_SURE = 1e-4  # no probability is nearer to 0 or 1


@dataclass(frozen=True)
class Calibration:
    temperature: float
    slope: float
    intercept: float
    inputs: list[float] | None = None  # with `outputs`, the steps of an isotonic fit
    outputs: list[float] | None = None

    def probabilities(self, normalised: np.ndarray) -> np.ndarray:
        if self.inputs is not None and self.outputs is not None:
            return np.interp(normalised, self.inputs, self.outputs)
        return expit(self.slope * normalised + self.intercept)


@dataclass(frozen=True)
class Relevance:
    level: float  # the lowest relevant grade


class Reliability(Table):
    """Predicted against observed relevance, which the report draws."""


class Calibrate(Stage):
    """It keeps the top `depth` in their order, and gives each a `probability`. `level` is the lowest relevant grade.

    `method`, platt or isotonic, is fitted on dev. Its input is the score's log-softmax within the query, since only
    differences of scores have meaning. Unjudged documents count as not relevant, unless `unjudged` is `skip`.
    """

    needs_dev = True
    fitted_type = Calibration
    fitted: Calibration

    def __init__(
        self,
        method: Literal["platt", "isotonic"] = "platt",
        depth: PositiveInt = 100,
        level: PositiveFloat = 1,
        unjudged: Literal["irrelevant", "skip"] = "irrelevant",
    ) -> None:
        self.method, self.depth, self.level, self.unjudged = method, depth, level, unjudged

    def fit(self, ranking: Candidates, request: Request, judgments: Judgments) -> None:
        from sklearn.isotonic import IsotonicRegression

        top = ranking.top(self.depth)
        counted, relevant = self._labels(top, judgments)
        relevant = relevant[counted]
        if relevant.all() or not relevant.any():
            raise PriorlabError("calibration needs both relevant and irrelevant candidates among the dev queries'")
        trials = {}
        for temperature in np.multiply(_TEMPERATURES, standard_deviation(top.scores, top.valid)).tolist():
            inputs = _normalised(top, temperature)[counted]
            platt = Calibration(temperature, *_logistic_fit(inputs, relevant))
            trials[platt] = calibration.log_loss(platt.probabilities(inputs), relevant)
        self.fitted = min(trials, key=trials.__getitem__)
        if self.method == "isotonic":
            steps = IsotonicRegression().fit(_normalised(top, self.fitted.temperature)[counted], relevant)
            self.fitted = replace(
                self.fitted, inputs=steps.X_thresholds_.tolist(), outputs=steps.y_thresholds_.tolist()
            )

    def apply(self, ranking: Candidates, request: Request) -> Candidates:
        top = ranking.top(self.depth)
        probability = self.fitted.probabilities(_normalised(top, self.fitted.temperature))
        return top.noting(**{PROBABILITY: np.where(top.valid, probability.clip(_SURE, 1 - _SURE), 0)})

    def report(self, before: Candidates, after: Candidates, request: Request, judgments: Judgments) -> list[Table]:
        counted, relevant = self._labels(after, judgments)
        probability = after.extras[PROBABILITY]
        if not counted[:, :10].any():
            return []
        policy = "count as not relevant" if self.unjudged == "irrelevant" else "are left out"
        note = f"Relevant means grade {self.level:g} or more. Unjudged documents {policy}."
        tops = {
            k: (probability[:, :k][counted[:, :k]], relevant[:, :k][counted[:, :k]])
            for k in sorted({min(10, after.depth), after.depth})
        }
        quality = [{"top": k, **_quality(*pairs)} for k, pairs in tops.items()]
        bins = zip(*(part.tolist() for part in calibration.reliability(*tops[min(tops)])), strict=True)
        reliability = [{"candidates": n, "predicted": predicted, "observed": seen} for n, predicted, seen in bins]
        curves = {
            "expected relevant": prp.expected_relevant(probability),
            "really relevant": prp.expected_relevant(relevant),
            "expected precision": prp.expected_precision(probability),
            "expected recall": prp.expected_recall(probability),
        }
        cutoffs = [k for k in (1, 3, 5, 10, 20, 50) if k < after.depth] + [after.depth]
        expected = [{"cutoff": k} | {name: float(c[:, k - 1].mean()) for name, c in curves.items()} for k in cutoffs]
        return [
            Table(
                "Calibration", quality, [note, "The base rate gives every candidate this split's own relevant share."]
            ),
            Reliability("Reliability", reliability, [f"Over each query's top {min(tops)}."]),
            Table(
                "Expectations at each cutoff", expected, [f"Means over queries. Recall is of the top {after.depth}."]
            ),
        ]

    def _labels(self, ranking: Candidates, judgments: Judgments) -> tuple[np.ndarray, np.ndarray]:
        grades = judgments.grades_of(ranking.rows)
        counted = np.isfinite(grades) if self.unjudged == "skip" else ranking.valid
        return counted, grades >= self.level


class Deciding(Stage):
    """A stage that acts on probabilities, and judges itself at the calibrator's level of relevance."""

    fitted_type = Relevance
    fitted: Relevance

    def check(self, request: Request, earlier: list[Stage]) -> None:
        since_rerank = takewhile(lambda stage: not isinstance(stage, Rerank), reversed(earlier))
        calibrator = next((stage for stage in since_rerank if isinstance(stage, Calibrate)), None)
        if calibrator is None:
            raise SettingError((), "needs a calibrate stage before it, and after any rerank")
        self.fitted = Relevance(calibrator.level)


def probabilities(ranking: Candidates) -> np.ndarray:
    return np.where(ranking.valid, ranking.extras[PROBABILITY], 0)


def _logistic_fit(inputs: np.ndarray, relevant: np.ndarray) -> tuple[float, float]:
    """A slope and an intercept. The slope is never negative: the order always comes from the score."""
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(C=100).fit(inputs[:, None], relevant)
    if model.coef_[0, 0] < 0:
        return 0.0, float(np.log(relevant.mean() / (1 - relevant.mean())))
    return float(model.coef_[0, 0]), float(model.intercept_[0])


def _normalised(ranking: Candidates, temperature: float) -> np.ndarray:
    logits = np.where(ranking.valid, centred(ranking.scores, ranking.valid) / temperature, -1e9)
    return log_softmax(logits, 1)


def _quality(probability: np.ndarray, relevant: np.ndarray) -> dict[str, float]:
    return {
        "log loss": calibration.log_loss(probability, relevant),
        "base rate's": calibration.log_loss(np.full(len(relevant), relevant.mean()), relevant),
        "Brier": calibration.brier(probability, relevant),
        "ECE": calibration.expected_calibration_error(probability, relevant),
        "expected count": float(probability.sum()),
        "real count": int(relevant.sum()),
    }
