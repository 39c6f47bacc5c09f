"""Learn query-independent document priors, and add them to any ranker."""

import pkgutil
from typing import Any

# Each name loads on first use, so that `priorlab --help` and `compare` never import torch.
_HOMES = {
    "train": "fit.train:train",
    "load": "runs.run:Run.load",
    "compare": "metrics.run_files:compare",
    "ablate": "analysis.ablation:ablate",
    "audit": "analysis.audit:audit",
    "write_report": "report.page:write_report",
    "score": "scoring.corpus:score",
    "export": "exporters.dispatch:export",
    "as_transformer": "runs.pyterrier:as_transformer",
    "as_likelihood": "runs.pyterrier:as_likelihood",
    "load_collection": "data.load:load_collection",
    "collection_from_frames": "data.load:collection_from_frames",
    "load_prior": "priors.base:load_prior",
    "check_prior": "priors.conformance:check_prior",
    "Run": "runs.run:Run",
    "Prior": "priors.base:Prior",
    "Context": "core.context:Context",
    "Likelihood": "likelihoods.base:Likelihood",
    "ScoreStore": "storage.score_store:ScoreStore",
    "RankingMetric": "fit.metric:RankingMetric",
    "PriorlabError": "core.errors:PriorlabError",
    "prp": "metrics.prp",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'priorlab' has no attribute '{name}'")
    return pkgutil.resolve_name(f"priorlab.{_HOMES[name]}")


def __dir__() -> list[str]:
    return __all__
