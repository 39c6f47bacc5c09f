"""A listwise LLM re-ranker with RankZephyr's sliding window (Pradeep et al., 2023)."""

import math
import re
from functools import cached_property
from itertools import chain, zip_longest
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field, PositiveInt

from priorlab.core.arrays import slices
from priorlab.core.console import progress
from priorlab.core.errors import PriorlabError, SettingError
from priorlab.data.queries import Queries
from priorlab.inference.batching import clipped
from priorlab.inference.checkpoint import Checkpoint
from priorlab.inference.hardware import Precision
from priorlab.inference.truncation import report_truncation
from priorlab.likelihoods.neural import NeuralLikelihood
from priorlab.storage.cache import memoised

DEFAULT_MODEL = "castorini/rank_zephyr_7b_v1_full"
_QUERIES_AT_ONCE = 64
# RankZephyr's input format: it was trained on these words.
_SYSTEM = "You are RankLLM, an intelligent assistant that can rank passages based on their relevancy to the query"
_REQUEST = (
    "I will provide you with {count} passages, each indicated by a numerical identifier []. "
    "Rank the passages based on their relevance to the search query: {query}.\n\n{passages}"
    "Search Query: {query}.\nRank the {count} passages above based on their relevance to the search query. "
    "All the passages should be included and listed using identifiers, in descending order of relevance. "
    "The output format should be [] > [], e.g., [2] > [1], "
    "Only respond with the ranking results, do not say any word or explain."
)


def windows(count: int, size: int, stride: int) -> list[slice]:
    """From the bottom up; the last one always starts at the top. One candidate needs none."""
    if count <= 1:
        return []
    ends = range(count, min(count, size - stride + 1) - 1, -stride)
    return [slice(max(0, end - size), end) for end in ends]


def repair(reply: str, count: int) -> tuple[list[int], bool]:
    """The permutation that a reply states, from 0, and whether it had to be mended."""
    named = [int(digits[:10]) - 1 for digits in re.findall(r"[0-9]+", reply)]
    in_range = [place for place in named if 0 <= place < count]
    permutation = list(dict.fromkeys([*in_range, *range(count)]))  # those left out follow in their old order
    return permutation, permutation != named


