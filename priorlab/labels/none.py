"""No labels at all: the weights are set by hand, and nothing is learned or measured."""

import numpy as np

from priorlab.core.candidates import Candidates
from priorlab.core.errors import PriorlabError
from priorlab.data.queries import Queries
from priorlab.labels.base import Labels
from priorlab.labels.splits import Part, Partition, Splitting, whole_split
from priorlab.labels.targets import Targets
from priorlab.likelihoods.base import Likelihood

UNMEASURED = "there are no labels, so no gain was measured"


class NoLabels(Labels):
    """The queries are used only to measure each prior's standard deviation, which is the unit of its λ."""

    exist = False
    origin = ""

    def label(self, queries: Queries, candidates: Candidates) -> Targets:
        return Targets.of(candidates, np.full(candidates.rows.shape, np.nan))

    def partitions(self, config: Splitting, likelihood: Likelihood) -> list[Partition]:
        asked = Part(None, self.collection.queries.with_ids(likelihood.query_ids()))
        if len(self.collection.queries):
            asked = whole_split(self.collection, None, config.where)
        return [Partition(asked, asked, Part.empty(self.collection))]

    def part_named(self, name: str, partition: Partition, config: Splitting) -> Part:
        raise PriorlabError("this run has no judgments to measure with; train it with --qrels or --clicks")
