"""Clusters of near-copies, by MinHash and banding. The cost grows with the corpus, however large a cluster is."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import polars as pl
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from priorlab.core.arrays import slices
from priorlab.core.console import progress
from priorlab.data.corpus import Corpus
from priorlab.data.words import folded, pairs_of, stretches_of, unspaced_characters

Splitter = Callable[[list[str]], list[list[str]]]
_HASHES = 192
_BAND = 4  # hashes. A pair with a Jaccard similarity of .5 shares a band 95% of the time, and one of .6 over 99%.
_BATCH = 2000
_FEWEST_WORDS = 15  # of its own, or a document is a copy only of one that is the same, title and all


def words_of(texts: list[str]) -> list[list[str]]:
    """In a script without spaces, pairs of characters: single ones would make all long texts look alike."""
    lists = stretches_of(texts).list.eval(pl.element().str.to_lowercase()).to_list()
    for place, text in enumerate(texts):
        if not text.isascii():
            stretches = map(folded, lists[place])
            lists[place] = [
                word for stretch in stretches for word in pairs_of(unspaced_characters(stretch)) or [stretch]
            ]
    return lists


def clusters_of(corpus: Corpus, threshold: float, split: Splitter = words_of) -> np.ndarray:
    """Each document's cluster. Two are joined if their own word pairs have about this Jaccard similarity, or more."""
    signatures, rows = _signatures(corpus, split)
    clusters = np.arange(len(corpus))
    mixers = np.random.default_rng(0).integers(2**64, size=_BAND, dtype=np.uint64)
    for band in slices(_HASHES, _BAND):
        first, second = _suspects(signatures[:, band].astype(np.uint64) @ mixers)
        is_apart = clusters[rows[first]] != clusters[rows[second]]
        first, second = first[is_apart], second[is_apart]
        is_copy = np.zeros(len(first), bool)
        for part in slices(len(first), 50_000):
            is_copy[part] = (signatures[first[part]] == signatures[second[part]]).mean(1) >= threshold
        if is_copy.any():
            clusters = _joined(clusters, rows[first[is_copy]], rows[second[is_copy]])
    return clusters


def with_files_apart(clusters: np.ndarray, corpus: Corpus) -> np.ndarray:
    """A page does not copy itself: a cluster that has several of its sections is divided by their headings."""
    if "file" not in corpus.field_names:
        return clusters
    files = corpus.field("file").fill_null(corpus.ids)
    table = pl.DataFrame({"cluster": clusters, "file": files, "position": corpus.table["position"]}).with_row_index(
        "row"
    )
    crowded = table.filter((pl.len() > pl.col("file").n_unique()).over("cluster")).sort("position")
    headings = [title.rpartition(" > ")[2] for title in corpus.titles(crowded["row"].to_numpy())]
    crowded = crowded.with_columns(heading=pl.Series(headings, dtype=pl.String))
    crowded = crowded.with_columns(turn=pl.int_range(pl.len()).over("cluster", "file", "heading"))
    firsts = crowded.select(pl.col("row").first().over("cluster", "heading", "turn")).to_series().to_numpy()
    divided = np.array(clusters)
    divided[crowded["row"].to_numpy()] = len(corpus) + firsts.astype(np.int64)
    return divided


def _signatures(corpus: Corpus, split: Splitter) -> tuple[np.ndarray, np.ndarray]:
    """[documents with a word, hashes], and their rows."""
    from rensa import RMinHash

    signatures, rows = np.empty((len(corpus), _HASHES), np.uint32), list[int]()
    for part in progress(slices(len(corpus), _BATCH), "Finding near-copies"):
        batch = np.arange(part.start, part.stop)
        pairs = _word_pairs(corpus.titles(batch), corpus.texts(batch), split)
        if filled := [shingles for shingles in pairs if shingles]:
            signatures[len(rows) : len(rows) + len(filled)] = RMinHash.digests_from_token_sets(filled, _HASHES, 0)
            rows += [part.start + place for place, shingles in enumerate(pairs) if shingles]
    return signatures[: len(rows)], np.array(rows, int)


def _word_pairs(titles: list[str], texts: list[str], split: Splitter) -> list[list[str]]:
    """Without the title, which short sections share with their neighbours."""
    bodies = split([text[len(title) :] for title, text in zip(titles, texts, strict=True)])
    pairs = [[f"{first} {second}" for first, second in pairwise(words)] for words in bodies]
    short = [place for place, words in enumerate(bodies) if len(words) < _FEWEST_WORDS]
    for place, words in zip(short, split([texts[place] for place in short]), strict=True):
        pairs[place] = [" ".join(words)] if words else []
    return pairs


def _suspects(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of those with one key, each with the first and with the one before it: never all their pairs."""
    by_key = np.argsort(keys, kind="stable")
    ordered = keys[by_key]
    later = np.flatnonzero(ordered[1:] == ordered[:-1]) + 1
    earlier = np.concatenate([np.searchsorted(ordered, ordered[later]), later - 1])
    return by_key[earlier], by_key[np.tile(later, 2)]


def _joined(clusters: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    links = sparse.coo_array((np.ones(len(first)), (clusters[first], clusters[second])), (len(clusters),) * 2)
    return connected_components(links, directed=False)[1][clusters]
