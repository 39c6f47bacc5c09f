"""Small helpers for [queries, depth] arrays."""

import os
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

T = TypeVar("T")
CELLS_PER_CHUNK = 200_000
SPILL_BYTES = 128 * 2**20


def slices(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def query_chunks(shape: tuple[int, ...]) -> list[slice]:
    """Slices of the first axis, each small enough that temporaries stay small."""
    return slices(shape[0], max(1, CELLS_PER_CHUNK // max(1, shape[1]))) or [slice(0, 0)]


def in_threads(count: int, work: Callable[[slice], object], size: int = 32) -> None:
    """Share `count` queries among the cores. `work` must release the GIL, and write its own results."""
    parts = slices(count, size)
    if len(parts) < 2:
        work(slice(0, count))
        return
    with ThreadPoolExecutor(int(os.environ.get("PRIORLAB_THREADS") or os.cpu_count() or 1)) as pool:
        list(pool.map(work, parts))


def evenly_spaced(count: int, most: int) -> np.ndarray:
    """At most so many of `count` positions: a sample that needs no seed."""
    return np.arange(0, count, -(-count // most) or 1)


def is_first_of_its_kind(values: np.ndarray) -> np.ndarray:
    """Along the last axis."""
    rising = np.argsort(values, kind="stable")
    ordered, is_first = np.take_along_axis(values, rising, -1), np.ones(values.shape, bool)
    np.put_along_axis(is_first, rising[..., 1:], ordered[..., 1:] != ordered[..., :-1], -1)
    return is_first


def one_ahead(items: Iterator[T]) -> Iterator[T]:
    """Each item is made in another thread while the one before it is used. No item may be None."""
    context = copy_context()  # so that its notices are collected
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(context.run, lambda: next(items, None))
        while (item := coming.result()) is not None:
            coming = pool.submit(context.run, lambda: next(items, None))
            yield item


def allocate(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An array that lives in a temporary file once it is large, so that it may outgrow memory."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    if size < SPILL_BYTES:
        return np.empty(shape, dtype)
    with tempfile.TemporaryFile() as file:
        # Written out, so that a full disk is an OSError here and not a bus error later.
        for part in slices(size, 2**24):
            file.write(bytes(part.stop - part.start))
        file.flush()
        return np.memmap(file, np.dtype(dtype), "r+", shape=shape)


def by_chunks(shape: tuple[int, ...], compute: Callable[[slice], np.ndarray]) -> np.ndarray:
    """`compute` over chunks of queries, joined."""
    first, *others = query_chunks(shape)
    head = compute(first)
    if not others:
        return head
    result = allocate((shape[0], *head.shape[1:]), head.dtype)
    result[first] = head
    for chunk in others:
        result[chunk] = compute(chunk)
    return result


def centred(values: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Values less their query's mean, in float64; 0 at padding."""
    # Measured from one of the query's own values, so that a constant gives exactly 0.
    anchor = np.where(valid[:, :1], values[:, :1], 0).astype(np.float64)
    kept = np.where(valid, values - anchor, 0.0)
    mean = kept.sum(1, keepdims=True) / np.maximum(valid.sum(1, keepdims=True), 1)
    return np.where(valid, kept - mean, 0.0)


def standard_deviation(values: np.ndarray, valid: np.ndarray) -> float:
    """The standard deviation within queries, pooled over them; 1 where nothing varies."""
    # A power of two near the values' size: dividing by it is exact, and keeps their squares within range.
    largest = max(float(np.abs(values[c]).max(initial=0, where=valid[c])) for c in query_chunks(values.shape))
    unit = np.ldexp(1.0, np.frexp(largest)[1] - 1)
    squares = sum(np.square(centred(values[c], valid[c]) / unit).sum() for c in query_chunks(values.shape))
    return float(unit * np.sqrt(squares / max(valid.sum(), 1))) or 1.0


def find(sorted_keys: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Each key's position in `sorted_keys`, or -1."""
    if not len(sorted_keys):
        return np.full(keys.shape, -1)
    position = np.searchsorted(sorted_keys, keys).clip(max=len(sorted_keys) - 1)
    return np.where(sorted_keys[position] == keys, position, -1)
