"""Learn query-independent document priors, and add them to any ranker."""

from typing import TYPE_CHECKING

from priorlab.core.lazy import lazy_names
from priorlab.core.version import __version__ as __version__

if TYPE_CHECKING:
    from priorlab import exporters, labels, likelihoods, losses, priors
    from priorlab.analysis.ablation import ablate
    from priorlab.analysis.audit import audit
    from priorlab.core.candidates import Candidates
    from priorlab.core.context import Context
    from priorlab.core.errors import PriorlabError
    from priorlab.data.ingest.load import collection_from_frames, load_collection
    from priorlab.evaluate.decision import Decision
    from priorlab.evaluate.live import LiveTest, live_test
    from priorlab.evaluate.results import Results
    from priorlab.exporters.base import Export, Exporter
    from priorlab.exporters.dispatch import export
    from priorlab.fit.batch import Batch
    from priorlab.fit.datamodule import CandidateDataModule
    from priorlab.fit.metric import RankingMetric
    from priorlab.fit.priors import PriorModule
    from priorlab.fit.weight_module import WeightModule
    from priorlab.jobs.refresh import Refresh, refresh
    from priorlab.jobs.train import train
    from priorlab.labels.base import Labels
    from priorlab.labels.targets import Targets
    from priorlab.likelihoods.base import Likelihood
    from priorlab.metrics import prp
    from priorlab.metrics.comparison import Comparison
    from priorlab.posterior.composer import Composer
    from priorlab.posterior.stage import Stage
    from priorlab.priors.base import Prior, load_prior
    from priorlab.priors.conformance import check_prior
    from priorlab.report.page import write_report
    from priorlab.runs.compare import compare
    from priorlab.runs.pyterrier import as_likelihood, as_transformer
    from priorlab.runs.run import Run, load
    from priorlab.scoring.corpus import score
    from priorlab.storage.score_store import ScoreStore
else:
    # Each name loads on first use, so that `priorlab --help` and `compare` never import torch.
    _PATHS = [
        "analysis.ablation:ablate",
        "analysis.audit:audit",
        "core.candidates:Candidates",
        "core.context:Context",
        "core.errors:PriorlabError",
        "data.ingest.load:collection_from_frames",
        "data.ingest.load:load_collection",
        "evaluate.decision:Decision",
        "evaluate.live:LiveTest",
        "evaluate.live:live_test",
        "evaluate.results:Results",
        "fit.batch:Batch",
        "jobs.refresh:Refresh",
        "metrics.comparison:Comparison",
        "exporters",
        "exporters.base:Export",
        "exporters.base:Exporter",
        "exporters.dispatch:export",
        "fit.datamodule:CandidateDataModule",
        "fit.metric:RankingMetric",
        "fit.priors:PriorModule",
        "jobs.refresh:refresh",
        "jobs.train:train",
        "fit.weight_module:WeightModule",
        "labels",
        "labels.base:Labels",
        "labels.targets:Targets",
        "likelihoods",
        "likelihoods.base:Likelihood",
        "losses",
        "metrics.prp",
        "posterior.composer:Composer",
        "posterior.stage:Stage",
        "priors",
        "priors.base:Prior",
        "priors.base:load_prior",
        "priors.conformance:check_prior",
        "report.page:write_report",
        "runs.compare:compare",
        "runs.pyterrier:as_likelihood",
        "runs.pyterrier:as_transformer",
        "runs.run:Run",
        "runs.run:load",
        "scoring.corpus:score",
        "storage.score_store:ScoreStore",
    ]
    __getattr__ = lazy_names(__name__, [f"priorlab.{path}" for path in _PATHS])

__all__ = [
    "Batch",
    "CandidateDataModule",
    "Candidates",
    "Comparison",
    "Composer",
    "Context",
    "Decision",
    "Export",
    "Exporter",
    "Labels",
    "Likelihood",
    "LiveTest",
    "Prior",
    "PriorModule",
    "PriorlabError",
    "RankingMetric",
    "Refresh",
    "Results",
    "Run",
    "ScoreStore",
    "Stage",
    "Targets",
    "WeightModule",
    "ablate",
    "as_likelihood",
    "as_transformer",
    "audit",
    "check_prior",
    "collection_from_frames",
    "compare",
    "export",
    "exporters",
    "labels",
    "likelihoods",
    "live_test",
    "load",
    "load_collection",
    "load_prior",
    "losses",
    "priors",
    "prp",
    "refresh",
    "score",
    "train",
    "write_report",
]


def __dir__() -> list[str]:
    return __all__
