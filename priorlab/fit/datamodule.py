"""The one DataModule: a collection's queries, a frozen likelihood's candidates, and their labels."""

import inspect
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, Unpack

import numpy as np
from lightning import LightningDataModule, Trainer
from torch.utils.data import DataLoader

from priorlab.core.component import require_known_keywords
from priorlab.core.console import collect_notices
from priorlab.core.errors import PriorlabError
from priorlab.core.score_curve import CurveName, ScoreCurve
from priorlab.data.corpus import TEXT
from priorlab.fit.examples import Examples
from priorlab.fit.experiment import Experiment
from priorlab.fit.labelled import Labelled
from priorlab.fit.loaders import Shuffled, Tokenising, in_order, loader, one_batch
from priorlab.fit.module import Features, RankingModule
from priorlab.fit.preparing import prepare_priors
from priorlab.fit.weights.score_curves import learn_curve, require_right_way_round
from priorlab.labels.splits import Part, Partition, Role
from priorlab.labels.yardstick import Yardstick
from priorlab.priors.base import Prior
from priorlab.priors.out_of_fold import OutOfFold
from priorlab.priors.prior_set import PriorSet
from priorlab.priors.text.base import TextPrior, Tokeniser
from priorlab.settings.config_files import Layer
from priorlab.settings.keywords import SplitKeywords
from priorlab.settings.resolve import resolve

# One batch of all the queries takes a pool of each list, so as to have about this many candidates.
_POOLED_CELLS, _LEAST_POOL = 200_000, 100
_LARGEST_BATCH = 4_000_000
_GPU_WORKERS = 2
_VALIDATED_QUERIES, _VALIDATED_DEPTH = 200, 50  # where each candidate costs a pass of a language model


class NothingToLearnError(PriorlabError):
    """No training query has a relevant candidate."""


