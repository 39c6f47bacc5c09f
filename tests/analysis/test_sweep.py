from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from priorlab.analysis.sweep import Sweep
from priorlab.core.candidates import Candidates
from priorlab.metrics.judgments import Judgments
from priorlab.metrics.measures import Measure

metrics = st.sampled_from(["nDCG@3", "nDCG@10", "AP", "RR@5", "P(rel=2)@2", "Judged@4"]).map(Measure.parse)


def case(seed, depth, with_ties, measure):
    """A sweep, and a function that sorts every list afresh."""
    random = np.random.default_rng(seed)
    base, term = random.integers(-3, 4, (2, 4, depth)) * 1.0 if with_ties else random.normal(size=(2, 4, depth))
    valid = np.arange(depth) < np.array([[depth], [depth], [random.integers(depth)], [0]])
    rows = np.where(valid, random.permuted(np.tile(np.arange(depth), (4, 1)), axis=1), -1).astype(np.int32)
    judged = np.nonzero(random.random((4, depth)) < 0.5)
    judgments = Judgments(4, *judged, random.integers(-1, 4, len(judged[0])) * 1.0)
    ranking = Candidates(rows, np.where(valid, base, -np.inf))
    sweep = Sweep(ranking.scores, term, rows, judgments.grades_of(rows), judgments.best(measure), measure)
    return sweep, lambda weight: judgments.evaluate(ranking.rescored(base + weight * term, {}), measure)


@given(st.integers(0, 10**6), st.sampled_from([1, 7, 60, 200]), st.booleans(), metrics, st.integers(1, 33))
def test_a_sweep_equals_sorting_at_every_weight(seed, depth, with_ties, measure, points):
    (sweep, brute_force), weights = case(seed, depth, with_ties, measure), np.linspace(-2, 2, points)
    np.testing.assert_allclose(sweep.at(weights), [brute_force(weight) for weight in weights], atol=1e-12)


@given(st.integers(0, 10**6), st.integers(1, 12), st.booleans(), metrics)
def test_the_exact_curve_equals_brute_force_between_all_crossings(seed, depth, with_ties, measure):
    sweep, brute_force = case(seed, depth, with_ties, measure)
    crossings = [
        (s[a] - s[b]) / (u[b] - u[a])
        for s, u, rows in zip(sweep.base, sweep.term, sweep.rows, strict=True)
        for a, b in combinations(np.flatnonzero(rows >= 0), 2)
        if u[a] != u[b]
    ]
    edges = np.unique(np.clip([-1, 3, *crossings], -1, 3))
    middles, steps = (edges[1:] + edges[:-1]) / 2, sweep.exact(-1, 3)
    expected = [brute_force(weight).mean() for weight in middles]
    np.testing.assert_allclose(steps.values[np.searchsorted(steps.edges, middles) - 1], expected, atol=1e-9)
    weight, value = steps.optimum
    assert value == pytest.approx(max(expected))
    assert value == pytest.approx(brute_force(weight + 1e-9).mean())
