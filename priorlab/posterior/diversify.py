"""Maximal marginal relevance (Carbonell and Goldstein, 1998)."""

from typing import Annotated

import numpy as np
from pydantic import Field, PositiveInt

from priorlab.core.candidates import Candidates
from priorlab.inference.checkpoint import Checkpoint
from priorlab.inference.encoder import SentenceEncoder
from priorlab.posterior.stage import Request, Stage, added

NOVELTY = "novelty"


class Diversify(Stage):
    """Picks, one by one, the best `(1 - strength)·relevance - strength·similarity to any picked before`.

    Relevance is the score scaled to [0, 1] over the top `depth`, which is all that is kept. Similarity is the cosine of
    TF-IDF vectors, or of a sentence encoder's if `model` names one. Each result gets a `novelty`: 1 minus its greatest
    similarity to a result above it.
    """

    def __init__(
        self, strength: Annotated[float, Field(ge=0, lt=1)] = 0.3, depth: PositiveInt = 100, model: str | None = None
    ) -> None:
        self.strength, self.depth = strength, depth
        self.encoder = SentenceEncoder(Checkpoint(model)) if model else None

    def check(self, request: Request, earlier: list[Stage]) -> None:
        request.priors.evidence.corpus.require_text("diversify")
        if self.encoder:
            _ = self.encoder.model  # loading it shows what is wrong with it

    def apply(self, ranking: Candidates, request: Request) -> Candidates:
        top = ranking.top(self.depth)
        overlap, penalty = np.zeros(top.rows.shape), np.zeros(top.rows.shape)
        for query, count in enumerate(top.valid.sum(1)):
            if count > 1:
                scores = top.scores[query, :count]
                price = (np.ptp(scores) or 1.0) * self.strength / (1 - self.strength)
                similarity = self._similarity(request.priors.evidence.corpus.texts(top.rows[query, :count]))
                overlap[query, :count] = _overlap_when_picked(scores, similarity, price)
                penalty[query] = -price * overlap[query]
        return added(top.noting(**{NOVELTY: 1 - overlap}), {"redundancy": penalty}, request.explain)

    def _similarity(self, texts: list[str]) -> np.ndarray:
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.metrics.pairwise import cosine_similarity

        if self.encoder:
            vectors = self.encoder.cached(texts, "document")
        else:  # the extra text keeps the vocabulary from being empty
            vectors = TfidfVectorizer(sublinear_tf=True).fit_transform([*texts, "text"])[:-1]
        return cosine_similarity(vectors).round(9).clip(0, 1)


def _overlap_when_picked(scores: np.ndarray, similarity: np.ndarray, price: float) -> np.ndarray:
    """Overlaps only grow, so `scores - price·overlap` falls in the order of picking."""
    overlap, waiting = np.zeros(len(scores)), np.ones(len(scores), bool)
    for _ in scores:
        picked = np.where(waiting, scores - price * overlap, -np.inf).argmax()
        waiting[picked] = False
        overlap[waiting] = np.maximum(overlap, similarity[picked])[waiting]
    return overlap
