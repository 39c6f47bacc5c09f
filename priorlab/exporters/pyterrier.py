"""PyTerrier's QualCache."""

from pathlib import Path

import numpy as np
import polars as pl

from priorlab.exporters.base import Export, Exporter, TableExport, require_as_meant
from priorlab.storage import qualcache
from priorlab.storage.atomic import atomic_folder, check_replaceable
from priorlab.storage.score_store import ScoreStore


class PyTerrierExporter(Exporter):
    """A folder that `pyterrier_quality.QualCache` opens."""

    default_name = "pyterrier"

    def check_out(self, out: Path, overwrite: bool) -> None:
        check_replaceable(out, overwrite, qualcache.MARKER)

    def write_store(self, store: ScoreStore, out: Path | None) -> Export:
        assert out
        with atomic_folder(out) as draft:
            qualcache.write_qualcache(store, draft)
            written = qualcache.read_qualcache(draft)
            require_as_meant(pl.DataFrame({"id": written.ids, "prior": np.asarray(written.scores)}), store)
        return TableExport.of(store)
