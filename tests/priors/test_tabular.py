import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import priorlab
from priorlab import Context, PriorlabError
from priorlab.core.console import DETAIL
from priorlab.core.context import DAY
from priorlab.data.ingest.demo import HALF_LIFE_DAYS
from priorlab.priors.base import open_prior
from priorlab.priors.events import Events
from priorlab.priors.pagerank import pagerank
from tests.support import demo_frames, planted, ranking_of


class Recent(priorlab.Prior):
    """It reads the time without saying so."""

    def features(self, rows, context):
        return self.evidence.ages(rows, context.times)


class Popular(priorlab.Prior):
    """It counts links from the future."""

    def features(self, rows, context):
        return np.bincount(self.evidence.links["target"], minlength=len(self.corpus))[rows] * 1.0


@pytest.fixture(scope="module")
def rich():
    frames, random = demo_frames(), np.random.default_rng(0)
    frames["corpus"] = frames["corpus"].with_columns(stars=pl.Series(random.normal(size=400)))
    frames["queries"] = frames["queries"].with_columns(user=pl.lit("u1"))
    votes = frames["links"].select(doc="target", time="time", user="u" + (pl.int_range(pl.len()) % 9).cast(str))
    return priorlab.collection_from_frames(**frames, interactions=votes)


@pytest.mark.parametrize(
    "spec",
    [
        *("offset", "freshness", "trust", "length", "affinity"),
        *({"type": "field", "column": "stars", "kind": kind} for kind in ("number", "raw")),
        {"type": "field", "column": "source", "kind": "category"},
        {"type": "group", "popular_from": 3, "younger_than_days": 600},
    ],
    ids=str,
)
def test_built_in_priors_conform(rich, spec):
    priorlab.check_prior(spec, rich)  # raises if the prior breaks a rule


@pytest.mark.parametrize(("prior", "rule"), [(Recent(), "uses_time"), (Popular(), "from before")])
def test_conformance_catches_a_faulty_prior(prior, rule):
    with pytest.raises(PriorlabError, match=rule):
        priorlab.check_prior(prior)


class Sized(priorlab.Prior):
    def features(self, rows, context):
        return np.array([float(len(text)) for text in self.corpus.texts(rows)])


def test_training_refuses_only_a_users_prior_that_reads_the_future(train, small):
    assert train(small, priors={"mine": {"type": f"{__name__}:Sized"}}).priors
    with pytest.raises(priorlab.PriorlabError, match="'mine' breaks a rule"):
        train(small, priors={"mine": {"type": f"{__name__}:Popular"}})


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 9), st.integers(-2, 2)), min_size=1), st.integers(0, 10))
def test_event_sums_equal_brute_force(events, day):
    rows, days, values = np.array(events).T
    found = Events(4, rows, days * DAY, values, (2,)).before(np.arange(4), np.full(4, day * DAY), 0.0)
    for column, decay in enumerate((1, 0.5 ** ((day - days) / 2))):
        np.testing.assert_allclose(found[:, column], np.bincount(rows, values * decay * (days < day), 4), atol=1e-5)


def test_pagerank_solves_its_linear_system():
    source, target = np.random.default_rng(0).integers(20, size=(2, 60))
    flow = np.zeros((20, 20))
    np.add.at(flow, (target, source), 1 / np.bincount(source)[source])
    np.testing.assert_allclose(
        pagerank(20, source, target), np.linalg.solve(np.eye(20) - 0.85 * flow, np.ones(20)), rtol=1e-3
    )


def test_freshness_recovers_the_planted_half_life(demo_run):
    weight = demo_run.model.posterior.fusions["fuse"].composer.log_odds_per_unit("freshness")
    prior = demo_run.priors["freshness"]
    ages = prior.typical_ages.numpy()
    log_odds = weight * prior.at(ages)
    slope = np.polyfit(ages, log_odds, 1, w=np.exp(log_odds / 2))[0]  # where the odds lie
    assert -np.log(2) / slope / DAY == pytest.approx(HALF_LIFE_DAYS, rel=0.3)


