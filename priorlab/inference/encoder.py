"""A frozen sentence encoder whose vectors are cached by text."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn import functional

from priorlab.core.errors import PriorlabError
from priorlab.inference.budget import TokenBudget
from priorlab.inference.checkpoint import Checkpoint
from priorlab.inference.hardware import Precision, pick_device, pick_dtype
from priorlab.inference.runner import Runner, cached_outputs
from priorlab.inference.sentence_models import Side, sentence_runner

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
AUTO = "auto"
# The end of a hub name or a folder's path, as downloads and the hub's cache spell it.
_E5 = re.compile(r"(^|[/_.-])e5[-_](small|base|large)(?![^/]*instruct)[^/]*(/snapshots/[^/]+)?$", re.IGNORECASE)


class SentenceEncoder:
    """A prompt of `auto` is the one that the model was trained with, and None is sentence-transformers' choice."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        device: str = "auto",
        precision: Precision = "auto",
        query_prompt: str | None = None,
        document_prompt: str | None = None,
        batch_tokens: int | None = None,
    ) -> None:
        self.checkpoint = checkpoint
        self.device = pick_device(device)
        self.dtype = pick_dtype(precision, self.device, checkpoint)
        self.budget = TokenBudget(self.device, batch_tokens)
        self._asked = {"query": query_prompt, "document": document_prompt}

    @cached_property
    def prompts(self) -> dict[str, str | None]:
        if AUTO not in self._asked.values():
            return self._asked
        named = (self.checkpoint.json_file("config_sentence_transformers.json") or {}).get("prompts") or {}
        if not any(named.values()) and self._takes_e5_prefixes():
            named = {"query": "query: ", "passage": "passage: "}
        document = named.get("document") or named.get("passage") or named.get("corpus")
        found = {"query": named.get("query"), "document": document}
        return {side: found[side] or None if asked == AUTO else asked for side, asked in self._asked.items()}

    def _takes_e5_prefixes(self) -> bool:
        """No setting of these models says so: only their name, or their card."""
        origin = (self.checkpoint.json_file("config.json") or {}).get("_name_or_path", "")
        if _E5.search(Path(self.checkpoint.name).as_posix()) or _E5.search(origin):
            return True
        card = self.checkpoint.text_file("README.md") if self.checkpoint.is_folder else ""
        return all(re.search(f"[\"'`]{prefix}: ", card) for prefix in ("query", "passage"))

    def fingerprint(self, side: Side) -> Any:
        return ["encoder", self.checkpoint.fingerprint, str(self.dtype), side, self.prompts[side]]

    @cached_property
    def model(self) -> Any:
        from sentence_transformers import SentenceTransformer

        checkpoint = self.checkpoint
        has_head = checkpoint.has_architecture("ForSequenceClassification", "ForMaskedLM", "ForConditionalGeneration")
        modules = [module["type"].rpartition(".")[2] for module in checkpoint.json_file("modules.json") or []]
        checkpoint.require_kind(not has_head or "Pooling" in modules, "a sentence encoder", DEFAULT_ENCODER)
        checkpoint.tokenizer()
        with checkpoint.loading():
            model = SentenceTransformer(checkpoint.name, device=str(self.device), **checkpoint.options)
        checkpoint.load(type(model.transformers_model), unused=("pooler",))  # which says what was missing
        if model.similarity_fn_name not in ("cosine", "dot"):
            raise PriorlabError(f"{checkpoint.name} compares by {model.similarity_fn_name}; use a cosine or dot model")
        return model.to(self.dtype).eval().requires_grad_(False)

    def runner(self, side: Side) -> Runner:
        """It gives [texts, dimensions] float32, whose inner product is the model's similarity."""

        def finish(vectors: Tensor) -> Tensor:
            vectors = vectors[:, : self.model.truncate_dim]
            return functional.normalize(vectors) if self.model.similarity_fn_name == "cosine" else vectors

        return sentence_runner(self.model, side, self.prompts[side], self.budget, finish)

    def cached(self, texts: list[str], side: Side) -> np.ndarray:
        vectors = cached_outputs(self.fingerprint(side), texts, lambda: self.runner(side), f"Encoding each {side}")
        return vectors.reshape(len(texts), -1)
