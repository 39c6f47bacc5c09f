"""The LightningModule that learns λ, and the likelihood's scale, over frozen priors."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from priorlab.core.candidates import Candidates
from priorlab.core.console import collect_notices
from priorlab.core.errors import PriorlabError
from priorlab.core.score_profile import ScoreProfile
from priorlab.fit.datamodule import CandidateDataModule
from priorlab.fit.labelled import Labelled
from priorlab.fit.lists import Lists
from priorlab.fit.module import Priors, RankingModule
from priorlab.fit.saving import save_fitted
from priorlab.fit.weights.solver import learn_weights, mean_loss
from priorlab.metrics.measures import Measure
from priorlab.posterior.composer import Composer
from priorlab.posterior.fuse import FittedFusion, Fuse
from priorlab.posterior.rerank import EARLIER
from priorlab.posterior.veto import Dev, vetoed, within_support
from priorlab.runs.run import Run


class WeightModule(RankingModule):
    """Learns λ on the dev queries, and logs `lambda/NAME`. One epoch is enough, and it changes no prior.

    λ is shrunk as far as cross-validation says, and is 0 unless the priors beat the likelihood there. It is also 0
    if they lower the metric on dev.

    Args:
        priors: By name, already trained: `PriorModule.priors`, `Run.priors`, or from `load_prior`.
        fixed: The λ that are set by hand, by name.
        signed: The priors whose λ may be negative.
        carry: Whether the score from before a re-ranker is one more term.
        metric: What validation and test measure.
    """

    fits_on = "dev"

    def __init__(
        self,
        priors: Priors,
        fixed: Mapping[str, float] | None = None,
        signed: Sequence[str] | None = None,
        carry: bool = False,
        metric: str = "nDCG@10",
    ) -> None:
        super().__init__(priors, metric)
        self._fuse = Fuse(list(self.priors), dict(fixed or {}), list(signed or []), carry)
        settings = {"fixed": self._fuse.fixed, "signed": self._fuse.signed, "carry": carry, "metric": metric}
        self.save_hyperparameters({"priors": self.prior_specs(), **settings})
        self.composer = Composer([*self.priors, EARLIER] if carry else list(self.priors))
        self.verdict: str | None = None  # None until it is fitted; then why every λ is 0, if it is
        self.incoming = ScoreProfile()
        self.seed = 0
        self.notices: list[str] = []
        self._data: CandidateDataModule | None = None

    @property
    def weights(self) -> dict[str, float]:
        """λ, by name."""
        return self.composer.weights

    @property
    def fuse(self) -> Fuse:
        """The stage that adds the priors, as it is now fitted."""
        if self.verdict is None:
            raise PriorlabError("λ is not fitted yet: call trainer.fit(module, data) first")
        composer = Composer.restore(self.composer.state())
        self._fuse.fitted = FittedFusion(composer, self.incoming, self.verdict)
        return self._fuse

    def setup(self, stage: str) -> None:
        super().setup(stage)
        data = getattr(self.trainer, "datamodule", None)
        if isinstance(data, CandidateDataModule):
            self._data, self.seed = data, data.config.seed
            self._fuse.check(data.labelled("dev").request, [])

    def training_step(self, dev: Labelled, batch_idx: int = 0) -> Tensor:
        """Solves for λ outright, over all the dev queries."""
        self.prior_modules.eval()
        everything, dev = dev, dev.counted()
        columns = self._columns(dev)
        lists = Lists.of([dev.fitting_scores(), *columns.values()], dev.ranking.rows, dev.targets)
        fixed = self._fuse.fixed
        fitted = learn_weights(lists, self.composer.names, fixed, self._fuse.signed, self.seed)
        fitted.composer.curve = dev.curve

        trial = Dev(dev.ranking, columns, dev.targets.gains, self.metric.measure)
        learned = [name for name in columns if name not in fixed]
        fitted = vetoed(fitted, trial, learned)
        if dev.targets.is_partial:
            sample = everything.sample()
            whole = Dev(sample.ranking, self._columns(sample), sample.targets.values, Measure.parse("Judged@10"))
            fitted = within_support(fitted, whole, learned)
        with collect_notices() as self.notices:
            trial.warn_of_harm(fitted.composer, list(fixed))
        self.composer.set_extra_state(fitted.composer.state())
        self.verdict, self.incoming = fitted.verdict, ScoreProfile.of(everything.ranking)
        loss = mean_loss(lists, fitted.composer)
        figures = {"train/loss": loss} | {f"lambda/{name}": weight for name, weight in self.weights.items()}
        self.log_dict(figures, on_step=False, on_epoch=True, batch_size=1, sync_dist=True)
        return self.with_every_parameter(loss + 0 * self.composer.coefficients.sum())

    def configure_optimizers(self) -> torch.optim.Optimizer:
        # It has nothing left to do. Manual optimisation would refuse a Trainer that clips or accumulates.
        return torch.optim.SGD(self.composer.parameters(), lr=0)

    def rank(self, batch: Labelled, depth: int | None = None) -> tuple[Labelled, Candidates]:
        if self.verdict is None and self.trainer.sanity_checking:
            return batch, batch.ranking.top(depth)
        with torch.autocast(self.device.type, enabled=False):
            return batch, self.fuse.apply(batch.ranking, batch.request).top(depth)

    def save_run(
        self, out: str | Path, data: CandidateDataModule | None = None, *, overwrite: bool = False
    ) -> Run | None:
        """Write the priors and λ as a run, which every command takes. `data` is by default the one last used.

        Under DDP the first process writes it, and the others get None.
        """
        fuse, data = self.fuse, data or self._data
        if data is None:
            raise PriorlabError("this module has met no data in this process; call save_run(out, data)")
        if self._trainer and not self.trainer.is_global_zero:
            return None
        return save_fitted(data, self.priors, fuse, self.notices, Path(out).expanduser(), overwrite)

    def _columns(self, dev: Labelled) -> dict[str, np.ndarray]:
        with torch.autocast(self.device.type, enabled=False):  # `evaluate` runs the priors at their own precision
            return self._fuse.columns(dev.ranking, dev.request)

    def get_extra_state(self) -> dict[str, Any]:
        return super().get_extra_state() | {
            "verdict": self.verdict,
            "notices": self.notices,
            "incoming": asdict(self.incoming),
        }

    def set_extra_state(self, state: dict[str, Any]) -> None:
        super().set_extra_state(state)
        self.verdict, self.notices = state["verdict"], state["notices"]
        self.incoming = ScoreProfile(**state.get("incoming", {}))
