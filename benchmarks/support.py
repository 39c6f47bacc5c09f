"""Timing, memory and tables for the benchmarks."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from priorlab.core.table import Table

# Run in a fresh interpreter: a child's peak memory starts from that of the process that forked it.
_WATCH = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


def collections() -> Path:
    if "PRIORLAB_DATA" not in os.environ:
        sys.exit("set PRIORLAB_DATA to the folder of collections; see docs/results.md")
    return Path(os.environ["PRIORLAB_DATA"]).resolve()


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder, with an empty cache in it."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PRIORLAB_CACHE"] = f"{folder}/cache"
        yield Path(folder)


def fastest(works: dict[str, Callable[[], Any]], rounds: int = 3) -> dict[str, float]:
    """The least seconds of each. They take turns, so that a noisy moment does not favour one."""
    seconds = dict.fromkeys(works, float("inf"))
    for _ in range(rounds):
        for name, work in works.items():
            seconds[name] = min(seconds[name], timed(work)[0])
    return seconds


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def whole_process(*arguments: Any) -> tuple[float, float]:
    """Seconds and peak resident GB of `python -m ARGUMENTS`."""
    words = [sys.executable, "-c", _WATCH, sys.executable, "-m", *map(str, arguments)]
    seconds, done = timed(lambda: subprocess.run(words, capture_output=True, text=True))
    if done.returncode:
        sys.exit(done.stderr)
    return seconds, int(done.stdout) * 1024 / 1e9


def report(title: str, rows: list[dict[str, Any]], *notes: str) -> None:
    print(Table(title, rows, list(notes)).as_markdown(), end="\n\n", flush=True)


def each(work: Callable[[Any], Any], inputs: Iterable[Any]) -> list[Any]:
    """In as many processes as `BENCHMARK_JOBS` says. Nothing that is timed may use it."""
    return list(_pool().map(work, inputs) if "BENCHMARK_JOBS" in os.environ else map(work, inputs))


@cache
def _pool() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(int(os.environ["BENCHMARK_JOBS"]), multiprocessing.get_context("spawn"))
