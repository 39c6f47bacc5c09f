"""The clicks that a ranking would have had, by a doubly robust estimate from searches of the log.

A model of these searches' clicks gives every result a reward, shown or not. Where one was shown, the model's error on
it, over the examinations that it had, corrects that.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from priorlab.core.arrays import find
from priorlab.core.candidates import Candidates
from priorlab.core.table import Table
from priorlab.data.corpus import Corpus
from priorlab.data.queries import Queries
from priorlab.labels.clicks.browsing import UNSURE_OF_SIZE, Gains, rival_curves
from priorlab.labels.clicks.examination import Examination, examination_table
from priorlab.labels.clicks.model import MOST_CELLS, ClickModel, fit_click_model
from priorlab.labels.clicks.shown import Shown, covariates
from priorlab.labels.evaluator import Evaluator, WithheldError
from priorlab.metrics.comparison import Comparison, difference_cells
from priorlab.metrics.judgments import Judgments
from priorlab.metrics.measures import Measure
from priorlab.metrics.significance import Correction, Difference, Test

METRIC = "expected clicks"
_TOP = 10
_MOST_RESULTS = 2_000_000  # that are given a reward, beyond the rankings' tops
_MOST_MISPLACED = 0.05  # of the clicks
_MOSTLY_SHOWN = 0.05  # of the top 10: past this much more that is unshown, the verdict says so


@dataclass(frozen=True)
class ExpectedClicks(Measure):
    """Each result's gain, times the chance that its rank is looked at."""

    examinations: tuple[float, ...] = ()

    def values(self, grades: np.ndarray, best: np.ndarray) -> np.ndarray:
        gains = self.reward(grades[..., : self.cutoff])
        return gains @ np.array(self.examinations[: gains.shape[-1]])

    def best(self, query: np.ndarray, grades: np.ndarray, count: int) -> np.ndarray:
        return np.ones(count)

    def reward(self, grades: np.ndarray) -> np.ndarray:
        return np.where(np.isfinite(grades), grades, 0)


@dataclass(frozen=True, kw_only=True)
class _ClickComparison(Comparison):
    """Its interval also counts what is not known of how people browse."""

    gains: dict[str, Gains]  # of each system but the first

    @cached_property
    def differences(self) -> dict[str, dict[str, Difference]]:
        return {system: {self.first_metric: gains.difference()} for system, gains in self.gains.items()}

    def among(self, is_kept: np.ndarray) -> Comparison:
        gains = {system: gains.among(is_kept) for system, gains in self.gains.items()}
        return replace(super().among(is_kept), gains=gains)  # type: ignore[call-arg]


