import bm25s
import numpy as np
import pytest
import Stemmer
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from priorlab.likelihoods import bm25, postings
from priorlab.likelihoods.base import Boost
from priorlab.likelihoods.bm25 import BM25
from tests.support import brute_force, listed, of_texts


def bound(collection, **settings):
    likelihood = BM25(**settings)
    likelihood.bind(collection)
    return likelihood


def test_scores_equal_bm25s(small, monkeypatch):
    monkeypatch.setattr(bm25, "_BATCH", 70)
    texts = small.corpus.texts(np.arange(len(small.corpus)))
    oracle = bm25s.BM25(k1=1.1, b=0.6, method="lucene")
    options = {"stemmer": Stemmer.Stemmer("english"), "show_progress": False, "return_ids": False}
    oracle.index(bm25s.tokenize(texts, **options), show_progress=False)
    expected = np.array([oracle.get_scores(query) for query in bm25s.tokenize(small.queries.texts, **options)])
    likelihood = bound(small, k1=1.1, b=0.6)
    found = likelihood.retrieve(small.queries, 50)
    np.testing.assert_allclose(found.scores, np.take_along_axis(expected, found.rows, 1), rtol=1e-5)
    np.testing.assert_array_equal(likelihood.score(small.queries, found.rows), found.scores)
    assert (small.corpus.dates[found.rows] < small.queries.context.times[:, None]).all()


@pytest.mark.parametrize(("scale", "expected"), [("terrier", 6.56), ("lucene", 2.07)])
def test_one_terms_score_on_each_scale(scale, expected):
    collection = of_texts(["rare word"] * 10 + ["other word"] * 990, ["rare"])
    assert bound(collection, scale=scale).retrieve(collection.queries, 1).scores[0, 0] == pytest.approx(
        expected, abs=0.005
    )


def test_empty_documents_stopword_queries_and_a_depth_past_the_corpus():
    collection = of_texts(["quick god", "quick fox", ""], ["quick", "the of", "unheard"])
    found = bound(collection).candidates(collection.queries, 10)
    assert found.rows.tolist() == [[1, 0], [-1, -1], [-1, -1]]
    assert found.scores[0, 0] == found.scores[0, 1] > 0
    assert bound(collection, match_all=True).retrieve(collection.queries, 10).valid.sum(1).tolist() == [3, 3, 3]


@given(st.integers(0, 10**6), st.sampled_from([30, 40_000]), st.integers(1, 40), st.booleans())
def test_whole_corpus_top_k_equals_brute_force(tmp_path_factory, seed, count, depth, match_all):
    """Small whole numbers make ties; the larger corpus spans several blocks."""
    random, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("postings")
    weights = random.integers(1, 4, (count, 5)) * (random.random((count, 5)) < min(0.3, 100 / count))
    postings.write_postings(
        folder, (sparse.csr_array(p.astype("f4")) for p in np.array_split(weights, 3)), lambda _, w: w
    )
    queries = random.integers(-1, 3, (3, 5))
    dates = random.integers(10, size=count) * 1.0
    times = np.array([0, 5, np.inf])
    boost = np.where(random.random(count) < 0.1, -np.inf, random.integers(-9, 3, count))
    matches = (match_all | ((queries != 0) @ (weights != 0).T)) & (dates < times[:, None])
    index = postings.Postings(folder, dates)
    for own in (Boost(boost), None):
        totals = np.where(matches, queries @ weights.T + (boost if own else 0), -np.inf)
        best = np.lexsort((-np.broadcast_to(np.arange(count), totals.shape), -totals))[:, :depth]
        expected = [sorted(rows[line[rows] > -np.inf]) for rows, line in zip(best, totals, strict=True)]
        assert listed(index.search(sparse.csr_array(queries), times, depth, own, match_all)) == expected


def test_candidates_are_cached_by_settings_and_content(monkeypatch):
    calls = []
    retrieve = BM25.retrieve

    def counted(*arguments):
        calls.append(arguments)
        return retrieve(*arguments)

    monkeypatch.setattr(BM25, "retrieve", counted)
    for text, k1 in (("cached once", 1), ("cached once", 1), ("cached once", 2), ("cached twice", 2)):
        collection = of_texts([text], ["cached"])
        assert listed(bound(collection, k1=k1).candidates(collection.queries, 5)) == brute_force(np.ones((1, 1)), 5)
    assert len(calls) == 3


@given(st.lists(st.floats(-1e30, 1e30) | st.just(-np.inf), min_size=1))
def test_a_ceiling_is_never_under_its_boost(values):
    levels, bounds = Boost(np.array(values)).ceilings
    assert (bounds[levels] >= values).all()
