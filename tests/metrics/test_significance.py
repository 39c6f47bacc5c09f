import numpy as np
import pytest
from scipy import stats

from priorlab.metrics.significance import adjust, equivalence, paired


@pytest.mark.parametrize("count", [10, 60])
def test_paired_tests_equal_scipys(count):
    random = np.random.default_rng(count)
    baseline = random.random(count)
    system = baseline + random.normal(0.03, 0.1, count)
    oracle, found = stats.ttest_rel(system, baseline), paired(system, baseline)
    assert (found.p, found.low, found.high) == pytest.approx((oracle.pvalue, *oracle.confidence_interval()))
    assert (found.wins, found.losses) == ((system > baseline).sum(), (system < baseline).sum())
    flips = stats.permutation_test((system - baseline,), np.mean, permutation_type="samples", rng=0)
    assert paired(system, baseline, "randomisation").p == pytest.approx(flips.pvalue, abs=0.02)
    sides = [
        stats.ttest_1samp(system - baseline, m, alternative=a).pvalue for m, a in ((-0.05, "greater"), (0.05, "less"))
    ]
    assert equivalence(system, baseline, 0.05) == pytest.approx(max(sides))


def test_equal_systems_tie():
    found = paired(np.ones(5), np.ones(5))
    assert (found.p, found.ties) == (1, 5)


def test_corrections():
    assert adjust([0.04, 0.01, 0.03, 0.5], "holm") == pytest.approx([0.09, 0.04, 0.09, 0.5])
    assert adjust([0.04, 0.01, 0.03, 0.5], "bonferroni") == pytest.approx([0.16, 0.04, 0.12, 1])


def test_by_user_one_prolific_user_is_one_observation():
    gains, users = np.array([0.1] * 50 + [-0.1, 0.0]), np.array(["a"] * 50 + ["b", "c"])
    assert paired(gains, 0 * gains).p < 0.001
    assert paired(gains, 0 * gains, groups=users).p == pytest.approx(1)
