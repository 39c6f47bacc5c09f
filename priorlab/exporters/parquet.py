"""A Parquet table of `id` and `prior`, and of `pruned` if the run prunes."""

from pathlib import Path

import polars as pl

from priorlab.exporters.base import Export, Exporter, TableExport, prior_table, require_as_meant, require_suffix
from priorlab.storage.atomic import atomic_file
from priorlab.storage.score_store import ScoreStore


class ParquetExporter(Exporter):
    """The file's metadata records the scale, and the time for which the priors were computed."""

    default_name = "prior.parquet"
    marks_pruned = True

    def check_out(self, out: Path, overwrite: bool) -> None:
        require_suffix(out, "parquet")
        super().check_out(out, overwrite)

    def write_store(self, store: ScoreStore, out: Path | None) -> Export:
        assert out
        table = prior_table(store)
        metadata = {"priorlab.version": "1", "priorlab.scale": store.scale, "priorlab.as_of": store.as_of or ""}
        with atomic_file(out) as draft:
            with draft.open("wb") as file:
                table.write_parquet(file, metadata=metadata)
            with draft.open("rb") as file:
                require_as_meant(pl.read_parquet(file), store)
        return TableExport.of(store)
