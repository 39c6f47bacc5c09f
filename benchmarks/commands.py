"""Whole commands against the last release, in the same run and each from an empty cache. It needs the git history."""

import argparse
import contextlib
import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.support import collections, report, scratch, whole_process

RELEASE = "ed866b8"
CHECKOUT = Path(__file__).parents[1]


@dataclass(frozen=True)
class Job:
    collection: str
    options: list[Any]  # of `train`
    then: str  # the command that follows it


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak: float
    quality: float


JOBS = {
    "travel": Job("travel-duplicates", [], "evaluate"),
    "cacm": Job("cacm", [], "evaluate"),
    "personal": Job("movielens-tags", ["--config", "personal"], "evaluate"),
    "movies": Job("movies", ["--likelihood", "runs/shown.run.gz"], "ablate"),
}


def cost(code: Path, data: Any, job: Job) -> Cost:
    with scratch() as folder, contextlib.chdir(code):  # `python -m` takes the package from where it starts
        run = folder / "run"
        steps = [whole_process("priorlab", "train", "--data", data, *job.options, "--out", run)]
        steps.append(whole_process("priorlab", job.then, run))
        if job.then != "evaluate":
            whole_process("priorlab", "evaluate", run)
        results = json.loads((run / "eval/test/results.json").read_text())
    seconds, peaks = zip(*steps, strict=True)
    return Cost(sum(seconds), max(peaks), results["posterior"]["nDCG@10"])


def row(name: str, release: Path, rounds: int) -> dict:
    job = JOBS[name]
    costs = [[cost(code, collections() / job.collection, job) for code in (release, CHECKOUT)] for _ in range(rounds)]
    old, new = (min(own, key=lambda each: each.seconds) for own in zip(*costs, strict=True))
    return {
        "job": f"{job.collection}: train, {job.then}",
        "release, seconds": old.seconds,
        "seconds": new.seconds,
        "speed-up": old.seconds / new.seconds,
        "release, GB": old.peak,
        "GB": new.peak,
        "release, nDCG@10": old.quality,
        "nDCG@10": new.quality,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--rounds", type=int, default=1, help="the fastest is reported")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as release:
        archive = subprocess.run(["git", "archive", RELEASE], cwd=CHECKOUT, capture_output=True, check=True)
        subprocess.run(["tar", "-x", "-C", release], input=archive.stdout, check=True)
        for code in (Path(release), CHECKOUT):
            cost(code, "demo", Job("demo", [], "ablate"))  # so that neither is timed while it compiles its kernels
        report("Whole commands", [row(name, Path(release), options.rounds) for name in options.jobs])
