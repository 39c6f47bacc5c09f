"""A collection with newer documents added, and the others kept."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import polars as pl

from priorlab.data.collection import Collection
from priorlab.data.corpus import DOCUMENTS, FIELD, TEXT, Corpus
from priorlab.data.ids import positions_in
from priorlab.data.ingest.documents import write_texts
from priorlab.data.queries import plain_query
from priorlab.storage.cache import cached_folder
from priorlab.storage.digest import digest
from priorlab.storage.manifest import read_manifest, write_manifest


def with_added(kept: Collection, newer: Collection) -> Collection:
    """Where both have a document or a query, the newer wins, in the columns that it has. The labels are `kept`'s."""
    # A run's tables may stand in for a collection's own, under the same fingerprint.
    held = (kept.queries.table, kept.qrels, kept.clicks, kept.listed, *_events(kept))
    contents = [np.frombuffer(table.rechunk().write_ipc(None).getbuffer(), np.uint8) for table in held]
    fingerprint = digest("added", kept.fingerprint, newer.fingerprint, *contents)

    def write(folder: Path) -> None:
        documents = _write_documents(Collection.open(kept.folder).corpus, Collection.open(newer.folder).corpus, folder)
        tables = {
            "queries": merged_queries(kept.queries.table, newer.queries.table),
            "qrels": kept.qrels,
            "clicks": kept.clicks,
            "listed": kept.listed,
            "links": _union(*(dated_by_source(side.evidence.link_table, documents) for side in (kept, newer))),
            "interactions": _union(kept.evidence.interaction_table, newer.evidence.interaction_table),
        }
        for name, table in tables.items():
            table.write_ipc(folder / f"{name}.arrow")
        about = {"fingerprint": fingerprint, "notices": [], "log": asdict(kept.log), "lists": newer.lists | kept.lists}
        clock = read_manifest(kept.folder, "collection")["clock"] | {"read_at": newer.evidence.clock.read_at}
        as_kept = {"clock": clock, "has_older_counts": kept.corpus.has_older_counts, "parents": kept.parents}
        write_manifest(folder, "collection", about | as_kept)

    return Collection.open(cached_folder("collections", fingerprint, write))


def merged_queries(kept: pl.DataFrame, newer: pl.DataFrame) -> pl.DataFrame:
    """A query keeps what the newer table does not say of it, unless its id now stands for another text."""
    texts = newer.select("id", newer_text="text")
    is_the_same = (plain_query(pl.col("text")) == plain_query(pl.col("newer_text"))).fill_null(True)
    same = kept.join(texts, "id").filter(is_the_same).drop("newer_text")
    updated = pl.concat([newer, same], how="diagonal").group_by("id").agg(pl.all().drop_nulls().first())
    return pl.concat([kept.join(newer, "id", how="anti"), updated], how="diagonal").sort("id")


def _events(collection: Collection) -> tuple[pl.DataFrame, pl.DataFrame]:
    return collection.evidence.link_table, collection.evidence.interaction_table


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


def _write_documents(kept: Corpus, newer: Corpus, folder: Path) -> pl.DataFrame:
    old, new = _with_fields(kept), _with_fields(newer)
    inherited = [name for name in old.columns if name not in new.columns]
    if not new["date"].count():
        inherited += ["date", "period"]
    new = pl.concat([old.clear(), new], how="diagonal").update(old.select("id", *inherited), on="id")
    old = old.join(new, "id", how="anti").sort("position")
    with (folder / TEXT).open("wb") as file, (kept.folder / TEXT).open("rb") as old_text:
        for start, length in old.select("start", "size").iter_rows():
            old_text.seek(start)
            file.write(old_text.read(length))
        batches = [write_texts(file, _with_texts(part, kept, newer)) for part in new.sort("position").iter_slices()]
    size = pl.col("size").cast(pl.Int64)
    added = [batch.rename(lambda name: name.removeprefix("#")) for batch in batches]
    documents = pl.concat([old, *added], how="diagonal")
    documents = documents.with_columns(start=size.cum_sum() - size, position=pl.int_range(pl.len())).sort("id")
    documents.write_ipc(folder / DOCUMENTS)
    return documents


def _with_texts(documents: pl.DataFrame, kept: Corpus, newer: Corpus) -> pl.DataFrame:
    """With columns title and text. If no newer document has one of those, each keeps its own."""
    sizes, title_sizes = newer.table["size"], newer.table["title_size"]
    title_source = newer if title_sizes.sum() else kept
    text_source = newer if (sizes > title_sizes).any() else kept
    titles, texts = _parts_in(title_source, documents["id"])[0], _parts_in(text_source, documents["id"])[1]
    return documents.drop("words", "size", "title_size", "key", "text_key").with_columns(title=titles, text=texts)


def _parts_in(corpus: Corpus, ids: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The titles, and the texts after them; null where there is none."""
    rows = corpus.rows_of(ids)
    places = np.flatnonzero(rows >= 0)
    titles, wholes = corpus.titles(rows[places]), corpus.texts(rows[places])
    texts = [whole[len(title) :].strip() for title, whole in zip(titles, wholes, strict=True)]
    blank = pl.repeat(None, len(ids), dtype=pl.String, eager=True)
    title_cells, text_cells = (
        blank.clone().scatter(places, pl.Series(strings, dtype=pl.String)) for strings in (titles, texts)
    )
    return title_cells.replace("", None), text_cells.replace("", None)


def _with_fields(corpus: Corpus) -> pl.DataFrame:
    if not corpus.field_names:
        return corpus.table
    fields = pl.read_ipc(corpus.folder / DOCUMENTS, columns=[FIELD + name for name in corpus.field_names])
    return corpus.table.hstack(fields)
