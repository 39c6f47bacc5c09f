"""Query-independent beliefs about documents, u(d | context)."""

from typing import TYPE_CHECKING

from priorlab.core.lazy import lazy_names
from priorlab.core.registry import BUILT_IN

if TYPE_CHECKING:
    from priorlab.priors.affinity import Affinity
    from priorlab.priors.base import Prior
    from priorlab.priors.field import Field
    from priorlab.priors.fields import Fields
    from priorlab.priors.freshness import Freshness
    from priorlab.priors.group import Group
    from priorlab.priors.intent import Intent
    from priorlab.priors.length import Length
    from priorlab.priors.offset import Offset
    from priorlab.priors.redundancy import Redundancy
    from priorlab.priors.retrievability import Retrievability
    from priorlab.priors.stored import Stored
    from priorlab.priors.text.base import TextPrior
    from priorlab.priors.text.embedding import Embedding
    from priorlab.priors.text.neural_student import NeuralStudent
    from priorlab.priors.text.qualt5 import QualT5
    from priorlab.priors.text.student import Student
    from priorlab.priors.trust import Trust
else:
    _BASES = ["priorlab.priors.base:Prior", "priorlab.priors.text.base:TextPrior"]
    __getattr__ = lazy_names(__name__, [*_BASES, *BUILT_IN["prior"].values()])

__all__ = [
    "Affinity",
    "Embedding",
    "Field",
    "Fields",
    "Freshness",
    "Group",
    "Intent",
    "Length",
    "NeuralStudent",
    "Offset",
    "Prior",
    "QualT5",
    "Redundancy",
    "Retrievability",
    "Stored",
    "Student",
    "TextPrior",
    "Trust",
]
