from itertools import combinations, pairwise

import numpy as np
import polars as pl
import pytest

import priorlab
from priorlab import PriorlabError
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

    assert [demoted(time) for time in ("2019", "2020-06-01", "2021-06-01", np.inf)] == ["", "", "a", "ac"]


def demoted_of(corpus, **settings):
    prior, collection = Redundancy(**settings), priorlab.collection_from_frames(corpus)
    prior.bind(collection.evidence)
    rows = np.arange(len(corpus))
    return collection.corpus.ids.filter(prior.scores(rows, priorlab.Context.single().repeated(len(rows))) < 0).to_list()


@pytest.mark.parametrize("dates", [(None, None), ("2024-03-04", "2024-03-04"), ("2024-03-04", None)])
def test_copies_that_nothing_tells_apart_all_keep_their_standing(dates):
    text = " ".join(page())
    corpus = [{"id": "a", "text": f"{text} and more", "date": dates[0]}, {"id": "b", "text": text, "date": dates[1]}]
    assert demoted_of(corpus) == []


def test_what_is_preferred_wins_over_dates_and_all_else_is_demoted():
    text, files = " ".join(page()), {"a": "docs/cli/add.md", "b": "archive/add.md", "c": "archive/gone.md"}
    corpus = [
        {"id": "a", "text": text, "date": "2020-03-04", "file": files["a"]},
        {"id": "b", "text": text, "date": "2024-03-04", "file": files["b"]},
        {"id": "c", "text": " ".join(page()), "date": None, "file": files["c"]},
    ]
    assert demoted_of(corpus) == ["a"]
    assert demoted_of(corpus, prefer={"file": "docs/*"}) == ["b", "c"]
    assert demoted_of(corpus, prefer={"id": ["a", "c"]}) == ["b"]
    with pytest.raises(PriorlabError, match=r"no document's file matches 'doc/\*'.*docs/cli"):
        demoted_of(corpus, prefer={"file": "doc/*"})


def test_sections_of_one_page_and_short_ones_are_not_copies():
    words, heading = page(), " ".join(page()[:30])
    options = [
        {"id": f"{folder}/{name}", "file": folder, "title": f"install > {name}", "text": f"{name} {' '.join(words)}"}
        for folder in ("new", "old")
        for name in ("cpu", "os")
    ]
    plans = [{"id": name, "file": name, "title": heading, "text": f"{name} MB"} for name in ("5", "50")]
    prior = Redundancy()
    prior.bind(priorlab.collection_from_frames(options + plans).evidence)
    listed = pl.DataFrame(prior.audit_tables()[1].rows).group_by("cluster", maintain_order=True).agg("doc")
    assert listed["doc"].to_list() == [["new/cpu", "old/cpu"], ["new/os", "old/os"]]


def test_it_stops_before_demoting_most_of_a_corpus_and_audit_lists_every_cluster(tmp_path):
    texts = [" ".join(page()) for _ in range(30)]
    corpus = [{"id": f"{n}-{year}", "text": texts[n], "date": year} for n in range(30) for year in range(2020, 2024)]
    given = {"config": "redundancy", "data": priorlab.collection_from_frames(corpus), "out": tmp_path / "run"}
    template = [{"id": f"{year}", "text": texts[0], "date": year} for year in range(1950, 2020)]
    with pytest.raises(PriorlabError, match=r"would demote 69 of 70.*most_demoted 1"):
        priorlab.train(**given | {"data": priorlab.collection_from_frames(template)})
    priorlab.audit(priorlab.train(**given))
    listed = pl.read_csv(tmp_path / "run/audit/test/redundancy-clusters.csv")
    assert (len(listed), listed["cluster"].n_unique(), listed["demoted"].sum()) == (120, 30, 90)
