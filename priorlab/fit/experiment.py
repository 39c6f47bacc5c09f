"""A config's parts, checked and ready to fit. It alone holds the config and the queries' roles."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch

from priorlab.core.component import require_importable
from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError, some, under_key
from priorlab.core.registry import BUILT_IN
from priorlab.data.collection import Collection
from priorlab.data.ids import positions_in
from priorlab.data.ingest.load import open_source
from priorlab.data.trec.files import require_shared_documents, require_trec_ids
from priorlab.fit import by_hand
from priorlab.fit.carried import check_carried_weights
from priorlab.fit.labelled import Labelled, sample_of
from priorlab.fit.leaks import check_for_leaks
from priorlab.fit.plan import Plan, make_plan, of_fold, only_testing, without_trained
from priorlab.labels.base import WAYS_TO_LEARN, Labels
from priorlab.labels.choice import open_labels
from priorlab.labels.splits import Part, Partition
from priorlab.likelihoods.base import Likelihood
from priorlab.metrics.judgments import Judgments
from priorlab.metrics.measures import Measure, fit_for
from priorlab.posterior.pipeline import Pipeline
from priorlab.posterior.stage import Request
from priorlab.priors.base import Prior, is_saved, may_learn, open_prior
from priorlab.priors.hooks import SharesEncoder
from priorlab.priors.prior_set import PriorSet
from priorlab.priors.state import copy_of
from priorlab.runs.folder import as_measured
from priorlab.settings.config import Config
from priorlab.settings.file_paths import beside_data
from priorlab.settings.recipe import recipe_priors


@dataclass(frozen=True)
class Experiment:
    config: Config  # with the recipe's priors, and every default written out
    source: Collection  # as it was read
    collection: Collection  # with any document that only the likelihood knows
    pipeline: Pipeline
    labels: Labels
    priors: dict[str, Prior]  # not yet trained; each fit takes copies
    plan: Plan

    @classmethod
    def prepare(
        cls, config: Config, instances: Mapping[str, Prior] | None = None, trains_priors: bool = False
    ) -> "Experiment":
        """Everything that can be checked is checked here, the cheapest first.

        `instances` are the priors that came as objects. `trains_priors` says that some will come later, in a module.
        """
        pipeline = Pipeline.build(beside_data(config.likelihood, config), beside_data(config.stages, config))
        priors = open_priors(beside_data(config.priors, config), instances or {}, config.seed)

        source = open_source(config)
        collection = _with_documents_of(pipeline.likelihood, source)
        labels = open_labels(beside_data(config.labels, config), collection)
        if trains_priors and not labels.exist:
            raise PriorlabError(f"training needs {WAYS_TO_LEARN}")
        priors = _with_default_priors(priors, config, pipeline, labels)
        _bind(pipeline, priors, collection)

        labels.take_ranker(partial(pipeline.plain_candidates, collection.evidence))
        fits_nothing = not any(stage.needs_dev for stage in pipeline.later.values()) and not any(
            map(may_learn, priors.values())
        )
        carries = fits_nothing and any(fuse.weights_from for fuse in pipeline.fusions.values())
        plan = only_testing(labels, config) if carries else make_plan(labels, config, pipeline.likelihood)
        if labels.exist:
            plan = _with_usable_dev(plan, priors, pipeline, labels)
        else:
            plan = replace(plan, served=by_hand.prepare(plan.served, priors, pipeline, collection))

        _check(config, pipeline, priors, labels, plan.served)
        return cls(_written_out(config, pipeline, priors), source, collection, pipeline, labels, priors, plan)

    @cached_property
    def fits(self) -> list[tuple["Experiment", Partition]]:
        """What fits the served model, and then each model that is only measured."""
        plan = self.plan
        if plan.kind != "held-out searches":
            return [(self, partition) for partition in plan.partitions]
        served = replace(self, labels=self.labels.with_held_out() or self.labels)
        measured = replace(self, priors={name: as_measured(prior) for name, prior in self.priors.items()})
        return [(served, plan.served), (measured, plan.measured[0])]

    def labelled(self, part: Part) -> Labelled:
        """A part's queries, with the likelihood's candidates and their labels, but no priors yet."""
        places = self.plan.served.train.queries.positions_of(part.queries.ids)
        if part.role != "train" or self.plan.served.has_own_dev or (places < 0).any():
            return self._labelled(part)
        return self._all_training[places]

    @cached_property
    def _all_training(self) -> Labelled:
        """Every fold takes its queries from these."""
        return self._labelled(self.plan.served.train)

    def _labelled(self, part: Part) -> Labelled:
        nobody, retrieve = PriorSet({}, self.collection.evidence), self.pipeline.retrieve
        request = self.pipeline.with_as_of(Request(part.queries, nobody, is_training=part.role == "train"))
        ranking = retrieve.find(self.pipeline.likelihood, request, retrieve.depth, None)
        if part.role == "train" or not part.split:  # so the labels are their own, and not judgments
            ranking = ranking.top(self.labels.depth)
        return Labelled(request, ranking, self.labels.targets(part, ranking, self.config.training.unjudged == "skip"))


def open_priors(specs: Mapping[str, Any], instances: Mapping[str, Prior], seed: int) -> dict[str, Prior]:
    """New priors. One that came as an instance is copied, so that the user's own stays as it is."""
    torch.manual_seed(seed)  # a user's prior may start from random weights
    priors = {}
    for name, spec in specs.items():
        with under_key("priors", name):
            priors[name] = copy_of(instances[name]) if name in instances else open_prior(spec)
        require_importable(priors[name])
    return priors


