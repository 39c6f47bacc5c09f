"""Ranking new queries with a fitted model. `Reranker` imports NumPy, and nothing heavier."""

from priorlab.serve.reranker import Explained, Reranker

__all__ = ["Explained", "Reranker"]
