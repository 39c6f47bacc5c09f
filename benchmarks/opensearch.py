"""OpenSearch serving an exported prior: its nDCG@10 against priorlab's own, and its latency.

Start a server first: export PRIORLAB_OPENSEARCH_URL=$(scripts/opensearch.sh start)
"""

import argparse
import os
import uuid
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from opensearchpy.helpers import bulk

import priorlab
from benchmarks.support import collections, report, scratch, timed
from priorlab.likelihoods.opensearch_client import connect

_MOST_MATCHES = 100_000


def measure(collection: Any, url: str, index: str, folder: Path, depth: int = 1000, every: int = 1) -> dict[str, float]:
    """Priors stand at the first test query, and each query sees only older documents. One in `every` is asked."""
    client, where = connect(url), {"url": url, "index": index}
    loader = priorlab.train(data=collection, priors=["length"], training={"epochs": 1}, out=folder / "loader")
    priorlab.export(loader, "opensearch", **where, field="unused", documents=True)
    client.indices.put_settings(index=index, body={"max_result_window": _MOST_MATCHES})
    likelihood, stages = {"type": "opensearch", **where}, {"retrieve": {"depth": depth}}
    run = priorlab.train(data=collection, likelihood=likelihood, stages=stages, out=folder / "run")
    queries = run.model.partition.test.queries[np.arange(0, len(run.model.partition.test), every)]
    times = [time if np.isfinite(time) else None for time in queries.context.times.tolist()]
    run = run.adjusted(as_of=min(times) if all(times) else None)
    exported = priorlab.export(run, "opensearch", **where)
    fused = [exported.query(text, time) for text, time in zip(queries.texts, times, strict=True)]
    plain = [{"query": {"bool": {k: v for k, v in body["query"]["bool"].items() if k != "should"}}} for body in fused]

    def hits(body: dict, size: int = 10) -> pl.DataFrame:
        lean = {"_source": False, "track_total_hits": False, "size": size}
        reply = client.search(index=index, body=body | lean, filter_path="hits.hits._id,hits.hits._score")
        return pl.DataFrame(reply.get("hits", {}).get("hits", []), {"_id": pl.String, "_score": pl.Float64})

    def lines(bodies: list[dict], size: int) -> pl.DataFrame:
        found = (
            hits(body, size).select(doc="_id", score="_score").with_columns(qid=pl.lit(q))
            for q, body in zip(queries.ids, bodies, strict=True)
        )
        return pl.concat(found)

    own = run.rerank(lines(plain, _MOST_MATCHES)).filter(pl.col("rank") <= 10)
    runs = {"BM25": lines(plain, 10), "served": lines(fused, 10), "priorlab's": own}
    judged = collection.judged("test").filter(pl.col("query").is_in(queries.ids.implode()))
    means = priorlab.compare(judged.rename({"query": "qid"}), runs, ["nDCG@10"]).means
    seconds = np.median(
        [[timed(partial(hits, body))[0] for body in pair] for pair in zip(plain, fused, strict=True)], 0
    )
    return {name: own["nDCG@10"] for name, own in means.items()} | {
        "ms without": 1000 * seconds[0],
        "ms with": 1000 * seconds[1],
    }


def measure_template(url: str, index: str, folder: Path) -> dict[str, float]:
    """`movies` in an index of its own, searched with a `multi_match`."""
    source, client = collections() / "movies", connect(url)
    films = pl.read_ndjson(source / "corpus.jsonl.gz").select("_id", "title", "text")
    bulk(client, ({"_index": index, **film} for film in films.iter_rows(named=True)), refresh=True)
    template = {"multi_match": {"query": "{{query}}", "fields": ["title^2", "text"]}}
    likelihood = {"type": "opensearch", "url": url, "index": index, "template": template}
    settings = {"likelihood": likelihood, "stages": {"retrieve": {"depth": 200}}, "training": {"epochs": 5}}
    run = priorlab.train(data=source, **settings, out=folder / "run")
    results = run.evaluate()
    exported = priorlab.export(run, "opensearch", url=url, index=index)
    lines = []
    for query, text in zip(results.queries.ids, results.queries.texts, strict=True):
        hits = client.search(index=index, body=exported.query(text) | {"_source": False})["hits"]["hits"]
        lines += [{"qid": query, "doc": hit["_id"], "score": hit["_score"]} for hit in hits]
    means = priorlab.compare(results.qrels.rename({"query": "qid"}), {"served": pl.DataFrame(lines)}, ["nDCG@10"]).means
    return {system: own["nDCG@10"] for system, own in (results.means | means).items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    names = ["nfcorpus", "travel-duplicates", "movies"]
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    server = os.environ["PRIORLAB_OPENSEARCH_URL"]
    for name in parser.parse_args().only:
        new_index = f"benchmark-{uuid.uuid4().hex}"
        try:
            with scratch() as scratch_folder:
                if name == "movies":
                    row = measure_template(server, new_index, scratch_folder)
                else:
                    row = measure(priorlab.load_collection(collections() / name), server, new_index, scratch_folder)
        finally:
            connect(server).indices.delete(index=new_index, ignore=404)
        report(f"{name}: test nDCG@10", [row])
