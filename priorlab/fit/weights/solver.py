"""Learn a fusion's λ on dev, shrunk toward 0 as far as cross-validation says."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from priorlab.fit.lists import Lists
from priorlab.fit.weights.composer_objective import ComposerObjective, set_parameters
from priorlab.fit.weights.lbfgs import minimise
from priorlab.fit.weights.listwise_objective import ListwiseObjective
from priorlab.metrics.significance import paired
from priorlab.posterior.composer import Composer
from priorlab.posterior.fuse import FittedWeights

Objective = ListwiseObjective | ComposerObjective
LEAST_SCALE = 0.01
_LARGEST = 50.0  # of any coefficient: a separable dev set would drive it to infinity
_FOLDS = 5
_FEWEST_QUERIES, _FEW = 3, 100
_SIGNIFICANCE = 0.05
_NEGLIGIBLE = 0.01  # a gain in loss
_PENALTIES = (3.0, 2.0, 1.0, 0.5, 0.1)  # over √queries: a λ must clear about this many standard errors
_SEARCH_CELLS, _SEARCH_QUERIES = 1_000_000, 1_000  # cross-validation samples the larger of the two
_POOL_CELLS, _LEAST_POOL = 200_000, 300  # and takes a pool of each list, of the larger of these sizes


@dataclass(frozen=True)
class _Choice:
    penalty: float | None = None  # None holds every learned λ at 0
    is_undecided: bool = False  # whether a gain that matters is still plausible, though none was shown


def learn_weights(lists: Lists, composer: Composer, fixed: Mapping[str, float], signed: Sequence[str]) -> FittedWeights:
    """`lists` has the incoming score's column, then one for each of the composer's names."""
    solver = _Solver(lists, composer, fixed, signed)
    queries = lists.informative()
    free = [name for name in composer.names if name not in fixed]
    note = ""
    if len(queries) < _FEWEST_QUERIES:
        if free:
            note = f"Only {len(queries)} dev queries have a relevant candidate, too few to learn from: λ stays 0."
        return FittedWeights(solver.composer, note=note)

    choice = _cross_validated(_Solver(_search_sample(lists), composer, fixed, signed)) if free else _Choice()
    if choice.is_undecided and lists.focus and len(queries) <= _FEW:
        # Plain cross-entropy also counts what rises far down a list, so it can tell from fewer queries.
        plain = replace(lists, focus=0.0)
        second = _cross_validated(_Solver(_search_sample(plain), composer, fixed, signed))
        if second.penalty:
            solver, choice = _Solver(plain, composer, fixed, signed), second
    solver.solve(solver.objective(queries), choice.penalty)
    loss = float(solver.objective(queries).losses(solver.values).mean())
    if free and not any(solver.composer.weights[name] for name in free):
        failure = "The other priors add nothing to the fixed ones" if fixed else "The priors do not beat the likelihood"
        reason = f"{len(queries):,} queries are too few to tell" if choice.is_undecided else "they look useless here"
        note = f"{failure} in cross-validation on dev: λ is 0, since {reason}."
    return FittedWeights(solver.composer, note=note, loss=loss)


def likelihood_losses(lists: Lists) -> np.ndarray:
    """Of each informative query under the first column alone, at its best scale."""
    solver, queries = _Solver(lists, Composer([]), {}, []), lists.informative()
    if not len(queries):
        return np.zeros(0)
    objective = solver.objective(queries)
    solver.solve(objective, None)
    return objective.losses(solver.values)


class _Solver:
    """The composer has a few numbers, so a second-order method solves the listwise loss over all queries at once."""

    def __init__(self, lists: Lists, composer: Composer, fixed: Mapping[str, float], signed: Sequence[str]) -> None:
        self.lists, self.fixed, self.signed = lists, fixed, signed
        self.composer = composer.with_weights(dict.fromkeys(composer.names, 0) | dict(fixed)).cpu()
        self.composer.spreads = lists.spreads

    @property
    def values(self) -> np.ndarray:
        """The coefficients, and then any parameters of the user's own."""
        return np.concatenate([parameter.detach().double().flatten() for parameter in self.composer.parameters()])

    def objective(self, queries: np.ndarray) -> Objective:
        if self.composer.is_sum and len(self.values) == 1 + len(self.composer.names):
            return ListwiseObjective(self.lists, queries)
        return ComposerObjective(self.lists, queries, self.composer)

    def solve(self, objective: Objective, penalty: float | None) -> None:
        """From where the last call ended. With no penalty, every λ that is not fixed is held at 0."""
        names, start = self.composer.names, self.values
        bounds = [(LEAST_SCALE, _LARGEST), *(self._bounds(name, penalty) for name in names)]
        bounds += [(-_LARGEST, _LARGEST) if penalty or self.fixed else (own, own) for own in start[len(bounds) :]]
        lasso = np.zeros(len(bounds))
        lasso[1 : 1 + len(names)] = (penalty or 0) / np.sqrt(len(objective.queries))
        set_parameters(self.composer, minimise(objective, start, np.array(bounds), lasso))

    def _bounds(self, name: str, penalty: float | None) -> tuple[float, float]:
        if name in self.fixed:
            return self.fixed[name], self.fixed[name]
        if penalty is None:
            return 0, 0
        if name in self.signed:
            return -_LARGEST, _LARGEST
        return 0, _LARGEST


def _search_sample(lists: Lists) -> Lists:
    """Informative queries, always shuffled alike, so that a run's seed cannot decide whether λ is kept."""
    count = max(_SEARCH_QUERIES, _SEARCH_CELLS // lists.targets.shape[1])
    queries = np.random.default_rng(0).permutation(lists.informative())[:count]
    return lists.pooled(queries, max(_LEAST_POOL, _POOL_CELLS // len(queries)), seed=0)


def _cross_validated(solver: _Solver) -> _Choice:
    """λ = 0 unless the best held-out loss beats its own in a one-sided test: the best of several often wins by luck."""
    choices, first = [_Choice(), *map(_Choice, _PENALTIES)], solver.values
    sample = np.arange(len(solver.lists.targets))
    losses = np.zeros((len(choices), len(sample)))
    for fold in range(min(_FOLDS, len(sample))):
        held_out = solver.objective(sample[fold::_FOLDS])
        rest = solver.objective(np.setdiff1d(sample, held_out.queries))
        if not solver.composer.is_sum:  # whose loss may have several minima, so no fold starts where another ended
            set_parameters(solver.composer, first)
        for place, choice in enumerate(choices):
            solver.solve(rest, choice.penalty)
            losses[place, fold::_FOLDS] = held_out.losses(solver.values)

    best = int(losses.mean(1).argmin())
    gain = paired(losses[0], losses[best])
    if gain.mean > 1e-4 and gain.p / 2 < _SIGNIFICANCE:
        return choices[best]
    return _Choice(is_undecided=any(paired(losses[0], own).high > _NEGLIGIBLE for own in losses[1:]))
