"""What priors are fitted to: a target and a weight for each candidate."""

from typing import TYPE_CHECKING

from priorlab.core.lazy import lazy_names
from priorlab.core.registry import BUILT_IN

if TYPE_CHECKING:
    from priorlab.labels.base import Labels
    from priorlab.labels.clicks.labels import ClickLabels
    from priorlab.labels.judgments import JudgmentLabels
    from priorlab.labels.none import NoLabels
    from priorlab.labels.targets import Targets
    from priorlab.labels.teacher import TeacherLabels
else:
    _BASES = ["priorlab.labels.base:Labels", "priorlab.labels.targets:Targets"]
    __getattr__ = lazy_names(__name__, [*_BASES, *BUILT_IN["labels"].values()])

__all__ = ["ClickLabels", "JudgmentLabels", "Labels", "NoLabels", "Targets", "TeacherLabels"]
