"""Documents that are longer than a model reads: counting them, and cutting them into windows."""

from typing import Any

import numpy as np

from priorlab.core.arrays import evenly_spaced
from priorlab.core.console import notice
from priorlab.data.corpus import Corpus
from priorlab.inference.batching import clipped

_MOST_COUNTED = 5000  # documents; of more, a sample is tokenised
_SPLIT = "to have the rest read, split them into passages"
_OVERLAP = 0.25  # of a window, so that an answer on its edge is whole in the next


def report_truncation(corpus: Corpus, model: str, tokenizer: Any, limit: int, advice: str = _SPLIT) -> None:
    """Say how many documents have more than `limit` tokens."""
    rows = np.flatnonzero(corpus.table["size"].to_numpy() > limit / 2)  # hardly any byte is two tokens
    sample = rows[evenly_spaced(len(rows), _MOST_COUNTED)]
    if not len(sample):
        return
    tokens = tokenizer([clipped(text, limit) for text in corpus.texts(sample)], truncation=True, max_length=limit + 1)
    if cut := sum(len(ids) > limit for ids in tokens["input_ids"]):
        count = f"{cut:,}" if len(sample) == len(rows) else f"about {round(cut * len(rows) / len(sample)):,}"
        notice(f"{count} of {len(corpus):,} documents are cut at the {limit:,} tokens that {model} reads; {advice}")


def windows_of(text: str, offsets: list[tuple[int, int]], size: int, most: int) -> list[str]:
    """Overlapping stretches of `size` tokens, from the start. `offsets` has each token's place in the text."""
    if len(offsets) <= size:
        return [text]
    starts = [*range(0, len(offsets) - size, _step(size)), len(offsets) - size][:most]
    return [text[offsets[start][0] : offsets[start + size - 1][1]] for start in starts]


def reach(size: int, windows: int) -> int:
    """How many tokens so many windows cover."""
    return size + (windows - 1) * _step(size)


def _step(size: int) -> int:
    return max(1, round(size * (1 - _OVERLAP)))
