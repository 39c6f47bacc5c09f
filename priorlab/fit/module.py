"""What the two LightningModules have in common: priors, a metric, and checkpoints that hold no pickled object."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
import torch
from lightning import LightningModule
from torch import Tensor, nn
from torchmetrics import MeanMetric, Metric

from priorlab.core.candidates import Candidates
from priorlab.core.errors import PriorlabError
from priorlab.data.queries import Queries
from priorlab.data.trec.files import ranking_frame
from priorlab.fit.data import FitData
from priorlab.fit.labelled import Labelled
from priorlab.fit.metric import RankingMetric
from priorlab.fit.objective import Objective
from priorlab.labels.evaluator import Evaluator
from priorlab.labels.splits import Role
from priorlab.labels.targets import Targets
from priorlab.priors.base import Prior, may_learn, open_prior
from priorlab.priors.hooks import Pretrained
from priorlab.priors.state import freeze, own_files, restore, restore_with_files
from priorlab.priors.trained_on import TrainedOn
from priorlab.settings.resolve import by_name

Priors = Mapping[str, Any] | Sequence[Prior | str]


class RankingModule(LightningModule):
    """A `CandidateDataModule` asks it for `priors`, and for the attributes below."""

    fits_on: Role
    objective: Objective | None = None  # None if its batches are the labelled candidates themselves
    takes_one_batch = True  # of all the queries that it fits on
    learns_from_labels = True

    def __init__(self, priors: Priors, metric: str) -> None:
        super().__init__()
        given = {name: name if prior is None else prior for name, prior in by_name(priors).items()}
        self.priors: dict[str, Prior] = {name: open_prior(prior) for name, prior in given.items()}  # by name
        self.prior_modules = nn.ModuleList(self.priors.values())  # a ModuleDict refuses names such as "values"
        self.metric, self.own_metric = RankingMetric(metric), MeanMetric()

    @property
    def data(self) -> FitData | None:
        """That of the Trainer's DataModule, unless it was given batches."""
        datamodule = getattr(self.trainer, "datamodule", None)
        return datamodule.data_for(self) if datamodule else None

    def rank(self, batch: Any) -> tuple[Labelled, Candidates]:
        """A batch's queries, and their candidates in this module's order."""
        raise NotImplementedError

    def setup(self, stage: str) -> None:
        for module in self.modules():
            if isinstance(module, Metric):
                module.reset()  # under ddp_spawn, its first state lies in memory that all the processes share
        if self.trainer.strategy.root_device.type == "mps":
            raise PriorlabError("priorlab needs float64, which Apple's GPUs lack; pass accelerator='cpu'")
        if self.trainer.precision in ("16-true", "bf16-true", "64-true"):
            raise PriorlabError("a prior's weights must stay float32; use precision 32-true, bf16-mixed or 16-mixed")
        self._evaluator: Evaluator | None = None
        if self.data is not None:
            self.data.prepared(self.priors)

    def validation_step(self, batch: Any, batch_idx: int = 0) -> None:
        """Logs `val/METRIC`."""
        self._measure(batch, "val")

    def test_step(self, batch: Any, batch_idx: int = 0) -> None:
        """Logs `test/METRIC`."""
        self._measure(batch, "test")

    def predict_step(self, batch: Any, batch_idx: int = 0) -> pl.DataFrame:
        """Columns query, doc, rank and score."""
        labelled, ranking = self.rank(batch)
        return ranking_frame(labelled.request.queries.ids, labelled.request.priors.evidence.corpus.ids, ranking)

    def prior_specs(self) -> dict[str, Any]:
        """What makes each prior again, as plain values."""
        specs = {}
        for name, prior in self.priors.items():
            folder = prior.saved_in if isinstance(prior, Pretrained) else None
            specs[name] = {"type": "saved", "path": str(folder)} if folder else prior.spec()
        return specs

    def key_prefix(self, name: str) -> str:
        """Of a prior's entries in the `state_dict`."""
        return f"prior_modules.{list(self.priors).index(name)}."

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["hyper_parameters"]["priors"] = self.prior_specs()
        checkpoint["frozen_priors"] = [name for name, prior in self.priors.items() if not may_learn(prior)]
        for name, prior in self.priors.items():
            for key in prior.pretrained_keys() if isinstance(prior, Pretrained) else []:
                del checkpoint["state_dict"][self.key_prefix(name) + key]

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._frozen_in_checkpoint = checkpoint["frozen_priors"]

    def get_extra_state(self) -> dict[str, Any]:
        trained_on, files = {}, {}
        for name, prior in self.priors.items():
            trained_on[name] = {kind: torch.tensor(keys) for kind, keys in vars(prior.trained_on).items()}
            files[name] = {
                path: torch.tensor(np.frombuffer(content, np.uint8)) for path, content in own_files(prior).items()
            }
        fitted_with = {name: prior.fitted_with for name, prior in self.priors.items()}
        return {"trained_on": trained_on, "files": files, "fitted_with": fitted_with}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        for name, hashes in state["trained_on"].items():
            self.priors[name].trained_on = TrainedOn(**{kind: keys.cpu().numpy() for kind, keys in hashes.items()})
            self.priors[name].fitted_with = state.get("fitted_with", {}).get(name, {})

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        """Unlike torch's own, it resizes the priors' tables and makes their layers."""
        others = dict(state_dict)
        for name, prior in self.priors.items():
            prefix = self.key_prefix(name)
            weights = {key.removeprefix(prefix): others.pop(key) for key in state_dict if key.startswith(prefix)}
            files = state_dict.get("_extra_state", {}).get("files", {}).get(name)
            if files:
                restore_with_files(prior, weights, {path: data.cpu().numpy().tobytes() for path, data in files.items()})
            elif weights:
                restore(prior, weights)
            if name in getattr(self, "_frozen_in_checkpoint", ()):
                freeze(prior)
        return super().load_state_dict(others, strict=False, assign=assign)

    def with_every_parameter(self, loss: Tensor) -> Tensor:
        """The same loss. DDP waits for a gradient of each parameter, even one that this batch has no use for."""
        if self.trainer.world_size == 1:
            return loss
        return loss + 0 * torch.stack([p.sum().to(loss) for p in self.parameters() if p.requires_grad]).sum()

    def _measure(self, batch: Any, prefix: str) -> None:
        labelled, ranking = self.rank(batch)
        if prefix == "test" and self.data is not None:
            self._log_as_evaluate_does(self.data, labelled.request.queries, ranking)
        self.log_metric(self.metric, prefix, labelled, ranking)

    def log_metric(self, metric: RankingMetric, prefix: str, labelled: Labelled, ranking: Candidates) -> None:
        gains = labelled.targets.gains
        counted = ranking.keep(np.isfinite(gains.grades_of(ranking.rows))) if labelled.targets.is_partial else ranking
        counted = gains.counted(counted).top(metric.measure.cutoff)
        ids = gains.passages.numbers_of(counted.rows) if gains.passages else counted.rows  # which order ties
        arrays = (counted.scores, ids, gains.grades_of(counted.rows), gains.by_query())
        metric.update(*map(torch.tensor, arrays))
        self.log(f"{prefix}/{metric.measure.name}", metric, prog_bar=metric is self.metric, batch_size=len(labelled))

    def _log_as_evaluate_does(self, data: FitData, queries: Queries, ranking: Candidates) -> None:
        """Where the labels have a measure of their own, such as expected clicks."""
        self._evaluator = self._evaluator or data.evaluator("test")
        (measure,), _ = self._evaluator.measures([self.metric.measure.name])
        if measure.name == self.metric.measure.name:
            return
        gains = Targets(self._evaluator.judgments)[self._evaluator.queries.positions_of(queries.ids)].values
        self.own_metric.update(torch.tensor(gains.evaluate(ranking, measure)))
        self.log(f"test/{measure.name}", self.own_metric, batch_size=len(queries))
