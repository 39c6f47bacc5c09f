"""Learn a fusion's λ on dev, shrunk toward 0 as far as cross-validation says."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from priorlab.fit.lists import Lists
from priorlab.fit.trainer import quiet_trainer
from priorlab.fit.weight_module import LEAST_SCALE, Bounds, WeightModule
from priorlab.metrics.significance import paired
from priorlab.posterior.composer import Composer

_FOLDS = 5
_FEWEST_QUERIES = 3
_SIGNIFICANCE = 0.05
_PENALTIES = (3.0, 2.0, 1.0, 0.5, 0.1)  # over √queries: a λ must clear about this many standard errors
_SEARCH_CELLS, _SEARCH_QUERIES = 1_000_000, 1_000  # cross-validation samples the larger of the two


@dataclass(frozen=True)
class Fit:
    composer: Composer
    verdict: str  # why the learned λ are 0, if they all are


def learn_weights(
    lists: Lists, names: Sequence[str], fixed: Mapping[str, float], signed: Sequence[str], seed: int = 0
) -> Fit:
    """`lists` has the incoming score's column, then one for each name."""
    composer, queries = Composer(names, lists.spreads), lists.informative()
    composer.set_weights(fixed)
    is_free = [name not in fixed for name in names]
    if len(queries) < _FEWEST_QUERIES:
        reason = f"Only {len(queries)} dev queries have a relevant candidate, too few to learn from: λ stays 0."
        return Fit(composer, reason * any(is_free))
    held: Bounds = [(LEAST_SCALE, None), *((fixed.get(name, 0.0),) * 2 for name in names)]
    free = [
        held[0],
        *((None if n in signed else 0.0, None) if n not in fixed else b for n, b in zip(names, held[1:], strict=True)),
    ]
    penalty = _best_penalty(composer, lists, queries, held, free, seed) if any(is_free) else None
    module = WeightModule(composer, lists, free if penalty else held, (penalty or 0) / np.sqrt(len(queries)))
    with quiet_trainer(accelerator="cpu", devices=1, max_epochs=1) as trainer:
        trainer.fit(module, iter([torch.from_numpy(queries)]))
    learned = [weight for weight, free in zip(composer.weights.values(), is_free, strict=True) if free]
    does_no_good = bool(learned) and not any(learned)
    failure = "The other priors add nothing to the fixed ones" if fixed else "The priors do not beat the likelihood"
    return Fit(composer, f"{failure} in cross-validation on dev: λ is 0." * does_no_good)


def _best_penalty(
    composer: Composer, lists: Lists, queries: np.ndarray, held: Bounds, free: Bounds, seed: int
) -> float | None:
    """None unless its held-out loss beats that of λ = 0 in a one-sided test: the best of several often wins by luck."""
    sample = np.random.default_rng(seed).permutation(queries)[
        : max(_SEARCH_QUERIES, _SEARCH_CELLS // lists.gains.shape[1])
    ]
    losses = np.zeros((1 + len(_PENALTIES), len(sample)))
    trial = Composer.restore(composer.state())
    for fold in range(min(_FOLDS, len(sample))):
        held_out = sample[fold::_FOLDS]
        rest = np.setdiff1d(sample, held_out)
        for place, penalty in enumerate((0.0, *_PENALTIES)):
            module = WeightModule(trial, lists, free if penalty else held, penalty / np.sqrt(len(rest)))
            module.solve(rest)
            losses[place, fold::_FOLDS] = module.losses(held_out)
    best = int(losses.mean(1).argmin())
    gain = paired(losses[0], losses[best])
    return _PENALTIES[best - 1] if gain.mean > 1e-4 and gain.p / 2 < _SIGNIFICANCE else None
