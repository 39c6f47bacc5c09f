"""A config's parts, checked and ready, and the steps that fit them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
import torch

from priorlab.build.config import Config
from priorlab.build.model import Model, beside_data
from priorlab.build.recipe import recipe, unused_fields
from priorlab.build.reuse import training_queries
from priorlab.build.splits import Part, Partition, partitions
from priorlab.core.component import build
from priorlab.core.console import log
from priorlab.core.errors import under_key
from priorlab.data.collection import Collection
from priorlab.data.load import open_source
from priorlab.data.trec import require_overlap, require_trec_ids
from priorlab.fit.heads import Labelled, LogEpoch, fit_heads
from priorlab.fit.stages import fit_stages
from priorlab.fit.teacher import teacher_judgments
from priorlab.likelihoods.base import Likelihood
from priorlab.posterior.pipeline import Pipeline
from priorlab.posterior.stage import Request
from priorlab.priors.base import Prior, load_prior, open_prior
from priorlab.priors.prior_set import PriorSet


@dataclass(frozen=True)
class Experiment:
    config: Config  # with the recipe's priors, and every default spelt out
    source: Collection  # as it was read
    collection: Collection  # with any document that only the likelihood knows
    pipeline: Pipeline
    teacher: Likelihood | None
    partitions: list[Partition]

    @classmethod
    def prepare(cls, config: Config) -> "Experiment":
        """Everything that can be checked is checked here, the cheapest first."""
        pipeline = Pipeline.build(beside_data(config.likelihood, config), beside_data(config.stages, config))
        with under_key("training", "teacher"):
            teacher = build(config.training.teacher, Likelihood) if config.training.teacher else None
        priors = _open_priors(beside_data(config.priors, config), config.seed)
        source = open_source(config)
        if len(listed := pipeline.likelihood.documents()):
            known = source.corpus.ids if len(source.corpus) else source.qrels["doc"]
            require_overlap(known, listed, "the collection's documents", "those of the run file")
        collection = source.including(listed)
        require_trec_ids(collection.corpus.ids, "document")
        require_trec_ids(collection.qrels["query"].unique(), "query")
        if config.recipe or (config.recipe is None and not config.priors):
            priors = _open_priors(_from_recipe(collection, config), config.seed) | priors
        was_trained_here = any(training_queries(spec, source) for spec in config.priors.values())
        parts = partitions(collection, config, was_trained_here or any(p.is_trainable for p in priors.values()))
        used = collection.queries.with_ids(pl.concat([part.queries.ids for part in vars(parts[0]).values()]))
        pipeline.bind(collection)
        pipeline.likelihood.check(used)
        pipeline.check_stages(Request(used, PriorSet.bound(priors, collection.evidence)))
        if teacher:
            teacher.bind(collection)
            teacher.check(used)
        spelt_out = {
            "recipe": False,
            "likelihood": pipeline.likelihood.spec(),
            "priors": {n: _absolute(config.priors[n]) if p.is_loaded else p.spec() for n, p in priors.items()},
            "stages": {name: stage.spec() for name, stage in pipeline.stages.items()},
        }
        return cls(config.model_copy(update=spelt_out), source, collection, pipeline, teacher, parts)

    def fit_priors(self, partition: Partition, specs: dict[str, Any], work: Path, log_epoch: LogEpoch) -> PriorSet:
        """`work` holds checkpoints, from which a second call resumes."""
        priors = PriorSet.bound(_open_priors(specs, self.config.seed), self.collection.evidence)
        train = dev = self._labelled(partition.dev, priors)
        if any(prior.is_trainable for prior in priors.priors.values()):
            train = self._labelled(partition.train, priors, is_training=True)
        fit_heads(priors, train, dev, self.config.training, self.config.seed, work, log_epoch)
        return priors

    def fit_model(self, partition: Partition, folder: Path) -> Model:
        """Fit the stages around the priors saved in `folder`, just as a later load will find them."""
        priors = {name: load_prior(folder / "priors" / name) for name in self.config.priors}
        model = Model(
            PriorSet.bound(priors, self.collection.evidence),
            self.pipeline.unfitted(),
            self.pipeline.without_priors(),
            partition,
        )
        dev = self._labelled(partition.dev, model.priors)
        request, judgments = dev.request, dev.judgments
        del dev  # each pipeline finds its own candidates
        skip_unjudged = self.config.training.unjudged == "skip" or not partition.dev.split
        for pipeline in (model.posterior, model.baseline):
            pipeline.bind(self.collection)
            pipeline.check_stages(request)
            fit_stages(pipeline, request, judgments, skip_unjudged, self.config.seed)
        return model

    def _labelled(self, part: Part, priors: PriorSet, is_training: bool = False) -> Labelled:
        request = self.pipeline.with_as_of(Request(part.queries, priors))
        ranking = self.pipeline.retrieve.find(self.pipeline.likelihood, request, self.pipeline.retrieve.depth, None)
        if not self.teacher or (part.split and not is_training):
            return Labelled(request, ranking, part.judgments(self.collection))
        settings = self.config.training
        ranking = ranking.top(settings.teacher_depth)
        return Labelled(
            request, ranking, teacher_judgments(self.teacher, part.queries, ranking, settings.teacher_temperature)
        )


def _open_priors(specs: dict[str, Any], seed: int) -> dict[str, Prior]:
    torch.manual_seed(seed)  # a user's prior may start from random weights
    priors = {}
    for name, spec in specs.items():
        with under_key("priors", name):
            priors[name] = open_prior(spec)
    return priors


def _absolute(saved: dict[str, Any]) -> dict[str, Any]:
    return saved | {"path": str(Path(saved["path"]).expanduser().resolve())}


def _from_recipe(collection: Collection, config: Config) -> dict[str, Any]:
    taken = {*config.priors, *config.without}
    choices = [choice for choice in recipe(collection) if choice.is_supported and choice.prior not in taken]
    log.info("The default recipe picks:")
    for choice in choices:
        log.info("  %s: %s", choice.prior, choice.reason)
    for advice in [] if config.priors else unused_fields(collection):
        log.info(advice)
    return {choice.prior: {"type": choice.prior} for choice in choices}
