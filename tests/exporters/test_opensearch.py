import json
import os
import uuid

import polars as pl
import pytest
from opensearchpy import OpenSearch, TransportError

import priorlab
from benchmarks.opensearch import measure
from priorlab import PriorlabError
from priorlab.exporters import rank_feature
from priorlab.likelihoods.opensearch_client import connect
from tests.support import demo_frames, kill_when, raw_fields


@pytest.fixture
def server():
    """The settings for a new index, and a client."""
    if not (url := os.environ.get("PRIORLAB_OPENSEARCH_URL")):
        pytest.skip("set PRIORLAB_OPENSEARCH_URL=$(scripts/opensearch.sh start)")
    client, index = connect(url), f"test-{uuid.uuid4().hex}"
    yield {"url": url, "index": index}, client
    client.indices.delete(index=index, ignore=404)


@pytest.mark.parametrize("name", ["demo", "nfcorpus", pytest.param("travel-duplicates", marks=pytest.mark.slow)])
def test_opensearch_serves_the_posterior(server, tmp_path, name, request):
    source = name if name == "demo" else request.getfixturevalue("real_data") / name
    figures = measure(priorlab.load_collection(source), **server[0], folder=tmp_path, depth=200)
    assert figures["served"] == pytest.approx(figures["priorlab's"], abs=0.005)
    assert figures["served"] > figures["BM25"]


def test_only_changes_are_sent_again_and_query_text_is_data(server, train, tmp_path):
    (where, client), frames = server, demo_frames()
    frames["corpus"] = frames["corpus"].with_columns(stars=pl.int_range(pl.len()) % 5)
    run = train(priorlab.collection_from_frames(**frames), priors=raw_fields("stars"), stages={"fuse": {"gamma": 1}})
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
        refused = [{"update": {"status": 429, "error": "rejected"}} for _ in range(calls[-1] - len(reply["items"]))]
        return reply | {"items": reply["items"] + refused}

    monkeypatch.setattr(rank_feature, "_FIRST_WAIT", 0.001)
    monkeypatch.setattr(OpenSearch, "bulk", lambda self, body, **options: overloaded(self, body=body, **options))
    priorlab.export(small_run, "opensearch", **where, documents=True)
    assert calls == [400, 400, 399] and client.count(index=where["index"])["count"] == 400
    client.delete(index=where["index"], id="d3")
    with pytest.raises(PriorlabError, match=r"1 of 400 updates failed \(404 document_missing_exception\), for 'd3'"):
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


def test_a_users_own_index_keeps_its_text_and_gains_missing_documents(server, small_run, caplog):
    where, client = server
    for doc in ("d1", "theirs"):
        client.index(index=where["index"], id=doc, body={"text": "their words"}, refresh=True)
    priorlab.export(small_run, "opensearch", **where, documents=True)
    kept, added = (client.get(index=where["index"], id=doc)["_source"] for doc in ("d1", "d2"))
    assert kept.keys() == {"text", "prior"} and kept["text"] == "their words"
    assert added["text"] == small_run.collection.corpus.texts(small_run.collection.corpus.ids.eq("d2").arg_true())[0]
    assert "1 documents of" in caplog.text and "has no field" not in caplog.text
    assert priorlab.export(small_run, "opensearch", **where, documents=True).written == 0
    priorlab.export(small_run, "opensearch", **where, text_field="body")
    assert "has no field 'body'" in caplog.text


def test_an_index_that_priorlab_made_follows_the_corpus(server, small_run):
    (where, client), frames = server, demo_frames()
    priorlab.export(small_run, "opensearch", **where, documents=True)
    corpus = frames["corpus"].with_columns(text=pl.when(id="d1").then(pl.col("text") + " rewritten").otherwise("text"))
    newer = priorlab.load(small_run.folder, priorlab.collection_from_frames(corpus))
    assert priorlab.export(newer, "opensearch", **where, documents=True).written == 1
    assert client.get(index=where["index"], id="d1")["_source"]["text"].endswith("rewritten")
