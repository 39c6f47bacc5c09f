"""The composer and the stages of a pipeline."""

from typing import TYPE_CHECKING

from priorlab.core.lazy import lazy_names
from priorlab.core.registry import BUILT_IN

if TYPE_CHECKING:
    from priorlab.posterior.budget import Budget
    from priorlab.posterior.calibrate import Calibrate
    from priorlab.posterior.composer import Composer
    from priorlab.posterior.cutoff import Cutoff
    from priorlab.posterior.diversify import Diversify
    from priorlab.posterior.exposure import Exposure
    from priorlab.posterior.fuse import Fuse
    from priorlab.posterior.prune import Prune
    from priorlab.posterior.rerank import Rerank
    from priorlab.posterior.retrieve import Retrieve
    from priorlab.posterior.stage import Request, Stage
    from priorlab.posterior.truncate import Truncate
else:
    _BASES = [
        "priorlab.posterior.stage:Stage",
        "priorlab.posterior.stage:Request",
        "priorlab.posterior.composer:Composer",
    ]
    __getattr__ = lazy_names(__name__, [*_BASES, *BUILT_IN["stage"].values()])

__all__ = [
    "Budget",
    "Calibrate",
    "Composer",
    "Cutoff",
    "Diversify",
    "Exposure",
    "Fuse",
    "Prune",
    "Request",
    "Rerank",
    "Retrieve",
    "Stage",
    "Truncate",
]
