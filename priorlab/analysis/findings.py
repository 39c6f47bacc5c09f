"""What an analysis hands over: sentences, tables, and charts described by their tables' columns."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from priorlab.core.csv_text import as_csv
from priorlab.core.table import Table
from priorlab.storage.manifest import read_manifest, write_manifest

BAND = "± 95%"  # the column that holds the half-width of a line's band


@dataclass(frozen=True)
class Chart:
    """Rows with the same `series` form a line. A column `BAND` is drawn around it; a heatmap colours by `value`."""

    kind: Literal["line", "steps", "heatmap", "bars", "intervals"]
    x: str
    y: str
    series: str | None = None
    mark: float | None = None  # an x to point out, such as the fitted weight


@dataclass
class Findings:
    """`print` shows the sentences and the warnings, and `tables` has the rest."""

    sentences: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    tables: dict[str, Table] = field(default_factory=dict)  # by a name that is safe for a file
    charts: dict[str, Chart] = field(default_factory=dict)  # by the name of their table
    listings: dict[str, Table] = field(default_factory=dict)  # by name too

    def add(self, name: str, table: Table, chart: Chart | None = None) -> None:
        if not table.rows:
            return
        if table.is_listing:
            self.listings[name] = table
            return
        self.tables[name] = table
        if chart:
            self.charts[name] = chart

    @property
    def readable(self) -> list[Table]:
        return [table for name, table in self.tables.items() if name not in self.charts]

    @property
    def chart_notes(self) -> list[str]:
        return list(dict.fromkeys(note for name in self.charts for note in self.tables[name].notes))

    def write(self, folder: Path, **about: Any) -> None:
        tables = {name: {"title": t.title, "rows": t.rows, "notes": t.notes} for name, t in self.tables.items()}
        charts = {name: asdict(chart) for name, chart in self.charts.items()}
        said = {"sentences": self.sentences, "warnings": self.warnings}
        write_manifest(folder, "findings", about | said | {"tables": tables, "charts": charts})
        for name, table in self.listings.items():
            (folder / f"{name}.csv").write_bytes(as_csv(table).encode())

    @classmethod
    def read(cls, folder: Path) -> "Findings":
        stored = read_manifest(folder, "findings")
        tables = {name: Table(**table) for name, table in stored["tables"].items()}
        charts = {name: Chart(**chart) for name, chart in stored["charts"].items()}
        return cls(stored["sentences"], stored["warnings"], tables, charts)

    def __str__(self) -> str:
        return "\n".join([*self.sentences, *(f"Warning: {warning}" for warning in self.warnings)])
