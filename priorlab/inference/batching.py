"""Texts of similar length go in one batch, so that little of it is padding."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import torch

from priorlab.core.errors import PriorlabError

Tokens = Mapping[str, Sequence[Sequence[int]]]  # a tokenizer's unpadded output
Batch = dict[str, torch.Tensor]


def clipped(text: str, max_tokens: int) -> str:
    """Spares the tokenizer the tail of a huge document: no token is 32 characters long on average."""
    return text[: 32 * max_tokens]


def by_length(lengths: np.ndarray, budget: int) -> Iterator[np.ndarray]:
    """Positions, longest first, in batches of at most `budget` padded tokens."""
    longest_first = np.argsort(-lengths, kind="stable")
    start = 0
    while start < len(lengths):
        size = max(1, budget // max(1, int(lengths[longest_first[start]])))
        yield longest_first[start : start + size]
        start += size


def padded(tokens: Tokens, positions: np.ndarray, pad_id: int, device: torch.device) -> Batch:
    width = max(len(tokens["input_ids"][position]) for position in positions)
    batch = {}
    for name, sequences in tokens.items():
        array = np.full((len(positions), width), pad_id if name == "input_ids" else 0, np.int64)
        for line, position in zip(array, positions, strict=True):
            line[: len(sequences[position])] = sequences[position]
        batch[name] = torch.from_numpy(array).to(device)
    return batch


def map_batches(
    forward: Callable[[Batch], torch.Tensor], tokens: Tokens, pad_id: int, device: torch.device, budget: int
) -> torch.Tensor:
    """`forward`'s output for each text, in the texts' own order."""
    batches = list(by_length(np.array([len(ids) for ids in tokens["input_ids"]]), budget))
    outputs = torch.cat([forward(padded(tokens, positions, pad_id, device)) for positions in batches])
    if not outputs.isfinite().all():
        raise PriorlabError(
            f"the model gives numbers that are not finite in {outputs.dtype}; use precision fp32 or bf16"
        )
    return outputs[torch.from_numpy(np.argsort(np.concatenate(batches)))]