def _with_usable_dev(plan: Plan, priors: Mapping[str, Prior], pipeline: Pipeline, labels: Labels) -> Plan:
    """The stages are fitted on the dev queries that every prior can score without having been trained on them."""
    learns = any(map(may_learn, priors.values()))
    bound = PriorSet(priors, labels.collection.evidence)
    fits_labels = any(stage.learns_from_labels(bound) for stage in pipeline.later.values())
    usable = []
    for number, partition in enumerate(plan.partitions):
        if learns and len(partition.folds) == 1:
            if len(partition.train) < 2:
                raise PriorlabError("training needs at least two labelled queries")
            partition = Partition(partition.train, partition.folds[0], partition.test, partition.folds)
        fold = number if plan.kind == "cross-fitting" else 0
        reused = of_fold(priors, fold, partition, labels.collection).values()
        usable.append(without_trained(partition, reused, labels) if fits_labels else partition)
    return Plan(plan.kind, usable[0], usable[1:])


def _with_documents_of(likelihood: Likelihood, source: Collection) -> Collection:
    listed = likelihood.documents()
    if len(listed):
        if len(source.clicks) and not source.corpus.by_document:
            require_shared_documents(
                source.clicks["doc"].unique(), listed, "the log's documents", "those of the run file"
            )
        known = source.corpus.ids if len(source.corpus) else source.labelled
        require_shared_documents(known, listed, "the collection's documents", "those of the run file")
    collection = source.including(listed)
    if passages := collection.corpus.by_document:
        row = int(np.argmax(passages.own_rows[passages.numbers] != np.arange(len(passages.numbers))))
        example = f"'{collection.corpus.ids[row]}' is of '{passages.ids[int(passages.numbers[row])]}'"
        undo = ". If those are separate documents, pass --columns.corpus.parent null" if passages.pattern else ""
        notice(f"the labels name documents, so each takes the place of its best passage (MaxP): {example}{undo}")
    spelled = collection.corpus.respelled["id"]
    if len(twice := spelled.filter(positions_in(collection.corpus.ids, spelled) >= 0)):
        raise PriorlabError(f"{some(twice)} is one document's id, and how a TREC file spells another's; rename one")
    require_trec_ids(pl.concat([collection.qrels["query"], collection.clicks["query"]]).unique(), "query")
    return collection


def _with_default_priors(
    priors: dict[str, Prior], config: Config, pipeline: Pipeline, labels: Labels
) -> dict[str, Prior]:
    """Without labels, each built-in prior whose λ is set by hand; otherwise the recipe's, if it is wanted."""
    weighted = [name for fuse in pipeline.fusions.values() for name in fuse.fixed]
    if weighted and not labels.exist and config.recipe is None:
        named = {name: {"type": name} for name in weighted if name in BUILT_IN["prior"] and name not in priors}
        return priors | open_priors(named, {}, config.seed)
    if config.recipe or (config.recipe is None and not config.priors):
        return open_priors(recipe_priors(labels, config), {}, config.seed) | priors
    return priors


def _bind(pipeline: Pipeline, priors: Mapping[str, Prior], collection: Collection) -> None:
    pipeline.bind(collection)
    for name, prior in priors.items():
        with under_key("priors", name):
            if isinstance(prior, SharesEncoder) and not prior.is_prepared:
                prior.take_encoder(pipeline.likelihood.encoder_settings())
            PriorSet.bound({name: prior}, collection.evidence)


def _check(config: Config, pipeline: Pipeline, priors: dict[str, Prior], labels: Labels, partition: Partition) -> None:
    collection = labels.collection
    used = partition.dev.queries  # which without labels may not be the collection's
    if labels.exist:
        used = collection.queries.with_ids(pl.concat([part.queries.ids for part in partition.parts.values()]))
    request = pipeline.with_as_of(Request(used, PriorSet(priors, collection.evidence)))
    pipeline.likelihood.check(used)
    pipeline.check_stages(request)
    labels.check(used)
    fit_for([Measure.parse(config.training.metric)], collection.qrels["grade"].to_numpy())
    _orient(pipeline, labels, partition.train)
    check_for_leaks(pipeline, request, labels, partition, config.allow_echo)
    check_carried_weights(pipeline, request)


def _orient(pipeline: Pipeline, labels: Labels, train: Part) -> None:
    queries = train.queries[sample_of(len(train), pipeline.retrieve.depth)]
    known = Judgments.of(labels.known().unique(["query", "doc"]), queries, labels.collection.corpus)
    for likelihood in (pipeline.likelihood, *(stage.likelihood for stage in pipeline.rerankers.values())):
        likelihood.orient(queries, known)


def _written_out(config: Config, pipeline: Pipeline, priors: Mapping[str, Prior]) -> Config:
    specs = {name: prior.spec() for name, prior in priors.items()}
    for name, spec in config.priors.items():
        if is_saved(spec):
            specs[name] = spec | {"path": str(Path(spec["path"]).expanduser().resolve())}
    stages = {name: stage.spec() for name, stage in pipeline.stages.items()}
    return config.model_copy(
        update={"recipe": False, "likelihood": pipeline.likelihood.spec(), "priors": specs, "stages": stages}
    )
