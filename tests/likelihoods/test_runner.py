"""The one way from texts to outputs, with stand-in models whose right answers are known."""

import threading

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from priorlab import PriorlabError
from priorlab.inference.batching import Batching
from priorlab.inference.budget import TokenBudget
from priorlab.inference.packed_t5 import pack
from priorlab.inference.runner import Runner

CPU = torch.device("cpu")
LENGTHS = st.lists(st.integers(1, 100), min_size=1, max_size=80)


def tokenise(texts):
    ids = [[ord(character) for character in text] for text in texts]
    return {"input_ids": ids, "attention_mask": [[1] * len(line) for line in ids]}


def checksum(batch):
    return (batch["input_ids"] * batch["attention_mask"]).sum(1).float()


@given(LENGTHS, st.integers(1, 500), st.booleans())
def test_each_text_gets_its_own_output_in_any_batch(lengths, budget, few_shapes):
    texts = [chr(1 + number) * length for number, length in enumerate(lengths)]
    runner = Runner(tokenise, checksum, 7, 100, TokenBudget(CPU, budget))
    runner.batching = Batching(7, 100, few_shapes)
    assert runner(texts).tolist() == [sum(map(ord, text)) for text in texts]
    for _, batch in runner.batching.batches(tokenise(texts), budget):
        rows, width = batch["input_ids"].shape
        assert width <= 100 and (rows == 1 or rows * width <= budget)


def test_the_next_window_is_tokenised_while_the_model_runs():
    windows, second_is_read = [], threading.Event()

    def watched(texts):
        windows.append(texts)
        if len(windows) == 2:
            second_is_read.set()
        return tokenise(texts)

    def waiting(batch):
        assert second_is_read.wait(60)
        return checksum(batch)

    assert len(Runner(watched, waiting, 0, 10, TokenBudget(CPU))(["a"] * 1500)) == 1500


def test_running_out_of_memory_halves_the_batch_and_goes_on():
    def small_device(batch):
        if batch["input_ids"].numel() > 100:
            raise torch.OutOfMemoryError
        return checksum(batch)

    runner = Runner(tokenise, small_device, 0, 200, TokenBudget(CPU))
    assert runner(["ab" * 10] * 300).tolist() == [1950] * 300 and 50 <= runner.budget.tokens < 120
    with pytest.raises(PriorlabError, match="one text of 200 tokens"):
        runner(["a" * 200])


@given(LENGTHS, st.booleans())
def test_packing_keeps_each_text_whole_in_a_slot_of_its_own(lengths, few_shapes):
    texts = [list(range(number, number + length)) for number, length in enumerate(lengths)]
    ids, segments, places = pack(texts, few_shapes)
    for text, place in zip(texts, places, strict=True):
        row, slot = divmod(place, ids.shape[1] // 16)
        assert ids[row, segments[row] == slot].tolist() == text
    assert np.count_nonzero(segments >= 0) == sum(lengths)
