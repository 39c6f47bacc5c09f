"""Documents. Their text and fields stay on disk, and are read when asked for."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from priorlab.core.arrays import slices
from priorlab.core.component import suggestion
from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError, some
from priorlab.data.ids import BREAKS_A_LINE, positions_in, trec_spelling
from priorlab.data.passages import Passages
from priorlab.data.periods import last_moments
from priorlab.data.read.checks import are_few, as_numbers, comma_hint, odd_cells, without_placeholders
from priorlab.data.read.layouts import LIST_SEPARATOR, plain_name
from priorlab.storage.digest import digest, text_keys

FIELD = "field:"  # the prefix of users' columns, which keeps them apart from ours
_TEXT_COLUMNS = ("words", "text_key", "start", "size", "title_size")
_LONGEST_NAME = 200  # bytes
TEXT, DOCUMENTS = "text.bin", "documents.arrow"


@dataclass(frozen=True, eq=False)
class Corpus:
    """A document is known by its row. Rows follow the byte order of the ids."""

    table: pl.DataFrame  # id, key, date, period, words, text_key, position, start, size, title_size
    folder: Path  # the collection's
    field_names: list[str]
    has_older_counts: bool = False  # whether some of `words` were counted between spaces, as in earlier formats
    passages: Passages | None = None  # if some rows are passages of documents
    by_document: Passages | None = None  # the same, if the labels are of those documents

    @classmethod
    def of(cls, table: pl.DataFrame, folder: Path, has_older_counts: bool) -> "Corpus":
        if (folder / TEXT).stat().st_size != table["size"].cast(pl.Int64).sum():
            raise OSError(f"{TEXT} is cut short")
        fields = [name.removeprefix(FIELD) for name in pl.read_ipc_schema(folder / DOCUMENTS) if name.startswith(FIELD)]
        return cls(table.rechunk(), folder, fields, has_older_counts)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def ids(self) -> pl.Series:
        return self.table["id"]

    @cached_property
    def keys(self) -> np.ndarray:
        """A 64-bit key for each id, the same in any corpus."""
        return self.table["key"].to_numpy()

    @cached_property
    def document_keys(self) -> np.ndarray:
        """Those of the rows' documents."""
        return text_keys(self.passages.ids)[self.passages.numbers] if self.passages else self.keys

    @property
    def label_keys(self) -> np.ndarray:
        """Those of what the labels name: each row itself, or its document."""
        return self.document_keys if self.by_document else self.keys

    @cached_property
    def text_keys(self) -> np.ndarray:
        return self.table["text_key"].to_numpy()

    @cached_property
    def dates(self) -> np.ndarray:
        """Seconds since 1970; NaN where a document has no date. A day, a month or a year is given by its start."""
        return self.table["date"].to_numpy()

    @cached_property
    def date_precision(self) -> np.ndarray:
        """The length in seconds of each date's period; 0 for an exact moment."""
        return self.table["period"].fill_null(0).to_numpy()

    @cached_property
    def visible_from(self) -> np.ndarray:
        """A query sees a document if its time is greater than this. Undated documents are always seen."""
        return np.nan_to_num(last_moments(self.dates, self.date_precision), nan=-np.inf)

    @cached_property
    def words(self) -> np.ndarray:
        """The length of title and text; 0 where a document has neither."""
        return self.table["words"].to_numpy()

    @cached_property
    def file_order(self) -> np.ndarray:
        """The rows as the corpus file listed them."""
        return np.argsort(self.table["position"].to_numpy(), kind="stable").astype(np.int32)

    @cached_property
    def fingerprint(self) -> str:
        """Of all that a likelihood reads: ids, text and dates."""
        return digest(self.keys, self.text_keys, self.visible_from)

    def snippet(self, row: int) -> str:
        """The start of a document, on one line."""
        words = " ".join(self.texts(np.array([row]))[0][:400].split())
        return words if len(words) <= 90 else words[:89] + "…"

    def texts(self, rows: np.ndarray) -> list[str]:
        """Title and text of each row."""
        return read_texts(self.folder / TEXT, self.text_spans(rows))

    def titles(self, rows: np.ndarray) -> list[str]:
        """What each row's text opens with; "" where it has no title."""
        return read_texts(
            self.folder / TEXT, self.table.select("start", "title_size")[np.asarray(rows, np.int64)].rows()
        )

    @cached_property
    def name_sizes(self) -> np.ndarray:
        """A document's name is its title; or, without one, its whole text if that is as short as a title."""
        title, size = self.table["title_size"].to_numpy(), self.table["size"].to_numpy()
        return np.where((title == 0) & (size <= _LONGEST_NAME), size, title)

    def names(self, rows: np.ndarray) -> list[str]:
        starts = self.table["start"].to_numpy()[rows]
        return read_texts(self.folder / TEXT, list(zip(starts.tolist(), self.name_sizes[rows].tolist(), strict=True)))

    def text_spans(self, rows: np.ndarray) -> list[tuple[int, int]]:
        """Where each row's text starts in its file, and its size."""
        return self.table.select("start", "size")[np.asarray(rows, np.int64)].rows()

    def spans(self, count: int, length: int) -> tuple[np.ndarray, list[str]]:
        """Stretches of `length` words to stand in for queries, with their rows. They are the same every time."""
        random = np.random.default_rng(0)
        rows, spans = np.sort(random.choice(np.flatnonzero(self.words > 0), count)), []
        for text in self.texts(rows):
            words = text.split()
            start = random.integers(max(1, len(words) - length + 1))
            spans.append(" ".join(words[start : start + length]))
        return rows, spans

    def text_batches(self, size: int) -> Iterator[list[str]]:
        return (self.texts(np.arange(part.start, part.stop)) for part in slices(len(self), size))

    def require_text(self, needed_by: str) -> None:
        if not self.words.any():
            raise PriorlabError(
                f"{needed_by} needs the documents' text, and this corpus has none. Name its column with "
                "--columns.corpus.text, or use your ranker's scores with --likelihood RUN_FILE"
            )

    def require_field(self, name: str) -> None:
        if plain_name(name) not in self.field_names:
            raise PriorlabError(f"the corpus has no field '{name}'{suggestion(name, self.field_names)}")

    def field(self, name: str) -> pl.Series:
        """A user's column, as text."""
        self.require_field(name)
        cells = pl.read_ipc(self.folder / DOCUMENTS, columns=[FIELD + plain_name(name)]).to_series()
        if len(cells) < len(self):
            is_stored = pl.col("position") < len(cells)  # the others came from `including`
            cells = cells.gather(self.table.select(pl.when(is_stored).then(is_stored.cum_sum() - 1)).to_series())
        return cells.fill_null(cells.gather(_document_rows(self.passages))) if self.passages else cells

    def numbers(self, name: str, hint: str = "") -> np.ndarray:
        """A field as floats; NaN where it is empty, and in a few cells that are no number."""
        cells = without_placeholders(self.field(name))
        values = as_numbers(cells)
        odd = odd_cells(cells, values)
        if not are_few(odd, cells):
            doc = self.ids.filter((cells == odd[0]).fill_null(False))[0]
            raise PriorlabError(
                f"field '{name}' of document '{doc}' is '{odd[0][:80]}', not a finite number{comma_hint(odd[0])}{hint}"
            )
        if len(odd):
            notice(f"{len(odd):,} cells of {name} are not numbers, and count as missing: {some(odd.unique().sort())}")
        return values.to_numpy(writable=True)

    def categories(self, name: str) -> pl.DataFrame:
        """Columns row and value: one line for each value of a field, which may hold lists."""
        values = self.field(name).str.split(LIST_SEPARATOR).alias("value")
        return values.to_frame().with_row_index("row").explode("value").drop_nulls()

    def rows_of(self, ids: pl.Series) -> np.ndarray:
        """Each id's row, or -1. An id with white space is also known by its spelling in a TREC file."""
        rows = positions_in(self.ids, ids)
        unknown = np.flatnonzero(rows < 0)
        if len(unknown) and len(self.respelled):
            places = positions_in(self.respelled["id"], ids.gather(unknown))
            rows[unknown] = np.where(places >= 0, self.respelled["row"].to_numpy()[places], -1)
        return rows

    @property
    def passage_pattern(self) -> str | None:
        return self.passages.pattern if self.passages else None

    def document_rows_of(self, ids: pl.Series) -> np.ndarray:
        """The row that stands for each id's document, or -1. An id may be a document's or a passage's."""
        rows = self.rows_of(ids)
        if not self.passages:
            return rows
        leaders = self.passages.leaders_of(ids)
        return np.where(leaders >= 0, leaders, self.passages.lead(rows))

    def labelled_rows_of(self, ids: pl.Series) -> np.ndarray:
        return self.document_rows_of(ids) if self.by_document else self.rows_of(ids)

    def with_passages(self, passages: Passages, labels_name_documents: bool) -> "Corpus":
        """A passage takes from its document's own row whatever it lacks: text, date and fields."""
        of_documents = self.table[["date", "period", *_TEXT_COLUMNS]].select(pl.all().gather(_document_rows(passages)))
        lacks_date, lacks_text = pl.col("date").is_null(), pl.col("size") == 0
        table = self.table.with_columns(
            pl.when(lacks_text if name in _TEXT_COLUMNS else lacks_date)
            .then(of_documents[name].fill_null(self.table[name]))
            .otherwise(name)
            .alias(name)
            for name in of_documents.columns
        )
        return replace(self, table=table, passages=passages, by_document=passages if labels_name_documents else None)

    @cached_property
    def respelled(self) -> pl.DataFrame:
        """Columns id, as a TREC file spells it, and row: of the documents for which that differs."""
        spaced = self.ids.to_frame().with_row_index("row").filter(pl.col("id").str.contains(BREAKS_A_LINE))
        return spaced.with_columns(trec_spelling(spaced["id"]), pl.col("row").cast(pl.Int32)).sort("id")

    def including(self, ids: pl.Series) -> "Corpus":
        """This corpus, with an empty document for each id that it lacks."""
        new = ids.filter(pl.Series(self.rows_of(ids) < 0)).unique().sort()
        if not len(new):
            return self
        blank = pl.DataFrame({"id": new, "key": text_keys(new)}).with_columns(
            position=len(self) + pl.int_range(len(new)),
            text_key=int(text_keys([""])[0]),
            **dict.fromkeys(("words", "start", "size", "title_size"), 0),
        )
        blank = blank.cast({name: self.table.schema[name] for name in blank.columns})
        return replace(
            self, table=pl.concat([self.table, blank], how="diagonal").sort("id"), passages=None, by_document=None
        )


def _document_rows(passages: Passages) -> pl.Series:
    """For each row, its document's own; null if that has none."""
    return pl.Series(passages.own_rows[passages.numbers]).replace(-1, None)


def read_texts(path: Path, spans: list[tuple[int, int]]) -> list[str]:
    texts = []
    with path.open("rb") as file:
        for start, size in spans:
            file.seek(start)
            texts.append(file.read(size).decode())
    return texts
