"""Queries, with the time and user of each."""

import unicodedata
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from priorlab.core.component import suggestion
from priorlab.core.context import Context
from priorlab.core.errors import PriorlabError
from priorlab.core.query_terms import query_terms
from priorlab.data.corpus import FIELD
from priorlab.data.ids import positions_in
from priorlab.data.read.layouts import plain_name
from priorlab.storage.digest import digest, text_keys

UNTIL = "asked until"  # the end of a query's period, or its last search in a log. No user's column has this name.
SCHEMA = pl.Schema({"id": pl.String, "text": pl.String, "time": pl.Float64, "user": pl.String, UNTIL: pl.Float64})


@dataclass(frozen=True, eq=False)
class Queries:
    """In the byte order of their ids, so that the order of an input file changes nothing."""

    table: pl.DataFrame  # `SCHEMA`, and the fields

    @classmethod
    def typed(cls, texts: list[str], time: float | None = None, user: str | None = None) -> "Queries":
        ids = [f"{number:09d}" for number in range(len(texts))]
        count = len(texts)
        times = [time] * count
        return cls(
            pl.DataFrame({"id": ids, "text": texts, "time": times, "user": [user] * count, UNTIL: times}, SCHEMA)
        )

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, positions: np.ndarray) -> "Queries":
        return Queries(self.table[np.sort(positions)])

    @property
    def ids(self) -> pl.Series:
        return self.table["id"]

    @cached_property
    def texts(self) -> list[str]:
        return self.table["text"].fill_null("").to_list()

    @cached_property
    def text_keys(self) -> np.ndarray:
        """The same for texts that differ only in case, spacing or closing punctuation; 0 for no text."""
        texts = [" ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip("?!. ") for text in self.texts]
        return np.where([bool(text) for text in texts], text_keys(texts), 0)

    def draws(self) -> np.ndarray:
        """A fixed number in [0, 1) for each, by which to divide them. Queries of one text get the same."""
        keys = np.where(self.text_keys != 0, self.text_keys, text_keys(self.ids))
        return keys % 2**20 / 2**20

    @cached_property
    def context(self) -> Context:
        return Context(self.table["time"].fill_null(np.inf).to_numpy(), self.table["user"].fill_null("").to_numpy())

    @cached_property
    def asked_until(self) -> np.ndarray:
        """The latest moment at which each may have been asked; +inf without a time."""
        return self.table[UNTIL].fill_null(np.inf).to_numpy()

    @cached_property
    def intents(self) -> np.ndarray:
        """As a `Context` holds them."""
        return np.array([" ".join(sorted(query_terms(text))) for text in self.texts], object)

    @property
    def fingerprint(self) -> str:
        return digest(self.ids.to_list(), self.texts, self.context.times)

    @property
    def field_names(self) -> list[str]:
        return [name.removeprefix(FIELD) for name in self.table.columns if name.startswith(FIELD)]

    def field(self, name: str) -> pl.Series:
        if plain_name(name) not in self.field_names:
            raise PriorlabError(f"the queries have no field '{name}'{suggestion(name, self.field_names)}")
        return self.table[FIELD + plain_name(name)]

    def positions_of(self, ids: pl.Series) -> np.ndarray:
        return positions_in(self.ids, ids)

    def ids_for(self, keys: pl.Series) -> pl.Series:
        """Of a file that may name queries by their text. A key that is neither a text nor an id stays as it is."""
        distinct = keys.unique().cast(pl.String).alias("key").to_frame().with_columns(text=pl.col("key"))
        named = self.table.select("id", "text").drop_nulls()
        exact = distinct.join(named.unique("text", keep="none"), "text")
        plain = plain_query(pl.col("text"))
        loose = distinct.with_columns(plain).join(named.with_columns(plain).unique("text", keep="none"), "text")
        found = pl.concat([exact, loose]).unique("key", keep="first")
        if len(found) <= distinct["key"].is_in(self.ids.implode()).sum():
            return keys
        return keys.cast(pl.String).replace(found["key"], found["id"]).cast(keys.dtype)

    def with_ids(self, ids: pl.Series) -> "Queries":
        """Exactly these queries. One that is unknown has no text, time or user."""
        wanted = ids.cast(pl.String).unique().alias("id").to_frame()
        return Queries(wanted.join(self.table, "id", how="left").sort("id"))

    def require_text(self, needed_by: str) -> None:
        if len(self) and not self.table["text"].count():
            raise PriorlabError(f"{needed_by} needs the queries' text; give --queries FILE or --columns.queries.text")


def plain_query(texts: pl.Expr) -> pl.Expr:
    """Spellings that differ only in case, white space or Unicode's form are one query."""
    return one_spelling(texts).str.to_lowercase()


def one_spelling(texts: pl.Expr) -> pl.Expr:
    """Texts that look the same are the same."""
    return texts.str.normalize("NFC").str.replace_all(r"\s+", " ").str.strip_chars()
