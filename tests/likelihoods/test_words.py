import shutil

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import priorlab
from priorlab.core.console import collect_notices
from priorlab.core.context import Context
from priorlab.core.exact_titles import title_key
from priorlab.data.queries import Queries
from priorlab.data.words import count_words
from priorlab.likelihoods import BM25
from priorlab.likelihoods.terms import Analyzer
from priorlab.priors import Length
from tests.support import ROOT, of_texts

ANSWERS = {
    "天気": "東京都の天気予報",
    "中国": "北京是中国的首都",
    "猫": "猫が好き",
    "ไทย": "ประเทศไทยสวยงาม",
    "दिल्ली": "दिल्ली भारत की राजधानी",
    "दिल": "दिल की बात",
    "दाल": "दाल की बात",
    "서울": "서울에서 만나요",
    "iphone": "iPhone을 샀다",
    "كتاب": "قرأت والكِتاب هنا",
    "בית": "והבית גדול",
    "சென்னை": "சென்னையில் மழை",
    "αθηνα": "Αθήνα",
    "STRASSE": "Die Straße",
    "creme brulee": "Crème brûlée",
    "istanbul": "İstanbul'da",
    "lodz": "Łódź",
    "hotel": "l'hôtel",
    "má": "má tôi",
    "mà": "mà tôi",
    "vitamin a": "Vitamin A",
    "vitamin c": "Vitamin C",
    "vitamin d": "Vitamin D",
    "R": "Statistics in R",
    "learn c#": "Learn C#",
    "learn c++": "Learn C++",
    "🍕": "Hot 🍕🔥",
    "disney": "Disney+",
    "cable 3.5": "Cable 3.5",
    "cable 5.3": "Cable 5.3",
}


@pytest.fixture(scope="module")
def bm25():
    likelihood = BM25()
    likelihood.bind(of_texts(list(ANSWERS.values())))
    return likelihood


@pytest.mark.parametrize("query", ANSWERS)
def test_bm25_puts_the_one_answer_first(bm25, query):
    found = bm25.retrieve(Queries.typed([query]), 2)
    assert bm25.corpus.texts(found.rows[0, :1]) == [ANSWERS[query]] and found.scores[0, 0] > found.scores[0, 1]


def test_a_query_that_cannot_be_searched_for_is_named(small_run):
    with collect_notices() as notices:
        assert not len(small_run.search("to be or not to be"))
    assert "only stopwords" in notices[0]


@given(st.lists(st.text(), min_size=1, max_size=4))
def test_a_texts_terms_do_not_depend_on_the_others(texts):
    def first_terms(found):
        return {found.terms[term]: count for term, count in enumerate(found.counts.toarray()[0]) if count}

    analyzer = Analyzer("english", ["the"])
    assert first_terms(analyzer.count(texts)) == first_terms(analyzer.count(texts[:1]))


def test_a_length_does_not_depend_on_spaces_between_chinese_words():
    texts = pl.Series(["北京 是 中国 的 首都", "北京是中国的首都", "it's 3.5 mm — no more", "?!", ""])
    assert count_words(texts).to_list() == [8, 8, 5, 1, 0]


@pytest.mark.parametrize("titles", [("दिल", "दाल"), ("เสื้อ", "เสือ"), ("C#", "C++"), ("C", "C#"), ("má", "mà")])
def test_titles_differ_by_a_mark_or_a_sign(titles):
    assert title_key(titles[0]) != title_key(titles[1])
    assert title_key(titles[0]) == title_key(f" {titles[0].upper()}! ")


@pytest.mark.parametrize("titles", [("İstanbul", "istanbul"), ("Işık", "ışık"), ("Don't Stop", "dont stop")])  # noqa: RUF001
def test_a_title_may_be_typed_in_lower_case_and_without_its_apostrophe(titles):
    assert title_key(titles[0]) == title_key(titles[1])


def test_a_released_run_keeps_its_words(tmp_path):
    assert priorlab.load(ROOT / "tests/fixtures/v1/run").model.posterior.likelihood.tokenizer == "v1"
    run = priorlab.load(shutil.copytree(ROOT / "tests/fixtures/v3/judged", tmp_path / "run"))
    assert run.model.posterior.likelihood.tokenizer == "unicode"
    collection, rows, context = of_texts(["word", "北京是中国的首都" * 3]), np.arange(2), Context.single().repeated(2)
    stored, new = run.priors["length"], Length()
    stored.bind(collection.evidence)
    new.bind(collection.evidence)
    new.prepare(rows, context)
    assert stored._words(rows).tolist() == [1, 1] and new._words(rows).tolist() == [1, 24]
