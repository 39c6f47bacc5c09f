"""What an exporter is: it puts a run's composed prior, Σ γ·u, where it is served."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from priorlab.core.component import Component
from priorlab.core.errors import PriorlabError
from priorlab.evaluate.served import Needs
from priorlab.exporters.composed import ComposedPrior
from priorlab.exporters.sample import Sample
from priorlab.runs.run import Run
from priorlab.storage.atomic import check_replaceable
from priorlab.storage.score_store import ScoreStore


@dataclass(frozen=True)
class Export:
    """What was exported."""

    documents: int  # how many the run or store has
    written: int  # how many were written: fewer than `documents` if only changes were sent
    as_of: str | None = None  # the time for which the priors were computed, if they depend on time
    feature: Any = None  # of an export to OpenSearch
    needs: Needs | None = field(default=None, kw_only=True)  # the depth and export interval that keep 90% of the gain

    def instructions(self) -> list[str]:
        """What the command prints on how to use it."""
        return []

    def query(self, text: str, time: Any = None) -> dict[str, Any]:
        """The body of an OpenSearch search that ranks by the posterior, over documents older than `time`."""
        raise PriorlabError("only an export to opensearch has a query")


@dataclass(frozen=True)
class TableExport(Export):
    is_for_distances: bool = False
    pruned: int = 0

    @classmethod
    def of(cls, store: ScoreStore) -> "TableExport":
        pruned = int(np.isinf(store.scores).sum())
        return cls(len(store.ids), len(store.ids), store.as_of, is_for_distances=store.factor < 0, pruned=pruned)

    def instructions(self) -> list[str]:
        lines = []
        if self.is_for_distances:
            lines.append("Add each prior to your ranker's distance or rank, and put the smallest sum first.")
        if self.pruned:
            lines.append(f"Leave out the {self.pruned:,} documents that are marked as pruned.")
        return lines


def prior_table(store: ScoreStore) -> pl.DataFrame:
    table = pl.DataFrame({"id": store.ids, "prior": np.asarray(store.scores)})
    is_pruned = table["prior"].is_infinite()
    return table.with_columns(pruned=is_pruned) if is_pruned.any() else table


class Exporter(Component):
    """Implement `write_store` to export one number per document, or `write_run` to use the whole run."""

    _seam = "exporter"
    default_name = "prior"  # of what the command writes under RUN/export when it is given no --out
    needs_out = True  # false where it can send the prior to a server instead
    needs: Needs | None = None  # which `export` sets, for a target that records it
    marks_pruned = False  # whether it can; a pruned document's prior is then infinite
    keeps_titles = False  # whether it sees the query, and so can keep an exact title first
    skip_stages = False  # whether to leave out the stages that it cannot carry, and not refuse them

    @property
    def place(self) -> str:
        """Where the prior goes, in words, if it is not to a file."""
        return "the server"

    def check_out(self, out: Path, overwrite: bool) -> None:
        """Refuse a place that it may not write to. By default that is one file."""
        check_replaceable(out, overwrite)

    def write_run(self, run: Run, out: Path | None) -> Export:
        """`out` is None only if `needs_out` is false."""
        composed = ComposedPrior.as_one_number(run)
        store, factor, corpus = composed.as_store().in_rankers_units(), composed.incoming.factor, run.collection.corpus
        places = np.argsort(corpus.file_order)

        def priors_of(ids: list[str]) -> np.ndarray:
            return factor * np.asarray(store.scores)[places[corpus.rows_of(pl.Series(ids))]]

        Sample.of(composed).check_priors(priors_of, factor)
        return self.write_store(store, out)

    def write_store(self, store: ScoreStore, out: Path | None) -> Export:
        """Write `store.ids` and `store.scores`: the priors to add to the ranker's raw score or distance."""
        raise PriorlabError(f"an export to {self.spec()['type']} needs a run, not a score store")


def require_as_meant(written: pl.DataFrame, store: ScoreStore) -> None:
    """`written` is the table, read back."""
    if not written["id"].equals(store.ids) or not np.allclose(written["prior"].to_numpy(), store.scores, 1e-6, 0):
        raise PriorlabError("the table does not read back as it was written, so nothing was replaced")


def require_suffix(out: Path, suffix: str) -> None:
    """Refuse a name that says the file is of another format."""
    named = out.suffix.lower().removeprefix(".")
    if named != suffix and named in ("csv", "tsv", "txt", "parquet", "json", "jsonl", "xlsx", "gz"):
        advice = f"pass --to {named}" if named in ("csv", "parquet") else f"name it {out.stem}.{suffix}"
        raise PriorlabError(f"{out} would hold {suffix}, which its name belies; {advice}")
