import numpy as np
import pytest

from priorlab.core.candidates import Candidates, order


@pytest.mark.parametrize("depth", [None, 1, 10, 200])
@pytest.mark.parametrize("levels", [1, 3, 50, 10**9])
def test_the_ordering_is_that_of_sorted(levels, depth):
    random = np.random.default_rng(levels)
    rows = np.array([random.permutation(2**31 - 1 - np.arange(120)) for _ in range(40)], np.int32)
    scores = random.integers(levels, size=rows.shape) - 1.0
    is_padding = random.random(rows.shape) < np.linspace(0, 1, len(rows))[:, None]
    rows[is_padding], scores[is_padding] = -1, -np.inf
    expected = [
        [row for _, row in sorted(zip(*own, strict=True), reverse=True)] for own in zip(scores, rows, strict=True)
    ]
    assert np.take_along_axis(rows, order(scores, rows, depth), 1).tolist() == [own[:depth] for own in expected]

    kept = Candidates(rows, scores).keep(rows % 3 == 0)
    assert [own[own >= 0].tolist() for own in kept.rows] == [[row for row in own if row % 3 == 0] for own in expected]
