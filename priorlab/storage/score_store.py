"""One stored number for each document, with a record of the model and scale that gave it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from priorlab.core.errors import PriorlabError
from priorlab.storage.manifest import read_manifest, write_manifest


@dataclass(frozen=True)
class ScoreStore:
    """Scores in the order of the corpus file. An opened store's numbers are memory-mapped."""

    ids: pl.Series
    scores: np.ndarray  # float32
    text_keys: np.ndarray  # of each document's text when it was scored; 0 where unknown
    model: dict[str, Any]
    scale: str

    @classmethod
    def open(cls, folder: str | Path) -> "ScoreStore":
        folder = Path(folder)
        manifest = read_manifest(folder, "store")
        try:
            ids = pl.read_ipc(folder / "ids.arrow")["id"]
            scores, keys = (np.load(folder / f"{name}.npy", mmap_mode="r") for name in ("scores", "text_keys"))
        except (ValueError, OSError, EOFError, pl.exceptions.PolarsError) as error:
            raise PriorlabError(f"{folder} is damaged: {error}") from None
        if not len(ids) == len(scores) == len(keys) == manifest["count"]:
            raise PriorlabError(f"{folder} is damaged: its files differ in length")
        return cls(ids, scores, keys, manifest["model"], manifest["scale"])

    @property
    def as_of(self) -> str | None:
        """The moment at which the scores stand, if they depend on the time."""
        return self.model.get("as_of")

    def as_float32(self) -> np.ndarray:
        limits, largest = np.finfo(np.float32), float(np.abs(self.scores).max(initial=0))
        if largest > float(limits.max) or 0 < largest < float(limits.tiny):
            raise PriorlabError(
                f"scores near {largest:.0e} do not fit in float32; set likelihood.multiplier, and train"
            )
        return self.scores.astype("<f4")

    def write(self, folder: Path) -> None:
        scores = self.as_float32()
        pl.DataFrame({"id": self.ids}).write_ipc(folder / "ids.arrow")
        np.save(folder / "scores.npy", scores)
        np.save(folder / "text_keys.npy", self.text_keys.astype("<i8"))
        write_manifest(folder, "store", {"count": len(self.ids), "model": self.model, "scale": self.scale})
