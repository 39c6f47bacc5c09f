"""The first step of QualT5 with LoRA, and the loader alone, on a synthetic collection of MS MARCO's size."""

import argparse
import resource
import subprocess
import sys
import time
from pathlib import Path

import lightning
import numpy as np
import polars as pl

import priorlab
from benchmarks.support import report, scratch
from priorlab.priors import QualT5

PASSAGES, QUERIES, DEPTH = 8_800_000, 500_000, 200
WORDS = "the a of water city price history river cost how long does take people often use between small used".split()  # noqa: SIM905


def write(folder: Path, share: float) -> None:
    random, passages, queries = np.random.default_rng(0), int(share * PASSAGES), int(share * QUERIES)
    texts = pl.Series([" ".join(random.choice(WORDS, 56)) for _ in range(1000)])
    corpus = pl.LazyFrame({"id": np.arange(passages)})
    corpus.with_columns(text=pl.lit(texts).gather(pl.col("id") % 1000)).sink_parquet(folder / "corpus.parquet")
    listed = (random.integers(passages, size=(queries, 1)) + 37 * np.arange(DEPTH)).astype(np.int32) % passages
    lines = {"qid": np.arange(queries, dtype=np.int32).repeat(DEPTH), "doc": listed.ravel()}
    pl.DataFrame(lines | {"score": np.tile(-np.arange(DEPTH, dtype=np.int16), queries)}).write_parquet(
        folder / "run.parquet"
    )
    chosen = listed[np.arange(queries), random.geometric(0.1, queries).clip(max=DEPTH) - 1]
    split = np.where(np.arange(queries) % 100, "train", "dev")
    pl.DataFrame({"qid": np.arange(queries), "doc": chosen, "grade": 1, "split": split}).write_csv(folder / "qrels.csv")


class Watch(lightning.Callback):
    def __init__(self) -> None:
        self.start = time.perf_counter()

    def on_train_batch_end(self, trainer: lightning.Trainer, *_: object) -> None:
        row = {"first step, s": time.perf_counter() - self.start}
        row["GB"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        start, passages = time.perf_counter(), 0
        for batch, _step in zip(trainer.train_dataloader, range(300), strict=False):
            passages += len(batch.features["quality"][0])
        report("QualT5 with LoRA", [row | {"passages a second": passages / (time.perf_counter() - start)}])


def first_step(folder: Path) -> None:
    watch, files = Watch(), {"corpus": folder / "corpus.parquet", "qrels": folder / "qrels.csv"}
    data = priorlab.CandidateDataModule(
        likelihood=folder / "run.parquet", depth=DEPTH, sample=8, batch_size=8, workers=2, **files
    )
    module = priorlab.PriorModule({"quality": QualT5("google-t5/t5-small", tune="lora")})
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    lightning.Trainer(max_steps=1, num_sanity_val_steps=0, callbacks=[watch], **quiet).fit(module, data)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1.0, help="of the full size")
    parser.add_argument("--folder", type=Path, help="of files that are already written")
    arguments = parser.parse_args()
    if arguments.folder:
        first_step(arguments.folder)
        sys.exit()
    with scratch() as scratch_folder:
        write(scratch_folder, arguments.share)
        for cache in ("cold", "warm"):
            print(f"With the cache {cache}:", flush=True)
            subprocess.run([sys.executable, "-m", "benchmarks.large_text", "--folder", scratch_folder], check=True)
