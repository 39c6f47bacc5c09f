"""Choose the passages for a language model's context."""

from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from priorlab.core.arrays import slices
from priorlab.core.candidates import Candidates
from priorlab.core.table import Table
from priorlab.inference.checkpoint import Checkpoint
from priorlab.metrics import prp
from priorlab.metrics.judgments import Judgments
from priorlab.posterior.calibrate import Deciding, probabilities
from priorlab.posterior.diversify import NOVELTY
from priorlab.posterior.stage import Request, Stage
from priorlab.priors.prior_set import PriorSet

TOKENS = "tokens"
WORDS = "words"


class Budget(Deciding):
    """An exact knapsack picks the passages of most expected relevance that fit in `tokens`. It needs `calibrate`.

    `tokenizer` is a model's name or folder, or `words`. Only titles and texts are counted, so leave room for your
    prompt. `floors` gives the least raw value of each prior that a passage may have. After `diversify`, a passage is
    worth its probability times its novelty. `search` still shows at most `k` of the chosen passages.
    """

    def __init__(
        self, tokens: Annotated[int, Field(gt=0, le=10**7)], tokenizer: str, floors: dict[str, float] | None = None
    ) -> None:
        self.tokens, self.tokenizer_name, self.floors = tokens, tokenizer, floors or {}

    @cached_property
    def tokenizer(self) -> Any:
        return None if self.tokenizer_name == WORDS else Checkpoint(self.tokenizer_name).tokenizer()

    def check(self, request: Request, earlier: list[Stage]) -> None:
        super().check(request, earlier)
        request.priors.evidence.corpus.require_text("a budget")
        _ = self.tokenizer  # loading it shows what is wrong with it
        for name in self.floors:
            request.priors.require(name)

    def apply(self, ranking: Candidates, request: Request) -> Candidates:
        sizes = self._sizes(ranking, request)
        reward = probabilities(ranking) * ranking.extras.get(NOVELTY, 1)
        values = np.where(self._admitted(ranking, request), reward, 0)
        chosen = np.array([prp.best_subset(*query, self.tokens) for query in zip(values, sizes, strict=True)])
        return ranking.noting(**{TOKENS: sizes}).keep(chosen)

    def without_priors(self) -> Stage:
        return self.copy_with(floors=None)

    def priors_read(self, priors: PriorSet) -> list[str]:
        return list(self.floors)

    def report(self, before: Candidates, after: Candidates, request: Request, judgments: Judgments) -> list[Table]:
        sizes, admitted = self._sizes(before, request), self._admitted(before, request)
        skipping, room = np.zeros(admitted.shape, bool), np.full(len(sizes), self.tokens)
        for column in range(before.depth):
            skipping[:, column] = admitted[:, column] & (sizes[:, column] <= room)
            room -= sizes[:, column] * skipping[:, column]
        noted = before.noting(**{TOKENS: sizes})
        choices = {
            "most expected relevance": after,
            "rank order, until one does not fit": noted.keep(admitted & ((sizes * admitted).cumsum(1) <= self.tokens)),
            "rank order, skipping those that do not": noted.keep(skipping),
        }
        rows = [
            {
                "choice": name,
                "passages": float(chosen.valid.sum(1).mean()),
                "tokens": float((chosen.extras[TOKENS] * chosen.valid).sum(1).mean()),
                "expected relevant": float(probabilities(chosen).sum(1).mean()),
                "really relevant": float((judgments.grades_of(chosen.rows) >= self.fitted.level).sum(1).mean()),
            }
            for name, chosen in choices.items()
        ]
        return [
            Table(
                f"Context of {self.tokens:,} tokens", rows, [f"Means over queries, counted by {self.tokenizer_name}."]
            )
        ]

    def _admitted(self, ranking: Candidates, request: Request) -> np.ndarray:
        gates = [request.prior(name, ranking.rows) >= floor for name, floor in self.floors.items()]
        has_text = request.priors.evidence.corpus.words[ranking.rows] > 0
        return np.all([ranking.valid, has_text, *gates], 0)

    def _sizes(self, ranking: Candidates, request: Request) -> np.ndarray:
        corpus = request.priors.evidence.corpus
        rows, place = np.unique(ranking.rows.clip(0), return_inverse=True)
        sizes = corpus.words[rows].astype(np.int64)
        if self.tokenizer:
            for part in slices(len(rows), 2048):
                tokens = self.tokenizer(corpus.texts(rows[part]), add_special_tokens=False, verbose=False)
                sizes[part] = [len(ids) for ids in tokens["input_ids"]]
        return np.where(ranking.valid, sizes[place.reshape(ranking.rows.shape)], 0)
