"""A sentence-transformers model, dense or sparse, under a `Runner`."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from torch import Tensor

from priorlab.inference.batching import Batch, Tokens, clipped
from priorlab.inference.budget import TokenBudget
from priorlab.inference.runner import Runner

Side = Literal["query", "document"]
_PROMPT_NAMES = {"query": ("query",), "document": ("document", "passage", "corpus")}


def sentence_runner(
    model: Any, side: Side, prompt: str | None, budget: TokenBudget, finish: Callable[[Tensor], Tensor]
) -> Runner:
    """It does what `encode_query` or `encode_document` does. A prompt of None is the model's own."""
    if prompt is None:
        name = next((name for name in _PROMPT_NAMES[side] if name in model.prompts), model.default_prompt_name)
        prompt = model.prompts.get(name)
    example = model.preprocess(["text"], prompt=prompt, task=side)
    constants = {name: value for name, value in example.items() if not _is_by_token(value)}

    def tokenise(texts: list[str]) -> Tokens:
        texts = [clipped(text, model.max_seq_length) for text in texts]
        features = model.preprocess(texts, prompt=prompt, task=side)
        is_token = features["attention_mask"].numpy().astype(bool)
        ends = np.cumsum(is_token.sum(1))[:-1]
        by_token = {name: value.numpy() for name, value in features.items() if name not in constants}
        return {name: np.split(value[is_token], ends) for name, value in by_token.items()}  # type: ignore[misc]

    def forward(batch: Batch) -> Tensor:
        return finish(model(constants | batch, task=side)["sentence_embedding"].float())

    return Runner(tokenise, forward, model.tokenizer.pad_token_id, model.max_seq_length, budget)


def _is_by_token(feature: Any) -> bool:
    return isinstance(feature, Tensor) and feature.dim() == 2
