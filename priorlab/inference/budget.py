"""How many tokens a model reads at once. It is halved whenever the device runs out of memory."""

from collections.abc import Callable
from typing import TypeVar

import torch

from priorlab.core.arrays import slices
from priorlab.core.console import log
from priorlab.core.errors import PriorlabError

T = TypeVar("T")


class TokenBudget:
    def __init__(self, device: torch.device, tokens: int | None = None) -> None:
        self.device = device
        self.tokens = tokens or usual_tokens(device)
        self.has_run_out = False

    def map(self, work: Callable[[slice], T], rows: int, width: int) -> list[T]:
        """`work` on each slice of a [rows, width] batch, in slices that fit."""
        while True:
            size = min(rows, max(1, self.tokens // width))
            try:
                return [work(part) for part in slices(rows, size)]
            except torch.OutOfMemoryError:
                if size == 1 and self.has_run_out:
                    raise PriorlabError(
                        f"{self.device} has too little free memory for one text of {width:,} tokens; "
                        "free some, or use a lower max_tokens, a lower precision or a smaller model"
                    ) from None
            # Outside the handler, whose traceback still holds the batch's tensors.
            self.tokens, self.has_run_out = max(1, size * width // 2), True
            log.info("%s ran out of memory, and goes on with batch_tokens: %d.", self.device, self.tokens)


def usual_tokens(device: torch.device) -> int:
    """A CPU is fastest while a batch's activations stay in its cache."""
    return 2048 if device.type == "cpu" else 32_768
