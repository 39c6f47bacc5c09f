"""An inverted index on disk, with exact top-k search under a boost. BM25 and SPLADE both use it."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numba
import numpy as np
from scipy import sparse

from priorlab.core.arrays import in_threads
from priorlab.core.candidates import Candidates
from priorlab.likelihoods.base import Boost
from priorlab.storage.arrays import save_array

_BLOCK = 16_384  # documents whose running scores stay in the CPU's cache


def write_postings(
    folder: Path, batches: Iterable[sparse.csr_array], weigh: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> None:
    """From [documents, terms] batches in row order, holding one at a time.

    `weigh(rows, values)` gives the stored weights. It is first called after the last batch.
    """
    counts = np.zeros(0, np.int64)
    spills = []
    for number, batch in enumerate(batches):
        counts = np.pad(counts, (0, max(0, batch.shape[1] - len(counts))))
        counts += np.bincount(batch.indices, minlength=len(counts))
        spills.append(folder / f"{number}.npz")
        sparse.save_npz(spills[-1], batch, compressed=False)
    starts = np.concatenate([[0], np.cumsum(counts)])
    save_array(folder / "starts.npy", starts)
    rows = _reserved(folder / "rows", "i4", starts[-1])
    weights = _reserved(folder / "weights", "f4", starts[-1])
    ends = starts[:-1].copy()
    first = 0
    for spill in spills:
        entries = sparse.load_npz(spill).tocoo()
        documents = entries.row.astype(np.int32) + first
        _append(entries.col, documents, weigh(documents, entries.data), ends, np.asarray(rows), np.asarray(weights))
        first += entries.shape[0]
        spill.unlink()
    rows.flush()
    weights.flush()


class Postings:
    def __init__(self, folder: Path, visible_from: np.ndarray) -> None:
        self.starts = np.load(folder / "starts.npy")
        self.rows = np.asarray(np.memmap(folder / "rows", "i4", "r"))
        self.weights = np.asarray(np.memmap(folder / "weights", "f4", "r"))
        self.visible_from = visible_from

    def search(
        self, queries: sparse.csr_array, times: np.ndarray, depth: int, boost: Boost | None, match_all: bool
    ) -> Candidates:
        found = Candidates.empty(len(times), min(depth, len(self.visible_from)))
        index = (self.starts, self.rows, self.weights)
        boosts = (boost.values, *boost.ceilings) if boost else (np.zeros(0), np.zeros(0, np.uint8), np.zeros(0))
        pointers, terms, weights = _parts(queries)

        def work(part: slice) -> None:
            asked = (pointers[part.start : part.stop + 1], terms, weights)
            limits = (self.visible_from, np.array(times[part]), match_all)
            _search(index, asked, limits, boosts, found.rows[part], found.scores[part])

        in_threads(len(times), work)
        return found.ranked()

    def score(self, queries: sparse.csr_array, rows: np.ndarray) -> np.ndarray:
        return _score((self.starts, self.rows, self.weights), _parts(queries), np.array(rows))


def _parts(queries: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return queries.indptr.astype(np.int64), queries.indices.astype(np.int64), queries.data.astype(np.float32)


def _reserved(path: Path, dtype: str, count: int) -> np.memmap:
    with path.open("wb") as file:  # written out, so that a full disk is an OSError and not a bus error
        for _ in range(0, 4 * count + 1, 2**20):
            file.write(bytes(2**20))
    return np.memmap(path, dtype, "r+")


@numba.njit(cache=True)
def _append(
    terms: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    ends: np.ndarray,
    to_rows: np.ndarray,
    to_values: np.ndarray,
) -> None:
    for entry, term in enumerate(terms):
        to_rows[ends[term]], to_values[ends[term]] = rows[entry], values[entry]
        ends[term] += 1


@numba.njit(cache=True, nogil=True)
def _search(index: tuple, asked: tuple, limits: tuple, boosts: tuple, top: np.ndarray, scores: np.ndarray) -> None:
    """Term at a time, block by block. `top`, `scores` and `totals` form heaps with the worst at their roots.

    All the queries pass over a block before the next, so that its boosts are read from memory once.
    """
    starts, rows, weights = index
    pointers, terms, term_weights = asked
    visible_from, times, match_all = limits
    boost, levels, ceilings = boosts
    running, is_touched = np.zeros(_BLOCK, np.float32), np.zeros(_BLOCK, np.uint8)
    touched, totals = np.empty(_BLOCK + 1, np.uint32), np.full(top.shape, -np.inf)
    cursors = starts[terms[pointers[0] : pointers[-1]]]
    for first in range(0, len(visible_from), _BLOCK):
        last = min(first + _BLOCK, len(visible_from))
        for query in range(len(times)):
            count = 0
            for term in range(pointers[query], pointers[query + 1]):
                start, end, weight = cursors[term - pointers[0]], starts[terms[term] + 1], term_weights[term]
                stop = start + np.searchsorted(rows[start : min(end, start + _BLOCK)], last)
                block_rows, block_weights = rows[start:stop], weights[start:stop]
                for entry in range(len(block_rows)):
                    place = np.uint32(block_rows[entry] - first)
                    running[place] += weight * block_weights[entry]
                    touched[np.uint32(count)] = place
                    count += 1 - is_touched[place]
                    is_touched[place] = 1
                cursors[term - pointers[0]] = stop
            if match_all:
                count = last - first
                touched[:count] = np.arange(count)
            worst, block_levels = totals[query, 0], levels[first:last]
            for place in touched[:count]:
                score = np.float64(running[place])
                running[place], is_touched[place] = 0, 0
                if (score + ceilings[block_levels[place]] if len(boost) else score) >= worst:
                    row = first + place
                    total = score + boost[row] if len(boost) else score
                    is_better = total > worst or (total == worst and total > -np.inf and row > top[query, 0])
                    if is_better and visible_from[row] < times[query]:
                        _replace_worst(totals[query], top[query], scores[query], total, row, score)
                        worst = totals[query, 0]


@numba.njit(cache=True, nogil=True)
def _replace_worst(
    totals: np.ndarray, rows: np.ndarray, scores: np.ndarray, total: float, row: int, score: float
) -> None:
    parent, child = 0, 1
    while child < len(rows):
        if child + 1 < len(rows) and (totals[child + 1], rows[child + 1]) < (totals[child], rows[child]):
            child += 1
        if totals[child] > total or (totals[child] == total and rows[child] > row):
            break
        totals[parent], rows[parent], scores[parent] = totals[child], rows[child], scores[child]
        parent, child = child, 2 * child + 1
    totals[parent], rows[parent], scores[parent] = total, row, score


@numba.njit(cache=True)
def _score(index: tuple, asked: tuple, wanted: np.ndarray) -> np.ndarray:
    starts, rows, weights = index
    pointers, terms, term_weights = asked
    scores = np.zeros(wanted.shape, np.float32)
    for query in range(len(wanted)):
        for entry in range(pointers[query], pointers[query + 1]):
            start, end = starts[terms[entry]], starts[terms[entry] + 1]
            for column, row in enumerate(wanted[query]):
                place = start + np.searchsorted(rows[start:end], row)
                if place < end and rows[place] == row:
                    scores[query, column] += term_weights[entry] * weights[place]
    return scores.astype(np.float64)
