"""A run file's lines as numbers, grouped by query. Once read, they are kept in the cache and mapped from there."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from priorlab.data.ids import positions_in
from priorlab.data.source import Source
from priorlab.data.trec.files import read_run_file
from priorlab.storage.arrays import save_array
from priorlab.storage.cache import cached_folder
from priorlab.storage.digest import file_digest

_IDS, _ARRAYS = ("query_ids", "doc_ids"), ("starts", "docs", "scores")


@dataclass(frozen=True)
class RunLines:
    query_ids: pl.Series  # sorted and distinct
    doc_ids: pl.Series  # sorted and distinct
    starts: np.ndarray  # each query's first line, then the number of lines
    docs: np.ndarray  # each line's position in `doc_ids`
    scores: np.ndarray

    @classmethod
    def of(cls, lines: pl.DataFrame) -> "RunLines":
        """From what `read_run_file` gives."""
        query_ids, queries = _numbered(lines["query"].cast(pl.String))
        doc_ids, docs = _numbered(lines["doc"])
        by_query = np.argsort(queries, kind="stable")
        starts = np.append(0, np.bincount(queries).cumsum())
        return cls(query_ids, doc_ids, starts, docs[by_query], lines["score"].to_numpy()[by_query])

    @classmethod
    def read(cls, paths: list[Path], source: Source, tie_step: float = 0.0) -> "RunLines":
        """With a `tie_step`, equal scores are parted: see `with_ties_parted`."""

        def write(draft: Path) -> None:
            cls.of(with_ties_parted(_latest_hits(paths, source, bool(tie_step)), tie_step))._write(draft)

        key = [[[path.suffixes, file_digest(path)] for path in paths], source.read_as, tie_step]
        folder = cached_folder("run_lines", key, write)
        query_ids, doc_ids = (pl.read_ipc(folder / f"{name}.arrow").to_series().rechunk() for name in _IDS)
        return cls(query_ids, doc_ids, *(np.load(folder / f"{name}.npy", mmap_mode="r") for name in _ARRAYS))

    def spans(self, query_ids: pl.Series) -> tuple[np.ndarray, np.ndarray]:
        """Each query's first line, and how many it has."""
        places = positions_in(self.query_ids, query_ids)
        return self.starts[places], np.where(places >= 0, self.starts[places + 1] - self.starts[places], 0)

    def _write(self, folder: Path) -> None:
        for name in _IDS:
            getattr(self, name).to_frame().write_ipc(folder / f"{name}.arrow")
        for name in _ARRAYS:
            save_array(folder / f"{name}.npy", getattr(self, name))


def with_ties_parted(lines: pl.DataFrame, step: float) -> pl.DataFrame:
    """Of a query's equal scores, each loses `step` of its size for every one that the rank column puts before it."""
    if not step:
        return lines
    before = (pl.col("rank").rank("min").over("query", "score") - 1).fill_null(0)
    size = pl.col("score").abs()
    unit = pl.when(size > 0).then(size).otherwise(size.filter(size > 0).min().fill_null(1))
    return lines.with_columns(pl.col("score") - step * unit * before)


def _numbered(ids: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """The distinct ids, sorted, and each id's position among them."""
    numbers = (ids.rank("dense") - 1).cast(pl.Int32).to_numpy()
    example = np.empty(numbers.max() + 1, np.uint32)
    example[numbers] = np.arange(len(ids), dtype=np.uint32)
    return ids.gather(example), numbers


def _latest_hits(paths: list[Path], source: Source, with_ranks: bool) -> pl.DataFrame:
    lines = read_run_file(paths[-1], source, with_ranks)
    for path in reversed(paths[:-1]):
        earlier, lines = (
            frame.cast({"query": pl.String}) for frame in (read_run_file(path, source, with_ranks), lines)
        )
        lines = pl.concat([lines, earlier.join(lines.select("query").unique(), "query", how="anti")])
    return lines
