"""Scoring a corpus's texts in parts. Each finished part is a file, so any process may do it and none is done twice."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from priorlab.core.arrays import find, slices
from priorlab.core.console import progress
from priorlab.core.errors import PriorlabError, some
from priorlab.data.corpus import Corpus
from priorlab.priors.text.base import TextPrior
from priorlab.storage.atomic import atomic_file
from priorlab.storage.digest import digest
from priorlab.storage.score_store import ScoreStore


@dataclass(frozen=True)
class ScoreJob:
    prior: TextPrior
    corpus: Corpus
    folder: Path

    def score_parts(self, parts: list[np.ndarray]) -> None:
        """Each is given by its rows."""
        texts = self.prior.read_ahead(map(self.corpus.texts, parts))
        for rows, window in zip(progress(parts, "Scoring"), texts, strict=True):
            self._save(rows, self.prior.score_texts(window))

    def _save(self, rows: np.ndarray, scores: np.ndarray) -> None:
        keys = self.corpus.text_keys[rows]
        if not np.isfinite(scores).all():
            raise PriorlabError(
                f"the prior gave no finite score for {some(self.corpus.ids.gather(rows[~np.isfinite(scores)]))}"
            )
        with atomic_file(self.folder / f"{digest(keys)}.part") as draft:
            draft.write_bytes(save({"keys": keys, "scores": scores.astype(np.float32)}))

    def complete(self, earlier: ScoreStore | None, work: Callable[[list[np.ndarray]], None]) -> tuple[np.ndarray, int]:
        """Each document's score in file order, and how many were new. `work` scores parts."""
        rows = self.corpus.file_order
        waiting = rows[np.isnan(self._known(earlier))]
        if len(waiting):
            work([waiting[part] for part in slices(len(waiting), self.prior.texts_at_once)])
        scores = self._known(earlier)
        if np.isnan(scores).any():
            raise PriorlabError(f"parts are missing from {self.folder}; every worker must share that folder")
        return scores, len(waiting)

    def _known(self, earlier: ScoreStore | None) -> np.ndarray:
        """A score belongs to a text, whatever its id. NaN where there is none yet."""
        parts = [{"keys": earlier.text_keys, "scores": earlier.scores}] if earlier else []
        parts += [load_file(path) for path in sorted(self.folder.glob("[!.]*.part"))]
        keys = np.concatenate([np.zeros(0, np.int64), *(part["keys"] for part in parts)])
        scores = np.concatenate([np.zeros(0, np.float32), *(part["scores"] for part in parts)])
        by_key = np.argsort(keys, kind="stable")
        return np.append(scores[by_key], np.float32("nan"))[
            find(keys[by_key], self.corpus.text_keys[self.corpus.file_order])
        ]
