import json
import os
import uuid

import numpy as np
import polars as pl
import pytest
from opensearchpy import OpenSearch, TransportError

import priorlab
from priorlab import PriorlabError
from priorlab.integrations import opensearch_export
from priorlab.integrations.opensearch_client import connect
from tests.support import demo_frames, kill_when, raw_fields


@pytest.fixture
def server():
    """The settings for a new index, and a client."""
    if not (url := os.environ.get("PRIORLAB_OPENSEARCH_URL")):
        pytest.skip("set PRIORLAB_OPENSEARCH_URL=$(scripts/opensearch.sh start)")
    client, index = connect(url), f"test-{uuid.uuid4().hex}"
    yield {"url": url, "index": index}, client
    client.indices.delete(index=index, ignore=404)


def served_and_own(collection, where, client, folder, **settings):
    """nDCG@10 of OpenSearch's rankings, and of priorlab's for the same posterior over the same matches."""
    plain = priorlab.train(data=collection, priors=["length"], training={"epochs": 1}, out=folder / "plain")
    priorlab.export(plain, "opensearch", **where, field="unused", documents=True)
    run = priorlab.train(
        data=collection, likelihood={"type": "opensearch", **where}, out=folder / "run", **settings
    )
    queries = run.model.partition.test.queries
    times = [time if np.isfinite(time) else None for time in queries.context.times.tolist()]
    run = run.adjusted(as_of=min(times) if all(times) else None)
    exported, served, matches = priorlab.export(run, "opensearch", **where), [], []
    for query, text, time in zip(queries.ids, queries.texts, times, strict=True):
        body = exported.query(text, time) | {"_source": False}
        served += [
            (query, h["_id"], h["_score"])
            for h in client.search(index=where["index"], body=body)["hits"]["hits"]
        ]
        body["query"]["bool"].pop("should")
        hits = client.search(
            index=where["index"], body=body, size=10_000, filter_path="hits.hits._id,hits.hits._score"
        )
        matches += [(query, hit["_id"], hit["_score"]) for hit in hits.get("hits", {}).get("hits", [])]
    served, matches = (
        pl.DataFrame(lines, ["qid", "doc", "score"], orient="row") for lines in (served, matches)
    )
    runs = {
        "plain": matches.group_by("qid").head(100),
        "served": served,
        "own": run.rerank(matches).filter(pl.col("rank") <= 10),
    }
    return [
        means["nDCG@10"]
        for means in priorlab.compare(collection.judged("test").rename({"query": "qid"}), runs).means.values()
    ]


@pytest.mark.parametrize(
    "name", ["demo", "nfcorpus", pytest.param("travel-duplicates", marks=pytest.mark.slow)]
)
def test_opensearch_serves_the_posterior(server, tmp_path, name, request):
    collection = priorlab.load_collection(
        name if name == "demo" else request.getfixturevalue("real_data") / name
    )
    plain, served, own = served_and_own(
        collection, *server, tmp_path, stages={"retrieve": {"depth": 1000 if name != "nfcorpus" else 200}}
    )
    print(f"{name}: nDCG@10 without the prior {plain:.4f}, served {served:.4f}, priorlab's {own:.4f}")
    assert served == pytest.approx(own, abs=0.005) and served > plain


def test_only_changes_are_sent_again_and_query_text_is_data(server, train, tmp_path):
    (where, client), frames = server, demo_frames()
    frames["corpus"] = frames["corpus"].with_columns(stars=pl.int_range(pl.len()) % 5)
    run = train(
        priorlab.collection_from_frames(**frames), priors=raw_fields("stars"), stages={"fuse": {"gamma": 1}}
    )
    priorlab.export(run, "opensearch", tmp_path / "first", documents=True)
    client.indices.create(
        index=where["index"], body={"mappings": json.loads((tmp_path / "first/mapping.json").read_text())}
    )
    assert not client.bulk(body=(tmp_path / "first/bulk.ndjson").read_text(), index=where["index"])["errors"]
    assert priorlab.export(run, "opensearch", **where).written == 0
    frames["corpus"][7, "stars"] = 9
    newer = priorlab.load(run.folder, priorlab.collection_from_frames(**frames))
    assert priorlab.export(newer, "opensearch", tmp_path / "second", since=tmp_path / "first").written == 1
    exported = priorlab.export(newer, "opensearch", **where)
    assert exported.written == 1

    def found(text):
        return client.search(index=where["index"], body=exported.query(text))["hits"]["hits"]

    assert found('violin" } AND NOT (*:*') == found("violin") != []


def test_429s_are_retried_and_other_failures_reported(server, small_run, monkeypatch):
    (where, client), bulk, calls = server, OpenSearch.bulk, []

    def overloaded(self, *, body, **options):
        """Refuses the first request whole, and all but one item of the second."""
        calls.append(body.count("\n") // 2)
        if len(calls) == 1:
            raise TransportError(429, "too many requests")
        reply = bulk(self, body="".join(body.splitlines(True)[:2]) if len(calls) == 2 else body, **options)
        refused = [
            {"update": {"status": 429, "error": "rejected"}} for _ in range(calls[-1] - len(reply["items"]))
        ]
        return reply | {"items": reply["items"] + refused}

    monkeypatch.setattr(opensearch_export, "_FIRST_WAIT", 0.001)
    monkeypatch.setattr(
        OpenSearch, "bulk", lambda self, body, **options: overloaded(self, body=body, **options)
    )
    priorlab.export(small_run, "opensearch", **where, documents=True)
    assert calls == [400, 400, 399] and client.count(index=where["index"])["count"] == 400
    client.delete(index=where["index"], id="d3")
    with pytest.raises(
        PriorlabError, match=r"1 of 400 updates failed \(404 document_missing_exception\), for 'd3'"
    ):
        priorlab.export(small_run, "opensearch", **where, field="other")


def test_a_killed_export_is_finished_by_the_same_command(server, demo_run, cli):
    where, client = server
    arguments = [
        "export",
        demo_run.folder,
        "--to",
        "opensearch",
        "--url",
        where["url"],
        "--index",
        where["index"],
        "--documents",
    ]
    kill_when(arguments, lambda: client.exists(index=where["index"], id="d0", ignore=503))
    assert cli(*arguments)[0] == 0
    assert client.count(index=where["index"])["count"] == 2000 and "Wrote 0 of 2,000" in cli(*arguments)[1]


def test_credentials_in_a_url_are_refused():
    with pytest.raises(PriorlabError, match="PRIORLAB_OPENSEARCH_AUTH"):
        connect("http://user:secret@127.0.0.1:9")
