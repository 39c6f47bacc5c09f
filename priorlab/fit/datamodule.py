"""The one DataModule: a collection's queries, a frozen likelihood's candidates, and their labels."""

import inspect
import os
from functools import cached_property
from typing import Any, Literal, Unpack

import numpy as np
from lightning import LightningDataModule, Trainer
from torch.utils.data import DataLoader

from priorlab.core.component import require_known_keywords
from priorlab.core.console import collect_notices
from priorlab.core.errors import PriorlabError
from priorlab.core.score_curve import CurveName
from priorlab.data.corpus import TEXT
from priorlab.fit.batch import Batch
from priorlab.fit.data import FitData
from priorlab.fit.experiment import Experiment
from priorlab.fit.labelled import Labelled
from priorlab.fit.loaders import Shuffled, Tokenising, in_order, loader, one_batch
from priorlab.fit.module import RankingModule
from priorlab.fit.objective import Objective
from priorlab.fit.plan import latest, without_trained
from priorlab.labels.splits import Partition, Role
from priorlab.priors.base import Prior
from priorlab.priors.out_of_fold import trained_throughout
from priorlab.priors.text.base import TextPrior, Tokeniser
from priorlab.settings.config_files import Layer
from priorlab.settings.keywords import SplitKeywords
from priorlab.settings.resolve import resolve
from priorlab.settings.sections import Training

_GPU_WORKERS = 2
_VALIDATED_QUERIES, _VALIDATED_DEPTH = 200, 50  # where each candidate costs a pass of a language model


