"""A penalty for outdated copies, such as old versions and mirrored pages. It needs no labels."""

from fnmatch import fnmatchcase
from functools import cached_property
from typing import Annotated

import numpy as np
import polars as pl
import torch
from pydantic import Field

from priorlab.core.console import notice
from priorlab.core.context import Context
from priorlab.core.errors import PriorlabError, some
from priorlab.core.table import Table
from priorlab.data.collection import SideData
from priorlab.data.read.layouts import plain_name
from priorlab.data.source import AS_LIST
from priorlab.priors.base import Extremes, Prior
from priorlab.priors.events import cached_array
from priorlab.priors.near_copies import clusters_of, with_files_apart, words_of
from priorlab.storage.digest import digest
from priorlab.storage.migrations import older_words

_SHOWN, _MOST_VERSIONS = 20, 50  # clusters; and the copies in one
_HOW_TO_CHOOSE = "Say which are current, as in --priors.redundancy.prefer.file 'docs/*', or by any other field"


class Redundancy(Prior):
    """It is -1 for an outdated document, and otherwise 0.

    A document is outdated if it fails a pattern of `prefer`, such as `{file: "docs/*"}`, or has a newer copy at the
    query's time. A pattern may be for any field or `id`, and `*` also matches `/`.

    Copies have word bigrams with a Jaccard similarity of `threshold` or more, estimated by MinHash without titles.
    Copies of copies form one cluster. A text of under 15 words must match exactly, with its title. Two sections of one
    `file` are never copies. A cluster of over 50 is probably a template, so without `prefer`, training stops if it
    would demote more than the share `most_demoted` of the corpus from such clusters.
    """

    scale = "unknown"
    unicode_words: torch.Tensor  # empty in a prior from before words were Unicode's

    def __init__(
        self,
        threshold: Annotated[float, Field(ge=0.4, le=1)] = 0.6,
        prefer: dict[str, Annotated[list[str], AS_LIST]] | None = None,
        most_demoted: Annotated[float, Field(gt=0, le=1)] = 0.6,
    ) -> None:
        super().__init__()
        self.threshold, self.most_demoted = threshold, most_demoted
        self.prefer = {plain_name(name): patterns for name, patterns in (prefer or {}).items()}
        self.inputs = ("text", "date", *self.prefer)
        self.register_buffer("unicode_words", torch.zeros(0))

    def bind(self, evidence: SideData) -> None:
        super().bind(evidence)
        self.uses_time = bool(self.corpus.table["date"].count())
        self.is_preferred = np.ones(len(self.corpus), bool)
        for name, patterns in self.prefer.items():
            self.is_preferred &= self._matches(name, patterns)
        vars(self).pop("copies", None)
        vars(self).pop("outdone_from", None)

    def prepare(self, rows: np.ndarray, context: Context) -> None:
        self.corpus.require_text("the redundancy prior")
        self.unicode_words = torch.ones(1)
        kept = self.copies.filter(pl.Series(self.outdone_from[self.copies["row"].to_numpy()] == np.inf))
        tied = kept.filter(pl.len().over("cluster") > 1)
        if len(tied) and not self.prefer:
            notice(f"no date tells {len(tied):,} near-copies apart, so none of them is demoted. {_HOW_TO_CHOOSE}")

    def features(self, rows: np.ndarray, context: Context) -> np.ndarray:
        return np.where(self.outdone_from[rows] < context.times, -1.0, 0.0)

    def extremes_between(self, rows: np.ndarray, start: float, end: float) -> Extremes:
        return self.features(rows, Context.single(end)), self.features(rows, Context.single(start))

    def score_of_new_document(self, weight: float) -> float:
        return 0.0

    def describe(self, weight: float) -> str:
        older = int((self.is_preferred & (self.outdone_from < np.inf)).sum())
        others = f"{(~self.is_preferred).sum():,} documents that are not preferred, and " if self.prefer else ""
        return f"Demotes {others}{older:,} older copies."

    def audit_tables(self) -> list[Table]:
        rows = self.copies["row"].to_numpy()
        copies = self.copies.with_columns(
            pl.col("cluster").rle_id() + 1, doc=self.corpus.ids.gather(rows), demoted=self.outdone_from[rows] < np.inf
        )
        largest = []
        for cluster in copies.filter(pl.col("cluster") <= _SHOWN).partition_by("cluster"):
            kept, demoted = (some(cluster.filter(demoted=is_demoted)["doc"]) for is_demoted in (False, True))
            text = self.corpus.snippet(cluster["row"][0])
            largest.append({"copies": len(cluster), "kept": kept, "demoted": demoted, "text": text})
        note = f"The largest of {self.copies['cluster'].n_unique():,} clusters. All are in the run's audit/."
        everything = copies.select("cluster", "doc", "demoted").to_dicts()
        return [Table("Clusters of near-copies", largest, [note]), Table("Clusters", everything, is_listing=True)]

    @cached_property
    def copies(self) -> pl.DataFrame:
        """Columns cluster and row, of each document that has a copy. The largest cluster is first."""
        corpus = self.corpus
        key = [
            corpus.fingerprint,
            digest(corpus.table["title_size"].to_numpy()),
            self.threshold,
            len(self.unicode_words),
        ]
        split = words_of if len(self.unicode_words) else lambda texts: list(map(older_words, texts))
        clusters = cached_array("near_copies", key, lambda: clusters_of(corpus, self.threshold, split))
        table = pl.DataFrame({"cluster": with_files_apart(np.array(clusters), corpus)}).with_row_index("row")
        size, first = pl.len().over("cluster"), pl.col("row").min().over("cluster")
        return table.filter(size > 1).sort(size, first, "row", descending=[True, False, False])

    @cached_property
    def outdone_from(self) -> np.ndarray:
        """For each document, the time after which it is not current; +inf if there is none."""
        times = np.where(self.is_preferred, np.inf, -np.inf)
        rows = self.copies["row"].to_numpy()
        dated = self.copies.with_columns(seen=self.corpus.visible_from[rows], date=self.corpus.dates[rows])
        dated = dated.filter(pl.Series(self.is_preferred[rows]), pl.col("date").is_not_nan())
        newer = dated.select("cluster", "date", "seen").sort("date")
        following = (
            dated.drop("seen")
            .sort("date")
            .join_asof(
                newer, on="date", by="cluster", strategy="forward", allow_exact_matches=False, check_sortedness=False
            )
        )
        times[following["row"].to_numpy()] = following["seen"].fill_null(np.inf).to_numpy()
        is_template = np.zeros(len(times), bool)
        is_template[self.copies.filter(pl.len().over("cluster") > _MOST_VERSIONS)["row"].to_numpy()] = True
        self._require_few_demoted((times < np.inf) & is_template)
        return times

    def _matches(self, name: str, patterns: list[str]) -> np.ndarray:
        if name == "id":
            pairs = self.corpus.ids.alias("value").to_frame().with_row_index("row")
        else:
            pairs = self.corpus.categories(name)
        values = pairs["value"].unique(maintain_order=True)
        matching = [value for value in values if any(fnmatchcase(value, pattern) for pattern in patterns)]
        if not matching:
            raise PriorlabError(
                f"no document's {name} matches {some(patterns)}, which is preferred; some are {some(values)}"
            )
        is_matched = np.zeros(len(self.corpus), bool)
        is_matched[pairs.filter(pl.col("value").is_in(matching))["row"].to_numpy()] = True
        return is_matched

    def _require_few_demoted(self, is_demoted: np.ndarray) -> None:
        if self.prefer or is_demoted.mean() <= self.most_demoted:
            return
        raise PriorlabError(
            f"redundancy would demote {is_demoted.sum():,} of {len(is_demoted):,} documents, such as "
            f"'{self.corpus.snippet(int(is_demoted.argmax()))}'. Check their text with `priorlab inspect`. "
            f"{_HOW_TO_CHOOSE}; or, if that many are outdated, pass --priors.redundancy.most_demoted 1"
        )
