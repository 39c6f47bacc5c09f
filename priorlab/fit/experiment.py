"""A config's parts, checked and ready to fit."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
import torch

from priorlab.core.component import build, require_importable
from priorlab.core.console import log, notice
from priorlab.core.errors import PriorlabError, some, under_key
from priorlab.core.registry import BUILT_IN
from priorlab.data.collection import Collection
from priorlab.data.corpus import positions_in
from priorlab.data.ingest.load import open_source
from priorlab.data.trec.files import require_overlap, require_trec_ids
from priorlab.fit import by_hand as unlabelled
from priorlab.fit.labelled import Labelled, sample_of
from priorlab.fit.leaks import check_echo, check_later_candidates, check_own_documents, check_priors_times
from priorlab.fit.reuse import remember_training, trained_for, trained_ids, training_queries
from priorlab.labels.base import Labels
from priorlab.labels.clicks.labels import ClickLabels
from priorlab.labels.clicks.splits import click_partition
from priorlab.labels.judgments import JudgmentLabels, NoLabels
from priorlab.labels.splits import Part, Partition, Role, partitions, with_untrained_dev
from priorlab.labels.teacher import TeacherLabels
from priorlab.likelihoods.base import Likelihood
from priorlab.likelihoods.dense import Dense
from priorlab.metrics.judgments import Judgments
from priorlab.metrics.measures import Measure, fit_for
from priorlab.posterior.pipeline import Pipeline
from priorlab.posterior.stage import Request
from priorlab.priors.base import Prior, is_saved, may_learn, open_prior
from priorlab.priors.prior_set import PriorSet
from priorlab.priors.state import copy_of
from priorlab.settings.config import Config
from priorlab.settings.file_paths import beside_data
from priorlab.settings.recipe import recipe, unused_fields


@dataclass(frozen=True)
class Experiment:
    config: Config  # with the recipe's priors, and every default written out
    source: Collection  # as it was read
    collection: Collection  # with any document that only the likelihood knows
    pipeline: Pipeline
    labels: Labels | None  # None for the judgments
    partitions: list[Partition]
    instances: Mapping[str, Prior]  # the priors that came as objects, with weights of their own

    @classmethod
    def prepare(
        cls, config: Config, instances: Mapping[str, Prior] | None = None, trains_priors: bool = False
    ) -> "Experiment":
        """Everything that can be checked is checked here, the cheapest first.

        `trains_priors` keeps dev apart from train, though the config names no prior that learns.
        """
        instances = instances or {}
        pipeline = Pipeline.build(beside_data(config.likelihood, config), beside_data(config.stages, config))
        labels = _labels(config)
        config = _with_encoder_of(pipeline.likelihood, config)
        priors = open_priors(beside_data(config.priors, config), instances, config.seed)
        for prior in priors.values():
            require_importable(prior)

        source = open_source(config)
        if labels is None and len(source.clicks):
            labels = ClickLabels()
            config = config.model_copy(update={"labels": labels.spec()})
        if isinstance(labels, ClickLabels) and "focus" not in config.training.model_fields_set:
            # A log holds only top ranks, so there is no long tail for the loss to look away from.
            config = config.model_copy(update={"training": config.training.model_copy(update={"focus": 0.0})})
        collection = _with_documents_of(pipeline.likelihood, source)
        has_labels = labels is not None or len(collection.qrels) > 0 or trains_priors
        by_hand = [] if has_labels else unlabelled.weighted_by_hand(pipeline)
        if by_hand and config.recipe is None:
            named = {name: {"type": name} for name in by_hand if name in BUILT_IN["prior"] and name not in priors}
            priors |= open_priors(named, {}, config.seed)
        elif config.recipe or (config.recipe is None and not config.priors):
            priors = open_priors(_from_recipe(collection, config), {}, config.seed) | priors

        remember_training(priors, config.priors)
        bound = PriorSet.bound(priors, collection.evidence)
        trained = trained_ids(priors.values(), collection)
        pipeline.bind(collection)
        was_trained_here = len(trained) > 0 or any(training_queries(spec, source) for spec in config.priors.values())
        learns = any(may_learn(prior) for prior in priors.values())
        trains_priors = trains_priors or was_trained_here or learns
        if isinstance(labels, ClickLabels):
            parts = [click_partition(collection, config, pipeline.likelihood)]
        elif not has_labels:
            unlabelled.require_nothing_to_learn(pipeline, priors)
            unlabelled.assume_shapes(PriorSet.bound(priors, collection.evidence).priors)
            parts = [unlabelled.unlabelled_partition(collection, config, pipeline)]
        else:
            parts = partitions(collection, config, trains_priors)
        if any(stage.learns_from_labels(bound) for stage in pipeline.later.values()):
            parts = [
                with_untrained_dev(part, trained_for(priors, config.priors, source, collection, number, part))
                for number, part in enumerate(parts)
            ]
        used = collection.queries.with_ids(pl.concat([part.queries.ids for part in vars(parts[0]).values()]))
        if not has_labels:
            used = parts[0].dev.queries
        pipeline.likelihood.check(used)
        request = pipeline.with_as_of(Request(used, bound))
        pipeline.check_stages(request)
        check_priors_times(request)
        if labels:
            labels.bind(collection)
            labels.check(used)
        if isinstance(labels, TeacherLabels) and not parts[0].dev.split:
            notice("there are no judgments to choose by, so λ and every figure of training are model-labelled")
        known = pl.concat([collection.qrels.drop("split"), collection.clicked()])
        check_later_candidates(pipeline, request, known.filter(pl.col("grade") > 0))
        of_training = known.filter(pl.col("query").is_in(parts[0].train.queries.ids.implode()))
        check_own_documents(pipeline, collection, used, Judgments.of(of_training, used, collection.corpus))
        if not config.allow_echo:
            for part in (parts[0].dev, parts[0].test, Part(None, used)):
                check_echo(priors, collection, part.queries, known)
        fit_for([Measure.parse(config.training.metric)], collection.qrels["grade"].to_numpy())
        _orient(pipeline, parts[0].train, collection)
        return cls(_written_out(config, pipeline, priors), source, collection, pipeline, labels, parts, instances)

    @property
    def has_labels(self) -> bool:
        return self.labels is not None or len(self.collection.qrels) > 0

    def labelled(self, partition: Partition, role: Role, priors: PriorSet) -> Labelled:
        """A role's queries, with the likelihood's candidates and their labels."""
        part, retrieve = getattr(partition, role), self.pipeline.retrieve
        request = self.pipeline.with_as_of(Request(part.queries, priors, is_training=role == "train"))
        labels = self.labels
        if labels is None and not part.split:
            labels = NoLabels()
        elif labels is None or (part.split and role != "train"):
            labels = JudgmentLabels(part.split, self.config.training.unjudged)
            labels.bind(self.collection)
        ranking = retrieve.find(self.pipeline.likelihood, request, retrieve.depth, None).top(labels.depth)
        return Labelled(request, ranking, labels.label(part.queries, ranking))


def open_priors(specs: Mapping[str, Any], instances: Mapping[str, Prior], seed: int) -> dict[str, Prior]:
    """New priors. One that came as an instance is copied, so that each fit starts from the same weights."""
    torch.manual_seed(seed)  # a user's prior may start from random weights
    priors = {}
    for name, spec in specs.items():
        with under_key("priors", name):
            priors[name] = copy_of(instances[name]) if name in instances else open_prior(spec)
    return priors


def _orient(pipeline: Pipeline, train: Part, collection: Collection) -> None:
    sample = Part(train.split, train.queries[sample_of(len(train.queries), pipeline.retrieve.depth)])
    judgments = sample.judgments(collection)
    if not train.split and len(collection.clicks):
        judgments = Judgments.of(collection.clicked(), sample.queries, collection.corpus)
    for likelihood in (pipeline.likelihood, *(stage.likelihood for stage in pipeline.rerankers.values())):
        likelihood.orient(sample.queries, judgments)


def _with_encoder_of(likelihood: Likelihood, config: Config) -> Config:
    """Hubs are those of one retriever, so retrievability takes a dense likelihood's encoder unless it names its own."""
    if not isinstance(likelihood, Dense):
        return config
    encoder = {key: value for key, value in likelihood.spec().items() if key not in ("index", "search_parameters")}
    priors = dict(config.priors)
    for name, spec in priors.items():
        if spec["type"] == "retrievability" and not spec.get("model"):
            priors[name] = encoder | {key: value for key, value in spec.items() if value is not None}
    return config.model_copy(update={"priors": priors})


