"""Synthetic corpora and runs of any size."""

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


def write_run(run: Path, qrels: Path, queries: int, depth: int, prior: np.ndarray) -> None:
    """TREC files. Each query's one relevant document is drawn from softmax(score + prior)."""
    random = np.random.default_rng(1)
    with run.open("wb") as run_file, qrels.open("wb") as qrels_file:
        for part in slices(queries, 1000):
            ids = np.arange(part.start, part.stop)
            docs = random.integers(1, len(prior) // depth, (len(ids), depth)).cumsum(1)
            docs = random.permuted((docs + random.integers(len(prior), size=(len(ids), 1))) % len(prior), axis=1)
            scores = -np.sort(-random.normal(size=docs.shape))
            best = docs[np.arange(len(ids)), (scores + prior[docs] + random.gumbel(size=docs.shape)).argmax(1)]
            ranks = np.tile(np.arange(1, depth + 1), len(ids))
            lines = {
                "q": ids.repeat(depth),
                "z": "Q0",
                "d": docs.ravel(),
                "r": ranks,
                "s": scores.ravel(),
                "t": "synthetic",
            }
            pl.DataFrame(lines).write_csv(run_file, separator=" ", include_header=False, float_precision=6)
            pl.DataFrame({"q": ids, "z": 0, "d": best, "g": 1}).write_csv(
                qrels_file, separator=" ", include_header=False
            )
