"""Whole-corpus search of timed queries, against every prior computed over the corpus for each query."""

import numpy as np
import polars as pl
import pytest
import torch

import priorlab
from priorlab.core.context import DAY, Context
from priorlab.priors import Freshness, Group, Redundancy, Trust
from priorlab.priors.prior_set import PriorSet
from tests.support import brute_force, listed

START, SPAN, DOCUMENTS = 1.5e9, 900 * DAY, 1500


class Upended(Freshness):
    def forward(self, *features):
        return -super().forward(*features)


@pytest.fixture(scope="module")
def timed():
    random = np.random.default_rng(0)

    def moments(count):
        return pl.from_epoch(pl.Series(random.uniform(START, START + SPAN, count).astype(int))).dt.to_string("%FT%TZ")

    def texts(count, words):
        return [" ".join(f"w{word}" for word in random.integers(25, size=words)) for _ in range(count)]

    def documents(count):
        return (random.zipf(1.2, count) % DOCUMENTS).astype(str)

    corpus = {"id": np.arange(DOCUMENTS), "text": texts(DOCUMENTS - 100, 8) + texts(20, 8) * 5}
    return priorlab.collection_from_frames(
        pl.DataFrame(corpus | {"date": moments(DOCUMENTS), "source": random.integers(5, size=DOCUMENTS)}),
        pl.DataFrame({"id": np.arange(120), "text": texts(120, 3), "time": moments(120)}),
        pl.DataFrame({"qid": np.arange(120), "doc": documents(120), "grade": 1, "split": ["train", "dev"] * 60}),
        links=pl.DataFrame({"source": documents(900), "target": documents(900), "time": moments(900)}),
        interactions=pl.DataFrame({"doc": documents(3000), "value": random.normal(size=3000), "time": moments(3000)}),
    )


def with_random_weights(prior, collection):
    priors = PriorSet.bound({"it": prior}, collection.evidence)
    prior.prepare(np.arange(DOCUMENTS), Context.single(START + SPAN).repeated(DOCUMENTS))
    torch.manual_seed(0)
    for parameter in prior.parameters():
        parameter.data.normal_()
    return priors


@pytest.mark.parametrize("factor", [2.0, -0.5])
@pytest.mark.parametrize("make", [Freshness, Trust, Redundancy, lambda: Group(younger_than_days=99, popular_from=1)])
def test_no_score_in_a_window_passes_its_ceiling(timed, make, factor):
    priors = with_random_weights(make(), timed)
    for first, last in [(0, 1), (0.3, 0.32), (0.5, 0.75)]:
        times = START + SPAN * np.linspace(first, last, 60)
        highest = np.max([factor * priors.corpus_scores("it", Context.single(time)) for time in times], 0)
        slack = priors.ceiling("it", factor, times[0], times[-1]) - highest
        assert slack.min() >= 0
        assert np.median(slack) < 1e-3 + 0.1 * np.abs(highest).max()


def test_a_subclass_does_not_inherit_its_parents_bounds(timed):
    assert with_random_weights(Upended(), timed).ceiling("it", 1, START, START + SPAN) is None


@pytest.mark.parametrize("depth", [1, 10, 400])
def test_the_top_equals_brute_force_with_few_passes_over_the_corpus(timed, train, monkeypatch, depth):
    stages = {"retrieve": {"whole_corpus": True}, "fuse": {"weights": {"freshness": 3, "trust": 2, "length": 1}}}
    model = train(timed, priors=["freshness", "trust", "length"], stages=stages).model
    pipeline, context = model.posterior, timed.queries.context
    matches = pipeline.likelihood.retrieve(timed.queries, DOCUMENTS)
    totals = np.full(matches.rows.shape, -np.inf)
    for query, time in enumerate(context.times):
        rows = matches.rows[query, matches.valid[query]]
        boosts = pipeline.composed_prior(Context.single(time), model.priors)
        totals[query, rows] = matches.scores[query, : len(rows)] + boosts[rows]

    passes, retrieve = [], pipeline.likelihood.retrieve
    monkeypatch.setattr(pipeline.likelihood, "retrieve", lambda *given: passes.append(1) or retrieve(*given))
    assert listed(pipeline.rank(model.request(timed.queries), depth)) == brute_force(totals, depth)
    assert len(passes) < len(timed.queries) / 2
