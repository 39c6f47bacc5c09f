"""A corpus's tables become one table of documents, with their text in a file."""

from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import polars as pl

from priorlab.core.console import notice, progress
from priorlab.core.errors import PriorlabError, some
from priorlab.data.corpus import FIELD
from priorlab.data.ingest.variants import with_variants_joined, without_store_views
from priorlab.data.periods import period_lengths
from priorlab.data.read.checks import require_cells, require_unique
from priorlab.data.read.dates import document_dates
from priorlab.data.read.formats import TEXT_FOLDER
from priorlab.data.read.layouts import plain_name
from priorlab.data.read.lists import as_lists, separator_of
from priorlab.data.read.markup import is_html, without_markup
from priorlab.data.read.tables import TableReader
from priorlab.data.read.text_files import LINE
from priorlab.data.words import count_words
from priorlab.storage.digest import text_keys


def read_corpus(tables: list[TableReader], text_file: Path) -> tuple[pl.DataFrame, dict[str, str]]:
    """Also the separator of each field that held lists as text."""
    with text_file.open("wb") as file:
        frames = [_read_one(table, file) for table in tables]
    frame = pl.concat(frames, how="diagonal")
    if len(frames) > 1 and len(twice := frame.filter(~pl.col("id").is_first_distinct())):
        doc = twice["id"][0]
        origins = " and ".join(table.origin for table, part in zip(tables, frames, strict=True) if doc in part["id"])
        raise PriorlabError(f"document id '{doc}' is in {origins}; to update documents, give the newer with --add")
    del frames
    size = pl.col("#size").cast(pl.Int64)
    frame = frame.with_columns((size.cum_sum() - size).alias("#start"), pl.int_range(pl.len()).alias("#position"))
    computed = [name for name in frame.columns if name.startswith("#") and name != LINE]
    separators = _separators(frame.drop(LINE, "id", "date", *computed), tables[0])
    frame = frame.with_columns(as_lists(frame[name], separator).alias(name) for name, separator in separators.items())
    frame = with_fields(frame, ["id", "date", *computed])
    by_id = frame["id"].arg_sort()
    frame = frame.rename(lambda name: name.removeprefix("#"))
    return _moved(frame, lambda column: column.gather(by_id)), separators


def with_fields(frame: pl.DataFrame, ours: list[str]) -> pl.DataFrame:
    fields = [name for name in frame.columns if name not in (LINE, *ours) and frame[name].count()]
    return frame.select(*ours, *(pl.col(name).alias(FIELD + name) for name in sorted(fields)))


def _separators(fields: pl.DataFrame, table: TableReader) -> dict[str, str]:
    if table.reading.lists is not None:
        return {
            plain_name(name): separator for name, separator in table.reading.lists.items() if plain_name(name) in fields
        }
    found = {cells.name: separator_of(cells.name, cells) for cells in fields if cells.name not in ("file", "heading")}
    separators = {name: separator for name, separator in found.items() if separator}
    if separators:
        notice(f"{some(separators, 8)} of the corpus are read as lists; see --reading.lists")
    return separators


def _read_one(table: TableReader, file: BinaryIO) -> pl.DataFrame:
    batches = []
    has_markup = False if table.format is TEXT_FOLDER else table.reading.html
    for batch in progress(without_store_views(table.batches()), "Reading the corpus"):
        require_cells(batch, table.origin, "id")
        if has_markup is None and (is_html(batch["text"]) or is_html(batch["title"])):
            notice("the corpus's text is HTML, and is read without its tags; see --reading.html")
            has_markup = True
        if has_markup:
            batch = batch.with_columns(without_markup(batch[name]) for name in ("title", "text"))
        batches.append(write_texts(file, batch))
    frame = table.join(batches)
    del batches
    frame = with_variants_joined(_moved(frame, pl.Series.rechunk))
    require_unique(frame, table.origin, ["id"], "document id '{id}' is already on line {first}")
    dates = document_dates(frame, table.origin, table.reading)
    return frame.with_columns(period_lengths(frame["date"], dates).alias("#period"), date=dates)


def write_texts(file: BinaryIO, batch: pl.DataFrame) -> pl.DataFrame:
    """The batch without its title and text. Our own columns open with #, which none of the user's can."""
    batch = batch.with_columns(pl.col("title", "text").str.replace_all("\r\n", "\n", literal=True))
    text = batch.select(pl.concat_str("title", "text", separator=" ", ignore_nulls=True)).to_series()
    file.write(text.str.join("").item().encode())
    ours = {
        "#words": count_words(text),
        "#size": text.str.len_bytes().cast(pl.Int32),
        "#title_size": batch["title"].str.len_bytes().fill_null(0).cast(pl.Int32),
        "#key": pl.Series(text_keys(batch["id"].to_list())),
        "#text_key": pl.Series(text_keys(text.to_list())),
    }
    return batch.drop("title", "text").with_columns(**ours)


def _moved(frame: pl.DataFrame, change: Callable[[pl.Series], pl.Series]) -> pl.DataFrame:
    """Empties `frame` a column at a time, so that the corpus is never in memory twice."""
    return pl.DataFrame([change(frame.drop_in_place(name)) for name in frame.columns])
