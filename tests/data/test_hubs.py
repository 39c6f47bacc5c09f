"""Real ir_datasets types and real `datasets` folders, with a few records in each."""

from types import SimpleNamespace
from typing import NamedTuple

import ir_datasets
import numpy as np
import polars as pl
import pytest
from ir_datasets.datasets.cord19 import Cord19Doc
from ir_datasets.formats import GenericQuery, TrecQrel

import priorlab
from priorlab.data.ingest.hubs import subset_ids
from priorlab.likelihoods import Judged


class Plain(NamedTuple):
    doc_id: str
    headline: str
    story: str


def loaded(monkeypatch, name, documents, queries):
    def subset(own):
        asked = GenericQuery("1", queries[own.partition("/")[2]])
        parts = {"docs": documents, "queries": [asked], "qrels": [TrecQrel("1", documents[0].doc_id, 1, "0")]}
        has = {f"has_{part}": lambda: True for part in parts}
        return SimpleNamespace(**has, **{f"{part}_iter": items.__iter__ for part, items in parts.items()})

    monkeypatch.setattr(ir_datasets, "load", subset)
    return priorlab.load_collection("irds:" + ",".join(f"{split}={name}/{split}" for split in queries))


def test_a_title_stands_once_and_a_repeated_id_is_dropped(monkeypatch):
    paper = Cord19Doc("a", "Masks", "doi", "2020-03-01", "They work.")
    corpus = loaded(monkeypatch, "papers", [paper, paper._replace(abstract="Again.")], {"test": "masks"}).corpus
    assert corpus.texts(np.arange(len(corpus))) == ["Masks They work."]


def test_a_type_without_default_text_and_query_ids_that_collide(monkeypatch):
    collection = loaded(monkeypatch, "news", [Plain("a", "Rain", "It fell.")], {"train": "weather", "test": "floods"})
    assert collection.corpus.texts(np.array([0])) == ["Rain It fell."]
    texts = dict(zip(collection.queries.ids, collection.queries.texts, strict=True))
    assert {split: texts[collection.judged(split)["query"][0]] for split in collection.splits} == {
        "train": "weather",
        "test": "floods",
    }


def test_ms_marcos_dev_is_the_one_that_papers_report():
    assert subset_ids("msmarco-passage", ir_datasets.registry)["dev"] == "msmarco-passage/dev/small"


def test_mteb_with_a_corpus_for_each_split_and_a_config_named_query(tmp_path):
    card = ["---", "configs:"]
    for config in ("corpus", "query", "qrels"):
        card += [f"- config_name: {config}", "  data_files:"]
        for split in ("dev", "test"):
            row = {"query-id": "1", "corpus-id": "1", "score": 1} if config == "qrels" else {"_id": "1", "text": split}
            pl.DataFrame([row]).write_parquet(tmp_path / f"{config}-{split}.parquet")
            card += [f"  - split: {split}", f"    path: {config}-{split}.parquet"]
    (tmp_path / "README.md").write_text("\n".join([*card, "---"]))
    collection = priorlab.load_collection(f"hf:{tmp_path}")
    for split in ("dev", "test"):
        judged = collection.judged(split)
        assert collection.corpus.texts(collection.corpus.rows_of(judged["doc"])) == [split]
        assert collection.queries.with_ids(judged["query"]).texts == [split]


@pytest.mark.parametrize(("grades", "pool"), [([1], 3), ([1, 0], 2)])
def test_positives_alone_get_mined_negatives(grades, pool):
    corpus = [{"id": f"d{n}", "text": "red sofa"} for n in range(3)]
    qrels = [{"query": "red sofa", "doc": f"d{n}", "grade": grade} for n, grade in enumerate(grades)]
    collection, likelihood = priorlab.collection_from_frames(corpus, qrels=qrels), Judged()
    likelihood.bind(collection)
    assert likelihood.retrieve(collection.queries, 10).valid.sum() == pool
