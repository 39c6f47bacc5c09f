"""Learn a fusion's λ on dev, shrunk toward 0 as far as cross-validation says."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from priorlab.fit.lists import Lists
from priorlab.fit.weights.lbfgs import minimise
from priorlab.fit.weights.listwise_objective import ListwiseObjective
from priorlab.metrics.significance import paired
from priorlab.posterior.composer import Composer
from priorlab.posterior.fuse import FittedFusion

LEAST_SCALE = 0.01
_LARGEST = 50.0  # of any coefficient: a separable dev set would drive it to infinity
_FOLDS = 5
_FEWEST_QUERIES = 3
_SIGNIFICANCE = 0.05
_PENALTIES = (3.0, 2.0, 1.0, 0.5, 0.1)  # over √queries: a λ must clear about this many standard errors
_SEARCH_CELLS, _SEARCH_QUERIES = 1_000_000, 1_000  # cross-validation samples the larger of the two
_POOL_CELLS, _LEAST_POOL = 200_000, 300  # and takes a pool of each list, of the larger of these sizes


def learn_weights(
    lists: Lists, names: Sequence[str], fixed: Mapping[str, float], signed: Sequence[str], seed: int = 0
) -> FittedFusion:
    """`lists` has the incoming score's column, then one for each name."""
    solver = _Solver(lists, names, fixed, signed)
    queries = lists.informative()
    free = [name for name in names if name not in fixed]
    verdict = ""
    if len(queries) < _FEWEST_QUERIES:
        if free:
            verdict = f"Only {len(queries)} dev queries have a relevant candidate, too few to learn from: λ stays 0."
        return FittedFusion(solver.composer, verdict=verdict)

    penalty = _best_penalty(_Solver(_search_sample(lists, seed), names, fixed, signed)) if free else None
    solver.solve(ListwiseObjective(lists, queries), penalty)
    if free and not any(solver.composer.weights[name] for name in free):
        failure = "The other priors add nothing to the fixed ones" if fixed else "The priors do not beat the likelihood"
        verdict = f"{failure} in cross-validation on dev: λ is 0."
    return FittedFusion(solver.composer, verdict=verdict)


def likelihood_losses(lists: Lists) -> np.ndarray:
    """Of each informative query under the first column alone, at its best scale."""
    solver, queries = _Solver(lists, [], {}, []), lists.informative()
    if not len(queries):
        return np.zeros(0)
    objective = ListwiseObjective(lists, queries)
    solver.solve(objective, None)
    return objective.losses(_coefficients(solver.composer))


def mean_loss(lists: Lists, composer: Composer) -> float:
    queries = lists.informative()
    return ListwiseObjective(lists, queries)(_coefficients(composer))[0] if len(queries) else 0.0


class _Solver:
    """The composer has a few numbers, so a second-order method solves the listwise loss over all queries at once."""

    def __init__(self, lists: Lists, names: Sequence[str], fixed: Mapping[str, float], signed: Sequence[str]) -> None:
        self.lists, self.fixed, self.signed = lists, fixed, signed
        self.composer = Composer(names, lists.spreads).with_weights(fixed)

    def solve(self, objective: ListwiseObjective, penalty: float | None) -> None:
        """From where the last call ended. With no penalty, every λ that is not fixed is held at 0."""
        bounds = [(LEAST_SCALE, _LARGEST), *(self._bounds(name, penalty) for name in self.composer.names)]
        lasso = np.full(len(bounds), (penalty or 0) / np.sqrt(len(objective.queries)))
        lasso[0] = 0
        best = minimise(objective, _coefficients(self.composer), np.array(bounds), lasso)
        self.composer.coefficients.data = torch.tensor(best)

    def _bounds(self, name: str, penalty: float | None) -> tuple[float, float]:
        if name in self.fixed:
            return self.fixed[name], self.fixed[name]
        if penalty is None:
            return 0, 0
        if name in self.signed:
            return -_LARGEST, _LARGEST
        return 0, _LARGEST


def _search_sample(lists: Lists, seed: int) -> Lists:
    """Informative queries, shuffled."""
    count = max(_SEARCH_QUERIES, _SEARCH_CELLS // lists.targets.shape[1])
    queries = np.random.default_rng(seed).permutation(lists.informative())[:count]
    return lists.pooled(queries, max(_LEAST_POOL, _POOL_CELLS // len(queries)), seed)


def _best_penalty(solver: _Solver) -> float | None:
    """None unless its held-out loss beats that of λ = 0 in a one-sided test: the best of several often wins by luck."""
    lists, penalties = solver.lists, (None, *_PENALTIES)
    sample = np.arange(len(lists.targets))
    losses = np.zeros((len(penalties), len(sample)))
    for fold in range(min(_FOLDS, len(sample))):
        held_out = ListwiseObjective(lists, sample[fold::_FOLDS])
        rest = ListwiseObjective(lists, np.setdiff1d(sample, held_out.queries))
        for place, penalty in enumerate(penalties):
            solver.solve(rest, penalty)
            losses[place, fold::_FOLDS] = held_out.losses(_coefficients(solver.composer))
    best = int(losses.mean(1).argmin())
    gain = paired(losses[0], losses[best])
    if gain.mean > 1e-4 and gain.p / 2 < _SIGNIFICANCE:
        return penalties[best]
    return None


def _coefficients(composer: Composer) -> np.ndarray:
    return composer.coefficients.detach().numpy()
