"""A collection with newer documents added, and the others kept."""

from dataclasses import asdict
from pathlib import Path

import polars as pl

from priorlab.data.collection import Collection
from priorlab.data.corpus import DOCUMENTS, FIELD, TEXT, positions_in
from priorlab.storage.cache import cached_folder
from priorlab.storage.digest import digest
from priorlab.storage.manifest import write_manifest

_OF_THE_TEXT = ("words", "size", "title_size", "text_key", "start", "is_newer")


def with_added(kept: Collection, newer: Collection) -> Collection:
    """Where both have a document or a query, the newer wins, in the columns that it has. The labels are `kept`'s."""
    events = [len(kept.evidence.link_table), len(kept.evidence.interaction_table), len(kept.queries)]  # maybe a run's
    fingerprint = digest("added", kept.fingerprint, events, newer.fingerprint)

    def write(folder: Path) -> None:
        documents = _write_documents(kept, newer, folder)
        tables = {
            "queries": newer_first(kept.queries.table, newer.queries.table),
            "qrels": kept.qrels,
            "clicks": kept.clicks,
            "listed": kept.listed,
            "links": _union(dated_by_source(kept.evidence.link_table, documents), newer.evidence.link_table),
            "interactions": _union(kept.evidence.interaction_table, newer.evidence.interaction_table),
        }
        for name, table in tables.items():
            table.write_ipc(folder / f"{name}.arrow")
        about = {"fingerprint": fingerprint, "notices": [], "log": asdict(kept.log), "lists": newer.lists | kept.lists}
        write_manifest(folder, "collection", about)

    return Collection.open(cached_folder("collections", fingerprint, write))


def newer_first(kept: pl.DataFrame, newer: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([kept.join(newer, "id", how="anti"), newer], how="diagonal").sort("id")


def dated_by_source(links: pl.DataFrame, documents: pl.DataFrame) -> pl.DataFrame:
    rows = pl.Series(positions_in(documents["id"], links["source"])).replace(-1, None)
    return links.with_columns(
        pl.col("time").fill_null(documents["date"].gather(rows)),
        pl.col("period").fill_null(documents["period"].gather(rows)),
    )


def _union(kept: pl.DataFrame, newer: pl.DataFrame) -> pl.DataFrame:
    """A row that both have counts once; one that either repeats, such as a day's votes, as often as it is repeated."""
    if not len(newer):
        return kept
    both = pl.concat([kept.with_columns(side=0), newer.with_columns(side=1)], how="diagonal")
    numbered = both.with_columns(turn=pl.int_range(pl.len()).over(both.columns)).drop("side")
    return numbered.unique().drop("turn").sort(pl.all())


def _write_documents(kept: Collection, newer: Collection, folder: Path) -> pl.DataFrame:
    old, new = _documents(kept).with_columns(is_newer=False), _documents(newer).with_columns(is_newer=True)
    lacking = [name for name in old.columns if name not in new.columns]
    if not new["date"].count():
        lacking += ["date", "period"]
    if not new["words"].sum():
        lacking += _OF_THE_TEXT
    new = pl.concat([old.clear(), new], how="diagonal").update(old.select("id", *lacking), on="id")
    documents = pl.concat([old.join(new, "id", how="anti").sort("position"), new.sort("position")], how="diagonal")
    with (
        (folder / TEXT).open("wb") as text,
        (kept.folder / TEXT).open("rb") as old_text,
        (newer.folder / TEXT).open("rb") as new_text,
    ):
        for start, length, is_newer in documents.select("start", "size", "is_newer").iter_rows():
            source = new_text if is_newer else old_text
            source.seek(start)
            text.write(source.read(length))
    size = pl.col("size").cast(pl.Int64)
    documents = documents.with_columns(start=size.cum_sum() - size, position=pl.int_range(pl.len(), dtype=pl.Int64))
    documents = documents.drop("is_newer").sort("id")
    documents.write_ipc(folder / DOCUMENTS)
    return documents


def _documents(collection: Collection) -> pl.DataFrame:
    """As they are stored, in today's columns and with their fields."""
    corpus = Collection.open(collection.folder).corpus
    if not corpus.field_names:
        return corpus.table
    return corpus.table.hstack(
        pl.read_ipc(corpus.folder / DOCUMENTS, columns=[FIELD + own for own in corpus.field_names])
    )
