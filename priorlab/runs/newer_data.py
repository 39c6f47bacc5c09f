"""A run's collection in a newer state. Serving and `evaluate` both join and check it here."""

from dataclasses import dataclass, replace
from typing import Any

from priorlab.core.console import notice
from priorlab.data.collection import Collection
from priorlab.data.ingest.load import open_newer
from priorlab.data.merge import with_added
from priorlab.data.read.tables import each_table
from priorlab.data.source import Source
from priorlab.likelihoods.base import Likelihood
from priorlab.priors.base import Prior
from priorlab.runs.likeness import added_differences, corpus_differences


@dataclass(frozen=True)
class NewerData:
    saved: Collection
    joined: Collection
    additions: list[Collection]

    @classmethod
    def of(cls, saved: Collection, newer: Collection | None, add: Any, source: Source) -> "NewerData":
        """`newer` takes the saved collection's place, and each of `add` joins that. `source` says how to read them."""
        joined = saved if newer is None else _updated(saved, newer)
        additions = [open_newer(file, source, saved) for file in (each_table(add) if add else ())]
        for added in additions:
            joined = with_added(joined, added)
        return cls(saved, joined, additions)

    def for_likelihood(self, likelihood: Likelihood) -> Collection:
        """With the documents that only a run file knows. One that the saved corpus had, and this lacks, is deleted."""
        listed = likelihood.documents()
        if self.joined is not self.saved:
            listed = listed.filter(self.saved.corpus.rows_of(listed) < 0)
        return self.joined.including(listed, quietly=True)

    def differences(self, priors: list[Prior]) -> list[str]:
        """Those that would mislead these priors."""
        if self.joined is self.saved:
            return []
        found = corpus_differences(self.saved.corpus, self.joined.corpus, priors)
        return found + [
            difference
            for added in self.additions
            for difference in added_differences(self.saved.corpus, added.corpus, priors)
        ]


def _updated(saved: Collection, newer: Collection) -> Collection:
    """What the newer data lacks altogether is taken from the run, so that its links do not count as 0."""
    tables = {}
    for name in ("link_table", "interaction_table"):
        if len(getattr(saved.evidence, name)) and not len(getattr(newer.evidence, name)):
            notice(f"the new data has no {name.removesuffix('_table')}s, so the run's own are used")
            tables[name] = getattr(saved.evidence, name)
    queries = newer.queries if len(newer.queries) else saved.queries
    listed = newer.listed if len(newer.listed) else saved.listed
    evidence = replace(newer.evidence, **tables)
    updated = replace(newer, queries=queries, listed=listed, evidence=evidence, labelled_before=saved.labelled)
    return updated.with_passages(saved.corpus.passage_pattern)
