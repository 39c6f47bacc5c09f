"""The one fit of a fusion's λ, on dev. It needs no Lightning."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from priorlab.core.arrays import standard_deviation
from priorlab.core.score_profile import ScoreProfile
from priorlab.fit.batch import Batch
from priorlab.fit.guard import titles_cost_nothing, trial_of, vetoed
from priorlab.fit.labelled import Labelled
from priorlab.fit.lbfgs import flattened, minimise
from priorlab.fit.negative_sample import negative_sample_size
from priorlab.fit.objective import listwise_losses
from priorlab.metrics.measures import Measure
from priorlab.metrics.significance import Difference, paired
from priorlab.posterior.composer import LEAST_SCALE, Composer
from priorlab.posterior.fuse import FittedWeights

_LARGEST = 50.0  # of any coefficient: a separable dev set would drive it to infinity
_DEVIATION = 0.5  # of each λ, before any query is seen
_FOCUS = 0.5  # above the priors' own, since a few numbers can be fitted to the top ranks alone
_FOLDS, _FEWEST_QUERIES, _FEW_QUERIES = 5, 3, 100
_SIGNIFICANCE = 0.05  # one-sided
_ROUNDING, _NEGLIGIBLE = 1e-4, 0.01  # gains in loss
_LEAST_SAMPLE, _MOST_CANDIDATES = 300, 1_000_000  # of a list, and of all the queries that fit a few numbers
_MOST_GROWTH = 1.5


def fit_weights(
    composer: Composer,
    dev: Labelled,
    columns: Mapping[str, np.ndarray],
    fixed: Mapping[str, float],
    signed: Sequence[str],
    measure: Measure,
    guard: bool = True,
) -> FittedWeights:
    """A fitted copy of the composer. `columns` has the raw value of each of its terms, beside dev's candidates.

    Without the `guard`, λ is kept whether or not it beats the likelihood.
    """
    whole = Labelled(dev.request, dev.ranking.noting(**columns), dev.targets, dev.curve)
    counted = whole.counted()
    terms = [counted.fitting_scores(), *(counted.ranking.extras[name] for name in composer.names)]
    start = composer.with_weights(dict.fromkeys(composer.names, 0) | dict(fixed)).cpu()
    start.deviations, start.curve = deviations_of(terms, composer.names, counted), dev.curve
    # A group that is moved by hand, such as what is out of stock, is a rule and no belief about the labels.
    priors = dev.request.priors
    rules = [name for name in fixed if name in priors.names and priors[name].scale == "membership"]
    for place, name in enumerate(composer.names, 1):
        if name in rules:
            terms[place] = np.zeros(terms[place].shape)
    learned = [name for name in composer.names if name not in fixed]
    # A user's composer may look at a whole list, which no sample of it would stand for.
    batch = informative_batch(terms, start.deviations, counted, whole_lists=not composer.is_sum)
    fitted = _tested_fit(start, batch, learned, signed, guard)

    trial = trial_of(whole, fitted.composer, measure)
    if guard:
        fitted = vetoed(fitted, trial, learned)
    trial.warn_of_harm(fitted.composer, list(fixed))
    asked = whole if whole.targets.estimate else whole.with_labels_only()  # as the trial has them
    may_keep_titles = len(dev.targets.values.grades) > 0 and not rules  # which no title should undo
    keeps_titles = may_keep_titles and titles_cost_nothing(fitted.composer, trial, asked.request)
    return replace(fitted, incoming=ScoreProfile.of(dev.ranking), keeps_titles=keeps_titles)


def deviations_of(terms: list[np.ndarray], names: Sequence[str], dev: Labelled) -> list[float]:
    """A served prior may vary far more than the versions that scored dev, and λ must not magnify that."""
    priors, ranking = dev.request.priors, dev.ranking
    deviations = [standard_deviation(term, ranking.valid) for term in terms]
    for place, name in enumerate(names, 1):
        served = priors.in_sample(name, ranking.rows, dev.request.context)
        if served is not None and np.ptp(served[ranking.valid]) > 0:
            deviations[place] = max(deviations[place], standard_deviation(served, ranking.valid) / _MOST_GROWTH)
    return deviations


def informative_batch(
    terms: Sequence[np.ndarray], deviations: Sequence[float], labelled: Labelled, whole_lists: bool = False
) -> Batch:
    """Enough of the queries that have a relevant candidate, always drawn alike, so that no seed decides λ."""
    batch = Batch.of(terms, deviations, labelled.ranking.rows, labelled.targets)
    queries = np.random.default_rng(0).permutation(batch.informative())
    size = min(negative_sample_size(batch.valid.numpy(), queries, _LEAST_SAMPLE), labelled.ranking.depth)
    if whole_lists:
        size = labelled.ranking.depth
    return batch.with_sampled_negatives(queries[: _MOST_CANDIDATES // max(1, size)], size)


def solved(start: Composer, batch: Batch, learned: Sequence[str], signed: Sequence[str] = ()) -> Composer:
    """A copy with the best scale and the best `learned` λ. A composer's further parameters move with any λ."""
    composer = start.with_weights({})
    parameters = list(composer.parameters())
    bounds = [(LEAST_SCALE, _LARGEST)]
    for name, weight in composer.weights.items():
        if name not in learned:
            bounds.append((weight, weight))
        else:
            bounds.append((-_LARGEST if name in signed else 0, _LARGEST))
    has_priors = bool(learned) or any(composer.weights.values())
    for value in flattened(parameters)[len(bounds) :]:
        bounds.append((-_LARGEST, _LARGEST) if has_priors else (value, value))

    def objective() -> Tensor:
        penalty = composer.coefficients[1:].square().sum() / (2 * _DEVIATION**2)
        return _losses(composer, batch).mean() + penalty / batch.observations

    minimise(objective, parameters, bounds=np.array(bounds))
    return composer


