"""A network small enough to read thousands of passages a second on one core. Saved students depend on every detail."""

from dataclasses import dataclass

import numba
import numpy as np
import polars as pl
import torch
from torch import Tensor, nn
from torch.nn import functional

from priorlab.inference.batching import clipped

MOST_WORDS = 200
HINTS = 128  # outputs beside the score, which only training uses
_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}]|[\w--\p{Han}--\p{Hiragana}--\p{Katakana}]+|[^\w\s]"
_END = " "  # closes each text, so that an empty one has a word too
_PADDING, UNKNOWN = 0, 1
_REPEATS = 6 * 3 * 5
_GAIN = 3  # of the small tables, so that they learn faster than the layers


def split_words(texts: list[str]) -> pl.DataFrame:
    """Columns text, its position in the list, and word. A mark of punctuation is a word too."""
    opening = [clipped(text, MOST_WORDS).encode(errors="replace").decode() for text in texts]
    words = pl.Series(opening, dtype=pl.String).str.to_lowercase().str.extract_all(_WORD).list.head(MOST_WORDS)
    return (
        pl.DataFrame({"word": words})
        .select(pl.concat_list("word", pl.lit(_END)))
        .with_row_index("text")
        .explode("word")
    )


@dataclass(frozen=True)
class Coded:
    """Some texts' words, end to end."""

    codes: np.ndarray  # [words, 2]: its number in the vocabulary, and how it repeats
    lengths: np.ndarray  # [texts]
    starts: np.ndarray

    @classmethod
    def of(cls, words: pl.DataFrame, vocabulary: pl.Enum) -> "Coded":
        """How a word repeats says what a text is about, which the network would otherwise need attention to see."""
        places = words["word"].cast(vocabulary, strict=False).to_physical().cast(pl.Int32)
        numbers = (places + UNKNOWN + 1).fill_null(UNKNOWN).to_numpy()
        lengths = np.bincount(words["text"].to_numpy())
        repeats = _repeats(words["word"].hash().to_numpy(), lengths)
        return cls(np.column_stack([numbers, repeats]), lengths, lengths.cumsum() - lengths)

    def padded(self, texts: np.ndarray) -> Tensor:
        """[texts, longest, 2]"""
        places = np.arange(self.lengths[texts].max())
        is_word = places < self.lengths[texts, None]
        batch = np.full((*is_word.shape, 2), _PADDING, np.int64)
        batch[is_word] = self.codes[(self.starts[texts, None] + places)[is_word]]
        return torch.from_numpy(batch)


@numba.njit(cache=True)
def _repeats(words: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """For each word, one code of how often its text has it, how often before this place, and where first."""
    codes, start = np.empty(len(words), np.int32), 0
    for length in lengths:
        text = words[start : start + length]
        for place, word in enumerate(text):
            count, earlier, first = 0, 0, place
            for other in range(length):
                if text[other] == word:
                    count, earlier, first = count + 1, earlier + (other < place), min(first, other)
            opening = min(int(np.log(first + 1) / np.log(2.5)), 4)
            codes[start + place] = ((min(count, 6) - 1) * 3 + min(earlier, 2)) * 5 + opening
        start += length
    return codes


class _Block(nn.Module):
    """Each word meets its two neighbours, and the mean of its text."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.near, self.whole, self.out = nn.Linear(3 * width, width), nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, states: Tensor, is_word: Tensor, shares: Tensor) -> Tensor:
        normed = self.norm(states) * is_word
        edged = functional.pad(normed, (0, 0, 1, 1))
        triples = torch.cat([edged[:, :-2], normed, edged[:, 2:]], -1)
        return states + self.out((self.near(triples) + self.whole(shares @ normed)).relu_())


class WordNetwork(nn.Module):
    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.words = nn.Parameter(torch.zeros(0, width))  # sized with the vocabulary
        self.places = nn.Parameter(torch.zeros(MOST_WORDS + 1, width))
        self.repeats = nn.Parameter(torch.zeros(_REPEATS, width))
        self.blocks = nn.ModuleList(_Block(width) for _ in range(layers))
        self.norm, self.attention = nn.LayerNorm(width), nn.Linear(width, 2)
        self.head = nn.Sequential(nn.Linear(3 * width + 1, 256), nn.ReLU(), nn.Linear(256, 1 + HINTS))

    def forward(self, batch: Tensor, shift: Tensor | None = None) -> Tensor:
        """[texts, 1 + HINTS], of what `Coded.padded` gives. In training, `shift` is added to the words' vectors."""
        numbers, repeats = batch.unbind(-1)
        is_word = (numbers != _PADDING).float()[..., None]
        lengths = is_word.sum(1)
        shares = (is_word / lengths[:, None]).mT
        states = functional.embedding(numbers, self.words, sparse=True)
        if shift is not None:
            states = states + shift
        states = states + _GAIN * self.places[: batch.shape[1]] + functional.embedding(repeats, _GAIN * self.repeats)
        for block in self.blocks:
            states = block(states, is_word, shares)
        states = self.norm(states)
        attention = self.attention(states).masked_fill(is_word == 0, -torch.inf).mT.softmax(-1)
        pooled = (torch.cat([shares, attention], 1) @ states).flatten(1)
        return self.head(torch.cat([pooled, (lengths / 64).log()], 1))
