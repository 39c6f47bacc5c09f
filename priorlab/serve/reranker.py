"""Re-ranking one request's hits inside an application."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from priorlab.core.errors import PriorlabError
from priorlab.core.score_curve import ScoreCurve
from priorlab.serve.bundle import Bundle, id_keys
from priorlab.serve.terms import AgeTerm, IntentTerm

Id = TypeVar("Id")
Hits = Iterable[tuple[Id, float]] | Mapping[Id, float]
Time = float | str | date | None
_LATEST = 1e11  # seconds: the year 5138, and milliseconds since 1973


@dataclass(frozen=True)
class Explained:
    """One hit of `Reranker.explain`."""

    id: Any
    score: float
    terms: dict[str, float]  # `likelihood` and each prior, which sum to the score
    is_known: bool  # if not, its priors are neutral


class Reranker:
    """Adds a bundle's priors to your ranker's scores. It changes nothing once loaded, so threads may share it."""

    def __init__(self, bundle: Bundle) -> None:
        about = bundle.about
        self.as_of: float = about["as_of"]  # the moment at which priors stand, in seconds since 1970
        self._factor = about["factor"]
        self._curve = ScoreCurve(about["curve"]["name"], about["curve"]["scores"], about["curve"]["values"])
        self._keys, self._multipliers = bundle.arrays["keys"], bundle.arrays["multipliers"]
        self._fixed_names, self._fixed = about["fixed"], bundle.arrays["fixed"]
        self._moving: dict[str, Callable[[np.ndarray, float, str | None], np.ndarray]] = {}
        for name, term in about["ages"].items():
            self._moving[name] = AgeTerm.of(term, bundle)
        for name, term in about["intents"].items():
            self._moving[name] = IntentTerm.of(term, bundle)
        if len(self._fixed) != len(self._keys) + 1:
            raise PriorlabError("this bundle is damaged: its arrays differ in length")

    @classmethod
    def load(cls, folder: str | Path) -> "Reranker":
        """Open what `priorlab export RUN --to bundle` wrote. Load it again to take up a newer export."""
        return cls(Bundle.open(Path(folder).expanduser().resolve()))

    def rerank(self, hits: Hits[Id], *, time: Time = None, query: str | None = None) -> list[tuple[Id, float]]:
        """Each id with its new score, best first. A document that the run pruned is left out.

        Args:
            hits: Ids with the scores of the ranker that the run was fitted to, in any order. Give distances as they
                are, if it was fitted to distances.
            time: Of the request, for freshness: seconds since 1970, a datetime or an ISO string, in UTC unless it
                says. By default, the moment of the export.
            query: Its text, which only an intent prior reads.
        """
        ids, names, likelihood = self._read(hits)
        if not ids:
            return []
        rows, moment = self._rows(names), self._seconds(time)
        scores = likelihood + self._fixed[rows].sum(1)
        for term in self._moving.values():
            scores += term(rows, moment, query)
        values = scores.tolist()
        return [(ids[place], values[place]) for place in _ranked(scores, names)]

    def explain(self, hits: Hits[Id], *, time: Time = None, query: str | None = None) -> list[Explained]:
        """The same ranking, term by term."""
        ids, names, likelihood = self._read(hits)
        if not ids:
            return []
        rows, moment = self._rows(names), self._seconds(time)
        terms = {"likelihood": likelihood, **dict(zip(self._fixed_names, self._fixed[rows].T, strict=True))}
        scores = likelihood + self._fixed[rows].sum(1)
        for name, term in self._moving.items():
            terms[name] = term(rows, moment, query)
            scores += terms[name]
        explained = []
        for place in _ranked(scores, names):
            own = {name: float(values[place]) for name, values in terms.items()}
            explained.append(Explained(ids[place], float(scores[place]), own, bool(rows[place] < len(self._keys))))
        return explained

    def _read(self, hits: Hits[Id]) -> tuple[tuple[Id, ...], np.ndarray, np.ndarray]:
        """The ids as given and as text, and the scores on the run's curve."""
        pairs = list(hits.items() if isinstance(hits, Mapping) else hits)
        if not pairs:
            return (), np.zeros(0), np.zeros(0)
        try:
            ids, given = zip(*pairs, strict=True)
            scores = np.array(given, float)
        except (TypeError, ValueError):
            raise PriorlabError(
                f"each hit must be a pair of an id and a score; the first is {pairs[0]!r:.80}"
            ) from None
        if not np.isfinite(scores).all():
            raise PriorlabError(f"the score of {ids[np.isfinite(scores).argmin()]!r} is not a finite number")
        return ids, np.array(ids, str), self._curve(scores * self._factor)

    def _rows(self, names: np.ndarray) -> np.ndarray:
        """An unknown document gets the last row, which is neutral."""
        keys = id_keys(names, self._multipliers)
        rows = self._keys.searchsorted(keys)
        rows[self._keys.take(rows, mode="clip") != keys] = len(self._keys)
        return rows

    def _seconds(self, time: Time) -> float:
        if time is None:
            return self.as_of
        if isinstance(time, str | date):
            try:
                moment = time if isinstance(time, datetime) else datetime.fromisoformat(str(time))
            except ValueError:
                raise PriorlabError(f"the time '{time}' is not in ISO form, such as 2024-05-01T10:00:00Z") from None
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        if not math.fabs(time) < _LATEST:
            raise PriorlabError(f"the time {time} is not in seconds since 1970; is it in milliseconds?")
        return time


def _ranked(scores: np.ndarray, names: np.ndarray) -> list[int]:
    """By score, then by id, both falling, as everywhere in priorlab."""
    places = scores.argsort()[::-1]
    falling = scores[places]
    if (falling[1:] == falling[:-1]).any():  # sorting text costs more than all the rest
        places = np.lexsort((names, scores))[::-1]
    return places[falling > -np.inf].tolist()
