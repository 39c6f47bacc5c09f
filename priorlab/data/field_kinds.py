"""What each of a corpus's fields holds, judged from its values and its name."""

import re
from typing import Literal

import polars as pl

from priorlab.data.corpus import Corpus
from priorlab.data.read.checks import as_numbers, without_placeholders
from priorlab.data.read.layouts import LIST_SEPARATOR

Kind = Literal["number", "category", "date", "other"]  # the last is ids, free text, and a field that never varies
REPUTATION = ("source", "author")
_NAMES_A_THING = re.compile(r"(^|[\W_])(ids?|sku|isbn|ean|upc|gtin|asin|uuid|code|barcode|zip|postcode|user)$")
_DATE_LIKE = r"^(\d{4}[-/]\d\d[-/]\d\d|\d\d?[/.]\d\d?[/.]\d{4})"
_MOST_WORDS = 6  # in a category's name, on average
_SAMPLE = 50_000


def field_kinds(corpus: Corpus) -> dict[str, Kind]:
    return {name: _kind(name, corpus.field(name)) for name in corpus.field_names}


def unsearched_texts(corpus: Corpus, kinds: dict[str, Kind]) -> list[str]:
    """The fields that look more like the documents' text than what was taken for it."""
    usual = max(_MOST_WORDS, corpus.words.mean()) if len(corpus) else 0
    others = [name for name, kind in kinds.items() if kind == "other"]
    samples = {name: corpus.field(name).head(1000).str.count_matches(r"\S+") for name in others}
    return [name for name, words in samples.items() if words.sum() > usual * len(words)]


def _kind(name: str, cells: pl.Series) -> Kind:
    cells = without_placeholders(cells.drop_nulls()).drop_nulls()
    cells = cells.gather_every(max(1, len(cells) // _SAMPLE))
    values = cells.str.split(LIST_SEPARATOR).explode()
    if not len(cells):
        return "other"
    is_a_name = name in REPUTATION or _NAMES_A_THING.search(name)
    if not is_a_name and cells.n_unique() > 1 and as_numbers(cells).is_finite().fill_null(False).all():
        return "number"
    if cells.str.contains(_DATE_LIKE).all():
        return "date"
    is_short = values.str.count_matches(r"\S+").sum() <= _MOST_WORDS * len(values)
    is_shared = values.is_duplicated().sum() >= len(values) / 2
    return "category" if is_short and is_shared and values.n_unique() > 1 else "other"
