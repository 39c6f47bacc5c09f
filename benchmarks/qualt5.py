"""QualT5's speed on TREC DL passages: against the released scorer's method, and against the machine's limit."""

import argparse
from functools import partial

import numpy as np
import torch
from scipy.stats import spearmanr
from transformers import AutoTokenizer, T5ForConditionalGeneration

import priorlab
from benchmarks.support import collections, fastest, report, timed
from priorlab.core.arrays import slices
from priorlab.priors.qualt5 import QualT5


@torch.no_grad()
def released_method(name: str, texts: list[str], device: torch.device) -> tuple[float, np.ndarray]:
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
        with torch.autocast(device.type):
            logits = model(**batch, decoder_input_ids=batch["input_ids"][:, :1] * 0).logits[:, 0].float()
        return (logits[:, 0] - logits[:, 1]).cpu().numpy()

    rounds = [timed(lambda: np.concatenate([score(part) for part in slices(len(texts), 100)])) for _ in range(3)]
    return min(seconds for seconds, _ in rounds), rounds[0][1]


def multiply_limit(dtype: torch.dtype, device: torch.device) -> float:
    """FLOPs a second of the best of a few large products."""
    rates = []
    for size in (1024, 2048, 4096):
        matrix = torch.randn(size, size, device=device).to(dtype)
        seconds = fastest({"": partial(lambda m: (m @ m.T)[0, 0].item(), matrix)}, 4)[""]
        rates.append(2 * size**3 / seconds)
    return max(rates)


def encoder_flops(prior: QualT5, texts: list[str]) -> float:
    """Of its products, on unpadded tokens."""
    prompts, config = [f"Document: {text} Relevant:" for text in texts], prior.t5.config
    lengths = np.array([len(ids) for ids in prior.tokenizer(prompts, truncation=True, max_length=512)["input_ids"]])
    weights = sum(layer.weight.numel() for layer in prior.t5.encoder.modules() if isinstance(layer, torch.nn.Linear))
    return float((2 * weights * lengths + 4 * config.num_layers * config.num_heads * config.d_kv * lengths**2).sum())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--passages", type=int, default=1000)
    options = parser.parse_args()
    corpus = priorlab.load_collection(collections() / "trec-dl").corpus
    texts = corpus.texts(corpus.file_order[:: len(corpus) // options.passages][: options.passages])
    fast, exact = QualT5(options.model), QualT5(options.model, precision="fp32")
    runs = {"released method": released_method(options.model, texts, fast.device)}
    best = dict.fromkeys((torch.float32, fast.dtype), 0.0)
    for name, prior in (("priorlab, fp32", exact), (f"priorlab, {fast.dtype}", fast)):
        scores, seconds = prior.score_texts(texts), np.inf
        for _ in range(3):  # in turns: a shared machine's limit moves from minute to minute
            seconds = min(seconds, timed(partial(prior.score_texts, texts))[0])
            best[prior.dtype] = max(best[prior.dtype], multiply_limit(prior.dtype, fast.device))
        runs[name] = seconds, scores
    flops, truth = encoder_flops(fast, texts), runs["priorlab, fp32"][1]
    limits = [best[dtype] for dtype in (fast.dtype, torch.float32, fast.dtype)]
    rows = [
        {"scorer": name, "passages a second": len(texts) / seconds, "speed-up": runs["released method"][0] / seconds}
        | {"limit, GFLOPS": limit / 1e9, "share of it": flops / seconds / limit}
        | {
            "Pearson with fp32": float(np.corrcoef(scores, truth)[0, 1]),
            "Spearman": float(spearmanr(scores, truth).statistic),
        }
        for (name, (seconds, scores)), limit in zip(runs.items(), limits, strict=True)
    ]
    report(f"{options.model} on {fast.device}", rows, "Times are the best of three, and include tokenising.")