class Listwise(NeuralLikelihood):
    """The window slides from the bottom of the list to the top. The document at rank r scores -ln r.

    A faulty reply is repaired: repeated and invalid ids are dropped, and omitted ids appended. `evaluate` counts these.
    """

    display_name = "LLM re-ranker"

    def __init__(
        self,
        model: str = DEFAULT_MODEL,
        revision: str | None = None,
        window: Annotated[int, Field(ge=2)] = 20,
        stride: PositiveInt = 10,
        context: PositiveInt = 4096,
        device: str = "auto",
        precision: Precision = "auto",
        trust_remote_code: bool = False,
        batch_tokens: PositiveInt | None = None,
    ) -> None:
        if stride >= window:
            raise SettingError(("stride",), "must be smaller than the window, or no document could rise")
        self.use(Checkpoint(model, revision, trust_remote_code), device, precision, batch_tokens)
        self.window, self.stride, self.context = window, stride, context
        self.replies = self.repairs = 0

    @cached_property
    def tokenizer(self) -> Any:
        return self.checkpoint.tokenizer()

    @cached_property
    def model(self) -> Any:
        from transformers import AutoModelForCausalLM

        chats = self.checkpoint.has_architecture("ForCausalLM", "LMHeadModel") and bool(self.tokenizer.chat_template)
        self.checkpoint.require_kind(chats, "a language model with a chat template", DEFAULT_MODEL)
        return self.checkpoint.load(AutoModelForCausalLM, dtype=self.dtype).to(self.device)

    def check(self, queries: Queries) -> None:
        super().check(queries)
        share = self.checkpoint.max_tokens(self.tokenizer, self.context) // self.window
        advice = "that is a passage's share of its `context`, which a smaller `window` raises"
        report_truncation(self.corpus, self.checkpoint.name, self.tokenizer, share, advice)

    def score(self, queries: Queries, rows: np.ndarray) -> np.ndarray:
        scores = np.zeros(rows.shape)
        for part in progress(slices(len(rows), _QUERIES_AT_ONCE), "Re-ranking"):
            texts = [self.corpus.texts(listed[listed >= 0]) for listed in rows[part]]
            for query, ranked in enumerate(self._orders(queries.texts[part], texts), part.start):
                scores[query, ranked] = -np.log(np.arange(1, len(ranked) + 1))
        return scores

    def _orders(self, queries: list[str], texts: list[list[str]]) -> list[np.ndarray]:
        """A window waits for the one below it, but not for another query's. So the queries move up in step."""
        orders = [np.arange(len(listed)) for listed in texts]
        for step in zip_longest(*(windows(len(listed), self.window, self.stride) for listed in texts)):
            moving = {query: window for query, window in enumerate(step) if window}
            requests = [
                (queries[query], *(texts[query][place] for place in orders[query][window]))
                for query, window in moving.items()
            ]
            replies = memoised([self.weights_key, self.context], requests, self._replies, "Re-ranking")
            for (query, window), reply in zip(moving.items(), replies, strict=True):
                permutation, was_mended = repair(reply.decode(), window.stop - window.start)
                orders[query][window] = orders[query][window][permutation]
                self.replies += 1
                if was_mended:
                    self.repairs += 1
        return orders

    def calls(self, lengths: np.ndarray) -> np.ndarray:
        return np.array([len(windows(length, self.window, self.stride)) for length in lengths])

    def take_notes(self) -> list[str]:
        note = f"{self.repairs:,} of the LLM's {self.replies:,} replies were repaired."
        self.replies = self.repairs = 0
        return [note]

    def prompt(self, query: str, passages: list[str]) -> list[int]:
        """Token ids, with the passages cut to an equal limit that leaves room for the reply."""
        context = self.checkpoint.max_tokens(self.tokenizer, self.context)
        room = context - self._reply_tokens(len(passages))
        query = self.tokenizer.decode(self._tokens(query)[: context // 16])
        pieces = [self._tokens(passage) for passage in passages]
        limit = min(room, max(1, *map(len, pieces)))
        while limit > 0:
            listing = "".join(f"[{n}] {self.tokenizer.decode(piece[:limit])}\n" for n, piece in enumerate(pieces, 1))
            request = _REQUEST.format(count=len(passages), query=query, passages=listing)
            messages = [{"role": "system", "content": _SYSTEM}, {"role": "user", "content": request}]
            chat = self.tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
            # Zephyr's template has no start token, which rank_llm leaves to the tokenizer.
            has_start = bool(self.tokenizer.bos_token) and chat.startswith(self.tokenizer.bos_token)
            ids = self.tokenizer.encode(chat, add_special_tokens=not has_start, verbose=False)
            if len(ids) <= room:
                return ids
            limit -= math.ceil((len(ids) - room) / len(passages))
        raise PriorlabError(f"{len(passages)} passages do not fit in {context} tokens; use a smaller window")

    def _tokens(self, text: str) -> list[int]:
        """Of the text with nothing left in it that reads as an identifier or as a turn of the chat."""
        text = re.sub(r"\[(\d+)\]", r"(\1)", " ".join(clipped(text, self.context).split())).replace("<|", "< |")
        for token in self.tokenizer.added_tokens_decoder.values():
            if token.special:
                text = text.replace(token.content, f"{token.content[0]} {token.content[1:]}")
        return self.tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def _reply_tokens(self, count: int) -> int:
        return len(self.tokenizer.encode(" > ".join(f"[{n}]" for n in range(1, count + 1)))) + 1

    def _replies(self, requests: list[tuple[str, ...]]) -> list[bytes]:
        prompts = [self.prompt(query, passages) for query, *passages in requests]
        limits = [self._reply_tokens(len(request) - 1) for request in requests]
        by_length = np.argsort([len(prompt) for prompt in prompts])

        def generate(part: slice) -> list[list[int]]:
            chosen = by_length[part]
            return self._generate([prompts[n] for n in chosen], max(limits[n] for n in chosen))

        replies = [b""] * len(requests)
        written = chain(*self.budget.map(generate, len(prompts), max(map(len, prompts))))
        for number, tokens in zip(by_length, written, strict=True):
            replies[number] = self.tokenizer.decode(tokens[: limits[number]], skip_special_tokens=True).encode()
        return replies

    @torch.inference_mode()
    def _generate(self, prompts: list[list[int]], limit: int) -> list[list[int]]:
        """Prompts are padded on the left, so that all the replies start together."""
        width, pad_id = max(map(len, prompts)), self.tokenizer.eos_token_id or 0
        ids = [[pad_id] * (width - len(prompt)) + prompt for prompt in prompts]
        mask = [[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts]
        written = self.model.generate(
            torch.tensor(ids, device=self.device),
            attention_mask=torch.tensor(mask, device=self.device),
            do_sample=False,
            max_new_tokens=limit,
            pad_token_id=pad_id,
        )
        return written[:, width:].tolist()
