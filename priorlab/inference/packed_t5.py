"""T5's training pass over packed texts: several share a row, and each attends only to itself.

T5's positions are relative, so a text gives the same result anywhere in a row. Packing leaves little padding, and
needs few shapes of batch.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from priorlab.inference.batching import round_up
from priorlab.inference.budget import TokenBudget

_PADDING = -1
_TOKENS_PER_SLOT = 16  # a row has a decoder token for every so many of its own
_NARROWEST = 256  # with few shapes


def pack(texts: Sequence[Sequence[int]], few_shapes: bool) -> list[np.ndarray]:
    """[rows, width] token ids; [rows, width], the slot of each token's text; and each text's slot among all rows'.

    It is first-fit decreasing: each text, longest first, goes into the first row that has room.
    """
    lengths = np.array([len(ids) for ids in texts], int)
    width = int(lengths.max(initial=_TOKENS_PER_SLOT))
    if few_shapes:
        width = max(_NARROWEST, 2 ** (width - 1).bit_length())
    slots = width // _TOKENS_PER_SLOT
    most_rows = round_up(max(1, len(texts)))
    ids, segments = np.zeros((most_rows, width), np.int64), np.full((most_rows, width), _PADDING)
    used_tokens, used_slots = np.zeros(most_rows, int), np.zeros(most_rows, int)
    places = np.empty(len(texts), np.int64)
    for text in np.argsort(-lengths, kind="stable"):
        row = np.argmax((used_tokens + lengths[text] <= width) & (used_slots < slots))
        span = slice(used_tokens[row], used_tokens[row] + lengths[text])
        ids[row, span], segments[row, span] = texts[text], used_slots[row]
        places[text] = row * slots + used_slots[row]
        used_tokens[row] += lengths[text]
        used_slots[row] += 1
    rows = max(1, int(np.count_nonzero(used_slots)))
    if few_shapes:
        rows = round_up(rows)
    return [ids[:rows], segments[:rows], places]


def packed_logits(
    t5: Any, targets: list[int], packed: Sequence[Tensor], budget: TokenBudget, recomputes: bool
) -> Tensor:
    """[texts, targets] float32, after one decoder step.

    With `recomputes`, or once memory has run out, only one part of the batch holds its activations at a time.
    """
    ids, segments, places = packed
    config, device = t5.config, ids.device
    # The vocabulary's tables are each read once: every read costs a gradient as large as the table.
    words = t5.encoder.embed_tokens(ids)
    start = t5.decoder.embed_tokens(torch.full((1, 1), config.decoder_start_token_id, device=device))

    def of_rows(rows: slice) -> Tensor:
        decode = partial(_decoded, t5)
        if recomputes or budget.has_run_out:
            return checkpoint(decode, words[rows], segments[rows], start, use_reentrant=False)
        return decode(words[rows], segments[rows], start)

    states = torch.cat(budget.map(of_rows, *ids.shape)).flatten(0, 1).index_select(0, places)
    scale = config.d_model**-0.5 if config.scale_decoder_outputs else 1.0
    head = torch.stack([t5.lm_head.weight[target] for target in targets])
    with torch.autocast(device.type, enabled=False):
        return scale * states.float() @ head.T


def _decoded(t5: Any, words: Tensor, segments: Tensor, start: Tensor) -> Tensor:
    """[rows, slots, width of the model]."""
    rows, width = segments.shape
    slots = torch.arange(width // _TOKENS_PER_SLOT, device=segments.device)
    same_text = segments[:, :, None] == segments[:, None, :]
    passage = t5.encoder(inputs_embeds=words, attention_mask=_additive(same_text)).last_hidden_state

    of_slot = slots[:, None] == segments[:, None, :]
    of_slot |= ~of_slot.any(-1, keepdim=True)  # an empty slot must attend to something
    itself = (slots[:, None] == slots).expand(rows, -1, -1)
    return t5.decoder(
        inputs_embeds=start.expand(rows, len(slots), -1),
        attention_mask=_additive(itself),
        encoder_hidden_states=passage,
        encoder_attention_mask=_additive(of_slot),
        use_cache=False,
    ).last_hidden_state


def _additive(may_attend: Tensor) -> Tensor:
    """The form of mask that transformers takes as it is."""
    return torch.zeros_like(may_attend, dtype=torch.float32).masked_fill_(~may_attend, -torch.inf)[:, None]
