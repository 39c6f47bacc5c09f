"""Tables become a collection folder: checked, sorted, and with the text set aside."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from priorlab.core.console import collect_notices, notice
from priorlab.core.errors import PriorlabError
from priorlab.data.collection import LISTED_SCHEMA, TABLES
from priorlab.data.corpus import TEXT
from priorlab.data.ids import ids_from, positions_in, respelled_as
from priorlab.data.ingest.documents import read_corpus, with_fields
from priorlab.data.ingest.events import click_counts, given_weights, is_impression, weighted_by_action
from priorlab.data.ingest.logs import click_log
from priorlab.data.ingest.logs.span import LogSpan
from priorlab.data.ingest.mismatches import describe_mismatches, require_judged_chunks
from priorlab.data.ingest.qrels import read_qrels
from priorlab.data.merge import dated_by_source
from priorlab.data.passages import parents_asked
from priorlab.data.periods import period_lengths
from priorlab.data.queries import SCHEMA as QUERY_SCHEMA
from priorlab.data.queries import UNTIL, one_spelling, plain_query
from priorlab.data.read import layouts
from priorlab.data.read.checks import numbers, require_cells, require_unique
from priorlab.data.read.dates import parse_dates
from priorlab.data.read.formats import TEXT_FOLDER
from priorlab.data.read.tables import TableReader, each_table, reader
from priorlab.data.source import Source
from priorlab.storage.digest import digest, file_digest
from priorlab.storage.manifest import write_manifest

_TEXT, _FLOAT, _INT = pl.String, pl.Float64, pl.Int64
_SCHEMAS: dict[str, Any] = {
    "documents": {"id": _TEXT, "date": _FLOAT, "period": _FLOAT, "words": pl.Int32}
    | dict.fromkeys(("size", "title_size"), pl.Int32)
    | dict.fromkeys(("key", "text_key", "position", "start"), _INT),
    "queries": QUERY_SCHEMA,
    "qrels": {"split": _TEXT, "query": _TEXT, "doc": _TEXT, "grade": _FLOAT},
    "links": {"source": _TEXT, "target": _TEXT, "time": _FLOAT, "period": _FLOAT},
    "interactions": {"doc": _TEXT, "value": _FLOAT, "user": _TEXT, "time": _FLOAT, "period": _FLOAT},
    "clicks": click_log.SCHEMA,
    "listed": LISTED_SCHEMA,
}


@dataclass(frozen=True)
class Parts:
    """Each part is a path, a DataFrame, an iterable of dicts, or None. The corpus and the log may be several paths."""

    corpus: Any = None
    queries: Any = None
    qrels: Mapping[str, Any] = field(default_factory=dict)
    links: Any = None
    interactions: Any = None
    clicks: Any = None
    listed: Any = None  # each query's candidates, where the data set fixes them


def ingest(find_parts: Callable[[], Parts], source: Source, folder: Path) -> None:
    """What is noticed in finding the parts, and in reading them, is kept with the collection."""
    with collect_notices() as notices:
        tables, about = _read_parts(find_parts(), source, folder)
        _join_ids(tables)
    notices += describe_mismatches(tables, about["parents"])
    tables["links"] = dated_by_source(tables["links"], tables["documents"])
    for name in TABLES:
        tables[name].rechunk().write_ipc(folder / f"{name}.arrow")
    fingerprint = digest([file_digest(folder / f"{name}.arrow") for name in TABLES], about["parents"])
    write_manifest(
        folder,
        "collection",
        {"fingerprint": fingerprint, "notices": notices, "clock": {"read_at": datetime.now(UTC).timestamp()}, **about},
    )


def _read_parts(parts: Parts, source: Source, folder: Path) -> tuple[dict[str, pl.DataFrame], dict[str, Any]]:
    """The tables, and what the manifest says of them."""
    tables = {name: pl.DataFrame(schema=schema) for name, schema in _SCHEMAS.items()}
    # The small files first, so that a mistake in one shows before the corpus is read.
    if parts.queries is not None:
        tables["queries"] = read_queries(reader(parts.queries, layouts.QUERIES, source))
    if parts.qrels:
        qrels = pl.concat(read_qrels(reader(t, layouts.QRELS, source), split) for split, t in parts.qrels.items())
        tables["qrels"], tables["queries"] = _name_queries(qrels, tables["queries"])
    if parts.links is not None:
        tables["links"] = _read_links(reader(parts.links, layouts.LINKS, source))
    if parts.interactions is not None:
        tables["interactions"] = _read_interactions(reader(parts.interactions, layouts.INTERACTIONS, source))
    span = LogSpan()
    if parts.clicks is not None:
        log = click_log.read_click_log([reader(file, layouts.CLICKS, source) for file in each_table(parts.clicks)])
        span = log.span
        tables["clicks"], tables["queries"] = _join_log(log, tables["queries"])
    if parts.listed is not None:
        tables["listed"] = _read_listed([reader(file, layouts.LISTED, source) for file in each_table(parts.listed)])
    (folder / TEXT).touch()
    separators: dict[str, str] = {}
    if parts.corpus is not None:
        corpora = [reader(file, layouts.CORPUS, source) for file in each_table(parts.corpus)]
        tables["documents"], separators = read_corpus(corpora, folder / TEXT)
        if all(corpus.format is TEXT_FOLDER for corpus in corpora):
            require_judged_chunks(tables["qrels"], tables["documents"])
    return tables, {
        "log": asdict(span),
        "lists": separators,
        "has_older_counts": False,
        "parents": parents_asked(source),
    }


def _join_ids(tables: dict[str, pl.DataFrame]) -> None:
    """Spell every file's ids as the corpus and the queries do."""
    documents, queries = tables["documents"]["id"], tables["queries"]["id"]
    for name, column, known, what in (
        ("qrels", "doc", documents, "the judged documents' ids"),
        ("qrels", "query", queries, "the judged queries' ids"),
        ("clicks", "doc", documents, "the logged documents' ids"),
        ("links", "source", documents, "the links' sources"),
        ("links", "target", documents, "the links' targets"),
        ("interactions", "doc", documents, "the interactions' documents"),
    ):
        tables[name] = tables[name].with_columns(respelled_as(tables[name][column], known, what))


