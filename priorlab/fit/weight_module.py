"""The LightningModule that learns λ, and the likelihood's scale, over frozen priors."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.loggers import WandbLogger
from torch import Tensor

from priorlab.core.candidates import Candidates
from priorlab.core.component import import_path
from priorlab.core.console import collect_notices
from priorlab.core.errors import PriorlabError
from priorlab.core.score_profile import ScoreProfile
from priorlab.fit.data import FitData
from priorlab.fit.datamodule import CandidateDataModule
from priorlab.fit.labelled import Labelled
from priorlab.fit.leaks import check_priors_times
from priorlab.fit.module import Priors, RankingModule
from priorlab.fit.saving import save_fitted
from priorlab.fit.weights import fit_weights
from priorlab.posterior.composer import Composer, composer_class
from priorlab.posterior.fuse import FittedWeights, Fuse
from priorlab.posterior.rerank import EARLIER
from priorlab.priors.base import may_learn
from priorlab.runs.run import Run
from priorlab.storage.migrations import migrated_weight_module


class WeightModule(RankingModule):
    """Learns λ on the dev queries, and logs `lambda/NAME`. One epoch is enough, and it changes no prior.

    λ is 0 unless the priors beat the likelihood in cross-validation. It is also 0 if they lower the metric on dev.
    Its `val/` metric is optimistic, because λ is fitted on dev. Without judgments, `trainer.test` measures on the
    labels, as in `test/expected clicks`, and that estimate may differ a little from `evaluate`'s.

    Args:
        priors: By name, already trained: `PriorModule.priors`, `Run.priors`, or from `load_prior`.
        fixed: The λ that are set by hand, by name.
        signed: The priors whose λ may be negative.
        carry: Whether the score from before a re-ranker is one more term.
        metric: What validation and test measure.
        composer: A subclass of `Composer`, or its `module:Class`; by default the log-linear sum.
        guard: If false, λ is kept whether or not it passes those tests.
    """

    fits_on = "dev"

    def __init__(
        self,
        priors: Priors,
        fixed: Mapping[str, float] | None = None,
        signed: Sequence[str] | None = None,
        carry: bool = False,
        metric: str = "nDCG@10",
        composer: type[Composer] | Composer | str | None = None,
        guard: bool = True,
    ) -> None:
        super().__init__(priors, metric)
        self.fixed, self.signed, self.carry = dict(fixed or {}), list(signed or []), carry
        self.guard = guard
        names = [*self.priors, EARLIER] if carry else list(self.priors)
        self.composer = composer if isinstance(composer, Composer) else composer_class(composer)(names)
        settings = {"fixed": self.fixed, "signed": self.signed, "carry": carry, "metric": metric, "guard": guard}
        self.save_hyperparameters({"priors": self.prior_specs(), **settings, "composer": self._composer_path})
        self.is_fitted = False
        self.note = ""  # on the fitted λ, such as why they are all 0
        self.incoming, self.keeps_titles = ScoreProfile(), False
        self.notices: list[str] = []
        self.learns_from_labels = any(name not in self.fixed for name in names)
        self._data: FitData | None = None  # that fitted it
        self._fitted_on = ""  # a fingerprint of that data, which a checkpoint keeps

    @property
    def weights(self) -> dict[str, float]:
        """λ, by name."""
        return self.composer.weights

    @property
    def fuse(self) -> Fuse:
        """The stage that adds the priors, as it is now fitted."""
        if not self.is_fitted:
            raise PriorlabError("λ is not fitted yet: call trainer.fit(module, data) first")
        fuse = self._unfitted_fuse()
        composer = Composer.restore(self.composer.state())
        fuse.fitted = FittedWeights(composer, self.incoming, self.note, keeps_titles=self.keeps_titles)
        return fuse

    def setup(self, stage: str) -> None:
        data = self.data
        if data is not None:
            for name, prior in self.priors.items():
                if may_learn(prior) and not prior.is_prepared:
                    raise PriorlabError(f"the prior '{name}' has not been trained; fit it with a PriorModule first")
        super().setup(stage)
        if data is not None:
            if stage == "fit":
                self._fitted_on = data.fingerprint
            if self._may_have_fitted(data):
                self._data = data
            request = data.labelled("dev", self.priors).request
            self._unfitted_fuse().check(request, [])
            check_priors_times(request)

    def on_fit_start(self) -> None:
        """In W&B its curves get an axis of their own, or they would look like the priors' fit going wrong."""
        for logger in self.loggers:
            if isinstance(logger, WandbLogger) and self.trainer.is_global_zero:
                for name in ("lambda/*", "gamma/*", "weights/*"):
                    logger.experiment.define_metric(name, step_metric="weights/step")

    def log(self, name: str, value: Any, *args: Any, **options: Any) -> None:
        """A name that a `PriorModule` logs too reaches W&B under `weights/`."""
        if name.startswith(("train/", "val/")) and any(isinstance(logger, WandbLogger) for logger in self.loggers):
            super().log(f"weights/{name}", value, *args, **options)
            super().log("weights/step", float(self.current_epoch), on_step=False, on_epoch=True, batch_size=1)
            options["logger"] = False
        super().log(name, value, *args, **options)

    def training_step(self, dev: Labelled, batch_idx: int = 0) -> Tensor:
        """Solves for λ outright, over all the dev queries."""
        self.prior_modules.eval()
        # `evaluate` runs the priors at their own precision.
        with torch.autocast(self.device.type, enabled=False), collect_notices() as self.notices:
            columns = self._unfitted_fuse().columns(dev.ranking, dev.request)
            if list(columns) != self.composer.names:
                raise PriorlabError(f"the composer's names must be {list(columns)}, not {self.composer.names}")
            fitted = fit_weights(self.composer, dev, columns, self.fixed, self.signed, self.metric.measure, self.guard)
        self.composer.set_extra_state(fitted.composer.state())
        self.is_fitted, self.note, self.incoming = True, fitted.note, fitted.incoming
        self.keeps_titles = fitted.keeps_titles

        figures = {"train/loss": fitted.loss} | {f"lambda/{name}": weight for name, weight in self.weights.items()}
        figures |= {f"gamma/{name}": gamma for name, gamma in self.composer.gammas.items()}
        self.log_dict(figures, on_step=False, on_epoch=True, batch_size=1, sync_dist=True)
        return self.with_every_parameter(fitted.loss + 0 * self.composer.coefficients.sum())

    def configure_optimizers(self) -> torch.optim.Optimizer:
        # It has nothing left to do. Manual optimisation would refuse a Trainer that clips or accumulates.
        return torch.optim.SGD(self.composer.parameters(), lr=0)

    def rank(self, batch: Labelled) -> tuple[Labelled, Candidates]:
        if not self.is_fitted and self.trainer.sanity_checking:
            return batch, batch.ranking
        with torch.autocast(self.device.type, enabled=False):
            return batch, self.fuse.apply(batch.ranking, batch.request)

    def save_run(
        self, out: str | Path, data: CandidateDataModule | None = None, *, overwrite: bool = False
    ) -> Run | None:
        """Write the priors and λ as a run, which every command takes. `data` is the one that λ was fitted on.

        The run records the settings of the `PriorModule` and Trainer, but cannot repeat your callbacks.
        Under DDP the first process writes it, and the others get None.
        """
        fuse, fitted_on = self.fuse, data.data_for(self) if data else self._data
        if fitted_on is None:
            raise PriorlabError("this module has not met its training data in this process; call save_run(out, data)")
        if not self._may_have_fitted(fitted_on):
            raise PriorlabError("λ was fitted on other data or other queries; give save_run that DataModule")
        if self._trainer and not self.trainer.is_global_zero:
            return None
        priors = fitted_on.prepared(self.priors)
        notices = [*fitted_on.notices, *self.notices]
        return save_fitted(fitted_on.experiment, fitted_on.partition, priors, fuse, notices, Path(out), overwrite)

    def _may_have_fitted(self, data: FitData) -> bool:
        return self._fitted_on in ("", data.fingerprint)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["hyper_parameters"]["composer"] = self._composer_path  # it may have been assigned since

    @property
    def _composer_path(self) -> str | None:
        return None if type(self.composer) is Composer else import_path(type(self.composer))

    def _unfitted_fuse(self) -> Fuse:
        composer_class = type(self.composer) if self._composer_path else None
        return Fuse(list(self.priors), self.fixed, self.signed, self.carry, composer=composer_class, guard=self.guard)

    def get_extra_state(self) -> dict[str, Any]:
        return super().get_extra_state() | {
            "is_fitted": self.is_fitted,
            "fitted_on": self._fitted_on,
            "note": self.note,
            "notices": self.notices,
            "incoming": asdict(self.incoming),
            "keeps_titles": self.keeps_titles,
        }

    def set_extra_state(self, state: dict[str, Any]) -> None:
        state = migrated_weight_module(state)
        super().set_extra_state(state)
        self.is_fitted, self.note, self.notices = state["is_fitted"], state["note"], state["notices"]
        self._fitted_on = state["fitted_on"]
        self.incoming, self.keeps_titles = ScoreProfile(**state["incoming"]), state["keeps_titles"]
