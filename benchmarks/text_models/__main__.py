import argparse
import time
from typing import Any

import numpy as np
import torch
import transformers
from scipy.stats import spearmanr
from torch.profiler import ProfilerActivity, profile

import priorlab
from benchmarks.support import collections, fastest, report, timed
from benchmarks.text_models import jobs
from benchmarks.text_models.batches import overlap, padding
from benchmarks.text_models.jobs import DEVICE, Job
from priorlab.priors import QualT5

ON_CPU = DEVICE.type == "cpu"


def multiply_limit(dtype: torch.dtype) -> float:
    """FLOPs a second of a large product, kept up for a second. It allocates nothing, since page faults vary widely."""
    size = 2048 if ON_CPU else 8192
    matrix, product = (torch.randn(size, size, device=DEVICE).to(dtype) for _ in range(2))
    seconds, end = [], time.perf_counter() + 1
    while time.perf_counter() < end:
        seconds.append(timed(lambda: torch.mm(matrix, matrix.T, out=product)[0, 0].item())[0])
    return 2 * size**3 / float(np.median(seconds))


def busy_share(job: Job) -> float:
    """Of the time, in a run of its own: that of the GPU's kernels, or of torch's operators on a CPU."""
    with profile(activities=[ProfilerActivity.CPU if ON_CPU else ProfilerActivity.CUDA]) as profiler:
        seconds, _ = timed(job.ours)
    events = profiler.key_averages()
    return (
        sum(event.self_cpu_time_total if ON_CPU else event.self_device_time_total for event in events) / 1e6 / seconds
    )


def measured(job: Job, dtype: torch.dtype, rounds: int) -> dict[str, Any]:
    seconds = fastest({"priorlab": job.ours, **job.peers}, rounds)
    ours, peer = seconds["priorlab"], min(job.peers, key=seconds.__getitem__)
    return {
        "job": job.name,
        "passages a second": job.passages / ours,
        "peer": peer,
        "the peer's": job.passages / seconds[peer],
        "ratio": seconds[peer] / ours,
        "device busy": busy_share(job),
        "of the multiply limit": job.flops / ours / multiply_limit(dtype),
    }


def agreement(name: str, texts: list[str]) -> list[dict[str, Any]]:
    exact, rows = QualT5(name, precision="fp32").score_texts(texts), []
    int8 = QualT5(name, precision="int8")
    for precision in ("bf16", "int8") if int8.is_int8 else ("bf16",):
        scores = QualT5(name, precision=precision).score_texts(texts)
        rows.append({"precision": precision, "Spearman with float32": float(spearmanr(scores, exact).statistic)})
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Text models on trec-dl's passages, each beside its peer.")
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--passages", type=int, default=400 if ON_CPU else 400_000)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--only", nargs="+", choices=["speed", "precision", "padding", "overlap"])
    options = parser.parse_args()
    wanted = options.only or ["speed", "precision", "padding", "overlap"]
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    corpus = priorlab.load_collection(collections() / "trec-dl").corpus
    everything = corpus.texts(np.random.default_rng(0).permutation(len(corpus)))
    # Past the corpus's size they repeat, with a number that keeps them out of the cache.
    texts = [f"{everything[n % len(corpus)]} {n // len(corpus) or ''}" for n in range(options.passages)]

    if "speed" in wanted:
        dtype, step = QualT5(options.model).dtype, 24 if ON_CPU else 256
        timed_jobs = [
            jobs.scoring(options.model, texts, dtype),
            jobs.indexing(texts, dtype),
            jobs.reranking(texts, dtype),
            jobs.training(options.model, texts[: step * (4 if ON_CPU else 50)], dtype, step),
        ]
        place = "the CPU" if ON_CPU else torch.cuda.get_device_name()
        report(f"On {place}, in {dtype}", [measured(job, dtype, options.rounds) for job in timed_jobs])
    if "precision" in wanted:
        report(f"{options.model}'s scores", agreement(options.model, texts[: 100 if ON_CPU else 20_000]))
    if "padding" in wanted:
        report("At a GPU's budget", padding(options.model, everything))
    if "overlap" in wanted:
        report("With a model that only sleeps", overlap(options.model, everything))