@torch.no_grad()
def losses_of(composer: Composer, batch: Batch) -> np.ndarray:
    """Each query's."""
    return _losses(composer, batch).numpy()


def _losses(composer: Composer, batch: Batch) -> Tensor:
    """Plain cross-entropy also counts what rises far down a list, so it can tell from fewer queries."""
    is_plain = batch.weighs_exposure or batch.role_size <= _FEW_QUERIES
    return listwise_losses(composer.log_odds(batch.columns, batch.present), batch, 0 if is_plain else _FOCUS).double()


def _tested_fit(start: Composer, batch: Batch, learned: list[str], signed: Sequence[str], guard: bool) -> FittedWeights:
    """The learned λ stay 0 unless their held-out loss is significantly lower than that of λ = 0."""
    if len(batch) < _FEWEST_QUERIES:
        note = f"Only {len(batch)} dev queries have a relevant candidate and another, too few to learn from: λ stays 0."
        return FittedWeights(start, note=note if learned else "")

    without = solved(start, batch, [])
    if not learned:
        return _with_loss(without, batch)
    if not guard:
        note = "The test against harm is off, so λ may be fitted to chance."
        return _with_loss(solved(without, batch, learned, signed), batch, note)
    gain = _cross_validated_gain(without, batch, learned, signed)
    if gain.mean > _ROUNDING and gain.p / 2 < _SIGNIFICANCE:
        return _with_loss(solved(without, batch, learned, signed), batch)

    has_fixed = len(learned) < len(start.names)
    failure = "The other priors add nothing to the fixed ones" if has_fixed else "The priors do not beat the likelihood"
    reason = f"{len(batch):,} queries are too few to tell" if gain.high > _NEGLIGIBLE else "they look useless here"
    note = f"{failure} in cross-validation on dev: λ is 0, since {reason}."
    return _with_loss(without, batch, note)


def _with_loss(composer: Composer, batch: Batch, note: str = "") -> FittedWeights:
    return FittedWeights(composer, note=note, loss=float(losses_of(composer, batch).mean()))


def _cross_validated_gain(start: Composer, batch: Batch, learned: list[str], signed: Sequence[str]) -> Difference:
    """How much the learned λ lower each query's loss, when they are fitted on the other folds."""
    fold_of = np.arange(len(batch)) % _FOLDS
    before, after = np.zeros(len(batch)), np.zeros(len(batch))
    for fold in np.unique(fold_of):
        held_out, rest = batch.select(np.flatnonzero(fold_of == fold)), batch.select(np.flatnonzero(fold_of != fold))
        without = solved(start, rest, [])
        before[fold_of == fold] = losses_of(without, held_out)
        after[fold_of == fold] = losses_of(solved(without, rest, learned, signed), held_out)
    return paired(before, after)
