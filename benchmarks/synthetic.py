"""Synthetic corpora of any size."""

from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet

from priorlab.core.arrays import slices

VOCABULARY = 200_000


def texts(random: np.random.Generator, count: int, words: int, commonest: int = 30) -> pl.Series:
    """Words follow Zipf's law from the rank `commonest` on, as text does once stopwords are gone."""
    lengths = random.poisson(words - 1, count) + 1
    ranks = np.exp(random.uniform(np.log(commonest), np.log(VOCABULARY), lengths.sum())).astype(np.int32)
    tokens = ("w" + pl.int_range(VOCABULARY, eager=True).cast(pl.String)).gather(ranks)
    lists = pyarrow.LargeListArray.from_arrays(np.append(0, lengths.cumsum()), tokens.to_arrow())
    return pl.Series(lists).list.join(" ")


def write_corpus(path: Path, count: int, words: int, fields: tuple[str, ...] = ()) -> None:
    """Parquet, with a standard-normal column for each field."""
    random, writer = np.random.default_rng(0), None
    for part in slices(count, 100_000):
        size = part.stop - part.start
        columns = {"id": np.arange(part.start, part.stop)} | ({"text": texts(random, size, words)} if words else {})
        table = pl.DataFrame(columns | {name: random.normal(size=size) for name in fields}).to_arrow()
        writer = writer or pyarrow.parquet.ParquetWriter(path, table.schema)
        writer.write_table(table)
    assert writer
    writer.close()
