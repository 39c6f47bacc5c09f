"""What can be counted without a GPU: a GPU's padding and shapes, and whether tokenising overlaps the model."""

import time
from typing import Any
from unittest import mock

import numpy as np
import torch
from transformers import AutoTokenizer

import priorlab
from benchmarks.support import fastest, scratch, timed
from benchmarks.text_models.jobs import collection_of, prompts
from priorlab.core.arrays import slices
from priorlab.inference.batching import Batching
from priorlab.inference.budget import usual_tokens
from priorlab.inference.fast_t5 import FastT5
from priorlab.inference.hardware import texts_per_window
from priorlab.inference.packed_t5 import pack
from priorlab.priors import QualT5

GPU = torch.device("cuda")


def padding(name: str, texts: list[str]) -> list[dict[str, Any]]:
    ids = AutoTokenizer.from_pretrained(name)(prompts(texts), truncation=True, max_length=512)["input_ids"]
    budget, batching = usual_tokens(GPU), Batching(0, 512, few_shapes=True)
    shapes = []
    for part in slices(len(ids), texts_per_window(GPU)):
        shapes += [batch["input_ids"].shape for _, batch in batching.batches({"input_ids": ids[part]}, 2 * budget)]
    rows = [_counted(f"scoring {len(ids):,} passages", shapes, sum(map(len, ids)))]

    random = np.random.default_rng(0)
    for size in (24, 256):  # as in the config qualt5, and in the manual's for MS MARCO
        shapes, real = [], 0
        for _ in range(1000):
            step = [ids[place] for place in random.choice(len(ids), size, replace=False)]
            count, width = pack(step, few_shapes=True)[0].shape
            shapes += [(part.stop - part.start, width) for part in slices(count, budget // width)]
            real += sum(map(len, step))
        rows.append(_counted(f"1,000 steps of {size} passages", shapes, real))
    return rows


def _counted(work: str, shapes: list[Any], real: int) -> dict[str, Any]:
    padded = sum(rows * width for rows, width in shapes)
    return {"work": work, "padded over real tokens": padded / real, "shapes": len(set(shapes))}


def overlap(name: str, texts: list[str]) -> list[dict[str, Any]]:
    """The whole of `score`, with a model that only sleeps, for half, once and twice as long as tokenising takes."""
    collection, prior, rows = collection_of(texts), QualT5(name, device="cpu"), []
    tokenise, parts = prior.tokeniser().tokens, slices(len(texts), 1024)
    tokenising = fastest({"all": lambda: [len(tokenise(texts[part])) for part in parts]}, 5)["all"]

    def score(model_seconds: float) -> float:
        def sleep(_: FastT5, batch: Any) -> torch.Tensor:
            count = len(batch["input_ids"])
            time.sleep(model_seconds * count / len(texts))
            return torch.zeros(count, 2)

        with scratch() as folder, mock.patch.object(FastT5, "__call__", sleep):
            priorlab.score(prior, collection_of(texts[:1]), out=folder / "warm-up")
            return timed(lambda: priorlab.score(prior, collection, out=folder / "store"))[0]

    for model in (0.5 * tokenising, tokenising, 2 * tokenising):
        whole = min(score(model) for _ in range(3))
        row = {"tokenising, s": tokenising, "the model, s": model, "the whole, s": whole}
        rows.append(row | {"over the slower": whole / max(tokenising, model)})
    return rows
