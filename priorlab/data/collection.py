"""A corpus with its queries, judgments, links and interactions."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
from pydantic import TypeAdapter

from priorlab.core.arrays import by_chunks
from priorlab.core.console import notice
from priorlab.core.context import iso
from priorlab.core.errors import PriorlabError, SettingError
from priorlab.core.outliers import latest_date
from priorlab.data.corpus import FIELD, Corpus
from priorlab.data.ids import RANKED_IDS, respelled_as
from priorlab.data.ingest.logs import click_log
from priorlab.data.ingest.logs.span import LogSpan
from priorlab.data.passages import PARENT, Parents, Passages, find_pattern, names_documents, parents_of
from priorlab.data.periods import last_moments
from priorlab.data.queries import UNTIL, Queries
from priorlab.storage.manifest import read_manifest
from priorlab.storage.migrations import logged_span, migrated_tables, stored_tables

TABLES = ("documents", "queries", "qrels", "links", "interactions", "clicks", "listed")
LISTED_SCHEMA = pl.Schema({"query": pl.String, "doc": pl.String})


_MOST_ANNOUNCED = 0.25  # of the dated documents


@dataclass(frozen=True)
class Clock:
    """What tells the present, beside the dates."""

    last_search: float | None = None
    read_at: float = np.inf  # when the files were read, after which nothing can have happened
    counts_every_date: bool = False  # even an announced one, where no search has a time
    trusts_every_date: bool = False  # even a placeholder, far after all the others


@dataclass(frozen=True, eq=False)
class SideData:
    """All that a prior may read: no query and no judgment."""

    corpus: Corpus
    link_table: pl.DataFrame
    interaction_table: pl.DataFrame
    clock: Clock = Clock()

    @cached_property
    def links(self) -> pl.DataFrame:
        """Columns source and target (rows; -1 for a source outside the corpus) and time.

        Here and in `interactions`, a request may see a row only if its own time is greater than the row's.
        """
        return self._by_row(self.link_table, self._links_by_document, "source", "target").filter(pl.col("target") >= 0)

    @cached_property
    def interactions(self) -> pl.DataFrame:
        """Columns doc (a row), value, user and time."""
        return self._by_row(self.interaction_table, self._interactions_by_document, "doc").filter(pl.col("doc") >= 0)

    def link_rows(self, rows: np.ndarray) -> np.ndarray:
        """Where `links` has the links of these rows. A document's are all at one row, and count for each passage."""
        return self._links_by_document.lead(rows) if self._links_by_document else rows

    def interaction_rows(self, rows: np.ndarray) -> np.ndarray:
        """The same, for `interactions`."""
        return self._interactions_by_document.lead(rows) if self._interactions_by_document else rows

    @cached_property
    def _links_by_document(self) -> Passages | None:
        return self._if_named(self.link_table["target"])

    @cached_property
    def _interactions_by_document(self) -> Passages | None:
        return self._if_named(self.interaction_table["doc"])

    def _if_named(self, ids: pl.Series) -> Passages | None:
        """The corpus's passages, if any of these ids is a document that has some."""
        passages = self.corpus.passages
        if passages is None:
            return None
        is_cut = (passages.own_rows < 0) | (np.bincount(passages.numbers) > 1)
        return passages if ids.is_in(passages.ids.filter(is_cut).implode()).any() else None

    @cached_property
    def now(self) -> float:
        """The moment that a request without a time stands at: just after the latest search, link or interaction.

        A document's date may only be announced. It counts where nothing has a time, or so many documents are later
        that those times must be stale.
        """
        if self.clock.counts_every_date and self.clock.last_search is None:
            return self._last_date + 1
        times = pl.concat([self.link_table["time"], self.interaction_table["time"]]).drop_nulls().to_numpy()
        happened = max(latest_date(times), self.clock.last_search or -np.inf)
        dates = self.corpus.table["date"].drop_nulls().to_numpy()
        if np.count_nonzero(dates > happened) > _MOST_ANNOUNCED * len(dates):
            happened = max(happened, latest_date(dates[dates <= self.clock.read_at]))
        return happened + 1

    @cached_property
    def _last_date(self) -> float:
        """Of any kind, but for a wild one."""
        columns = (self.corpus.table["date"], self.link_table["time"], self.interaction_table["time"])
        dates = pl.concat(columns).drop_nulls().to_numpy()
        return float(dates.max(initial=-np.inf)) if self.clock.trusts_every_date else latest_date(dates)

    def stated(self, time: float) -> str | None:
        """The moment that a request of this time stands at, in ISO form, if the data has any date."""
        moment = time if np.isfinite(time) else self.now
        return iso(moment) if np.isfinite(moment) else None

    def ages(self, rows: np.ndarray, times: np.ndarray) -> np.ndarray:
        """In seconds; NaN without a date. A document from after the time counts as just published."""
        return (np.where(np.isinf(times), self.now, times) - self.corpus.dates[rows]).clip(0)

    def is_later(self, rows: np.ndarray, until: np.ndarray) -> np.ndarray:
        """Which of [queries, depth] rows are certainly later than their query. A wild date proves nothing."""
        dates = self.corpus.dates
        known = np.append(
            np.where(dates <= self._last_date, dates, -np.inf), -np.inf
        )  # padding lands on the last entry
        return by_chunks(rows.shape, lambda chunk: known[rows[chunk]] > until[chunk, None])

    @property
    def event_kinds(self) -> list[str]:
        """Those of links and interactions that it has."""
        tables = {"links": self.link_table, "interactions": self.interaction_table}
        return [name for name, table in tables.items() if len(table)]

    def history(self, user: str, time: float, liked: bool = False) -> np.ndarray:
        """The rows that a user touched before a time; with `liked`, only those given a positive value."""
        spans, rows, times, values = self._by_user
        span = spans.get(user, slice(0))
        floor = 0 if liked else -np.inf
        return np.unique(rows[span][(times[span] < time) & (values[span] > floor)])

    @cached_property
    def _by_user(self) -> tuple[dict[str, slice], np.ndarray, np.ndarray, np.ndarray]:
        """Each user's span of the interactions' rows, times and values."""
        table = self.interactions.drop_nulls("user").sort("user")
        users = table["user"].rle().struct.unnest().with_columns(end=pl.col("len").cum_sum())
        spans = {user: slice(end - count, end) for count, user, end in users.iter_rows()}
        return spans, table["doc"].to_numpy(), table["time"].to_numpy(), table["value"].to_numpy()

    def _by_row(self, table: pl.DataFrame, by_document: Passages | None, *columns: str) -> pl.DataFrame:
        # An undated event is later than every time but +inf, so only requests without a time see it.
        times = last_moments(table["time"].to_numpy(), table["period"].fill_null(0).to_numpy())
        time = pl.Series("time", np.nan_to_num(times, nan=np.finfo(float).max))
        rows_of = self.corpus.document_rows_of if by_document else self.corpus.rows_of
        rows = [pl.Series(name, rows_of(table[name])) for name in columns]
        return table.with_columns(time, *rows).drop("period")


