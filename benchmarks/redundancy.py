"""What synthetic older copies cost a ranker, how much `--config redundancy` wins back, and how its cost grows."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import priorlab
from benchmarks.support import collections, report, scratch, timed, whole_process
from priorlab.priors.near_copies import clusters_of

YEAR = 365 * 86_400


def thinned(text: str, random: np.random.Generator) -> str:
    return " ".join(word for word in text.split() if random.random() >= 0.05)


def with_copies(source: Path, out: Path) -> Path:
    """Half of the documents get two unjudged older copies. An undated document is taken to be of 2020."""
    corpus, random = priorlab.load_collection(source).corpus, np.random.default_rng(0)
    dates = np.nan_to_num(corpus.dates, nan=50 * YEAR)
    rows = list(zip(corpus.ids, corpus.texts(np.arange(len(corpus))), dates.tolist(), strict=True))
    for doc, text, date in [row for row in rows if random.random() < 0.5]:
        rows += [(f"{doc}-v{age}", thinned(text, random), date - age * YEAR) for age in (1, 2)]
    frame = pl.DataFrame(rows, ["id", "text", "date"], orient="row")
    frame.with_columns(pl.from_epoch(pl.col("date").cast(int)).dt.strftime("%F")).write_parquet(out)
    return out


def ndcg(out: Path, **settings) -> tuple[float, float]:
    means = priorlab.train(config="redundancy", out=out, overwrite=True, **settings).evaluate().means
    return means["likelihood"]["nDCG@10"], means["posterior"]["nDCG@10"]


def quality(likelihood: str) -> None:
    rows = []
    for name in ("nfcorpus", "cacm"):
        with tempfile.TemporaryDirectory() as folder:  # with your cache, which keeps the vectors
            given, out = {"data": collections() / name, "likelihood": likelihood}, Path(folder) / "run"
            clean, guarded = ndcg(out, **given)
            crowded, mended = ndcg(out, **given, corpus=with_copies(given["data"], Path(folder) / "copies.parquet"))
        figures = {"untouched": clean, "its change": guarded - clean, "with copies": crowded, "and the prior": mended}
        rows.append({"collection": name, **figures, "won back": (mended - crowded) / (clean - crowded)})
    report(f"Test nDCG@10 over {likelihood}", rows)


def growth() -> None:
    """Synthetic chunks of 150 words, a tenth of them near-copies of one page."""
    rows = []
    for count in (10_000, 100_000):
        random = np.random.default_rng(0)
        words = np.char.add("w", np.arange(30_000).astype(str))
        texts = [" ".join(words[random.zipf(1.1, 150) % len(words)]) for _ in range(count)]
        texts[: count // 10] = [thinned(texts[0], random) for _ in range(count // 10)]
        with scratch() as folder:
            pl.DataFrame({"id": range(count), "text": texts}).write_parquet(folder / "corpus.parquet")
            given = ["--config", "redundancy", "--corpus", folder / "corpus.parquet", "--out", folder / "run"]
            seconds, peak = whole_process("priorlab", "train", *given)
            with scratch():
                corpus = priorlab.load_collection(corpus=folder / "corpus.parquet").corpus
                alone, _ = timed(partial(clusters_of, corpus, 0.6))
        rows.append({"chunks": count, "train: seconds": seconds, "GB": peak, "the clustering alone: seconds": alone})
    report("Growth", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=["bm25", "dense", "growth"], default=["bm25", "dense", "growth"])
    for job in parser.parse_args().only:
        if job == "growth":
            growth()
        else:
            quality(job)
