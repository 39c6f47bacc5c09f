"""Top-10 search over a million synthetic documents, with and without priors, beside bm25s and PISA."""

import argparse
import os
from functools import partial
from pathlib import Path

import bm25s
import numpy as np
import polars as pl
import Stemmer
from scipy import sparse

import priorlab
from benchmarks import synthetic
from benchmarks.support import fastest, report, scratch
from priorlab.likelihoods.base import Boost
from priorlab.likelihoods.postings import Postings, write_postings
from priorlab.likelihoods.vector_index import VectorIndex, write_vectors

THREADS = os.cpu_count() or 1


def bm25(folder: Path, documents: int) -> None:
    """From the queries' text to a table of ids. The prior's λ is 1: it moves scores as far as BM25 does."""
    synthetic.write_corpus(folder / "corpus.parquet", documents, 40, ("quality",))
    corpus, queries = (
        pl.read_parquet(folder / "corpus.parquet"),
        synthetic.texts(np.random.default_rng(1), 2000, 5).to_list(),
    )
    asked = pl.DataFrame({"id": range(len(queries)), "text": queries})
    qrels = pl.DataFrame({"qid": range(20), "doc": 0, "grade": 1, "split": "dev"})
    run = priorlab.train(
        data=priorlab.collection_from_frames(corpus, asked, qrels),
        dev_split="dev",
        priors={"quality": {"type": "field", "column": "quality", "kind": "raw"}},
        stages={"retrieve": {"whole_corpus": True}, "fuse": {"weights": {"quality": 1}}},
        out=folder / "run",
    )
    plain = priorlab.train(from_run=run.folder, stages={"fuse": False}, out=folder / "plain")
    tokenize = partial(bm25s.tokenize, stemmer=Stemmer.Stemmer("english"), show_progress=False)
    peer = bm25s.BM25(k1=1.2, backend="numba")
    peer.index(tokenize(corpus["text"].to_list()), show_progress=False)
    works = {
        "priorlab, no priors": lambda: plain.search(queries),
        "priorlab, with priors": lambda: run.search(queries),
        "bm25s (numba), no priors": lambda: peer.retrieve(
            tokenize(queries), k=10, n_threads=THREADS, show_progress=False
        ),
        "PISA, no priors": pisa(folder, corpus, asked),
    }
    show("BM25", fastest(works, 15), len(queries))


def pisa(folder: Path, corpus: pl.DataFrame, queries: pl.DataFrame) -> partial:
    from pyterrier_pisa import PisaIndex

    index = PisaIndex(str(folder / "pisa"), text_field="text", stops="none", threads=THREADS)
    index.index({"docno": str(doc), "text": text} for doc, text in corpus["id", "text"].iter_rows())
    topics = queries.select(qid=pl.col("id").cast(pl.String), query="text").to_pandas()
    return partial(index.bm25(k1=1.2, b=0.75, num_results=10, threads=THREADS), topics)


def learned_sparse(folder: Path, documents: int) -> None:
    """The index that SPLADE searches, with 100 terms a document and 25 a query."""
    random = np.random.default_rng(0)

    def vectors(count: int, terms: int) -> sparse.csr_array:
        columns = np.exp(random.uniform(np.log(30), np.log(30_522), count * terms)).astype(np.int32)
        return sparse.csr_array(
            (random.random(count * terms, np.float32), (np.arange(count).repeat(terms), columns)), (count, 30_522)
        )

    write_postings(folder, (vectors(documents // 10, 100) for _ in range(10)), lambda _, weights: weights)
    search = partial(
        Postings(folder, np.zeros(documents)).search, vectors(300, 25), np.full(300, np.inf), match_all=False
    )
    index_alone("Learned sparse", search, documents, 300)


def dense(folder: Path, documents: int) -> None:
    random = np.random.default_rng(0)
    write_vectors(folder, (random.standard_normal((documents // 10, 384), np.float32) / 384**0.5 for _ in range(10)))
    queries = random.standard_normal((400, 384), np.float32) / 384**0.5
    index_alone(
        "Dense, exact",
        partial(VectorIndex(folder, np.zeros(documents)).search, queries, np.full(400, np.inf)),
        documents,
        400,
    )


def index_alone(title: str, search: partial, documents: int, queries: int) -> None:
    """Encoding a query costs the same with and without priors, so it is left out."""
    boost = Boost(np.random.default_rng(2).normal(size=documents) * search(1000, None).scores.std(1).mean())
    show(
        title, fastest({"no priors": partial(search, 10, None), "with priors": partial(search, 10, boost)}, 5), queries
    )


def show(title: str, seconds: dict[str, float], queries: int) -> None:
    first = next(iter(seconds.values()))
    rows = [
        {"system": name, "queries a second": queries / own, "time over the first row's": own / first}
        for name, own in seconds.items()
    ]
    report(f"{title}, {THREADS} threads", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=1_000_000)
    benchmarks = {"bm25": bm25, "sparse": learned_sparse, "dense": dense}
    parser.add_argument("--only", nargs="+", choices=benchmarks, default=list(benchmarks))
    options = parser.parse_args()
    for name in options.only:
        with scratch() as folder:
            benchmarks[name](folder, options.documents)