class CandidateDataModule(LightningDataModule):
    """Serves a `PriorModule` the training queries, and a `WeightModule` the dev queries.

    Both validate on dev, and test and predict on test. The likelihood runs once, and its candidates are cached.
    `trainer.predict` returns a Polars frame for each batch, with the columns query, doc, rank and score.

    Args:
        data: A folder, `demo`, `irds:ID`, `hf:NAME` or a collection.
        likelihood: A name, a spec, an instance, a run file or a DataFrame of scores.
        labels: What the priors are fitted to; by default, the judgments.
        depth: The number of candidates for each query.
        curve: The transform from the likelihood's score to log-odds: identity, log, logit, rank, or auto.
        exclude_self: Whether to drop the document whose id is the query's; by default, only if the texts match too.
        keep_later: Whether to keep candidates that are dated after their query.
        exclude_seen: Whether to drop the documents that the query's user has interacted with.
        unjudged: `skip` leaves unjudged candidates out of every loss.
        batch_size: Queries in a batch, over all devices; by default 32, fewer for a small split, more for a large one.
        sample: Train on this many candidates of each query, up to half of them relevant; by default, on all.
        pool: The size of each query's negative sample under the listwise loss. It is drawn once, and reweighted.
        queries_per_epoch: Shorten an epoch to this many queries.
        workers: Processes that read and tokenise texts; by default 2 with a GPU, and else none.
        validation_queries: How many dev queries validate the priors; by default all, or 200 for a language model.
        validation_depth: How many candidates of each are validated; by default all, or 50 for a language model.
        fold: For a collection with a single split, the fold to hold out as test, from 1.
        seed: Seeds the shuffles, and is recorded in a saved run; by default `seed_everything`'s, or 0.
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
        self.settings = self._asked.training
        self._weighing: FitData | None = None  # of a WeightModule
        self._weighed: list[Prior] = []  # and its priors

        plain = self._asked.model_dump(mode="json", include=set(named))
        likelihood = plain["likelihood"]  # Lightning applies == to each argument, which a DataFrame cannot bear
        self.save_hyperparameters(plain | retrieve | batching | {"fold": fold, "curve": curve})

    @classmethod
    def of(cls, data: FitData, settings: Training) -> "CandidateDataModule":
        """Over data that is already prepared."""
        module = cls.__new__(cls)
        LightningDataModule.__init__(module)
        module.data, module.settings = data, settings
        return module

    @cached_property
    def data(self) -> FitData:
        """A `PriorModule` is fitted only once, so without a dev split the latest training queries are held out."""
        with collect_notices() as notices:
            experiment = Experiment.prepare(self._asked, trains_priors=True)
        partition = self._planned(experiment)
        if not partition.has_own_dev:
            partition = partition.holding_out(latest(partition.train, experiment.labels))
        data = FitData(experiment, partition)
        data.notices += notices
        return data

    @property
    def partition(self) -> Partition:
        """The queries of each role, as `train`, `dev` and `test`."""
        return self.data.partition

    def data_for(self, module: RankingModule) -> FitData:
        """A `WeightModule` takes every dev query of the plan that did not train its priors."""
        if module.fits_on == "train":
            return self.data
        experiment, labels = self.data.experiment, self.data.experiment.labels
        priors = list(module.priors.values())
        if self._weighing is None or self._weighed != priors:
            partition, held_in = self._planned(experiment), self.partition.train.queries
            if any(trained_throughout(prior, held_in, labels.known()).all() for prior in priors):
                partition = self.partition
            data = FitData(experiment, partition)
            data.notices += self.data.notices
            if module.learns_from_labels:
                with data.keeping_notices():
                    data.partition = without_trained(partition, priors, labels)
            self._weighing, self._weighed = data, priors
        return self._weighing

    def train_dataloader(self) -> DataLoader:
        module, data, objective = self._module, self.data_for(self._module), self._module.objective
        if objective is None:
            return one_batch(data.curved(module.fits_on, module.priors))
        batch = data.training_batch(objective, self.settings)
        if module.takes_one_batch:
            return one_batch(batch)
        tokenisers, workers = self._tokenisers(objective), self.settings.workers
        on_gpu = self._trainer.strategy.root_device.type == "cuda"
        if workers is None:
            workers = _GPU_WORKERS if on_gpu else 0
        request, seed = data.labelled("train", module.priors).request, data.experiment.config.seed
        shuffled = Shuffled(batch, request, objective.trained, self.settings, seed, self._trainer, bool(tokenisers))
        work = Tokenising(data.experiment.collection.corpus.folder / TEXT, tokenisers)
        return loader(shuffled.batches(), work, workers if tokenisers else 0, pins=on_gpu)

    def val_dataloader(self) -> DataLoader:
        return self._in_order("dev")

    def test_dataloader(self) -> DataLoader:
        return self._in_order("test")

    def predict_dataloader(self) -> DataLoader:
        return self._in_order("test")

    def _planned(self, experiment: Experiment) -> Partition:
        """That of the model which is to be measured."""
        plan = experiment.plan
        folds = plan.measured if plan.kind == "cross-fitting" else []
        if self._fold is None:
            return plan.measured[0] if plan.kind == "held-out searches" else plan.served
        if not 1 <= self._fold <= len(folds):
            raise PriorlabError(f"there is no fold {self._fold}: only a single split has folds, here {len(folds)}")
        return folds[self._fold - 1]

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

    def _in_order(self, role: Role) -> DataLoader:
        module, data, objective = self._module, self.data_for(self._module), self._module.objective
        if objective is None:
            labelled = data.labelled(role, module.priors)
            return in_order(labelled.__getitem__, labelled.ranking.rows.shape, self._trainer)
        labelled = data.curved(role, module.priors)
        if role == "dev":
            labelled = self._validated(labelled, objective)
        with data.keeping_notices():
            whole = data.batch_of(labelled, objective).with_features(objective.trained, labelled.request)

        def batch_of(queries: np.ndarray) -> Batch:
            batch = whole.select(queries)
            batch.labelled = labelled[queries]
            return batch

        return in_order(batch_of, labelled.ranking.rows.shape, self._trainer)

    def _tokenisers(self, objective: Objective) -> dict[str, Tokeniser]:
        priors = {name: objective.priors[name] for name in objective.trained}
        found = {name: prior.tokeniser() for name, prior in priors.items() if isinstance(prior, TextPrior)}
        return {name: tokeniser for name, tokeniser in found.items() if tokeniser}

    def _validated(self, dev: Labelled, objective: Objective) -> Labelled:
        """The part of dev on which priors are validated while they train."""
        queries, depth = self.settings.validation_queries, self.settings.validation_depth
        if self._tokenisers(objective):
            queries, depth = queries or _VALIDATED_QUERIES, depth or _VALIDATED_DEPTH
        if queries and queries < len(dev):
            dev = dev[np.linspace(0, len(dev) - 1, queries).astype(int)]
        return Labelled(dev.request, dev.ranking.top(depth), dev.targets, dev.curve)
