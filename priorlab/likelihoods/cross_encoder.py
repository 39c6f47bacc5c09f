"""A pointwise cross-encoder. Its score is the logit, never a probability."""

import copy
from functools import cached_property
from typing import Any

import numpy as np
import torch
from pydantic import PositiveInt

from priorlab.core.arrays import slices
from priorlab.data.queries import Queries
from priorlab.inference.batching import Batch, Tokens, clipped
from priorlab.inference.checkpoint import Checkpoint
from priorlab.inference.hardware import Precision
from priorlab.inference.runner import Runner, cached_outputs
from priorlab.likelihoods.neural import NeuralLikelihood

DEFAULT_MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"


class CrossEncoder(NeuralLikelihood):
    """It reads the query and the document together, so it re-ranks and cannot search."""

    def __init__(
        self,
        model: str = DEFAULT_MODEL,
        revision: str | None = None,
        max_tokens: PositiveInt = 512,
        device: str = "auto",
        precision: Precision = "auto",
        trust_remote_code: bool = False,
        batch_tokens: PositiveInt | None = None,
    ) -> None:
        self.use(Checkpoint(model, revision, trust_remote_code), device, precision, batch_tokens)
        self.max_tokens = max_tokens

    @cached_property
    def model(self) -> Any:
        from transformers import AutoModelForSequenceClassification

        config = self.checkpoint.config
        classifies = self.checkpoint.has_architecture("ForSequenceClassification") or hasattr(config, "auto_map")
        kind = "a sequence classifier with one or two labels"
        self.checkpoint.require_kind(classifies and config.num_labels <= 2, kind, DEFAULT_MODEL)
        self.tokenizer = self.checkpoint.tokenizer()
        model = self.checkpoint.load(AutoModelForSequenceClassification, dtype=torch.float32)
        # The last layer stays in fp32: logits rounded to bf16 would tie.
        linears = [(name, module) for name, module in model.named_modules() if isinstance(module, torch.nn.Linear)]
        linear_names = [name for name, module in linears if module.out_features == config.num_labels]
        last = copy.deepcopy(model.get_submodule(linear_names[-1]))
        last.register_forward_pre_hook(lambda _, inputs: inputs[0].float())
        model.to(self.dtype).set_submodule(linear_names[-1], last)
        return model.to(self.device)

    def score(self, queries: Queries, rows: np.ndarray) -> np.ndarray:
        scores = np.zeros(rows.shape)
        query, column = np.nonzero(rows >= 0)
        for part in slices(len(query), 100_000):
            texts = self.corpus.texts(rows[query[part], column[part]])
            pairs = [(queries.texts[q], text) for q, text in zip(query[part], texts, strict=True)]
            key = [self.weights_key, self.max_tokens]
            scores[query[part], column[part]] = cached_outputs(key, pairs, self._runner, "Re-ranking")
        return scores

    def _runner(self) -> Runner:
        model = self.model
        limit = self.checkpoint.max_tokens(self.tokenizer, self.max_tokens)

        def tokenise(pairs: list[tuple[str, str]]) -> Tokens:
            sides = ([clipped(text, limit) for text in side] for side in zip(*pairs, strict=True))
            return self.tokenizer(*sides, truncation=True, max_length=limit)

        def forward(batch: Batch) -> torch.Tensor:
            logits = model(**batch).logits.float()
            return logits[:, 0] if logits.shape[1] == 1 else logits[:, 1] - logits[:, 0]

        return Runner(tokenise, forward, self.tokenizer.pad_token_id, limit, self.budget)
