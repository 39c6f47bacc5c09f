"""A CSV table of `id` and `prior`."""

from pathlib import Path

import numpy as np
import polars as pl

from priorlab.core.console import notice
from priorlab.core.errors import some
from priorlab.exporters.base import Export, Exporter, require_suffix
from priorlab.report.table_files import FORMULA
from priorlab.storage.atomic import atomic_file
from priorlab.storage.score_store import ScoreStore


class CsvExporter(Exporter):
    """An id that a spreadsheet would run as a formula gets a ' before it, unless `verbatim` is set."""

    default_name = "prior.csv"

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
            notice(
                f"{is_formula.sum():,} ids would be formulas in a spreadsheet ({some(ids.filter(is_formula))}), so "
                "each has a ' before it. To load the file into a database, pass --verbatim true"
            )
            ids = ("'" + ids).zip_with(is_formula, ids)
        with atomic_file(out) as draft, draft.open("wb") as file:
            pl.DataFrame({"id": ids, "prior": np.asarray(store.scores)}).write_csv(file)
        return Export(len(ids), len(ids), store.as_of)
