import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from priorlab.core.score_curve import CURVES, ScoreCurve


@pytest.mark.parametrize("name", CURVES)
@given(seed=st.integers(0, 2**32), power=st.integers(-200, 200))
def test_every_curve_rises_strictly_beyond_its_training_scores_too(name, seed, power):
    random = np.random.default_rng(seed)
    trained = np.exp(random.normal(size=random.integers(1, 500)).round(random.integers(4)))
    asked = np.unique(np.concatenate([trained, random.normal(size=50) * 10, [-9999, 1e9]]))
    values = ScoreCurve.fit(name, trained * 10.0**power)(np.append(-np.inf, asked * 10.0**power))
    assert values[0] == -np.inf and np.isfinite(values[1:]).all() and (np.diff(values) > 0).all()
