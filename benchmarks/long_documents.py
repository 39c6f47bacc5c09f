"""A cross-encoder over BM25's top 20 on dev: a document's opening against its best window."""

import numpy as np

import priorlab
from benchmarks.support import collections, report, scratch, timed
from priorlab.likelihoods import BM25, CrossEncoder
from priorlab.metrics.judgments import Judgments
from priorlab.metrics.measures import Measure
from priorlab.metrics.significance import paired

if __name__ == "__main__":
    collection = priorlab.load_collection(collections() / "nfcorpus")
    judged, bm25 = collection.judged("dev"), BM25()
    queries = collection.queries.with_ids(judged["query"])
    judgments = Judgments.of(judged, queries, collection.corpus)
    bm25.bind(collection)
    top = bm25.retrieve(queries, 20)
    rows, values = [], []
    for windows in (1, 4):
        reranker = CrossEncoder(windows=windows)
        reranker.bind(collection)
        with scratch():
            seconds, scores = timed(lambda reranker=reranker: reranker.score(queries, top.rows))
        values.append(judgments.evaluate(top.rescored(scores, {}), Measure.parse("nDCG@10")))
        p = paired(values[-1], values[0]).p
        rows.append({"windows": windows, "nDCG@10": float(np.mean(values[-1])), "p": p, "seconds": seconds})
    report("nfcorpus, dev", rows)