def _labels(config: Config) -> Labels | None:
    spec = config.labels_spec
    if spec is None:
        return None
    key = ("labels",) if config.labels else ("training", "teacher")
    with under_key(*key):
        return build(beside_data(spec, config), Labels)


def _with_documents_of(likelihood: Likelihood, source: Collection) -> Collection:
    listed = likelihood.documents()
    if len(listed):
        if len(source.clicks):
            require_overlap(source.clicks["doc"].unique(), listed, "the log's documents", "those of the run file")
        known = source.corpus.ids if len(source.corpus) else pl.concat([source.qrels["doc"], source.clicks["doc"]])
        require_overlap(known, listed, "the collection's documents", "those of the run file")
    collection = source.including(listed)
    spelled = collection.corpus.respelled["id"]
    if len(twice := spelled.filter(positions_in(collection.corpus.ids, spelled) >= 0)):
        raise PriorlabError(f"{some(twice)} is one document's id, and how a TREC file spells another's; rename one")
    require_trec_ids(pl.concat([collection.qrels["query"], collection.clicks["query"]]).unique(), "query")
    return collection


def _written_out(config: Config, pipeline: Pipeline, priors: Mapping[str, Prior]) -> Config:
    specs = {name: prior.spec() for name, prior in priors.items()}
    for name, spec in config.priors.items():
        if is_saved(spec):
            specs[name] = spec | {"path": str(Path(spec["path"]).expanduser().resolve())}
    stages = {name: stage.spec() for name, stage in pipeline.stages.items()}
    return config.model_copy(
        update={"recipe": False, "likelihood": pipeline.likelihood.spec(), "priors": specs, "stages": stages}
    )


def _from_recipe(collection: Collection, config: Config) -> dict[str, Any]:
    taken = {*config.priors, *config.without}
    choices = [choice for choice in recipe(collection) if choice.is_supported and choice.prior not in taken]
    log.info("The default recipe picks:")
    for choice in choices:
        log.info("  %s: %s", choice.prior, choice.reason)
    if not config.priors:
        for advice in unused_fields(collection):
            log.info(advice)
    return {choice.prior: {"type": choice.prior} for choice in choices}
