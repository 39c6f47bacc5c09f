import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

import priorlab
from priorlab.core.query_terms import query_terms
from priorlab.data.queries import Queries
from priorlab.metrics.judgments import Judgments
from priorlab.priors import Intent
from tests.support import of_texts, topical

ASKED = ["red sofa", "red red chair", "blue sofa bed", "lamp"]
GRADES = np.array([[2, 1, 0, 0], [0, 1, 0, 0], [1, 0, 1, 0], [0, 0, 0, 3]], float)


def context_of(texts, is_training=False):
    queries = Queries.typed(texts)
    return priorlab.Context(queries.context.times, queries.context.users, queries.intents, is_training)


def taught(grades):
    prior = Intent(stemmer=None)
    prior.bind(of_texts(list("abcd")).evidence)
    query, rows = np.nonzero(grades)
    prior.memorise(context_of(ASKED), Judgments(len(ASKED), query, rows, grades[query, rows]))
    return prior


def scores(prior, text, is_training=False):
    return prior.scores(np.arange(4), context_of([text], is_training).repeated(4))


def test_it_is_the_formula_over_scikit_learns_tf_idf():
    vectorizer = TfidfVectorizer()
    past = vectorizer.fit_transform(ASKED).toarray()
    table = np.log1p(30 * past.T @ (GRADES / np.linalg.norm(GRADES, axis=1, keepdims=True)))
    for text in ("Sofa, RED!", "the blue lamp lamp", "unheard of"):
        expected = vectorizer.transform([text]).toarray()[0] @ table
        np.testing.assert_allclose(scores(taught(GRADES), text), expected, atol=1e-6)


@pytest.mark.parametrize("query", range(len(ASKED)))
def test_a_training_query_never_sees_its_own_labels(query):
    changed = GRADES.copy()
    changed[query] = [0, 5, 1, 2]
    own, other = (scores(taught(grades), ASKED[query], is_training=True) for grades in (GRADES, changed))
    np.testing.assert_allclose(own, other, atol=1e-6)
    assert not np.allclose(*(scores(taught(grades), ASKED[query]) for grades in (GRADES, changed)))


def test_words_in_any_script():
    assert query_terms("Straße, दिल्ली 東京都 x2") == ["strasse", "दिल्ली", "東京", "京都", "x2"]


def test_the_config_learns_what_each_word_wants_and_says_what_cannot_carry_it(train, tmp_path):
    collection, ranker = topical()
    run = train(collection, config="intent", likelihood=ranker, stages={"fuse": {"curve": "identity"}})
    means = run.evaluate().means
    assert means["posterior"]["nDCG@10"] > means["likelihood"]["nDCG@10"] + 0.2
    assert "depends on the query's words" in str(priorlab.audit(run))
    with pytest.raises(priorlab.PriorlabError, match="intent depends on the query's words"):
        priorlab.export(run, "parquet", out=tmp_path / "prior.parquet")


def test_no_other_prior_is_given_the_words():
    class Curious(priorlab.Prior):
        uses_time = True

        def features(self, rows, context):
            return np.full(len(rows), float(context.intents is not None))

    assert not scores(Curious(), "red sofa").any()


def test_whole_corpus_search_boosts_each_query_by_its_own_words(train):
    collection, _ = topical()
    run = train(collection, priors=["intent"]).adjusted(whole_corpus=True)
    together = run.search(["item topic1", "item topic2"], 3)
    assert together.filter(query=1)["doc"].equals(run.search("item topic2", 3)["doc"])
    assert together.group_by("doc").len().select(pl.max("len")).item() == 1
