"""Texts of similar length go in one batch, so that little of it is padding."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

Tokens = Mapping[str, Sequence[Sequence[int]]]  # a tokenizer's unpadded output
Batch = dict[str, torch.Tensor]


def clipped(text: str, max_tokens: int) -> str:
    """Spares the tokenizer the tail of a huge document: no token is 32 characters long on average."""
    return text[: 32 * max_tokens]


def by_length(lengths: np.ndarray, budget: int) -> Iterator[np.ndarray]:
    """Positions, longest first, in batches of at most `budget` padded tokens."""
    waiting = np.argsort(-lengths, kind="stable")
    while len(waiting):
        size = max(1, budget // max(1, int(lengths[waiting[0]])))
        yield waiting[:size]
        waiting = waiting[size:]


def round_up(size: int, least_step: int = 1) -> int:
    """To one of eight sizes between each power of two and the next."""
    step = max(least_step, 2 ** (size.bit_length() - 4))
    return -(-size // step) * step


@dataclass(frozen=True)
class Batching:
    pad_id: int
    max_tokens: int  # of a text
    few_shapes: bool  # a GPU plans its kernels anew for each shape, and a CPU only pays for the padding

    def batches(self, tokens: Tokens, budget: int) -> Iterator[tuple[np.ndarray, Batch]]:
        """The texts' positions and their tokens, longest first, in batches of at most `budget` padded tokens."""
        lengths = np.array([len(ids) for ids in tokens["input_ids"]])
        if self.few_shapes:
            lengths = np.array([min(round_up(length, 8), self.max_tokens) for length in lengths.tolist()]).clip(lengths)
        for positions in by_length(lengths, budget):
            width, filled = max(1, int(lengths[positions[0]])), positions
            if self.few_shapes:  # the last batch is filled with repeats
                filled = np.resize(positions, min(max(1, budget // width), 2 ** (len(positions) - 1).bit_length()))
            yield positions, self._padded(tokens, filled, width)

    def _padded(self, tokens: Tokens, positions: np.ndarray, width: int) -> Batch:
        batch = {}
        for name, sequences in tokens.items():
            array = np.full((len(positions), width), self.pad_id if name == "input_ids" else 0, np.int64)
            for line, position in zip(array, positions, strict=True):
                line[: len(sequences[position])] = sequences[position]
            batch[name] = torch.from_numpy(array)
        if "attention_mask" not in batch:
            lengths = torch.tensor([len(tokens["input_ids"][position]) for position in positions])
            batch["attention_mask"] = (torch.arange(width) < lengths[:, None]).long()
        return batch