@dataclass(frozen=True, eq=False)
class Collection:
    """Made by `load_collection` or `collection_from_frames`."""

    folder: Path
    fingerprint: str
    evidence: SideData
    queries: Queries
    qrels: pl.DataFrame  # split, query, doc, grade
    clicks: pl.DataFrame  # `click_log.SCHEMA`
    log: LogSpan
    listed: pl.DataFrame  # query, doc: the only candidates of these queries
    lists: dict[str, str]  # the separator of each field that held lists as text
    parents: Parents = "ids"
    labelled_before: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.String))  # by a run, if this has none

    @classmethod
    def open(cls, folder: Path) -> "Collection":
        manifest = read_manifest(folder, "collection")
        try:
            tables = {name: _read(folder, name) for name in stored_tables(manifest["version"], TABLES)}
            migrated_tables(folder, manifest["version"], tables, {"clicks": click_log.SCHEMA, "listed": LISTED_SCHEMA})
            corpus, clicks = Corpus.of(tables["documents"], folder, manifest["has_older_counts"]), tables["clicks"]
        except (OSError, KeyError, pl.exceptions.PolarsError) as error:
            raise PriorlabError(f"{folder} is damaged: {error}") from None
        searches = tables["queries"].select(pl.coalesce(UNTIL, "time")).to_series().drop_nulls().to_numpy()
        clock = Clock(latest_date(searches) if len(searches) else None, **manifest["clock"])
        evidence = SideData(corpus, tables["links"], tables["interactions"], clock)
        log = TypeAdapter(LogSpan).validate_python(manifest["log"] or logged_span(tables))
        labelled = Queries(tables["queries"]), tables["qrels"], clicks, log, tables["listed"]
        return cls(
            folder, manifest["fingerprint"], evidence, *labelled, manifest["lists"], manifest["parents"]
        ).with_passages()

    @property
    def corpus(self) -> Corpus:
        return self.evidence.corpus

    @property
    def splits(self) -> list[str]:
        return self.qrels["split"].unique().sort().to_list()

    def judged(self, split: str) -> pl.DataFrame:
        """Columns query, doc and grade."""
        if split.lower() not in self.splits:
            raise SettingError((), f"no split '{split}'; the collection has: {', '.join(self.splits) or 'none'}")
        return self.qrels.filter(pl.col("split") == split.lower()).drop("split")

    def held_out_clicks(self) -> pl.Series:
        """Which of `clicks` are kept for evaluation: the latest, or in a log without times a fifth of the queries'."""
        if self.clicks["is_later"].any():
            return self.clicks["is_later"]
        logged = self.queries.with_ids(self.clicks["query"])
        return self.clicks["query"].is_in(logged.ids.filter(logged.draws() < click_log.LATER_SHARE).implode())

    @property
    def labelled(self) -> pl.Series:
        """The ids that the labels name, with repeats."""
        ids = pl.concat([self.qrels["doc"], self.clicks["doc"]])
        return ids if len(ids) else self.labelled_before

    def including(self, ids: pl.Series, quietly: bool = False) -> "Collection":
        """With a row for each id that the corpus lacks. It is empty, unless it is a passage of a known document."""
        ids = respelled_as(ids, self.corpus.ids, RANKED_IDS)
        corpus = self.corpus.including(ids)
        if corpus is self.corpus and (corpus.passages or not len(ids)):
            return self
        widened = self if corpus is self.corpus else replace(self, evidence=replace(self.evidence, corpus=corpus))
        if not len(self.corpus):  # so these ids are the first that the labels meet
            qrels = self.qrels.with_columns(respelled_as(self.qrels["doc"], corpus.ids, "the judged documents' ids"))
            clicks = self.clicks.with_columns(respelled_as(self.clicks["doc"], corpus.ids, "the logged documents' ids"))
            widened = replace(widened, qrels=qrels, clicks=clicks)
        pattern = self.corpus.passage_pattern or find_pattern(ids, [*widened._named, self.corpus.ids])
        widened = widened.with_passages(pattern)
        if len(self.corpus) and not quietly and (unknown := len(widened.unknown_to(self.corpus))):
            notice(
                f"{unknown:,} candidates are not in the corpus, so priors see no text, date "
                "or field of theirs; give a corpus that has them with --corpus or --data"
            )
        return widened

    def unknown_to(self, other: Corpus) -> pl.Series:
        """The ids that another corpus has no row for, and none for their documents."""
        is_unknown = other.rows_of(self.corpus.ids) < 0
        if passages := self.corpus.passages:
            is_unknown &= (other.rows_of(passages.ids) < 0)[passages.numbers]
        return self.corpus.ids.filter(is_unknown)

    def with_passages(self, pattern: str | None = None) -> "Collection":
        """Knowing which rows are passages: by their column, or by ids whose documents the labels or events name."""
        corpus = self.corpus
        if self.parents == "column" and PARENT in corpus.field_names:
            pattern, parents = None, corpus.field(PARENT)
        else:
            pattern = pattern or corpus.passage_pattern or find_pattern(corpus.ids, self._named)
            if not pattern or self.parents == "none":
                return self
            parents = parents_of(corpus.ids, pattern)
        passages = Passages.of(corpus.ids, parents, pattern)
        corpus = corpus.with_passages(passages, names_documents(self.labelled, corpus.ids, parents))
        return replace(self, evidence=replace(self.evidence, corpus=corpus))

    @property
    def _named(self) -> list[pl.Series]:
        return [self.labelled, self.evidence.link_table["target"], self.evidence.interaction_table["doc"]]

    def announce(self) -> None:
        """Repeat what was noticed when the files were read."""
        for message in read_manifest(self.folder, "collection")["notices"]:
            notice(message)


def _read(folder: Path, name: str) -> pl.DataFrame:
    """The documents' fields stay on disk."""
    path = folder / f"{name}.arrow"
    if name != "documents":
        return pl.read_ipc(path)
    return pl.read_ipc(path, columns=[column for column in pl.read_ipc_schema(path) if not column.startswith(FIELD)])
