"""The one way from texts to a model's outputs. The next window of texts is tokenised while the model runs this one."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from priorlab.core.arrays import one_ahead, slices
from priorlab.core.errors import PriorlabError
from priorlab.inference.batching import Batch, Batching, Tokens
from priorlab.inference.budget import TokenBudget
from priorlab.inference.hardware import texts_per_window
from priorlab.storage.cache import memoised


class Window(list):
    """Texts that are already tokenised and batched."""

    batches: list[tuple[np.ndarray, Batch]]


class Runner:
    """`tokenise` takes texts, or pairs of them. `forward` gives a row for each text of a batch."""

    def __init__(
        self,
        tokenise: Callable[[list[Any]], Tokens],
        forward: Callable[[Batch], Tensor],
        pad_id: int | None,
        max_tokens: int,
        budget: TokenBudget,
    ) -> None:
        self.tokenise, self.forward, self.budget, self.device = tokenise, forward, budget, budget.device
        self.batching = Batching(pad_id or 0, max_tokens, few_shapes=self.device.type != "cpu")

    def __call__(self, texts: list[Any]) -> Tensor:
        """On the CPU, in the texts' order."""
        windows = [texts] if isinstance(texts, Window) else self.windows(texts)
        return torch.cat([self._run(window) for window in windows])

    def windows(self, texts: list[Any]) -> Iterator[Window]:
        return self.read_ahead(texts[part] for part in slices(len(texts), texts_per_window(self.device)))

    def read_ahead(self, parts: Iterable[list[Any]]) -> Iterator[Window]:
        """One thread reads and tokenises, and another pads. Tokenizers use every core, and release Python's lock."""
        tokenised = one_ahead((texts, self.tokenise(texts)) for texts in parts)
        return one_ahead(self._window(texts, tokens) for texts, tokens in tokenised)

    def _window(self, texts: list[Any], tokens: Tokens) -> Window:
        window = Window(texts)
        window.batches = list(self.batching.batches(tokens, self.budget.tokens))
        return window

    def _run(self, window: Window) -> Tensor:
        # Outputs stay on the device until all its batches are queued, since to fetch one is to wait for it.
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            outputs = torch.cat([self._outputs(batch) for _, batch in window.batches]).cpu()
        values = outputs.coalesce().values() if outputs.is_sparse else outputs
        if not values.isfinite().all():
            raise PriorlabError("the model gives numbers that are not finite; use precision fp32 or bf16")

        places, start = np.empty(len(window), np.int64), 0
        for positions, batch in window.batches:
            places[positions] = start + np.arange(len(positions))
            start += len(batch["input_ids"])
        return outputs.index_select(0, torch.from_numpy(places))

    def _outputs(self, batch: Batch) -> Tensor:
        def of_rows(rows: slice) -> Tensor:
            return self.forward({name: _on_device(tensor[rows], self.device) for name, tensor in batch.items()})

        count, width = batch["input_ids"].shape
        return torch.cat(self.budget.map(of_rows, count, width))


def cached_bytes(
    model_key: Any,
    texts: list[Any],
    load: Callable[[], Runner],
    description: str,
    as_bytes: Callable[[Tensor], list[bytes]],
) -> list[bytes]:
    """Each text's output. The model is loaded only if some text is new to it."""
    runner = cache(load)

    def compute(window: list[Any]) -> list[bytes]:
        return as_bytes(runner()(window))

    return memoised(model_key, texts, compute, description, lambda new: runner().windows(new))


def cached_outputs(model_key: Any, texts: list[Any], load: Callable[[], Runner], description: str) -> np.ndarray:
    """Of a model that gives float32: the texts' rows, end to end."""
    stored = cached_bytes(model_key, texts, load, description, lambda rows: [row.tobytes() for row in rows.numpy()])
    return np.frombuffer(bytearray().join(stored), np.float32)


def _on_device(tensor: Tensor, device: torch.device) -> Tensor:
    if device.type != "cuda":
        return tensor.to(device)
    return tensor.pin_memory().to(device, non_blocking=True)
