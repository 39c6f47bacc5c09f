"""A gain in clicks has one estimator, and an interval that holds the truth for users of another form."""

from dataclasses import replace

import numpy as np
import pytest

import priorlab
from benchmarks.shop import Shop
from benchmarks.weekly import BROWSERS, weeks_of
from priorlab.evaluate.decision import decide
from priorlab.metrics.comparison import Comparison
from priorlab.settings.criteria import Criteria

SHOP = Shop(0, products=300, queries=200, searches=6000, **BROWSERS["the same, and stop when satisfied"])


@pytest.fixture(scope="module")
def week(tmp_path_factory):
    run, reranker = next(weeks_of(SHOP, 1, tmp_path_factory.mktemp("shop")))
    priorlab.core.console.log.disabled = False
    return run, reranker, run.evaluate()


def test_the_interval_holds_the_truth_and_finds_the_gain(week):
    _, reranker, results = week
    gain = results.comparison.gain
    assert 0 < gain.low <= SHOP.clicks(1, reranker) - SHOP.clicks(1) <= gain.high
    assert "live test" in results.verdict and f"{gain.low:+.4f} and {gain.high:+.4f}" in results.verdict


def test_every_figure_has_one_estimator(week):
    run, _, results = week
    gain, by_name = results.comparison.gain.mean, {group.name: group for group in results.groups}
    assert results.served.tables[0].rows[-1]["gain"] == pytest.approx(gain)
    assert next(iter(priorlab.compare(runs=[run]).differences.values()))["expected clicks"].mean == pytest.approx(gain)
    frequent, rare = by_name["frequent queries"], by_name["rare queries"]
    share = np.sort(results.comparison.weights)[-frequent.count :].sum() / len(results.queries)
    assert share * frequent.change.mean + (1 - share) * rare.change.mean == pytest.approx(gain)
    assert results.per_query()["expected clicks"].mean() < 2 and results.per_query()["expected clicks"].max() < 10


@pytest.mark.parametrize(
    ("shift", "favours_newer", "passes", "said"),
    [
        (0.0, False, False, "too few queries to tell"),
        (0.0, True, True, "times as many, or a live test, would settle it"),
        (-0.03, True, False, "too few queries to tell"),
        (-0.2, True, False, "is worse"),
    ],
)
def test_a_decision_tells_worse_from_too_few(small_run, shift, favours_newer, passes, said):
    results = small_run.evaluate()
    noise = np.resize([0.2, -0.2], len(results.queries))
    values = {"old": {"nDCG@10": np.zeros(len(noise))}, "new": {"nDCG@10": noise - noise.mean() + shift}}
    results = replace(results, comparison=Comparison(results.comparison.query_ids, values), groups=[])
    decision = decide(results, Criteria(), "the old run", favours_newer)
    assert decision.passes == passes and said in decision.verdict
