"""One stored number for each document, with a record of the model and scale that gave it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from priorlab.core.errors import PriorlabError
from priorlab.storage.arrays import save_array
from priorlab.storage.manifest import read_manifest, write_manifest

_TRAINED_ON = "trained_on.safetensors"


@dataclass(frozen=True)
class ScoreStore:
    """Scores in the order of the corpus file. An opened store's numbers are memory-mapped."""

    ids: pl.Series  # of the documents
    scores: np.ndarray  # float32, one for each id
    text_keys: np.ndarray  # of each document's text when it was scored; 0 where unknown
    model: dict[str, Any]
    scale: str
    # The hashes of the queries that trained its prior, as `TrainedOn` holds them; None if they were not recorded.
    trained_on: Mapping[str, np.ndarray] | None = field(default_factory=dict)

    @classmethod
    def open(cls, folder: str | Path) -> "ScoreStore":
        """Open a folder that `priorlab score` wrote."""
        folder = Path(folder)
        manifest = read_manifest(folder, "store")
        try:
            ids = pl.read_ipc(folder / "ids.arrow")["id"]
            scores, keys = (np.load(folder / f"{name}.npy", mmap_mode="r") for name in ("scores", "text_keys"))
            trained_on = load_file(folder / _TRAINED_ON) if (folder / _TRAINED_ON).is_file() else {}
        except (ValueError, OSError, EOFError, SafetensorError, pl.exceptions.PolarsError) as error:
            raise PriorlabError(f"{folder} is damaged: {error}") from None
        if not len(ids) == len(scores) == len(keys) == manifest["count"]:
            raise PriorlabError(f"{folder} is damaged: its files differ in length")
        known = trained_on if manifest["knows_training"] else None
        return cls(ids, scores, keys, manifest["model"], manifest["scale"], known)

    @property
    def as_of(self) -> str | None:
        """The moment at which the scores stand, if they depend on the time."""
        return self.model.get("as_of")

    @property
    def factor(self) -> float:
        """What the ranker's raw score is multiplied by before these are added to it: negative for a distance."""
        return self.model.get("factor", 1.0)

    def in_rankers_units(self) -> "ScoreStore":
        return self if self.factor == 1 else replace(self, scores=self.scores / self.factor)

    def as_float32(self) -> np.ndarray:
        limits, largest = (
            np.finfo(np.float32),
            float(np.abs(self.scores).max(initial=0, where=np.isfinite(self.scores))),
        )
        if largest > float(limits.max) or 0 < largest < float(limits.tiny):
            raise PriorlabError(
                f"scores near {largest:.0e} do not fit in float32; set likelihood.multiplier, and train"
            )
        return self.scores.astype("<f4")

    def write(self, folder: Path) -> None:
        scores = self.as_float32()
        pl.DataFrame({"id": self.ids}).write_ipc(folder / "ids.arrow")
        save_array(folder / "scores.npy", scores)
        save_array(folder / "text_keys.npy", self.text_keys.astype("<i8"))
        if self.trained_on and any(map(len, self.trained_on.values())):
            (folder / _TRAINED_ON).write_bytes(save(dict(self.trained_on)))
        about = {"count": len(self.ids), "model": self.model, "scale": self.scale}
        write_manifest(folder, "store", about | {"knows_training": self.trained_on is not None})
