from itertools import combinations, pairwise

import numpy as np

import priorlab
from priorlab.data.read.dates import parse_moment
from priorlab.priors import Redundancy, near_copies
from tests.support import of_texts

RANDOM = np.random.default_rng(0)


def page():
    return [f"w{number}" for number in RANDOM.integers(5000, size=120)]


def thinned(words, share):
    return " ".join(word for word in words if RANDOM.random() >= share)


def test_clusters_agree_with_comparing_all_pairs():
    texts = [thinned(words, share) for words in (page() for _ in range(40)) for share in (0, 0.04, 0.5)] + ["", "!"]
    corpus = of_texts(texts).corpus
    clusters = near_copies.clusters_of(corpus, 0.6)
    pairs = [set(pairwise(text.split())) for text in corpus.texts(np.arange(len(corpus)))]
    joined = 0
    for first, second in combinations(range(len(corpus)), 2):
        jaccard = len(pairs[first] & pairs[second]) / max(1, len(pairs[first] | pairs[second]))
        if abs(jaccard - 0.6) > 0.1:
            assert (clusters[first] == clusters[second]) == (jaccard > 0.6)
            joined += jaccard > 0.6
    assert joined >= 38


def test_a_thousand_copies_are_not_compared_in_pairs():
    words = page()
    clusters = near_copies.clusters_of(of_texts([thinned(words, 0.03) for _ in range(1000)]).corpus, 0.6)
    assert len(set(clusters)) == 1
    assert len(near_copies._suspects(np.zeros(1000, np.uint64))[0]) < 2000


def test_the_newest_copy_that_a_query_can_see_keeps_its_standing():
    words = page()
    dates = {"a": "2020-01-15", "b": "2022-01-15", "c": "2021-01-15", "d": None}
    corpus = [{"id": doc, "text": thinned(words, 0.02), "date": date} for doc, date in dates.items()]
    prior = Redundancy()
    prior.bind(priorlab.collection_from_frames([*corpus, {"id": "e", "text": " ".join(page())}]).evidence)

    def demoted(time):
        scores = prior.scores(np.arange(5), priorlab.Context.single(parse_moment(time)).repeated(5))
        return "".join(doc for doc, score in zip("abcde", scores, strict=True) if score)

    assert [demoted(time) for time in ("2019", "2020-06-01", "2021-06-01", np.inf)] == ["", "d", "ad", "acd"]
