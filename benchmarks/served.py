"""The gain that `evaluate` says a service will get, against a replay of real exports through `Reranker`."""

from pathlib import Path

import numpy as np
import polars as pl

import priorlab
from benchmarks.support import collections, report, scratch, timed
from priorlab.serve import Reranker

DAY = 86_400


def known_at(run: priorlab.Run, moment: float) -> priorlab.Run:
    """The run on the documents that had been published by then."""
    corpus = run.collection.corpus
    dates = pl.from_epoch(pl.Series((corpus.dates * 1000).astype(np.int64)), "ms").dt.strftime("%FT%T%.3f")
    documents = {"id": corpus.ids, "text": corpus.texts(np.arange(len(corpus))), "date": dates}
    frame = pl.DataFrame(documents | {name: corpus.field(name) for name in corpus.field_names})
    earlier = priorlab.collection_from_frames(frame.filter(corpus.visible_from < moment))
    return priorlab.load(run, earlier, accept_changes=True)


def replayed(run: priorlab.Run, results: priorlab.Results, hits: int, every: float, folder: Path) -> float:
    """nDCG@10, where each query meets a bundle that was exported at most `every` seconds before it."""
    times, ranking, ids = results.queries.context.times, results.rankings["likelihood"], run.collection.corpus.ids
    moments, lines = times.min() + (times - times.min()) // every * every, []
    for moment in np.unique(moments):
        priorlab.export(known_at(run, moment), "bundle", folder / "bundle", as_of=float(moment), overwrite=True)
        reranker = Reranker.load(folder / "bundle")
        for query in np.flatnonzero(moments == moment).tolist():
            kept = np.flatnonzero(ranking.valid[query, :hits])
            found = zip(ids.gather(ranking.rows[query, kept]), ranking.scores[query, kept], strict=True)
            top = reranker.rerank(found, time=times[query], query=results.queries.texts[query])[:10]
            lines += [(results.queries.ids[query], doc, score) for doc, score in top]
    served = pl.DataFrame(lines, ["qid", "doc", "score"], orient="row")
    return priorlab.compare(results.qrels.rename({"query": "qid"}), {"it": served}, ["nDCG@10"]).means["it"]["nDCG@10"]


if __name__ == "__main__":
    with scratch() as folder:
        run = priorlab.train(data=collections() / "travel-duplicates", out=folder / "run")
        seconds, results = timed(run.evaluate)
        print(results.verdict, results.served.needs, *results.served.tables, sep="\n\n")
        rows = []
        for row in results.served.tables[1].rows:
            every = {"every week": 7 * DAY, "every month": 30 * DAY, "once": 1e12}.get(row["exported"])
            if every:
                rows.append(row | {"replayed": replayed(run, results, 1000, every, folder)})
        report(f"Against a replay; all of evaluate took {seconds:.1f} s", rows)
