"""QualT5 (Chang et al., SIGIR 2024): T5 says whether a passage is relevant to any query at all."""

import copy
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional

from priorlab.core.console import notice
from priorlab.core.context import Context
from priorlab.data.collection import SideData
from priorlab.inference.batching import Tokens, clipped
from priorlab.inference.budget import TokenBudget, usual_tokens
from priorlab.inference.checkpoint import Checkpoint, quiet_transformers
from priorlab.inference.fast_t5 import FastT5
from priorlab.inference.hardware import Precision, pick_device, pick_dtype, texts_per_window
from priorlab.inference.layers import FloatLayers, Int8Layers, has_exact_int8
from priorlab.inference.packed_t5 import pack, packed_logits
from priorlab.inference.runner import Runner
from priorlab.inference.saving_t5 import save_t5
from priorlab.inference.truncation import report_truncation
from priorlab.priors.text.base import TextPrior, Tokeniser
from priorlab.priors.text.distillation import TokenTable
from priorlab.storage.digest import digest

DEFAULT_MODEL = "pyterrier-quality/qt5-small"


class _Prompter:
    """It calls the Rust tokenizer itself: transformers' wrapper holds Python's lock, which the model needs too."""

    def __init__(self, tokenizer: Any, max_tokens: int, few_shapes: bool) -> None:
        self.max_tokens, self.few_shapes = max_tokens, few_shapes
        self.backend = copy.deepcopy(tokenizer.backend_tokenizer)
        self.backend.no_padding()
        self.backend.enable_truncation(max_tokens)

    def tokens(self, texts: list[str]) -> Tokens:
        prompts = [f"Document: {clipped(text, self.max_tokens)} Relevant:" for text in texts]
        return {"input_ids": [encoding.ids for encoding in self.backend.encode_batch_fast(prompts)]}

    def __call__(self, texts: list[str]) -> list[np.ndarray]:
        return pack(self.tokens(texts)["input_ids"] if texts else [], self.few_shapes)


