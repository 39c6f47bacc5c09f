from itertools import permutations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from priorlab import prp
from priorlab.core.candidates import order
from priorlab.metrics import calibration

probabilities = st.lists(st.integers(1, 99).map(lambda n: n / 100), min_size=1, max_size=5).map(np.array)
costs = st.floats(0.1, 10)


def test_the_worked_example():
    assert prp.expected_relevant([0.82, 0.61, 0.55, 0.30, 0.12]) == pytest.approx([0.82, 1.43, 1.98, 2.28, 2.40])
    length_biased = [0.55, 0.30, 0.61, 0.82, 0.12]
    assert prp.expected_relevant(length_biased) == pytest.approx([0.55, 0.85, 1.46, 2.28, 2.40])
    assert prp.envelope_gap(length_biased) == pytest.approx([0.27, 0.58, 0.52, 0, 0])


@given(probabilities, costs, costs)
def test_falling_probability_is_optimal_at_every_cutoff_for_any_costs(p, c_fp, c_fn):
    best, orders = -np.sort(-p), np.array(list(permutations(p)))
    for measure in (prp.expected_relevant, prp.expected_precision, prp.expected_recall):
        assert measure(best) == pytest.approx(measure(orders).max(0))
    assert prp.expected_cost(best, c_fp, c_fn) == pytest.approx(prp.expected_cost(orders, c_fp, c_fn).min(0))
    subsets = np.array(list(product([False, True], repeat=len(p))))
    returned = np.arange(len(p)) < prp.best_cutoff(best, c_fp, c_fn)
    cost, *others = np.where([returned, *subsets], c_fp * (1 - best), c_fn * best).sum(1)
    assert cost == pytest.approx(min(others))


@given(probabilities)
def test_probability_odds_and_log_odds_order_alike(p):
    ranks = order(np.stack([p, p / (1 - p), np.log(p / (1 - p))]), np.tile(np.arange(len(p)), (3, 1)))
    assert (ranks == ranks[0]).all()
    assert p[ranks[0]].tolist() == sorted(p, reverse=True)


@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 12)), min_size=1, max_size=8), st.integers(0, 40))
def test_the_budgeted_choice_equals_brute_force(items, budget):
    values, sizes = np.array(items).T
    chosen = prp.best_subset(values, sizes, budget)
    subsets = np.array(list(product([0, 1], repeat=len(items))))
    assert sizes[chosen].sum() <= budget
    assert values[chosen].sum() == pytest.approx((subsets @ values)[subsets @ sizes <= budget].max())


def test_calibration_figures():
    p, relevant = np.array([0.05, 0.05, 0.85, 0.85]), np.array([False, False, True, False])
    assert calibration.log_loss(p, relevant) == pytest.approx(metrics.log_loss(relevant, p))
    assert calibration.brier(p, relevant) == pytest.approx(metrics.brier_score_loss(relevant, p))
    assert calibration.expected_calibration_error(p, relevant) == pytest.approx((0.05 + 0.35) / 2)
