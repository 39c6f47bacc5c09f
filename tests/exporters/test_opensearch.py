import json
import os
import subprocess
import uuid

import numpy as np
import polars as pl
import pytest
from opensearchpy import OpenSearch, TransportError
from opensearchpy.helpers import bulk

import priorlab
from benchmarks.opensearch import measure
from priorlab import PriorlabError
from priorlab.exporters import live_index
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


@pytest.mark.parametrize("name", ["demo", "nfcorpus", "travel-duplicates"])
@pytest.mark.promise
def test_opensearch_serves_the_posterior(server, tmp_path, name, request):
    source = name if name == "demo" else request.getfixturevalue("real_data") / name
    figures = measure(
        priorlab.load_collection(source),
        **server[0],
        folder=tmp_path,
        depth=100,
        every=8 if name == "travel-duplicates" else 2,
    )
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
    (where, client), real_bulk, calls = server, OpenSearch.bulk, []

    def overloaded(self, *, body, **options):
        """Refuses the first request whole, and all but one item of the second."""
        calls.append(body.count("\n") // 2)
        if len(calls) == 1:
            raise TransportError(429, "too many requests")
        reply = real_bulk(self, body="".join(body.splitlines(True)[:2]) if len(calls) == 2 else body, **options)
        refused = [{"update": {"status": 429, "error": "rejected"}} for _ in range(calls[-1] - len(reply["items"]))]
        return reply | {"items": reply["items"] + refused}

    monkeypatch.setattr(live_index, "_FIRST_WAIT", 0.001)
    monkeypatch.setattr(OpenSearch, "bulk", lambda self, body, **options: overloaded(self, body=body, **options))
    priorlab.export(small_run, "opensearch", **where, documents=True)
    assert calls == [400, 400, 399] and client.count(index=where["index"])["count"] == 400
    client.delete(index=where["index"], id="d3")
    with pytest.raises(PriorlabError, match=r"1 of 400 updates failed \(404 document_missing_exception\), for 'd3'"):
        priorlab.export(small_run, "opensearch", **where, field="other")


def test_a_429_on_a_search_does_not_end_an_export(server, small_run, monkeypatch):
    (where, client), real_search, refusals = server, OpenSearch.search, [TransportError(429, "too many requests")]

    def overloaded(self, **options):
        if refusals:
            raise refusals.pop()
        return real_search(self, **options)

    monkeypatch.setattr(OpenSearch, "search", overloaded)
    priorlab.export(small_run, "opensearch", **where, documents=True)
    assert not refusals and client.count(index=where["index"])["count"] == 400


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
    with pytest.raises(PriorlabError, match="has no field 'body'"):
        priorlab.export(small_run, "opensearch", **where, text_field="body")


def test_an_index_that_priorlab_made_follows_the_corpus(server, small_run):
    (where, client), frames = server, demo_frames()
    priorlab.export(small_run, "opensearch", **where, documents=True)
    corpus = frames["corpus"].with_columns(text=pl.when(id="d1").then(pl.col("text") + " rewritten").otherwise("text"))
    newer = priorlab.load(small_run.folder, priorlab.collection_from_frames(corpus))
    assert priorlab.export(newer, "opensearch", **where, documents=True).written == 1
    assert client.get(index=where["index"], id="d1")["_source"]["text"].endswith("rewritten")


def test_the_users_template_is_trained_on_and_served_and_a_new_product_is_neutral(server, small, train, tmp_path):
    (where, client), corpus = server, small.corpus
    texts = corpus.texts(np.arange(len(corpus)))
    products = (
        {"_id": doc, "name": text[:30], "about": text, "sold": True}
        for doc, text in zip(corpus.ids, texts, strict=True)
    )
    bulk(client, products, index=where["index"], refresh=True)
    match = {"multi_match": {"query": "{{query}}", "fields": ["name^2", "about"]}}
    body = {
        "size": 5,
        "query": {
            "function_score": {"query": {"bool": {"must": match, "filter": {"term": {"sold": True}}}}, "weight": 3}
        },
    }
    (tmp_path / "query.json").write_text(json.dumps(body))
    likelihood = {"type": "opensearch", **where, "template": str(tmp_path / "query.json")}
    untimed = priorlab.collection_from_frames(**demo_frames() | {"queries": small.queries.table.select("id", "text")})
    run = train(untimed, likelihood=likelihood, priors=["length"], stages={"fuse": {"weights": {"length": 1}}})
    (tmp_path / "query.json").unlink()
    exported = priorlab.export(run.folder, "opensearch", **where)

    def scores(body):
        hits = client.search(index=where["index"], body=body | {"size": 1000})["hits"]["hits"]
        return {hit["_id"]: hit["_score"] for hit in hits}

    own, served = run.search("violin", 20), scores(exported.query("violin"))
    gaps = [served[doc] - score for doc, score in own.select("doc", "score").iter_rows()]
    assert np.ptp(gaps) < 0.01 * np.ptp(exported.feature.prior)
    assert scores(exported.query('violin"}}, {{query}} \\')).keys() == served.keys()

    client.index(index=where["index"], id="new", body={"name": "violin", "sold": True}, refresh=True)
    plain = scores({"query": exported.query("violin")["query"]["bool"]["must"][0]})
    added = scores(exported.query("violin"))["new"] - plain["new"]
    assert added == pytest.approx(exported.feature.values().mean(), rel=0.01)


def test_a_pruned_document_is_hidden_and_a_new_one_is_not(server, small, train):
    where, client = server
    prune = {"prune": {"prior": "length", "share": 0.5}, "retrieve": {}, "fuse": {}}
    run = train(
        small,
        priors=["length"],
        stages={"retrieve": False, "fuse": False, **{f"my_{n}": {"type": n, **s} for n, s in prune.items()}},
    )
    exported = priorlab.export(run, "opensearch", **where, documents=True)
    client.index(index=where["index"], id="new", body={"text": "violin"}, refresh=True)
    found = {
        hit["_id"]
        for hit in client.search(index=where["index"], body=exported.query("violin") | {"size": 500})["hits"]["hits"]
    }
    assert (
        "new" in found
        and found.isdisjoint(small.corpus.ids.filter(np.isinf(exported.feature.prior)))
        and exported.feature.prunes
    )


@pytest.mark.parametrize(
    "template",
    [{"match_all": {}}, {"match": {"t": "a {{query}}"}}, {"query": {"match": {"t": "{{query}}"}}, "sort": ["price"]}],
)
def test_a_template_that_would_mislead_is_refused(template):
    with pytest.raises(PriorlabError, match="template"):
        priorlab.likelihoods.OpenSearch("http://127.0.0.1:9", "none", template=template)


def test_an_index_that_leaves_a_field_out_of_its_source_loses_nothing(server, small_run):
    where, client = server
    client.indices.create(index=where["index"], body={"mappings": {"_source": {"excludes": ["hidden"]}}})
    client.index(index=where["index"], id="d1", body={"text": "words", "hidden": "kept"}, refresh=True)
    with pytest.raises(PriorlabError, match="would erase"):
        priorlab.export(small_run, "opensearch", **where, documents=True)
    client.indices.refresh(index=where["index"])
    assert client.count(index=where["index"], body={"query": {"match": {"hidden": "kept"}}})["count"] == 1


def test_an_alias_over_two_routed_indexes(server, small_run):
    (where, client), ids = server, small_run.collection.corpus.ids
    names = [f"{where['index']}-{number}" for number in range(2)]
    try:
        for number, name in enumerate(names):
            mappings = {"_routing": {"required": True}, "_meta": {"theirs": number}}
            body = {"settings": {"number_of_shards": 2}, "mappings": mappings, "aliases": {where["index"]: {}}}
            client.indices.create(index=name, body=body)
            bulk(client, ({"_id": doc, "_routing": doc[-1], "text": "x"} for doc in ids[number::2]), index=name)
        assert priorlab.export(small_run, "opensearch", **where).written == 400
        assert client.count(index=where["index"], body={"query": {"exists": {"field": "prior"}}})["count"] == 400
        assert priorlab.export(small_run, "opensearch", **where).written == 0
        assert client.indices.get_mapping(index=names[1])[names[1]]["mappings"]["_meta"]["theirs"] == 1
    finally:
        client.indices.delete(index=",".join(names), ignore=404)


def test_a_bulk_file_erases_nothing_and_keeps_the_users_text(server, small_run, tmp_path):
    where, client = server
    index = where["index"]
    priorlab.export(small_run, "opensearch", tmp_path, documents=True)
    mapping, updates = json.loads((tmp_path / "mapping.json").read_text()), (tmp_path / "bulk.ndjson").read_text()
    for source in ({"excludes": ["secret"]}, {}):
        client.indices.delete(index=index, ignore=404)
        properties = {"text": {"type": "text", "analyzer": "english"}}
        client.indices.create(index=index, body={"mappings": {"_source": source, "properties": properties}})
        client.index(index=index, id="d1", body={"text": "my own", "secret": "kept"}, refresh=True)
        refused = "error" in client.indices.put_mapping(index=index, body=mapping, ignore=400)
        failed = client.bulk(body=updates, index=index, refresh=True)["errors"]
        (hit,) = client.search(index=index, body={"query": {"match": {"secret": "kept"}}})["hits"]["hits"]
        assert refused == failed == bool(source) and hit["_source"]["text"] == "my own"
        assert ("prior" in hit["_source"]) != refused


@pytest.mark.parametrize("source", [{"excludes": ["secret"]}, {}])
def test_the_script_sends_nothing_to_a_lenient_index_that_would_lose_a_field(server, small_run, tmp_path, source):
    where, client = server
    index = where["index"]
    mappings = {"dynamic": False, "_source": source, "properties": {"secret": {"type": "text"}}}
    client.indices.create(index=index, body={"mappings": mappings})
    client.index(index=index, id="d1", body={"secret": "kept"}, refresh=True)
    priorlab.export(small_run, "opensearch", tmp_path, documents=True)
    sent = subprocess.run(["sh", tmp_path / "send.sh", f"{where['url']}/{index}"], capture_output=True)
    client.indices.refresh(index=index)
    (hit,) = client.search(index=index, body={"query": {"match": {"secret": "kept"}}})["hits"]["hits"]
    assert (sent.returncode == 0) == ("prior" in hit["_source"]) == (not source)