class QualT5(TextPrior):
    """Its score is the log-odds of "true" after `Document: … Relevant:`, as in the paper.

    The released scorer returns `output: log-probability`, which has the same order but fuses differently. `tune` is
    none, full or lora. `precision: int8` is faster on a CPU with VNNI or AMX and no bf16, at a small error. A saved
    QualT5 loads in plain transformers 4.57 or 5, with any LoRA weights merged in.
    """

    saved_in: Path | None = None

    def __init__(
        self,
        model: str = DEFAULT_MODEL,
        revision: str | None = None,
        output: Literal["log-odds", "log-probability"] = "log-odds",
        tune: Literal["none", "full", "lora"] = "none",
        learning_rate: PositiveFloat = 3e-4,
        lora_rank: PositiveInt = 16,
        dropout: bool = False,  # in training; on a CPU it costs a third of the speed
        max_tokens: PositiveInt = 512,
        device: str = "auto",
        precision: Precision | Literal["int8"] = "auto",
        batch_tokens: PositiveInt | None = None,
        gradient_checkpointing: bool = False,
    ) -> None:
        super().__init__()
        self.checkpoint, self.scale, self.tune = Checkpoint(model, revision), output, tune
        self.learning_rate, self.lora_rank, self.max_tokens = learning_rate, lora_rank, max_tokens
        self.dropout, self.device = dropout, pick_device(device)
        self.is_int8 = precision == "int8" and self.device.type == "cpu" and has_exact_int8()
        self.dtype = pick_dtype("fp32" if precision == "int8" else precision, self.device, self.checkpoint)
        if precision == "int8" and not self.is_int8:
            notice("precision int8 needs a CPU with VNNI or AMX as its device, so QualT5 runs in fp32")
        self.t5: Any
        self.batch_tokens, self.gradient_checkpointing = batch_tokens, gradient_checkpointing
        self._scorer: Runner | None = None
        self._last_prompter: _Prompter | None = None
        self._training_budget: TokenBudget | None = None

    def bind(self, evidence: SideData) -> None:
        super().bind(evidence)
        self._load()

    def prepare(self, rows: np.ndarray, context: Context) -> None:
        super().prepare(rows, context)
        if self.tune == "lora":
            from peft import LoraConfig, get_peft_model

            self.t5 = get_peft_model(
                self.t5, LoraConfig(r=self.lora_rank, lora_alpha=2 * self.lora_rank, target_modules="all-linear")
            )
        elif self.tune == "full":
            self.t5.requires_grad_(True)

    @property
    def is_trainable(self) -> bool:
        return self.tune != "none"

    @property
    def fingerprint(self) -> str:
        weights = super().fingerprint if self.is_trainable else self.checkpoint.fingerprint
        return digest(weights, self.scale, self.max_tokens, "int8" if self.is_int8 else str(self.dtype))

    def train(self, mode: bool = True) -> "QualT5":
        self._scorer = None  # it holds copies of the weights
        super().train(mode and self.dropout)
        self.training = mode
        return self

    def forward(self, *features: Tensor) -> Tensor:
        """Log-odds, whatever `output` says, since that is what the losses take."""
        rows, *packed = features
        if not len(rows):
            return torch.zeros(0, device=rows.device)
        if not self.training:
            logits = self._logits(self.corpus.texts(rows.cpu().numpy())).to(rows.device)
            return logits[:, 0] - logits[:, 1]

        if not packed:  # as under a DataLoader of the user's own
            arrays = self._prompter(self.corpus.texts(rows.cpu().numpy()))
            packed = [torch.from_numpy(array).to(rows.device) for array in arrays]
        if self._training_budget is None:
            self._training_budget = TokenBudget(rows.device, self.batch_tokens)
        logits = packed_logits(self.t5, self.targets, packed, self._training_budget, self.gradient_checkpointing)
        return logits[:, 0] - logits[:, 1]

    @property
    def texts_at_once(self) -> int:
        return texts_per_window(self.device)

    def read_ahead(self, parts: Iterable[list[str]]) -> Iterable[list[str]]:
        return self._runner().read_ahead(parts)

    def score_texts(self, texts: list[str]) -> np.ndarray:
        logits = self._logits(texts)
        log_odds = logits[:, 0] - logits[:, 1]
        return (log_odds if self.scale == "log-odds" else functional.logsigmoid(log_odds)).numpy()

    def report_truncation(self) -> None:
        self._load()
        report_truncation(self.corpus, "QualT5", self.tokenizer, self.max_tokens)

    def tokeniser(self) -> Tokeniser:
        return self._prompter

    def pretrained_keys(self) -> list[str]:
        return [key for key in self.state_dict() if "lora_" not in key] if self.tune == "lora" else []

    def teaching_tokens(self) -> TokenTable:
        self._load()
        return TokenTable(self.tokenizer, self.t5.encoder.embed_tokens.weight)

    def write_state(self, folder: Path) -> None:
        self._load()
        with quiet_transformers():
            save_t5(self._merged(), self.tokenizer, folder)

    def read_state(self, folder: Path) -> None:
        self.checkpoint, self.tune = Checkpoint(str(folder)), "none"
        self.saved_in = folder.resolve()

    def _load(self) -> None:
        if hasattr(self, "t5"):
            return
        from transformers import T5ForConditionalGeneration

        config = self.checkpoint.config
        self.checkpoint.require_kind(config.model_type == "t5", "a T5", DEFAULT_MODEL)
        self.tokenizer = self.checkpoint.tokenizer()
        self.t5 = self.checkpoint.load(T5ForConditionalGeneration, dtype=torch.float32)
        words = getattr(config, "targets", None) or ("true", "false")
        self.targets = [self.tokenizer.encode(word)[0] for word in words]

    def _merged(self) -> Any:
        return copy.deepcopy(self.t5).merge_and_unload() if hasattr(self.t5, "merge_and_unload") else self.t5

    @property
    def _device_now(self) -> torch.device:
        """A Trainer may have moved it to another GPU."""
        return self.device if self.t5.device.type == "cpu" else self.t5.device

    @property
    def _prompter(self) -> _Prompter:
        self._load()
        few_shapes = self._device_now.type != "cpu"
        if self._last_prompter is None or self._last_prompter.few_shapes != few_shapes:
            self._last_prompter = _Prompter(self.tokenizer, self.max_tokens, few_shapes)
        return self._last_prompter

    @torch.no_grad()
    def _runner(self) -> Runner:
        if self._scorer is None:
            prompter, device = self._prompter, self._device_now
            layers = Int8Layers(self.t5.config.d_model) if self.is_int8 else FloatLayers(self.dtype, device)
            with torch.autocast(device.type, enabled=False):
                fast = FastT5(self._merged(), self.targets, layers, self.max_tokens)
            usual = usual_tokens(fast.device) * 4 // self.dtype.itemsize  # the same bytes in any precision
            budget = TokenBudget(fast.device, self.batch_tokens or usual)
            self._scorer = Runner(prompter.tokens, fast, self.tokenizer.pad_token_id, self.max_tokens, budget)
        return self._scorer

    def _logits(self, texts: list[str]) -> Tensor:
        return self._runner()(texts) if texts else torch.zeros(0, 2)
