"""What labels are: they give queries their roles and candidates their targets, and they measure a ranking."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import polars as pl

from priorlab.core.candidates import Candidates
from priorlab.core.component import Component
from priorlab.core.errors import PriorlabError
from priorlab.core.table import Table
from priorlab.data.collection import Collection
from priorlab.data.queries import Queries
from priorlab.labels.evaluator import Evaluator
from priorlab.labels.splits import Part, Partition, Splitting, named_parts, partitions_of, whole_split
from priorlab.labels.targets import Targets
from priorlab.likelihoods.base import Likelihood
from priorlab.losses import FOCUS

WAYS_TO_LEARN = "judgments (--qrels FILE), a click log (--clicks LOG), or questions and a teacher (--config teacher)"


class Labels(Component):
    """Implement `label`. It labels the training queries, and the dev queries too if they have no judgments.

    A ranking is measured on judgments where there are any, and otherwise on these labels themselves.
    """

    _seam = "labels"
    depth: int | None = None  # how many of a query's candidates it labels; None is all
    focus = FOCUS  # the default of `training.focus` for these labels
    are_timed_by_query = True  # if not, a query's labels come from many moments, and dev is not cut by time
    most_folded = 1000  # queries; of more, a held-out part is enough to choose a few λ on
    exist = True  # if not, nothing is learned or measured
    origin = "self-labelled"  # what a figure that rests on them alone is called, if it needs a word

    def bind(self, collection: Collection) -> None:
        """Take the collection whose queries it is to label."""
        self.collection = collection

    def take_ranker(self, candidates_of: Callable[[Queries], Candidates]) -> None:
        """Take a way to the likelihood's candidates, if the labels of one query depend on those of others."""

    def with_held_out(self) -> "Labels | None":
        """If it holds some labels out to measure on: itself with those too, which then fit the served model."""
        return None

    def check(self, queries: Queries) -> None:
        """Raise now whatever would stop it from labelling these queries."""

    def label(self, queries: Queries, candidates: Candidates) -> Targets:
        """Return `Targets.of(candidates, targets, weights)`; the weights are optional."""
        raise NotImplementedError

    def partitions(self, config: Splitting, likelihood: Likelihood) -> list[Partition]:
        """The train, dev and test queries of the served model, and then of each cross-fitting fold."""
        nothing, parts = Part.empty(self.collection), named_parts(self.collection, config)
        spare = whole_split(self.collection, None, config.where)
        spare = spare.without(parts.get("dev", nothing)).without(parts.get("test", nothing))
        if len(spare):
            parts["train"] = replace(spare, split=parts.get("train", nothing).split)
        return partitions_of(parts, nothing, config.folds)

    def targets(self, part: Part, candidates: Candidates, skips_unjudged: bool) -> Targets:
        """What a fit on this part aims at."""
        if part.split and part.role != "train":
            return Targets(part.judgments(self.collection), skips_unlabelled=skips_unjudged)
        return self.label(part.queries, candidates)

    def part_named(self, name: str, partition: Partition, config: Splitting) -> Part:
        """The queries that the name of a role or a split stands for."""
        by_role = partition.parts.get(name)
        if not self.collection.splits and by_role is not None:
            return by_role if len(by_role) else partition.dev  # a few dozen queries leave none for test
        if by_role is not None and by_role.split and (name == "test" or name not in self.collection.splits):
            return by_role
        whole = whole_split(self.collection, name, config.where)
        return replace(whole, role="dev") if whole.split == partition.dev.split != partition.train.split else whole

    def also_measured_on(self, part: Part) -> list[Part]:
        """Other queries, whose figures are shown under this part's."""
        return []

    def yardstick(self, part: Part, candidates: Candidates, rankings: Sequence[Candidates] = ()) -> Evaluator:
        """The evaluator that measures `rankings` of this part's queries, given the likelihood's candidates."""
        if part.split:
            qrels = self.collection.judged(part.split).filter(pl.col("query").is_in(part.queries.ids.implode()))
            return Evaluator(part.queries, part.judgments(self.collection), qrels)
        if not len(part):
            raise PriorlabError("there is no query to measure on")
        gains = self.label(part.queries, candidates.top(self.depth)).gains
        return Evaluator(part.queries, gains, unit="label", prefix=f"{self.origin} ", caveats=[self.caveat])

    @property
    def caveat(self) -> str:
        """What a verdict says of a figure that rests on these labels alone."""
        return f"It measures agreement with {type(self).__name__}'s own labels, which trained it, and not relevance."

    def fitted_the_labels_of(self, part: Part) -> bool:
        """Whether a query of this part that fitted the model did so with the labels that now measure it."""
        return True

    def known(self) -> pl.DataFrame:
        """Columns query, doc and grade: all that is known of relevance without a model being run."""
        return self.collection.qrels.drop("split")

    def count(self) -> str:
        """How many there are, in words; "" if that is not known before they are made."""
        return f"{len(self.collection.qrels):,} judgments" if len(self.collection.qrels) else ""

    def tables(self) -> list[Table]:
        """What `inspect` shows of them."""
        return []
