"""Keeping an exact title first, wherever the likelihood had it there."""

import numpy as np

from priorlab.core.arrays import slices
from priorlab.core.candidates import Candidates
from priorlab.core.exact_titles import title_key, title_lift
from priorlab.data.corpus import Corpus
from priorlab.posterior.stage import Request


def asks_for_its_first(incoming: Candidates, request: Request) -> np.ndarray:
    """The places of the queries that spell the name of their first candidate."""
    corpus, texts = request.priors.evidence.corpus, request.queries.texts
    places = np.flatnonzero(incoming.valid[:, 0])
    firsts = corpus.names(incoming.rows[places, 0])
    is_spelled = [
        bool(name) and title_key(name) == title_key(texts[place]) != 0
        for place, name in zip(places, firsts, strict=True)
    ]
    return places[np.array(is_spelled, bool)]


def title_lifts(fused: Candidates, places: np.ndarray, request: Request) -> np.ndarray:
    """What to add to the scores, for the queries at those places."""
    lifts = np.zeros(fused.rows.shape)
    for place in places:
        rows, key = fused.rows[place][fused.valid[place]], title_key(request.queries.texts[place])
        has_title = _has_title(request.priors.evidence.corpus, rows, key)
        lifts[place, : len(rows)] = title_lift(fused.scores[place, : len(rows)], has_title)
    return lifts


def _has_title(corpus: Corpus, rows: np.ndarray, key: int) -> np.ndarray:
    """Only the best that has it matters, and that is seldom far down, so few titles are read."""
    has_title = np.zeros(len(rows), bool)
    for part in slices(len(rows), 16):
        has_title[part] = [title_key(name) == key for name in corpus.names(rows[part])]
        if has_title.any():
            break
    return has_title
