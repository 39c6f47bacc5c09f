"""A listwise LLM re-ranker with RankZephyr's sliding window (Pradeep et al., 2023)."""

import math
import re
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field, PositiveInt

from priorlab.core.console import progress
from priorlab.core.errors import PriorlabError, SettingError
from priorlab.data.queries import Queries
from priorlab.inference.batching import clipped
from priorlab.inference.checkpoint import Checkpoint
from priorlab.inference.hardware import Precision
from priorlab.likelihoods.neural import NeuralLikelihood
from priorlab.storage.cache import memoised

DEFAULT_MODEL = "castorini/rank_zephyr_7b_v1_full"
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
    """The model gives an order; the document at rank r scores -ln r."""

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
    ) -> None:
        if stride >= window:
            raise SettingError(("stride",), "must be smaller than the window, or no document could rise")
        self.use(Checkpoint(model, revision, trust_remote_code), device, precision)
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

    def score(self, queries: Queries, rows: np.ndarray) -> np.ndarray:
        scores = np.zeros(rows.shape)
        for query in progress(range(len(rows)), "Re-ranking"):
            texts = self.corpus.texts(rows[query][rows[query] >= 0])
            ranked = np.arange(len(texts))
            for window in windows(len(texts), self.window, self.stride):
                asked = (queries.texts[query], *(texts[place] for place in ranked[window]))
                (reply,) = memoised([self.weights_key, self.context], [asked], self._replies, "Re-ranking")
                permutation, was_mended = repair(reply.decode(), len(asked) - 1)
                ranked[window] = ranked[window][permutation]
                self.replies += 1
                if was_mended:
                    self.repairs += 1
            scores[query, ranked] = -np.log(np.arange(1, len(ranked) + 1))
        return scores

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

    @torch.inference_mode()
    def _replies(self, requests: list[tuple[str, ...]]) -> list[bytes]:
        replies = []
        for query, *passages in requests:
            ids = torch.tensor([self.prompt(query, passages)], device=self.device)
            written = self.model.generate(
                ids,
                attention_mask=torch.ones_like(ids),
                do_sample=False,
                max_new_tokens=self._reply_tokens(len(passages)),
                pad_token_id=self.tokenizer.eos_token_id,
            )
            replies.append(self.tokenizer.decode(written[0, ids.shape[1] :], skip_special_tokens=True).encode())
        return replies