@dataclass(frozen=True)
class _Results:
    """Every result that has a reward: first those that were shown."""

    shown: Shown
    query: np.ndarray
    rows: np.ndarray
    covariates: np.ndarray
    searches: np.ndarray  # of each query
    clip: float

    @classmethod
    def of(cls, shown: Shown, rankings: Sequence[Candidates], clip: float, depth: int) -> "_Results":
        rankings = [shown.as_logged(ranking) for ranking in rankings]
        tops = [
            rankings[0].top(max(depth, _MOST_RESULTS // shown.queries)),
            *(ranking.top(depth) for ranking in rankings[1:]),
        ]
        listed = [np.nonzero(top.valid)[0].astype(np.int64) << 32 | top.rows[top.valid] for top in tops]
        known = shown.query << 32 | shown.rows
        others = pl.Series(np.concatenate(listed)).sort().unique(maintain_order=True).to_numpy()
        keys = np.concatenate([known, others[find(known, others) < 0]])
        query, rows = keys >> 32, keys & (2**32 - 1)
        columns = covariates(query, rows, rankings, np.arange(len(keys)) < len(known))
        return cls(shown, query, rows, columns, shown.searches(), clip)

    @property
    def reward_of_a_click(self) -> float:
        return float(self.shown.reward.sum() / (self.shown.clicks.sum() or 1)) or 1.0

    def sample(self) -> tuple[Shown, np.ndarray]:
        """What a model is fitted to, and the places of its results."""
        return replace(self.shown, clicks=self.shown.reward / self.reward_of_a_click).thinned(MOST_CELLS)

    def gains(self, model: ClickModel, places: np.ndarray) -> np.ndarray:
        """Of these results, over all their queries' searches, were each always looked at."""
        shown, query = self.shown, self.query[places]
        rewards = self.reward_of_a_click * model.chances(query, self.rows[places], self.covariates[places])
        is_shown = places < len(shown.query)
        shown_places = places[is_shown]
        examinations = shown.by_result(shown.times * model.examination.at(shown.ranks))[shown_places]
        errors = shown.by_result(shown.reward)[shown_places] - examinations * rewards[is_shown]
        gains = rewards * self.searches[query]
        gains[is_shown] += errors * (self.searches[query[is_shown]] / examinations).clip(max=self.clip)
        return gains

    def places_of(self, ranking: Candidates, depth: int) -> np.ndarray:
        """[queries, depth]; -1 for padding, and for a result that has no reward."""
        rows = self.shown.as_logged(ranking).rows[:, :depth]
        keys, order = self._keys
        found = find(keys, np.arange(len(rows))[:, None] << 32 | rows.clip(0))
        return np.where((rows >= 0) & (found >= 0), order[found], -1)

    @cached_property
    def _keys(self) -> tuple[np.ndarray, np.ndarray]:
        keys = self.query << 32 | self.rows
        order = np.argsort(keys)
        return keys[order], order


@dataclass(frozen=True, kw_only=True)
class ClickEstimate(Evaluator):
    """Its gains are scaled so that a mean over queries is one over searches."""

    results: _Results
    model: ClickModel
    name: str  # of its metric

    @classmethod
    def of(
        cls,
        shown: Shown,
        examination: Examination,
        clip: float,
        queries: Queries,
        candidates: Candidates,
        rankings: Sequence[Candidates],
    ) -> "ClickEstimate":
        """The model reads the scores of the `rankings`, so it sees in these searches how far each is to be trusted."""
        results = _Results.of(shown, [candidates, *rankings], clip, len(examination.basis))
        sample, places = results.sample()
        model = fit_click_model(sample, results.covariates[places], examination)
        gains = results.gains(model, np.arange(len(results.query))) / results.searches.mean()
        return cls(
            queries,
            Judgments(len(queries), results.query, results.rows, gains, shown.passages),
            unit="clicks",
            results=results,
            model=model,
            name=METRIC if np.array_equal(shown.clicks, shown.reward) else "expected weighted clicks",
        )

    @property
    def searches(self) -> np.ndarray:
        return self.results.searches

    def relevant(self, corpus: Corpus) -> pl.DataFrame:
        """What was clicked: the model's guesses are no labels."""
        shown = self.results.shown
        rows = np.where(shown.rows < len(corpus), shown.rows, -1)
        clicked = Judgments(len(self.queries), shown.query, rows, shown.by_result(shown.reward), shown.passages)
        return Evaluator(self.queries, clicked).relevant(corpus)

    @cached_property
    def misfit(self) -> str:
        """Why the estimate is withheld, if its curve cannot reproduce the clicks that each rank had."""
        shown = self.results.shown
        examinations = shown.times * self.model.examination.at(shown.ranks)
        rates = (shown.by_result(shown.clicks) / shown.by_result(examinations))[shown.result]
        expected, found = np.bincount(shown.ranks, examinations * rates), np.bincount(shown.ranks, shown.clicks)
        beyond_chance = (np.abs(expected - found) - 2 * np.sqrt(expected)).clip(0).sum() / 2
        if beyond_chance <= _MOST_MISPLACED * found.sum():
            return ""
        return (
            f"the examination curve, which is {self.model.examination.origin}, puts "
            f"{np.abs(expected - found).sum() / 2 / found.sum():.0%} of the logged clicks at the wrong rank"
        )

    def measures(self, metrics: Sequence[str]) -> tuple[list[Measure], list[str]]:
        return [self._measure], []

    def compare(
        self,
        rankings: Mapping[str, Candidates],
        metrics: Sequence[str],
        test: Test = "t",
        correction: Correction = "holm",
        users: np.ndarray | None = None,
    ) -> Comparison:
        if self.misfit:
            raise WithheldError(f"no gain can be estimated from the log, since {self.misfit}")
        plain = super().compare(rankings, metrics)
        (_, baseline), *others = rankings.items()
        gains = {system: self._gains(ranking, baseline) for system, ranking in others}
        before, *_, after = (self._never_shown(ranking) for ranking in rankings.values())
        if after > before + _MOSTLY_SHOWN:
            plain.caveats.append(f"{after:.0%} of the new top 10 was never shown, so a model predicts those clicks.")
        if any(gain.fitted.any() for gain in gains.values()):
            plain.caveats.append(UNSURE_OF_SIZE)
        weights = self.searches / self.searches.mean()
        return _ClickComparison(plain.query_ids, plain.values, caveats=plain.caveats, weights=weights, gains=gains)

    def tables(self, title: str, comparison: Comparison, rankings: Mapping[str, Candidates]) -> list[Table]:
        rows: list[dict[str, Any]] = [
            {"ranking": "logged", "clicks": self.results.shown.reward.sum() / self.searches.sum()}
        ]
        for system, ranking in rankings.items():
            row = {"ranking": system, "clicks": comparison.means[system][self.name]}
            if system in comparison.differences:
                row |= difference_cells(comparison.differences[system][self.name])
            rows.append(row | {"top 10 never shown": self._never_shown(ranking)})
        note = (
            f"A doubly robust estimate from {self.searches.sum():,.0f} searches, with weights clipped at "
            f"{self.results.clip:g}. The gain is over the {next(iter(rankings))}."
        )
        clicks = Table("Expected clicks a search", rows, [note, *comparison.caveats])
        return [clicks, examination_table(self.model.examination)]

    @property
    def _measure(self) -> Measure:
        examinations = self.model.examination.probabilities
        return ExpectedClicks(self.name, METRIC, len(examinations), 1, tuple(examinations.tolist()))

    @cached_property
    def _rivals(self) -> list[ClickModel]:
        """Fitted to the same clicks under other examination curves."""
        sample, places = self.results.sample()
        curves = rival_curves(self.model.examination, self.results.shown)
        return [fit_click_model(sample, self.results.covariates[places], curve) for curve in curves]

    def _clicks(self, ranking: Candidates, models: Sequence[ClickModel]) -> np.ndarray:
        """[models, queries]: over all of each query's searches."""
        places = self.results.places_of(ranking, len(self.model.examination.basis))
        query, column = np.nonzero(places >= 0)
        gains = (
            self.results.gains(model, places[query, column]) * model.examination.at(column + 1) for model in models
        )
        return np.array([np.bincount(query, of_results, len(places)) for of_results in gains])

    def _gains(self, ranking: Candidates, baseline: Candidates) -> Gains:
        shown, nearby = self.results.shown, self.model.nearby()
        models = [self.model, *nearby, *self._rivals]
        gains = self._clicks(ranking, models) - self._clicks(baseline, models)
        fitted, of_nearby, of_rivals = gains[0], gains[1 : 1 + len(nearby)], gains[1 + len(nearby) :]
        return Gains(fitted, of_nearby, of_rivals, self.searches, shown.by_query(shown.by_result(shown.clicks)))

    def _never_shown(self, ranking: Candidates) -> float:
        """The share of the top 10 that these searches never showed."""
        places, valid = self.results.places_of(ranking, _TOP), self.judgments.counted(ranking).valid[:, :_TOP]
        is_shown = (places >= 0) & (places < len(self.results.shown.query))
        return float((valid & ~is_shown).sum() / max(1, valid.sum()))
