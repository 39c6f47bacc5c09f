"""What the likelihoods that run a pretrained model share."""

from typing import Any, ClassVar

from priorlab.data.queries import Queries
from priorlab.inference.budget import TokenBudget
from priorlab.inference.checkpoint import Checkpoint
from priorlab.inference.hardware import Precision, pick_device, pick_dtype
from priorlab.likelihoods.base import Likelihood


class NeuralLikelihood(Likelihood):
    needs_curve = False
    _only_if_set: ClassVar[tuple[str, ...]] = ("batch_tokens",)

    def use(self, checkpoint: Checkpoint, device: str, precision: Precision, batch_tokens: int | None) -> None:
        self.checkpoint, self.device = checkpoint, pick_device(device)
        self.dtype = pick_dtype(precision, self.device, checkpoint)
        self.budget = TokenBudget(self.device, batch_tokens)

    @property
    def model(self) -> Any:
        """Loaded on first use, so that cached results need no weights."""
        raise NotImplementedError

    @property
    def weights_key(self) -> Any:
        return [type(self).__name__, self.checkpoint.fingerprint, str(self.dtype)]

    def check(self, queries: Queries) -> None:
        self.corpus.require_text(self.checkpoint.name)
        queries.require_text(self.checkpoint.name)
        _ = self.model
        self.pin(**self.checkpoint.pins)
