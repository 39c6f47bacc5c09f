"""A sample of each deep list that stands for all of it in the listwise loss."""

from dataclasses import dataclass

import numpy as np

from priorlab.core.arrays import by_chunks


@dataclass(frozen=True)
class Pool:
    """Every relevant candidate, the first third of `size` in the likelihood's order, and a draw of the rest."""

    columns: np.ndarray  # [queries, width], rising
    counts: np.ndarray  # [queries, width]: how many candidates each stands for

    @classmethod
    def draw(
        cls, is_relevant: np.ndarray, valid: np.ndarray, size: int, seed: int, appeal: np.ndarray | None = None
    ) -> "Pool":
        """From [queries, depth] arrays. A candidate's chance of being drawn follows its `appeal`, by default 1."""
        is_sure = valid & (is_relevant | (np.arange(valid.shape[1]) < size // 3))
        is_other = valid & ~is_sure
        appeals = np.broadcast_to(np.float32(1) if appeal is None else appeal, valid.shape)
        width = min(max(size, int(is_sure.sum(1).max(initial=0)) + size // 3), valid.shape[1])
        random = np.random.default_rng([seed, 3])

        def drawn(chunk: slice) -> np.ndarray:
            """Priority sampling (Duffield et al., 2007): columns, and then their counts."""
            priority = np.where(is_other[chunk], appeals[chunk] / (1 - random.random(valid[chunk].shape)), 0)
            priority = np.pad(np.where(is_sure[chunk], np.inf, priority), ((0, 0), (0, 1)), constant_values=-1)
            first = np.argpartition(-priority, width)
            columns, bar = np.sort(first[:, :width]), np.take_along_axis(priority, first[:, width : width + 1], 1)
            counts = np.maximum(1, bar / np.take_along_axis(appeals[chunk], columns, 1))
            return np.stack([columns, np.where(np.take_along_axis(is_other[chunk], columns, 1), counts, 1)], -1)

        both = by_chunks(valid.shape, drawn)
        return cls(both[..., 0].astype(np.int64), both[..., 1].astype(np.float32))
