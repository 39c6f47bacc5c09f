"""Re-ranking one request's hits inside an application."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from priorlab.core.errors import PriorlabError
from priorlab.core.exact_titles import TITLE, older_title_key, title_key, title_lift
from priorlab.core.score_curve import ScoreCurve
from priorlab.serve.bundle import Bundle, id_keys, not_whole
from priorlab.serve.hits import Hits, Id, ReadHits, Time, seconds
from priorlab.serve.team_draft import Team, team_draft
from priorlab.serve.terms import AgeTerm, IntentTerm


@dataclass(frozen=True)
class Explained:
    """One hit of `Reranker.explain`."""

    id: Any  # as you gave it
    score: float  # as `rerank` returns it
    terms: dict[str, float]  # `likelihood` and each prior, which sum to the score
    is_known: bool  # whether the bundle knows the id, or the passage's document; if not, the hit counts as new


class Reranker:
    """Adds a bundle's priors to your ranker's scores. Threads may share it."""

    def __init__(self, bundle: Bundle) -> None:
        about = bundle.about
        self.as_of: float = about["as_of"]  # the time for which the priors were computed, in seconds since 1970
        self.run: str | None = about.get("run")  # the name and the fingerprint of the run that it came from
        self.documents = len(bundle.arrays["keys"])
        self.needs: dict[str, Any] | None = about.get("needs")  # the depth and export interval for 90% of the gain
        self._titles = bundle.arrays.get("titles")
        self._title_key = title_key if about["version"] > 2 else older_title_key
        self._passage = re.compile(about["passages"]) if about.get("passages") else None
        self._factor = about["factor"]
        self._curve = ScoreCurve(about["curve"]["name"], about["curve"]["scores"], about["curve"]["values"])
        self._keys, self._multipliers = bundle.arrays["keys"], bundle.arrays["multipliers"]
        self._fixed_names, self._fixed = about["fixed"], bundle.arrays["fixed"]
        self._ages = {name: AgeTerm.of(term, bundle) for name, term in about["ages"].items()}
        self._intents = {name: IntentTerm.of(term, bundle) for name, term in about["intents"].items()}
        if len(self._fixed) != len(self._keys) + 1:
            raise ValueError("its arrays differ in length")

    @classmethod
    def load(cls, folder: str | Path) -> "Reranker":
        """Open what `priorlab export RUN --to bundle` wrote. Load it again to take up a newer export."""
        bundle = Bundle.open(Path(folder).expanduser().resolve())
        try:
            return cls(bundle)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise not_whole(Path(folder), f"it lacks {error}" if isinstance(error, KeyError) else str(error)) from None

    def rerank(
        self, hits: Hits[Id], *, time: Time = None, query: str | None = None, strength: float = 1.0
    ) -> list[tuple[Id, float]]:
        """Each id with its new score, best first. Equal scores keep their order, and a pruned document is left out.

        Args:
            hits: (id, score) pairs in any order, with the raw scores or distances of the ranker that the run was
                fitted to. An optional third item is the date of a document that is newer than the export.
            time: The request's time, for freshness: seconds since 1970, a datetime or an ISO string. The default zone
                is UTC. By default, the bundle's `as_of`.
            query: The query's text. It keeps an exact title first, and an intent prior requires it.
            strength: A factor on every weight, for a gradual launch or an A/B test. Pruned documents stay out.
        """
        read = ReadHits.of(hits)
        if not read.ids:
            return []
        scores = self._scores(read, time, query, strength)
        listed = scores.tolist()
        return [(read.ids[place], listed[place]) for place in _ranked(scores)]

    def interleave(
        self,
        hits: Hits[Id],
        *,
        key: object,
        query: str | None = None,
        time: Time = None,
        against: "Reranker | None" = None,
    ) -> list[tuple[Id, Team]]:
        """Team-draft interleaving: each id with its team, which is "new", "old", or None where the sides agree.

        Log the team beside each result that you show, and give the log to `priorlab evaluate RUN --clicks LOG`.

        Args:
            hits: As for `rerank`. A document that one side prunes can still be placed by the other.
            key: The search's id, which seeds the draft. The same `str(key)` gives the same page in any process.
            query: As for `rerank`.
            time: As for `rerank`.
            against: The old side. By default it is the ranker's order: by score, or nearest first if the run was
                fitted to distances, with ties as they are given.
        """
        if not isinstance(against, Reranker | None):
            raise PriorlabError(f"against takes a Reranker, as from Reranker.load(folder), not {against!r:.80}")
        read = ReadHits.of(hits)
        if not read.ids:
            return []
        new = self._scores(read, time, query)
        old = read.scores * self._factor if against is None else against._scores(read, time, query)
        return [(read.ids[place], team) for place, team in team_draft(_ranked(new), _ranked(old), key)]

    def explain(
        self, hits: Hits[Id], *, time: Time = None, query: str | None = None, strength: float = 1.0
    ) -> list[Explained]:
        """The ranking of `rerank`, with each score split into its terms."""
        read = ReadHits.of(hits)
        if not read.ids:
            return []
        rows, likelihood = self._rows(read.names), self._curve(read.scores * self._factor)
        fixed = dict(zip(self._fixed_names, _weakened(self._fixed[rows].T, strength), strict=True))
        moving = {name: strength * values for name, values in self._moving(rows, read, time, query).items()}
        scores = sum(moving.values(), likelihood + _weakened(self._fixed[rows].sum(1), strength))
        terms, explained = {"likelihood": likelihood, **fixed, **moving}, []
        if (has_title := self._exact_titles(rows, read, query)) is not None:
            terms[TITLE] = title_lift(scores, has_title)
            scores = scores + terms[TITLE]
        for place in _ranked(scores):
            of_hit = {name: float(values[place]) for name, values in terms.items()}
            explained.append(
                Explained(read.ids[place], float(scores[place]), of_hit, bool(rows[place] < len(self._keys)))
            )
        return explained

    def count_known(self, hits: Hits[Id]) -> int:
        """How many of the hits the bundle knows. Watch it: the others count as new documents."""
        names = ReadHits.of(hits).names
        return int((self._rows(names) < len(self._keys)).sum()) if len(names) else 0

    def check_ids(self, hits: Hits[Id]) -> None:
        """Raise if the bundle knows none of these hits. Call it at start-up, on a search whose results are not new."""
        names = ReadHits.of(hits).names
        if len(names) and (self._rows(names) == len(self._keys)).all():
            raise PriorlabError(
                f"the bundle knows none of these {len(names)} ids, such as '{names[0]}'; spell them as the corpus does"
            )

    def _scores(self, hits: ReadHits, time: Time, query: str | None, strength: float = 1.0) -> np.ndarray:
        rows = self._rows(hits.names)
        likelihood = self._curve(hits.scores * self._factor)
        scores = likelihood + _weakened(self._fixed[rows].sum(1), strength)
        for values in self._moving(rows, hits, time, query).values():
            scores += strength * values
        if (has_title := self._exact_titles(rows, hits, query)) is not None:
            scores += title_lift(scores, has_title)
        return scores

    def _moving(self, rows: np.ndarray, hits: ReadHits, time: Time, query: str | None) -> dict[str, np.ndarray]:
        """The terms that change with the request."""
        if time != time:
            raise PriorlabError(f"the time {time} is not in seconds since 1970")
        moment = seconds(time, self.as_of)
        ages = {name: term(rows, moment, hits.dates) for name, term in self._ages.items()}
        return ages | {name: term(rows, query) for name, term in self._intents.items()}

    def _exact_titles(self, rows: np.ndarray, hits: ReadHits, query: str | None) -> np.ndarray | None:
        """Which hits have the query for their title, if the ranker's first does."""
        if self._titles is None or not query or not (key := self._title_key(query)):
            return None
        has_title = self._titles[rows] == np.uint64(key)
        return has_title if has_title.any() and has_title[(hits.scores * self._factor).argmax()] else None

    def _rows(self, names: np.ndarray) -> np.ndarray:
        """An unknown passage gets its document's row. Any other unknown id gets the last, of a new document."""
        rows = self._rows_by_id(names)
        if self._passage and len(unknown := np.flatnonzero(rows == len(self._keys))):
            rows[unknown] = self._rows_by_id(np.array([self._passage.sub(r"\1", name) for name in names[unknown]]))
        return rows

    def _rows_by_id(self, names: np.ndarray) -> np.ndarray:
        keys = id_keys(names, self._multipliers)
        rows = self._keys.searchsorted(keys)
        rows[self._keys.take(rows, mode="clip") != keys] = len(self._keys)
        return rows


def _ranked(scores: np.ndarray) -> list[int]:
    """By falling score. Ties keep the order given, which is the engine's own."""
    places = (-scores).argsort(kind="stable")
    return places[scores[places] > -np.inf].tolist()


def _weakened(terms: np.ndarray, strength: float) -> np.ndarray:
    """What is pruned stays so."""
    if strength == 1:
        return terms
    if not 0 <= strength < math.inf:
        raise PriorlabError(f"strength must be 0 or more, not {strength}")
    return np.multiply(terms, strength, out=np.array(terms), where=terms > -np.inf)
