"""What only some built-in priors do. The part that needs one of these asks whether a prior has it."""

from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np

from priorlab.core.context import Context


@runtime_checkable
class SharesEncoder(Protocol):
    def take_encoder(self, encoder: dict[str, Any]) -> None:
        """Before `prepare`: the settings of the likelihood's sentence encoder, which are empty if it has none."""


@runtime_checkable
class ChecksRequests(Protocol):
    def check_requests(self, context: Context) -> None:
        """Before training: raise if it would see these requests' future, and say what it cannot read."""


@runtime_checkable
class ReadsFields(Protocol):
    """The user's own columns have no time, and so may have been recorded after the labels."""

    @property
    def fields_read(self) -> list[str]: ...

    def screen(self, rows: np.ndarray, gains: np.ndarray) -> None:
        """Once, after `prepare`: look for target leakage in the [queries, depth] training candidates' gains."""


@runtime_checkable
class Pretrained(Protocol):
    """A whole model, with an intercept of its own."""

    saved_in: Path | None  # once it is loaded, since its spec and `state_dict` could not make it again

    def pretrained_keys(self) -> list[str]:
        """Those of its `state_dict` that never change, and that a checkpoint can do without."""