def read_queries(table: TableReader) -> pl.DataFrame:
    frame = table.read()
    frame = frame.with_columns(one_spelling(pl.col("id")))
    require_cells(frame, table.origin, "id")
    require_unique(frame, table.origin, ["id"], "query id '{id}' is already on line {first}")
    time = parse_dates(frame, "time", table.origin, table.reading)
    frame = frame.with_columns(time=time, **{UNTIL: time + period_lengths(frame["time"], time)})
    return with_fields(frame, list(QUERY_SCHEMA)).sort("id")


def _name_queries(qrels: pl.DataFrame, queries: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A spreadsheet of judgments often gives a query's text, with or without an id."""
    is_text_only = (qrels["query"] == qrels["query_text"]).all()
    if not len(queries):
        if is_text_only and qrels["query"].str.contains(r"\s").any():
            qrels = qrels.with_columns(query=ids_from(qrels["query"]))
        named = qrels.filter(pl.col("query_text") != "").select(id="query", text="query_text")
        queries = pl.concat([queries, named.unique("id", keep="first")], how="diagonal").sort("id")
    elif is_text_only and (positions_in(queries["id"], qrels["query"]) < 0).all():
        by_text = queries.drop_nulls("text").with_columns(one_spelling(pl.col("text"))).unique("text", keep="none")
        qrels = qrels.with_columns(pl.col("query").replace(by_text["text"], by_text["id"]))
    return qrels.select(list(_SCHEMAS["qrels"])).unique().sort(pl.all()), queries


def _join_log(log: click_log.ClickLog, queries: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The log's counts, and the queries with its own added. What the queries already say of one wins."""
    counts, logged = log.counts, log.queries
    if not log.has_ids:
        known = queries.select("id", text=plain_query(pl.col("text"))).drop_nulls().unique("text", keep="first")
        texts = logged["id"]
        plain = logged.select(plain_query(pl.col("id"))).to_series()
        made = ids_from(plain)
        ids = plain.replace_strict(known["text"], known["id"], default=None, return_dtype=pl.String)
        # A column named `query` may hold ids after all.
        ids = ids.fill_null(made if texts.str.contains(r"\s").any() else texts)
        counts, logged = counts.with_columns(pl.col("query").replace(texts, ids)), logged.with_columns(id=ids)
    else:
        ids = respelled_as(logged["id"], queries["id"], "the logged queries' ids")
        counts, logged = counts.with_columns(pl.col("query").replace(logged["id"], ids)), logged.with_columns(id=ids)
    joined = queries.join(logged, "id", how="full", coalesce=True, suffix=" logged")
    joined = joined.with_columns(pl.max_horizontal(UNTIL, f"{UNTIL} logged"))
    joined = joined.with_columns(pl.coalesce(name, f"{name} logged") for name in ("text", "time"))
    return counts.sort(counts.columns), joined.select(queries.columns).sort("id")


def _read_listed(tables: list[TableReader]) -> pl.DataFrame:
    lists = pl.concat(table.read() for table in tables)
    notice(f"the data set lists the candidates of {len(lists):,} queries, so a likelihood ranks only those")
    pairs = lists.select("query", doc=pl.col("docs").str.split(layouts.LIST_SEPARATOR)).explode("doc")
    return pairs.drop_nulls().unique().sort(pl.all())


def _read_links(table: TableReader) -> pl.DataFrame:
    frame = table.read()
    require_cells(frame, table.origin, "source", "target")
    time = parse_dates(frame, "time", table.origin, table.reading)
    return frame.select("source", "target", time=time, period=period_lengths(frame["time"], time)).sort(pl.all())


def _read_interactions(table: TableReader) -> pl.DataFrame:
    frame = _without_impressions(table.read(), table)
    if not frame["value"].count():  # a log of clicks or views
        frame = frame.with_columns(value=pl.lit("1"))
    require_cells(frame, table.origin, "doc", "value")
    time = parse_dates(frame, "time", table.origin, table.reading)
    values = weighted_by_action(numbers(frame, "value", table.origin), frame, table.reading.actions, table.origin)
    periods = period_lengths(frame["time"], time)
    return frame.select("doc", values.alias("value"), "user", time=time, period=periods).sort(pl.all())


def _without_impressions(frame: pl.DataFrame, table: TableReader) -> pl.DataFrame:
    """A result that was only shown is no interaction; nor is an action on no document, such as a search."""
    origin, weights = table.origin, given_weights(frame["action"], table.reading.actions)
    is_idle = (weights == 0).fill_null(is_impression(frame["action"]))
    is_idle |= frame["action"].is_not_null() & frame["doc"].is_null()
    if frame["clicked"].count():
        is_idle |= click_counts(frame, "clicked", origin) == 0
    if is_idle.all():
        raise PriorlabError(f"{origin} has no interaction: every row is of a result that was shown and not clicked")
    if is_idle.any():
        notice(f"{is_idle.sum():,} rows of the interactions are impressions or the like, and are left out")
    return frame.filter(~is_idle)