class CandidateDataModule(LightningDataModule):
    """Serves a `PriorModule` the training queries, and a `WeightModule` the dev queries.

    Both validate on dev, and test and predict on test. The likelihood runs once, and its candidates are cached.

    Args:
        data: A folder, `demo`, `irds:ID`, `hf:NAME` or a collection.
        likelihood: A name, a spec, an instance, a run file or a DataFrame of scores.
        labels: What the priors are fitted to; by default, the judgments.
        depth: Candidates a query.
        curve: The way from the likelihood's score to log-odds: identity, log, logit, rank, or auto.
        exclude_self: Whether to drop the document whose id is the query's; by default, if its text shows it too.
        keep_later: Whether to keep candidates that are dated after their query.
        exclude_seen: Whether to drop the documents that the query's user has interacted with.
        unjudged: `skip` leaves unjudged candidates out of every loss.
        batch_size: In queries; by default 32, fewer for a small split, and more for a large one.
        sample: Candidates a query in training, up to half of them relevant; by default all.
        pool: Candidates a query, drawn once, that stand for the rest in training with the listwise loss.
        queries_per_epoch: By default all.
        workers: Processes that read and tokenise texts; by default 2 beside a GPU, and else none.
        validation_queries: How many dev queries validate the priors; by default all, or 200 for a language model.
        validation_depth: And how many candidates of each; by default all, or 50.
        fold: For a collection with a single split, the fold to hold out as test, from 1.
        seed: Of the shuffles, which a saved run records; by default `seed_everything`'s, or 0.
        **settings: Files, columns and splits, as in a config.
    """

    def __init__(
        self,
        data: Any = None,
        likelihood: Any = "bm25",
        *,
        labels: Any = None,
        depth: int = 1000,
        curve: Literal["auto"] | CurveName = "auto",
        exclude_self: bool | None = None,
        exclude_seen: bool = False,
        keep_later: bool = False,
        unjudged: Literal["irrelevant", "skip"] = "irrelevant",
        batch_size: int | None = None,
        sample: int | None = None,
        pool: int | None = None,
        queries_per_epoch: int | None = None,
        workers: int | None = None,
        validation_queries: int | None = None,
        validation_depth: int | None = None,
        fold: int | None = None,
        seed: int | None = None,
        **settings: Unpack[SplitKeywords],
    ) -> None:
        super().__init__()
        own_keywords = inspect.signature(CandidateDataModule).parameters
        require_known_keywords(settings, [*SplitKeywords.__annotations__, *own_keywords])
        if seed is None:
            seed = int(os.environ.get("PL_GLOBAL_SEED", 0))
        retrieve = {
            "depth": depth,
            "exclude_self": exclude_self,
            "exclude_seen": exclude_seen,
            "keep_later": keep_later,
        }
        batching = {"unjudged": unjudged, "batch_size": batch_size, "sample": sample}
        batching |= {"pool": pool, "queries_per_epoch": queries_per_epoch, "workers": workers}
        batching |= {"validation_queries": validation_queries, "validation_depth": validation_depth}
        named = {"data": data, "likelihood": likelihood, "labels": labels, "seed": seed, **settings}
        fixed = {"priors": [], "stages": {"retrieve": retrieve, "fuse": {"curve": curve}}, "training": batching}
        self._asked = resolve([Layer(named | fixed)])
        self._fold = fold
        self._start()

        plain = self._asked.model_dump(mode="json", include=set(named))
        likelihood = plain["likelihood"]  # Lightning applies == to each argument, which a DataFrame cannot bear
        self.save_hyperparameters(plain | retrieve | batching | {"fold": fold, "curve": curve})

    @classmethod
    def of(cls, experiment: Experiment, partition: Partition) -> "CandidateDataModule":
        """Over an experiment that is already prepared."""
        data = cls.__new__(cls)
        LightningDataModule.__init__(data)
        data._start()
        data.experiment, data.partition = experiment, partition
        return data

    def _start(self) -> None:
        self.notices: list[str] = []  # which a saved run keeps
        self._labelled: dict[Role, Labelled] = {}
        self._examples: dict[Role, Examples] = {}

    @cached_property
    def experiment(self) -> Experiment:
        with self._keeping_notices():
            return Experiment.prepare(self._asked, trains_priors=True)

    @cached_property
    def partition(self) -> Partition:
        """The queries of each role, as `train`, `dev` and `test`."""
        whole, *folds = self.experiment.partitions
        if self._fold is None:
            return whole
        if not 1 <= self._fold <= len(folds):
            raise PriorlabError(f"there is no fold {self._fold}: only a single split has folds, here {len(folds)}")
        return folds[self._fold - 1]

    def setup(self, stage: str) -> None:
        self._examples = {}  # which were of another module's priors

    def prepared(self, priors: Mapping[str, Prior]) -> PriorSet:
        """The priors, bound to the collection, and prepared on these queries if they are new."""
        with self._keeping_notices():
            return prepare_priors(priors, self.experiment.collection.evidence, self.labelled)

    def labelled(self, role: Role, priors: Mapping[str, Prior] | None = None) -> Labelled:
        """A role's queries, with their candidates and labels."""
        if role not in self._labelled:
            with self._keeping_notices():
                self._labelled[role] = self.experiment.labelled(self._part(role))
        bound = PriorSet(priors or {}, self.experiment.collection.evidence)
        if role == "dev" and any(prior.held_out for prior in bound.priors.values()):
            bound = OutOfFold(bound, self.partition.dev.queries, self.experiment.labels.known())
        return self._labelled[role].with_priors(bound)

    def yardstick(self, role: Role) -> Yardstick:
        """How `evaluate` measures a role's queries."""
        return self.experiment.labels.yardstick(self._part(role), self.labelled(role).ranking)

    @property
    def fits_in_one_batch(self) -> bool:
        """Whether all the training queries do, and no setting asks for smaller batches."""
        queries, depth = self.labelled("train").ranking.rows.shape
        return self.experiment.config.training.may_be_solved and queries * min(depth, _LEAST_POOL) <= _LARGEST_BATCH

    @cached_property
    def curve(self) -> ScoreCurve:
        """The way from the likelihood's score to log-odds, learned on the training queries."""
        name = self.experiment.pipeline.curve_name()
        if name is None:
            return ScoreCurve()
        with self._keeping_notices():
            if self.experiment.pipeline.likelihood.lower_is_better is None and name == "auto":
                require_right_way_round(self.labelled("train"))
            return learn_curve(self.labelled("train"), name)

    def train_dataloader(self) -> DataLoader:
        role, features = self._module.fits_on, self._module.features
        if features is None:
            return one_batch(self._curved(role))
        examples, config = self._examples_of(role, features), self.experiment.config
        queries = examples.lists.informative()
        if features.with_negative_queries:
            queries = np.flatnonzero(examples.lists.valid.any(1))
        if not len(queries):
            names = ", ".join(features.trained)
            raise NothingToLearnError(f"no training query has a relevant candidate, so nothing is learned for: {names}")
        if features.at_once:
            return one_batch(examples.whole_batch(queries, features.trained))
        tokenisers = self._tokenisers(features)
        examples, workers = replace(examples, reads_texts=bool(tokenisers)), config.training.workers
        if workers is None:
            workers = _GPU_WORKERS if self._trainer.strategy.root_device.type == "cuda" else 0
        shuffled = Shuffled(examples, queries, features.trained, config.training, config.seed, self._trainer)
        work = Tokenising(self.experiment.collection.corpus.folder / TEXT, tokenisers)
        return loader(shuffled.batches(), work, workers if tokenisers else 0)

    @property
    def training_examples(self) -> Examples:
        """Those of the module that is being fitted."""
        return self._examples["train"]

    def val_dataloader(self) -> DataLoader:
        return self._in_order("dev")

    def test_dataloader(self) -> DataLoader:
        return self._in_order("test")

    def predict_dataloader(self) -> DataLoader:
        return self._in_order("test")

    @property
    def _trainer(self) -> Trainer:
        if self.trainer is None:
            raise PriorlabError(
                "the batches depend on the module, so give both to a Trainer: trainer.fit(module, data)"
            )
        return self.trainer

    @property
    def _module(self) -> RankingModule:
        module = self._trainer.lightning_module
        if not isinstance(module, RankingModule):
            raise PriorlabError("a CandidateDataModule serves a PriorModule, a WeightModule or a subclass of one")
        return module

    def _part(self, role: Role) -> Part:
        part, experiment = self.partition.parts[role], self.experiment
        if role != "test" or len(part):
            return part
        if len(experiment.partitions) > 1:
            raise PriorlabError("no queries are held out for test: name a test_split, or for a single split a fold")
        return experiment.labels.part_named(role, self.partition, experiment.config)

    def _curved(self, role: Role) -> Labelled:
        labelled = self.labelled(role, self._module.priors)
        labelled.curve = self.curve
        return labelled

    def _in_order(self, role: Role) -> DataLoader:
        features = self._module.features
        if features is None:
            labelled = self.labelled(role, self._module.priors)
            return in_order(labelled.__getitem__, labelled.ranking.rows.shape, self._trainer)
        examples = self._examples_of(role, features)
        return in_order(examples.labelled_batch, examples.labelled.ranking.rows.shape, self._trainer)

    def _tokenisers(self, features: Features) -> dict[str, Tokeniser]:
        priors = {name: self._module.priors[name] for name in features.trained}
        found = {name: prior.tokeniser() for name, prior in priors.items() if isinstance(prior, TextPrior)}
        return {name: tokeniser for name, tokeniser in found.items() if tokeniser}

    def _validated(self, features: Features) -> Labelled:
        """The part of dev on which priors are validated while they train."""
        dev, settings = self._curved("dev"), self.experiment.config.training
        queries, depth = settings.validation_queries, settings.validation_depth
        if self._tokenisers(features):
            queries, depth = queries or _VALIDATED_QUERIES, depth or _VALIDATED_DEPTH
        if queries and queries < len(dev):
            dev = dev[np.linspace(0, len(dev) - 1, queries).astype(int)]
        return Labelled(dev.request, dev.ranking.top(depth), dev.targets, dev.curve)

    def _examples_of(self, role: Role, features: Features) -> Examples:
        """Every role's scores are standardised by the spreads of the training queries'."""
        if role not in self._examples:
            with self._keeping_notices():
                if role == "train":
                    self._examples[role] = self._training_examples(features)
                else:
                    spreads = self._examples_of("train", features).lists.spreads
                    labelled = self._validated(features) if role == "dev" else self._curved(role)
                    self._examples[role] = Examples.of(labelled, features.trained, features.frozen, spreads)
        return self._examples[role]

    def _training_examples(self, features: Features) -> Examples:
        labelled, config = self._curved("train").counted(), self.experiment.config
        trained, size, seed = features.trained, config.training.pool, config.seed
        if config.training.sample:
            trained = []
        if features.at_once:
            trained, size, seed = [], size or max(_LEAST_POOL, _POOLED_CELLS // len(labelled)), 0
        if not size or not features.may_be_pooled or size >= labelled.ranking.depth:
            return Examples.of(labelled, trained, features.frozen)
        del self._labelled["train"]  # its whole lists are the largest arrays by far
        return Examples.pooled(labelled, trained, features.frozen, size, seed)

    @contextmanager
    def _keeping_notices(self) -> Iterator[None]:
        with collect_notices() as found:
            yield
        self.notices += [message for message in found if message not in self.notices]
