"""Exact inner-product search of vectors that stay on a GPU."""

import numpy as np
import torch

from priorlab.core.arrays import slices

_PRODUCTS_AT_ONCE = 2**28  # a gigabyte


class GpuVectors:
    """FAISS's flat index cannot search only its first vectors, which is what a query's time asks for."""

    def __init__(self, vectors: np.ndarray, device: torch.device) -> None:
        self.vectors = torch.empty(vectors.shape, device=device)
        for part in slices(len(vectors), 100_000):
            self.vectors[part].copy_(torch.from_numpy(vectors[part]))

    def set_last_column(self, values: np.ndarray) -> None:
        self.vectors[:, -1].copy_(torch.tensor(values))

    def nearest(self, queries: np.ndarray, count: int, fetch: int) -> tuple[np.ndarray, np.ndarray]:
        """The highest products among the first `count` vectors, and their places."""
        device = self.vectors.device
        asked = torch.tensor(queries, dtype=torch.float32, device=device)
        with torch.autocast(device.type, enabled=False):
            parts = slices(len(asked), max(1, _PRODUCTS_AT_ONCE // count))
            found = [(asked[part] @ self.vectors[:count].T).topk(fetch) for part in parts]
        products = torch.cat([best.values for best in found])
        places = torch.cat([best.indices for best in found])
        return products.cpu().numpy(), places.cpu().numpy()
