"""A sample of each deep list that stands for all of it in the listwise loss."""

from dataclasses import dataclass

import numpy as np

from priorlab.core.arrays import by_chunks


@dataclass(frozen=True)
class Pool:
    """Every relevant candidate, the first third of `size` in the likelihood's order, and an even draw of the rest."""

    columns: np.ndarray  # [queries, width], rising
    counts: np.ndarray  # [queries, width]: how many candidates each stands for

    @classmethod
    def draw(cls, is_relevant: np.ndarray, valid: np.ndarray, size: int, seed: int) -> "Pool":
        """From [queries, depth] masks."""
        is_sure = valid & (is_relevant | (np.arange(valid.shape[1]) < size // 3))
        width = min(size + int(is_relevant.sum(1).max(initial=0)), valid.shape[1])
        random = np.random.default_rng([seed, 3])

        def drawn(chunk: slice) -> np.ndarray:
            priority = random.random(valid[chunk].shape) + valid[chunk] + is_sure[chunk]
            return np.sort(np.argpartition(-priority, width - 1)[:, :width])

        columns = by_chunks(valid.shape, drawn)
        is_other = valid & ~is_sure
        was_drawn = np.take_along_axis(is_other, columns, 1)
        counts = is_other.sum(1) / was_drawn.sum(1).clip(1)
        return cls(columns, np.where(was_drawn, counts[:, None], 1).astype(np.float32))
