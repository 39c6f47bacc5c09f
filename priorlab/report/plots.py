"""Charts, drawn without pyplot so that no window or global state is involved."""

import io
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from priorlab.analysis.findings import BAND, Chart
from priorlab.core.errors import PriorlabError
from priorlab.core.latex import NO_TYPE_3
from priorlab.core.table import Table

_COLOURS = ("#1f5fa8", "#d1691b", "#2a8a5b", "#7a4fa3", "#777777")
_WORSE = "#b3261e"
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#888888",
    "legend.frameon": False,
    "text.parse_math": False,
    "svg.hashsalt": "priorlab",
    **NO_TYPE_3,
}


def require_format(name: str) -> None:
    if name not in (known := FigureCanvasBase.get_supported_filetypes()):
        raise PriorlabError(f"matplotlib cannot write '{name}'; the formats are: {', '.join(known)}")


def draw(table: Table, chart: Chart, file_format: str) -> bytes:
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(6.2 if chart.kind == "intervals" else 4.6, 3.3), layout="constrained")
        axes = figure.add_subplot(title=table.title, xlabel=chart.x, ylabel=chart.y)
        if chart.kind == "heatmap":
            _heatmap(axes, table, chart)
        elif chart.kind == "intervals":
            _intervals(axes, table, chart)
        else:
            _series(axes, table, chart)
        image = io.BytesIO()
        try:
            figure.savefig(image, format=file_format, dpi=200)
        except RuntimeError as error:  # pgf needs LaTeX installed
            raise PriorlabError(f"matplotlib could not write {file_format}: {error}") from None
    return image.getvalue()


def _heatmap(axes: Any, table: Table, chart: Chart) -> None:
    xs, ys = (np.unique([row[name] for row in table.rows]) for name in (chart.x, chart.y))
    values = np.reshape([row["value"] for row in table.rows], (len(ys), len(xs)))
    axes.figure.colorbar(axes.pcolormesh(xs, ys, values, cmap="viridis", rasterized=True))
    best = np.unravel_index(values.argmax(), values.shape)
    axes.plot(xs[best[1]], ys[best[0]], "k+")


def _intervals(axes: Any, table: Table, chart: Chart) -> None:
    for place, row in enumerate(table.rows):
        colour = _WORSE if row["high"] < 0 else _COLOURS[0] if row["low"] > 0 else _COLOURS[-1]
        axes.plot([row["low"], row["high"]], [place, place], color=colour)
        axes.plot(row[chart.x], place, "o", color=colour)
    axes.axvline(0, color="#555555", linewidth=0.8)
    axes.set_yticks(range(len(table.rows)), [row[chart.y] for row in table.rows])
    axes.set(ylabel="", ylim=(len(table.rows) - 0.5, -0.5))


def _series(axes: Any, table: Table, chart: Chart) -> None:
    labels = list(dict.fromkeys(row.get(chart.series or "") for row in table.rows))
    for number, label in enumerate(labels):
        rows = [row for row in table.rows if row.get(chart.series or "") == label]
        colour = _COLOURS[number % len(_COLOURS)]
        x, y, margin = (np.array([row.get(name, 0) for row in rows], float) for name in (chart.x, chart.y, BAND))
        if chart.kind == "bars":
            axes.bar(x, y, np.ptp(x) / len(x), color=colour)
            continue
        legend = _legend(chart, label)
        if chart.kind == "steps":
            axes.plot(x, y, color=colour, label=legend, drawstyle="steps-post", linewidth=0.8)
        else:
            axes.plot(x, y, color=colour, label=legend, marker="." if len(x) < 15 else "")
        if margin.any():
            band = "95% interval" if number == len(labels) - 1 else None
            axes.fill_between(x, y - margin, y + margin, color=colour, alpha=0.15, linewidth=0, label=band)
    if chart.mark is not None:
        axes.axvline(chart.mark, color="#555555", linestyle=":", linewidth=1, label="as fitted")
    if chart.series or BAND in table.columns:
        axes.figure.legend(loc="outside lower center", ncols=2)
    axes.grid(axis="y", color="#eeeeee")
    axes.set_axisbelow(True)


def _legend(chart: Chart, label: Any) -> str:
    if label is None:
        return chart.y
    if chart.series == "split":
        return f"{label.removesuffix(' (oracle)')} queries, " + (
            "held out" if "(oracle)" in label else "which chose it"
        )
    return label if isinstance(label, str) else f"{chart.series} {label}"
