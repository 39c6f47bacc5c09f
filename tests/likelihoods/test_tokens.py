import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import priorlab
from priorlab.data.queries import Queries
from priorlab.likelihoods import BM25
from priorlab.likelihoods.tokens import PATTERNS, prepared
from tests.support import ROOT, of_texts

TEXTS = [
    "東京都の天気予報",
    "北京是中国的首都",
    "दिल्ली भारत की राजधानी",
    "दिल की बात",
    "Die Straße",
    "ประเทศไทยสวยงาม",
    "猫が好き",
]


@pytest.mark.parametrize(
    ("query", "row"), [("天気", 0), ("中国", 1), ("दिल्ली", 2), ("STRASSE", 4), ("ไทย", 5), ("猫", 6)]
)
def test_bm25_finds_the_one_document(query, row):
    likelihood = BM25()
    likelihood.bind(of_texts(TEXTS))
    found = likelihood.retrieve(Queries.typed([query]), 10)
    assert found.rows[found.valid].tolist() == [row]


@given(st.text(st.characters(max_codepoint=127)))
def test_ascii_tokens_are_as_they_were_even_beside_other_text(text):
    old = re.findall(PATTERNS["v1"], text.lower())
    assert re.findall(PATTERNS["unicode"], prepared(f"{text}—", "unicode").lower()) == old


def test_a_released_run_keeps_its_tokenizer():
    assert priorlab.load(ROOT / "tests/fixtures/v1/run").model.posterior.likelihood.tokenizer == "v1"
