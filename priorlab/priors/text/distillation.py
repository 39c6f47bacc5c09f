"""Teach a `WordNetwork` a teacher's scores, from as much of the teacher as it will show."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import torch
from torch import Tensor
from torch.nn import functional

from priorlab.core.arrays import slices
from priorlab.core.console import progress
from priorlab.priors.text.word_network import HINTS, UNKNOWN, Coded, WordNetwork, split_words

_MOST_WORDS = 100_000  # of the sample's own in the vocabulary
_BATCH, _RATE, _WARM_UP = 32, 4e-3, 100
_WORDS_RATE = 1e-3  # each word's own vector, which would soon learn the sample by heart
_HINT_WEIGHT = 3.0
_BASIS, _MIXING_GAIN = 256, 0.5


@dataclass(frozen=True)
class TokenTable:
    """A model's tokenizer, and its input vector for each token."""

    tokenizer: Any
    vectors: Tensor

    def vectors_of(self, words: list[str]) -> Tensor:
        """The mean over each word's tokens."""
        tokens = self.tokenizer(words, add_special_tokens=False)["input_ids"]
        flat = torch.tensor([token for of_word in tokens for token in of_word], dtype=torch.int64)
        starts = torch.tensor(np.cumsum([0, *map(len, tokens[:-1])]))
        normed = functional.layer_norm(self.vectors.detach().cpu().float(), self.vectors.shape[1:])
        return functional.embedding_bag(flat, normed - normed.mean(0), starts)


def choose_vocabulary(words: pl.DataFrame, table: TokenTable | None) -> list[str]:
    """Those of two texts or more, so that the rest teach what an unknown word is worth; and the teacher's own."""
    counts = words.unique().group_by("word").len().filter(pl.col("len") > 1)
    chosen = counts.sort("len", "word", descending=True)["word"].head(_MOST_WORDS)
    if table:
        chosen = pl.concat([chosen, split_words(list(table.tokenizer.get_vocab()))["word"]])
    return chosen.unique().sort().to_list()


def word_basis(vocabulary: list[str], table: TokenTable | None) -> Tensor:
    """[2 + words, components]: the main components of the teacher's vectors, of which there may be none."""
    if table is None:
        return torch.zeros(UNKNOWN + 1 + len(vocabulary), 0)
    return functional.pad(_main_components(table.vectors_of(vocabulary), _BASIS), (0, 0, UNKNOWN + 1, 0))


def hints_from(states: np.ndarray) -> Tensor:
    """The main components of a teacher's states. They say far more of each text than its one score does."""
    centred = torch.tensor(states - states.mean(0))
    return _main_components(centred / centred.std(0).clamp(min=1e-6), HINTS)


@torch.enable_grad()
def teach(network: WordNetwork, coded: Coded, basis: Tensor, scores: Tensor, hints: Tensor | None, epochs: int) -> None:
    """`scores` are standardised. A word's vector is a mixture of its basis, which all words share, and its own part."""
    width = network.words.shape[1]
    network.words.data = 0.1 * torch.randn(len(basis), width)
    words_rate = _RATE
    if basis.shape[1]:  # which gives the first vectors
        network.words.data.zero_()
        words_rate = _WORDS_RATE
    mixing = torch.nn.Parameter(torch.eye(basis.shape[1], width))
    layers = [parameter for parameter in network.requires_grad_(True).parameters() if parameter is not network.words]
    optimisers = [
        torch.optim.AdamW([mixing, *layers], _RATE, weight_decay=0.05, fused=True),
        torch.optim.SparseAdam([network.words], words_rate),
    ]
    random = np.random.default_rng(0)
    batches = [batch for _ in range(epochs) for batch in _of_like_length(coded.lengths, random)]
    for step, texts in enumerate(progress(batches, "Distilling")):
        batch = coded.padded(texts)
        numbers, places = batch[..., 0].unique(return_inverse=True)
        outputs = network(batch, functional.embedding(places, _MIXING_GAIN * basis[numbers] @ mixing))
        loss = functional.mse_loss(outputs[:, 0], scores[texts])
        if hints is not None:
            loss += _HINT_WEIGHT * functional.mse_loss(outputs[:, 1 : 1 + hints.shape[1]], hints[texts])
        loss.backward()
        schedule = min((step + 1) / _WARM_UP, 1 - step / len(batches))
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = schedule * optimiser.defaults["lr"]
            optimiser.step()
            optimiser.zero_grad()
    network.requires_grad_(False)
    network.words.data += _MIXING_GAIN * basis @ mixing.detach()


def _of_like_length(lengths: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
    by_length = np.argsort(lengths * random.uniform(0.9, 1.1, len(lengths)))
    batches = [by_length[part] for part in slices(len(lengths), _BATCH)]
    return [batches[number] for number in random.permutation(len(batches))]


def _main_components(vectors: Tensor, count: int) -> Tensor:
    """At most `count`, with a deviation of 1 overall."""
    _, _, directions = torch.pca_lowrank(vectors, min(count, *vectors.shape), niter=4)
    components = vectors @ directions
    return components / components.std().clamp(min=1e-6)
