"""QualT5's speed on TREC DL passages: against the released scorer's method, and against the machine's limit."""

import argparse
import time
from functools import partial

import numpy as np
import polars as pl
import torch
from scipy.stats import spearmanr
from transformers import AutoTokenizer, T5ForConditionalGeneration

import priorlab
from benchmarks.support import collections, report, timed
from priorlab.core.arrays import slices
from priorlab.priors.text.qualt5 import QualT5


@torch.no_grad()
def released_method(name: str, texts: list[str], device: torch.device, autocast: bool) -> tuple[float, np.ndarray]:
    """Batches of 100 in corpus order, padded to the longest, under autocast, with a two-row output head."""
    model, tokenizer = (
        T5ForConditionalGeneration.from_pretrained(name).to(device),
        AutoTokenizer.from_pretrained(name),
    )
    targets = [tokenizer.encode(word)[0] for word in ("true", "false")]
    model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight[targets])

    def score(part: slice) -> np.ndarray:
        prompts = [f"Document: {text} Relevant:" for text in texts[part]]
        batch = tokenizer(prompts, padding=True, truncation=True, max_length=512, return_tensors="pt").to(device)
        with torch.autocast(device.type, enabled=autocast):
            logits = model(**batch, decoder_input_ids=batch["input_ids"][:, :1] * 0).logits[:, 0].float()
        return (logits[:, 0] - logits[:, 1]).cpu().numpy()

    return timed(lambda: np.concatenate([score(part) for part in slices(len(texts), 100)]))


def multiply_limit(dtype: torch.dtype, device: torch.device) -> float:
    """FLOPs a second of a large product, kept up for a second. It allocates nothing, since page faults vary widely."""
    size = 2048 if device.type == "cpu" else 8192
    matrix, product = (torch.randn(size, size, device=device).to(dtype) for _ in range(2))
    seconds, end = [], time.perf_counter() + 1
    while time.perf_counter() < end:
        seconds.append(timed(lambda: torch.mm(matrix, matrix.T, out=product)[0, 0].item())[0])
    return 2 * size**3 / float(np.median(seconds))


def encoder_flops(prior: QualT5, texts: list[str]) -> float:
    """Of its products, on unpadded tokens."""
    prompts, config = [f"Document: {text} Relevant:" for text in texts], prior.t5.config
    lengths = np.array([len(ids) for ids in prior.tokenizer(prompts, truncation=True, max_length=512)["input_ids"]])
    weights = sum(layer.weight.numel() for layer in prior.t5.encoder.modules() if isinstance(layer, torch.nn.Linear))
    return float((2 * weights * lengths + 4 * config.num_layers * config.num_heads * config.d_kv * lengths**2).sum())


def measured(priors: dict[str, QualT5], texts: list[str], rounds: int) -> pl.DataFrame:
    """In turns, each between two readings of its limit: a shared machine's speed moves from minute to minute."""
    rows = []
    for _ in range(rounds):
        for name, prior in priors.items():
            before = multiply_limit(prior.dtype, prior.device)
            seconds, _ = timed(partial(prior.score_texts, texts))
            limit = (before + multiply_limit(prior.dtype, prior.device)) / 2
            rows.append({"scorer": name, "seconds": seconds, "limit": limit})
    return pl.DataFrame(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--passages", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    corpus = priorlab.load_collection(collections() / "trec-dl").corpus
    texts = corpus.texts(corpus.file_order[:: len(corpus) // options.passages][: options.passages])
    priors = {"fp32": QualT5(options.model, precision="fp32")}
    if (bf16 := QualT5(options.model)).dtype == torch.bfloat16:
        priors["bf16"] = bf16
    if (int8 := QualT5(options.model, precision="int8", device="cpu")).is_int8:
        priors["int8"] = int8
    scores = {name: prior.score_texts(texts) for name, prior in priors.items()}
    turns, flops = measured(priors, texts, options.rounds), encoder_flops(priors["fp32"], texts)
    seconds = dict(turns.group_by("scorer", maintain_order=True).agg(pl.median("seconds")).iter_rows())
    # Without hardware for it, the released method's autocast would be emulated, and unfairly slow.
    released = released_method(options.model, texts, priors["fp32"].device, autocast="bf16" in priors)
    seconds["released method"], scores["released method"] = released
    rows = []
    for name, own in seconds.items():
        row = {"scorer": name, "passages a second": len(texts) / own, "over fp32": seconds["fp32"] / own}
        row["Pearson with fp32"] = float(np.corrcoef(scores[name], scores["fp32"])[0, 1])
        row["Spearman"] = float(spearmanr(scores[name], scores["fp32"]).statistic)
        if name in ("fp32", "bf16"):
            own_turns = turns.filter(scorer=name)
            limits = own_turns["limit"].to_numpy()
            row["limit, GFLOPS"] = f"{limits.min() / 1e9:.0f} to {limits.max() / 1e9:.0f}"
            row["share of it"] = float(np.median(flops / own_turns["seconds"].to_numpy() / limits))
        rows.append(row)
    report(f"{options.model} on {priors['fp32'].device}", rows, "Times are medians, and include tokenising.")
