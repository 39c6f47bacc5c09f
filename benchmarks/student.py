"""Both students against their teacher: speed, agreement, and the gain that they keep on TREC DL.

They are distilled on msmarco-train's passages, and measured on trec-dl's.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

import priorlab
from benchmarks.support import collections, fastest, report

STUDENTS = ("student", "neural_student")
SAMPLE = 44_000  # the other passages of msmarco-train are held out


def gain(prior: Path, folder: Path, **fuse: float) -> float:
    """BM25's mean gain in nDCG@10, with λ fitted on one year and tested on the other."""
    gains = []
    for dev, test in (("dl19", "dl20"), ("dl20", "dl19")):
        settings = {"likelihood": "runs/bm25.run.gz", "dev_split": dev, "test_split": test, "stages": {"fuse": fuse}}
        priors = {"quality": {"type": "saved", "path": prior}}
        run = priorlab.train(data=collections() / "trec-dl", priors=priors, out=folder, overwrite=True, **settings)
        gains.append(run.evaluate().comparison.differences["posterior"]["nDCG@10"].mean)
    return float(np.mean(gains))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("teacher", type=Path, help="a saved text prior: RUN/priors/NAME")
    teacher_folder = parser.parse_args().teacher.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        students = {name: {"teacher": {"type": "saved", "path": teacher_folder}, "sample": SAMPLE} for name in STUDENTS}
        taught = priorlab.train(
            data=collections() / "msmarco-train", likelihood="judged", priors=students, out=f"{scratch}/students"
        )
        corpus = priorlab.load_collection(collections() / "trec-dl").corpus
        texts = corpus.texts(np.flatnonzero(corpus.words)[::20])
        folders = {"teacher": teacher_folder} | {name: taught.folder / "priors" / name for name in STUDENTS}
        priors = {name: priorlab.load_prior(folder) for name, folder in folders.items()}
        scores = {name: prior.score_texts(texts) for name, prior in priors.items()}
        own = taught.collection.corpus
        held_out = own.texts(np.sort(np.argsort(own.keys)[SAMPLE:]))
        at_home = {name: prior.score_texts(held_out) for name, prior in priors.items()}
        seconds = fastest({name: partial(prior.score_texts, texts) for name, prior in priors.items()})
        rows = [
            {
                "prior": name,
                "passages a second": len(texts) / seconds[name],
                "speed-up": seconds["teacher"] / seconds[name],
            }
            | {"Spearman, held out": float(spearmanr(at_home[name], at_home["teacher"]).statistic)}
            | {"Spearman, trec-dl": float(spearmanr(scores[name], scores["teacher"]).statistic)}
            | {
                "gain, learned λ": gain(folder, Path(scratch) / "run"),
                "gain, γ = 1": gain(folder, Path(scratch) / "run", gamma=1),
            }
            for name, folder in folders.items()
        ]
    report("Students and teacher", rows)
