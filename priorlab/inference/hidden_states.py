"""A frozen encoder's pooled hidden states, as features of a text."""

from functools import cached_property
from typing import Any

import numpy as np
import torch

from priorlab.core.errors import PriorlabError
from priorlab.inference.batching import Batch, Tokens, clipped
from priorlab.inference.budget import TokenBudget
from priorlab.inference.checkpoint import Checkpoint
from priorlab.inference.hardware import Precision, pick_device, pick_dtype
from priorlab.inference.runner import Runner, cached_outputs


class HiddenStates:
    """The last layer's first token, then the mean over tokens of each chosen layer.

    A cross-encoder reads the text as the second of a pair, after an empty query.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        layers: tuple[int, ...],
        prompt: str,
        max_tokens: int,
        device: str,
        precision: Precision,
        batch_tokens: int | None,
    ) -> None:
        self.checkpoint, self.layers, self.prompt, self.max_tokens = checkpoint, layers, prompt, max_tokens
        self.device = pick_device(device)
        self.dtype = pick_dtype(precision, self.device, checkpoint)
        self.budget = TokenBudget(self.device, batch_tokens)

    @cached_property
    def model(self) -> Any:
        from transformers import AutoModelForTextEncoding

        depth = self.checkpoint.config.num_hidden_layers
        if not all(-depth - 1 <= layer <= depth for layer in self.layers):
            raise PriorlabError(f"{self.checkpoint.name} has {depth} layers; layers {self.layers} are out of range")
        self.tokenizer = self.checkpoint.tokenizer()
        return self.checkpoint.load(AutoModelForTextEncoding, unused=("pooler",), dtype=self.dtype).to(self.device)

    def runner(self) -> Runner:
        """It gives [texts, features] float32."""
        model = self.model
        limit = self.checkpoint.max_tokens(self.tokenizer, self.max_tokens)
        reads_pairs = self.checkpoint.has_architecture("ForSequenceClassification")

        def tokenise(texts: list[str]) -> Tokens:
            sides = [[self.prompt + clipped(text, limit) for text in texts]]
            if reads_pairs:
                sides.insert(0, [""] * len(texts))
            return self.tokenizer(*sides, truncation=True, max_length=limit)

        def pooled(batch: Batch) -> torch.Tensor:
            states = model(**batch, output_hidden_states=True).hidden_states
            token_weights = (batch["attention_mask"] / batch["attention_mask"].sum(1, keepdim=True))[:, None]
            means = [(token_weights @ states[layer].float())[:, 0] for layer in self.layers]
            return torch.cat([states[-1][:, 0].float(), *means], 1)

        return Runner(tokenise, pooled, self.tokenizer.pad_token_id, limit, self.budget)

    def cached(self, texts: list[str]) -> np.ndarray:
        key = ["states", self.checkpoint.fingerprint, self.layers, self.prompt, self.max_tokens, str(self.dtype)]
        return cached_outputs(key, texts, self.runner, "Encoding each document").reshape(len(texts), -1)
