"""A CSV table of `id` and `prior`, and of `pruned` if the run prunes."""

from pathlib import Path

import polars as pl

from priorlab.core.csv_text import FORMULA
from priorlab.core.errors import PriorlabError, some
from priorlab.exporters.base import Export, Exporter, TableExport, prior_table, require_as_meant, require_suffix
from priorlab.storage.atomic import atomic_file
from priorlab.storage.score_store import ScoreStore


class CsvExporter(Exporter):
    """An id that a spreadsheet would run as a formula is refused, unless `verbatim` is set."""

    default_name = "prior.csv"
    marks_pruned = True

    def __init__(self, verbatim: bool = False) -> None:
        self.verbatim = verbatim

    def check_out(self, out: Path, overwrite: bool) -> None:
        require_suffix(out, "csv")
        super().check_out(out, overwrite)

    def write_store(self, store: ScoreStore, out: Path | None) -> Export:
        assert out
        ids = store.ids
        is_formula = ids.str.contains(FORMULA) & ids.cast(pl.Float64, strict=False).is_null()
        if is_formula.any() and not self.verbatim:
            raise PriorlabError(
                f"{is_formula.sum():,} ids would run as formulas in a spreadsheet ({some(ids.filter(is_formula))}). "
                "Export --to parquet; or, if no spreadsheet will open the file, pass --verbatim true"
            )
        with atomic_file(out) as draft:
            with draft.open("wb") as file:
                prior_table(store).write_csv(file)
            with draft.open("rb") as file:
                require_as_meant(pl.read_csv(file, schema_overrides={"id": pl.String, "prior": pl.Float64}), store)
        return TableExport.of(store)
