"""Frozen query-dependent scorers, s(q, d)."""

from typing import TYPE_CHECKING

from priorlab.core.lazy import lazy_names
from priorlab.core.registry import BUILT_IN

if TYPE_CHECKING:
    from priorlab.likelihoods.base import Likelihood
    from priorlab.likelihoods.bm25 import BM25
    from priorlab.likelihoods.cross_encoder import CrossEncoder
    from priorlab.likelihoods.dense import Dense
    from priorlab.likelihoods.hybrid import Hybrid
    from priorlab.likelihoods.judged import Judged
    from priorlab.likelihoods.listwise import Listwise
    from priorlab.likelihoods.opensearch import OpenSearch
    from priorlab.likelihoods.run_file import RunFile
    from priorlab.likelihoods.splade import Splade
else:
    _BASES = ["priorlab.likelihoods.base:Likelihood"]
    __getattr__ = lazy_names(__name__, [*_BASES, *BUILT_IN["likelihood"].values()])

__all__ = [
    "BM25",
    "CrossEncoder",
    "Dense",
    "Hybrid",
    "Judged",
    "Likelihood",
    "Listwise",
    "OpenSearch",
    "RunFile",
    "Splade",
]
