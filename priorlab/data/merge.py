"""A collection with newer documents added, and the others kept."""

import shutil
from pathlib import Path

import polars as pl

from priorlab.data.collection import Collection
from priorlab.data.corpus import DOCUMENTS, TEXT
from priorlab.storage.cache import cached_folder
from priorlab.storage.digest import digest
from priorlab.storage.manifest import write_manifest


def with_added(kept: Collection, newer: Collection) -> Collection:
    """Where both have a document or a query, the newer wins. The labels are `kept`'s."""
    fingerprint = digest("added", kept.fingerprint, newer.fingerprint)

    def write(folder: Path) -> None:
        tables = {
            "queries": _newer_first(kept.queries.table, newer.queries.table),
            "qrels": kept.qrels,
            "clicks": kept.clicks,
            "links": _union(kept.evidence.link_table, newer.evidence.link_table),
            "interactions": _union(kept.evidence.interaction_table, newer.evidence.interaction_table),
        }
        for name, table in tables.items():
            table.write_ipc(folder / f"{name}.arrow")
        _write_documents(kept.folder, newer.folder, folder)
        write_manifest(folder, "collection", {"fingerprint": fingerprint, "notices": []})

    return Collection.open(cached_folder("collections", fingerprint, write))


def _newer_first(kept: pl.DataFrame, newer: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([kept.join(newer, "id", how="anti"), newer], how="diagonal").sort("id")


def _union(kept: pl.DataFrame, newer: pl.DataFrame) -> pl.DataFrame:
    """A row that both have counts once; one that either repeats, such as a day's votes, as often as it is repeated."""
    both = pl.concat([kept.with_columns(side=0), newer.with_columns(side=1)], how="diagonal")
    numbered = both.with_columns(turn=pl.int_range(pl.len()).over(both.columns)).drop("side")
    return numbered.unique().drop("turn").sort(pl.all())


def _write_documents(kept: Path, newer: Path, folder: Path) -> None:
    old, new = (pl.read_ipc(home / DOCUMENTS) for home in (kept, newer))
    old = old.join(new, "id", how="anti").sort("position")
    with (
        (folder / TEXT).open("wb") as text,
        (kept / TEXT).open("rb") as old_text,
        (newer / TEXT).open("rb") as new_text,
    ):
        for start, size in old.select("start", "size").iter_rows():
            old_text.seek(start)
            text.write(old_text.read(size))
        shutil.copyfileobj(new_text, text)
    size = pl.col("size").cast(pl.Int64)
    documents = pl.concat([old, new.sort("position")], how="diagonal")
    documents = documents.with_columns(start=size.cum_sum() - size, position=pl.int_range(pl.len(), dtype=pl.Int64))
    documents.sort("id").write_ipc(folder / DOCUMENTS)
