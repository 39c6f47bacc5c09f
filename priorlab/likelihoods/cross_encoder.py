"""A pointwise cross-encoder. Its score is the logit, never a probability."""

import copy
import re
from functools import cached_property
from typing import Any

import numpy as np
import torch
from pydantic import PositiveInt

from priorlab.core.arrays import slices
from priorlab.core.errors import SettingError, some
from priorlab.data.queries import Queries
from priorlab.inference.batching import Batch, Tokens, clipped
from priorlab.inference.checkpoint import Checkpoint
from priorlab.inference.hardware import Precision
from priorlab.inference.runner import Runner, cached_outputs
from priorlab.inference.truncation import reach, report_truncation, windows_of
from priorlab.likelihoods.neural import NeuralLikelihood

DEFAULT_MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"
_NEGATIVE = re.compile(r"^(not|non|no$|no[_ -]|ir|un|dis|mis|neg|false|bad|contradict|(label_)?0$)")
_POSITIVE = re.compile(r"^(rel|yes|true|pos|good|match|entail|similar|duplicate|(label_)?1$)")


class CrossEncoder(NeuralLikelihood):
    """It re-ranks and cannot search. Its last layer always runs in fp32.

    With `windows` above 1, a long document is read in up to that many windows, and gets the best window's score.
    `relevant_label` is the name or the number of the output that means relevant, if the labels' names do not say.
    """

    _only_if_set = ("batch_tokens", "relevant_label")
    display_name = "cross-encoder"

    def __init__(
        self,
        model: str = DEFAULT_MODEL,
        revision: str | None = None,
        max_tokens: PositiveInt = 512,
        device: str = "auto",
        precision: Precision = "auto",
        trust_remote_code: bool = False,
        batch_tokens: PositiveInt | None = None,
        windows: PositiveInt = 1,
        relevant_label: str | None = None,
    ) -> None:
        self.use(Checkpoint(model, revision, trust_remote_code), device, precision, batch_tokens)
        self.max_tokens, self.windows, self.relevant_label = max_tokens, windows, relevant_label

    @cached_property
    def tokenizer(self) -> Any:
        return self.checkpoint.tokenizer()

    @cached_property
    def model(self) -> Any:
        from transformers import AutoModelForSequenceClassification

        config = self.checkpoint.config
        classifies = self.checkpoint.has_architecture("ForSequenceClassification") or hasattr(config, "auto_map")
        kind = "a sequence classifier with one or two labels"
        self.checkpoint.require_kind(classifies and config.num_labels <= 2, kind, DEFAULT_MODEL)
        _ = self.tokenizer  # which is quicker to find fault with
        model = self.checkpoint.load(AutoModelForSequenceClassification, dtype=torch.float32)
        # The last layer stays in fp32: logits rounded to bf16 would tie.
        linears = [(name, module) for name, module in model.named_modules() if isinstance(module, torch.nn.Linear)]
        linear_names = [name for name, module in linears if module.out_features == config.num_labels]
        last = copy.deepcopy(model.get_submodule(linear_names[-1]))
        last.register_forward_pre_hook(lambda _, inputs: inputs[0].float())
        model.to(self.dtype).set_submodule(linear_names[-1], last)
        return model.to(self.device)

    def check(self, queries: Queries) -> None:
        super().check(queries)
        _ = self._signs
        size = int(np.median(self._window_sizes(queries.texts[:200] or [""])))
        advice = f"it reads {self._limit} at once with the query; raise its `windows` to score the best of several"
        report_truncation(self.corpus, self.checkpoint.name, self.tokenizer, reach(size, self.windows), advice)

    def score(self, queries: Queries, rows: np.ndarray) -> np.ndarray:
        scores = np.zeros(rows.shape)
        query, column = np.nonzero(rows >= 0)
        for part in slices(len(query), 100_000 // self.windows):
            asked = [queries.texts[place] for place in query[part]]
            windows = self._windows(asked, self.corpus.texts(rows[query[part], column[part]]))
            pairs = [(text, window) for text, of_pair in zip(asked, windows, strict=True) for window in of_pair]
            key = [self.weights_key, self.max_tokens, self._signs]
            starts = np.cumsum([0, *map(len, windows[:-1])])
            of_windows = cached_outputs(key, pairs, self._runner, "Re-ranking")
            scores[query[part], column[part]] = np.maximum.reduceat(of_windows, starts)
        return scores

    @cached_property
    def _limit(self) -> int:
        return self.checkpoint.max_tokens(self.tokenizer, self.max_tokens)

    def _window_sizes(self, queries: list[str]) -> list[int]:
        """What each query leaves to the document. The tokenizer cuts a long query down to half of the limit."""
        room = self._limit - self.tokenizer.num_special_tokens_to_add(pair=True)
        tokens = self.tokenizer(queries, add_special_tokens=False, truncation=True, max_length=room // 2)
        return [room - len(ids) for ids in tokens["input_ids"]]

    def _windows(self, queries: list[str], texts: list[str]) -> list[list[str]]:
        if self.windows == 1:
            return [[text] for text in texts]
        windows = []
        for part in slices(len(texts), 1000):
            openings = [clipped(text, self._limit * self.windows) for text in texts[part]]
            tokens = self.tokenizer(openings, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
            sized = zip(openings, tokens["offset_mapping"], self._window_sizes(queries[part]), strict=True)
            windows += [windows_of(text, offsets, size, self.windows) for text, offsets, size in sized]
        return windows

    @cached_property
    def _signs(self) -> list[int]:
        """The score is the sum of the logits with these signs."""
        labels = self.checkpoint.config.id2label
        names = [str(labels[number]).lower() for number in sorted(labels)]
        if len(names) == 1:
            return [-1 if names[0] not in ("label_0", "0") and _NEGATIVE.match(names[0]) else 1]
        if self.relevant_label is not None:
            is_relevant = [self.relevant_label.lower() in (name, str(number)) for number, name in enumerate(names)]
        elif any(map(_NEGATIVE.match, names)):
            is_relevant = [not _NEGATIVE.match(name) for name in names]
        else:
            is_relevant = [bool(_POSITIVE.match(name)) for name in names]
        if sum(is_relevant) != 1:
            problem = f"say which of the labels of {self.checkpoint.name} means relevant: {some(labels.values())}"
            raise SettingError(("relevant_label",), problem)
        return [1 if relevant else -1 for relevant in is_relevant]

    def _runner(self) -> Runner:
        model, limit = self.model, self._limit
        signs = torch.tensor(self._signs, device=self.device)

        def tokenise(pairs: list[tuple[str, str]]) -> Tokens:
            sides = ([clipped(text, limit) for text in side] for side in zip(*pairs, strict=True))
            return self.tokenizer(*sides, truncation=True, max_length=limit)

        def forward(batch: Batch) -> torch.Tensor:
            return (model(**batch).logits.float() * signs).sum(1)

        return Runner(tokenise, forward, self.tokenizer.pad_token_id, limit, self.budget)
