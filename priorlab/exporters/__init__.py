"""The composed prior, written where it is served."""

from typing import TYPE_CHECKING

from priorlab.core.lazy import lazy_names
from priorlab.core.registry import BUILT_IN

if TYPE_CHECKING:
    from priorlab.exporters.base import Export, Exporter
    from priorlab.exporters.bundle import BundleExporter
    from priorlab.exporters.csv import CsvExporter
    from priorlab.exporters.opensearch import OpenSearchExporter
    from priorlab.exporters.parquet import ParquetExporter
    from priorlab.exporters.postgres import PostgresExporter
    from priorlab.exporters.pyterrier import PyTerrierExporter
else:
    _BASES = ["priorlab.exporters.base:Exporter", "priorlab.exporters.base:Export"]
    __getattr__ = lazy_names(__name__, [*_BASES, *BUILT_IN["exporter"].values()])

__all__ = [
    "BundleExporter",
    "CsvExporter",
    "Export",
    "Exporter",
    "OpenSearchExporter",
    "ParquetExporter",
    "PostgresExporter",
    "PyTerrierExporter",
]
