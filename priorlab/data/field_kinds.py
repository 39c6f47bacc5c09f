"""What each of a corpus's fields holds, judged from its values and its name."""

import re
from typing import Literal

import polars as pl

from priorlab.data.corpus import Corpus
from priorlab.data.read.checks import are_few, as_numbers, comma_hint, odd_cells, without_placeholders
from priorlab.data.read.layouts import LIST_SEPARATOR
from priorlab.data.words import count_words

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
    samples = {name: count_words(corpus.field(name).head(1000)) for name in others}
    return [name for name, words in samples.items() if words.sum() > usual * len(words)]


def nearly_numbers(cells: pl.Series) -> str:
    """Why a column is not one of numbers, where most of its cells are; else empty."""
    cells = without_placeholders(cells)
    odd = odd_cells(cells, as_numbers(cells))
    looks_so = cells.str.contains(r"^\D{0,4}\d[\d.,\s]*\D{0,4}$").sum() > cells.count() / 2
    if are_few(odd, cells) or not looks_so or odd.str.contains(r"^\p{L}+[-_]?\d+$").all():
        return ""
    return f"{len(odd):,} of its cells are not plainly numbers, such as '{odd[0][:40]}'{comma_hint(odd[0])}"


def why_unused(name: str, cells: pl.Series) -> str:
    """Why `--config fields` passes a column over; empty if it does not."""
    kind = _kind(name, cells)
    if kind in ("number", "category"):
        return ""
    if kind == "date":
        return "a date"
    if without_placeholders(cells).drop_nulls().n_unique() < 2:
        return "it never varies"
    return nearly_numbers(cells) or "ids or free text"


def _kind(name: str, cells: pl.Series) -> Kind:
    cells = without_placeholders(cells.drop_nulls()).drop_nulls()
    if not len(cells):
        return "other"
    sample = cells.gather_every(max(1, len(cells) // _SAMPLE))
    is_a_name = name in REPUTATION or _NAMES_A_THING.search(name)
    if not is_a_name and 2 * as_numbers(sample).count() > len(sample):
        numbers = as_numbers(cells)
        if are_few(odd_cells(cells, numbers), cells):
            return "number" if numbers.drop_nulls().n_unique() > 1 else "other"
    if sample.str.contains(_DATE_LIKE).all():
        return "date"
    values = sample.str.split(LIST_SEPARATOR).explode()
    is_short = values.str.count_matches(r"\S+").sum() <= _MOST_WORDS * len(values)
    is_shared = values.is_duplicated().sum() >= len(values) / 2
    return "category" if is_short and is_shared and values.n_unique() > 1 else "other"