@pytest.mark.parametrize(
    ("log_odds", "sentence"),
    [
        (lambda days: -1.0 * (days > 9.5), "Favours new documents: 2.7x the odds at 5 days as at 15 days."),
        (lambda days: days / 945, "Favours old documents: 2.7x the odds at 3 years as at 5 days."),
        (lambda days: -abs(days - 305) / 640, "Favours a middling age: 2.7x the odds at 305 days as at 3 years."),
        (lambda days: days / 1e5, "Hardly changes the odds of relevance."),
    ],
)
def test_a_curve_is_told_by_its_best_and_its_worst(log_odds, sentence):
    prior = open_prior("freshness")
    prior.typical_ages = torch.arange(5, 1000, 10) * DAY
    prior.at = lambda ages: log_odds(ages / DAY)
    assert prior.describe(1.0).replace("\N{MULTIPLICATION SIGN}", "x") == sentence


def test_freshness_can_favour_old_documents(train):
    frames, lines = planted({"age": 1.0})
    frames["corpus"] = frames["corpus"].select("id", date=(1.5e9 - pl.col("age") * 1e7).round())
    trained = train(priorlab.collection_from_frames(**frames), likelihood=lines, priors=["freshness"])
    assert trained.weights["freshness"] > 0.7 and "old documents" in str(trained.evaluate())


def test_an_offset_is_0_for_an_unseen_document(small_run):
    prior = priorlab.load_prior(small_run.folder / "priors/offset")
    prior.bind(priorlab.collection_from_frames([{"id": "a-stranger"}, {"id": "d1"}]).evidence)
    stranger, known = prior.scores(np.arange(2), Context.single().repeated(2))
    assert stranger == 0 != known


def test_a_reputation_shrinks_on_little_evidence(train):
    """Both sources win every list that they are in: one in 100 lists, the other in 1."""
    corpus = [{"id": f"w{n}", "source": "often" if n else "once"} for n in range(101)]
    corpus += [{"id": f"l{n}", "source": "loser"} for n in range(101)]
    lines = pl.DataFrame([{"qid": f"q{n}", "doc": f"{kind}{n}", "score": 0.0} for n in range(101) for kind in "wl"])
    qrels = [{"qid": f"q{n}", "doc": f"w{n}", "grade": 1, "split": "dev" if n > 80 else "train"} for n in range(101)]
    trained = train(
        priorlab.collection_from_frames(corpus, qrels=qrels),
        likelihood=lines,
        priors=["trust"],
        training={"epochs": 20, "patience": 20},
    )
    rows = trained.collection.corpus.rows_of(pl.Series(["w0", "w1"]))
    once, often = trained.priors["trust"].scores(rows, Context.single().repeated(2))
    assert 0 < once < often / 2


def test_stored_scores_have_a_named_policy_for_the_missing(train, small, tmp_path, caplog):
    (scores := tmp_path / "scores.csv").write_text("id,score\nd1,-2\nd2,-4\n")
    run = train(small, priors={"stored": {"path": scores}})
    scores.unlink()
    rows = small.corpus.rows_of(pl.Series(["d1", "d3"]))
    assert priorlab.load(run.folder).priors["stored"].scores(rows, Context.single().repeated(2)).tolist() == [-2, -3]
    caplog.set_level(DETAIL, "priorlab")
    rankings = ranking_of(run)
    assert rankings.keys() == set(small.judged("test")["query"])
    assert all(set(docs) - {"d1", "d2"} for docs in rankings.values())  # documents without a score stay ranked
    assert "have no stored score, and get the mean score" in caplog.text
    scores.write_text("id,score\nd1,-2\n")
    with pytest.raises(PriorlabError, match="has no score for"):
        train(small, priors={"stored": {"path": scores, "missing": "error"}})


def test_affinity_grows_with_history_and_is_0_for_a_stranger():
    events = [
        {"user": f"{side}{user}", "doc": f"{side}{doc}"} for side in "ab" for user in range(5) for doc in range(20)
    ]
    events += [{"user": "long", "doc": f"a{doc}"} for doc in range(15)] + [{"user": "short", "doc": "a0"}]
    collection = priorlab.collection_from_frames([{"id": d} for d in {e["doc"] for e in events}], interactions=events)
    prior = open_prior({"type": "affinity", "ranks": [2]})
    prior.bind(collection.evidence)
    prior.weights.data = torch.ones(1)
    rows = collection.corpus.rows_of(pl.Series(["a19", "b19"]))
    long, short, stranger = (prior.scores(rows, Context.single(user=u).repeated(2)) for u in ("long", "short", "new"))
    assert long[0] > short[0] > abs(long[1]) and not stranger.any()
