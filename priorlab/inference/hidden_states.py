"""A frozen encoder's pooled hidden states, as features of a text."""

from functools import cached_property
from typing import Any

import numpy as np
import torch

from priorlab.core.errors import PriorlabError
from priorlab.inference.batching import Batch, clipped, map_batches
from priorlab.inference.checkpoint import Checkpoint
from priorlab.inference.hardware import Precision, pick_device, pick_dtype, tokens_per_batch
from priorlab.storage.cache import memoised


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
    ) -> None:
        self.checkpoint, self.layers, self.prompt, self.max_tokens = checkpoint, layers, prompt, max_tokens
        self.device = pick_device(device)
        self.dtype = pick_dtype(precision, self.device)

    @cached_property
    def model(self) -> Any:
        from transformers import AutoModelForTextEncoding

        depth = self.checkpoint.config.num_hidden_layers
        if not all(-depth - 1 <= layer <= depth for layer in self.layers):
            raise PriorlabError(f"{self.checkpoint.name} has {depth} layers; layers {self.layers} are out of range")
        self.tokenizer = self.checkpoint.tokenizer()
        return self.checkpoint.load(AutoModelForTextEncoding, unused=("pooler",), dtype=self.dtype).to(self.device)

    @torch.inference_mode()
    def encode(self, texts: list[str]) -> np.ndarray:
        """[texts, features] float32."""
        model = self.model
        limit = self.checkpoint.max_tokens(self.tokenizer, self.max_tokens)
        sides = [[self.prompt + clipped(text, limit) for text in texts]]
        if self.checkpoint.has_architecture("ForSequenceClassification"):
            sides.insert(0, [""] * len(texts))

        def pooled(batch: Batch) -> torch.Tensor:
            states = model(**batch, output_hidden_states=True).hidden_states
            token_weights = (batch["attention_mask"] / batch["attention_mask"].sum(1, keepdim=True))[:, None]
            means = [(token_weights @ states[layer].float())[:, 0] for layer in self.layers]
            return torch.cat([states[-1][:, 0].float(), *means], 1)

        tokens = self.tokenizer(*sides, truncation=True, max_length=limit)
        pad_id = self.tokenizer.pad_token_id or 0
        return map_batches(pooled, tokens, pad_id, self.device, tokens_per_batch(self.device)).cpu().numpy()

    def cached(self, texts: list[str]) -> np.ndarray:
        def compute(new: list[str]) -> list[bytes]:
            return [vector.tobytes() for vector in self.encode(new)]

        key = ["states", self.checkpoint.fingerprint, self.layers, self.prompt, self.max_tokens, str(self.dtype)]
        stored = memoised(key, texts, compute, "Encoding each document")
        return np.frombuffer(bytearray().join(stored), np.float32).reshape(len(texts), -1)
