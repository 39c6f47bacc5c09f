import bm25s
import numpy as np
import pandas as pd
import pyterrier as pt
import pytest
from ir_measures import AP, nDCG

import priorlab


def test_an_experiment_gives_priorlabs_own_figures(train, small):
    texts, ids, index = small.corpus.texts(np.arange(400)), small.corpus.ids.to_numpy(), bm25s.BM25()
    index.index(bm25s.tokenize(texts, show_progress=False), show_progress=False)

    def search(topic):
        rows, scores = index.retrieve(
            bm25s.tokenize(topic["query"].iloc[0], show_progress=False), k=50, show_progress=False
        )
        found = {
            "qid": topic["qid"].iloc[0],
            "query": topic["query"].iloc[0],
            "docno": ids[rows[0]],
            "score": scores[0],
        }
        return pd.DataFrame(found).astype({"score": float})

    retriever = pt.apply.by_query(search)
    run = train(small, likelihood=priorlab.as_likelihood(retriever, small), stages={"retrieve": {"keep_later": True}})
    results, posterior = run.evaluate(), priorlab.as_transformer(run)
    topics = pd.DataFrame({"qid": results.queries.ids, "query": results.queries.texts})
    qrels = small.judged("test").to_pandas().set_axis(["qid", "docno", "label"], axis=1).astype({"label": int})
    reranker = pt.apply.doc_score(lambda row: -row["rank"] if row["query"] else 0)
    systems = [retriever, retriever >> posterior, retriever >> posterior >> reranker]
    table = pt.Experiment(systems, topics, qrels, [nDCG @ 10, AP], validate="ignore")
    for place, system in enumerate(["likelihood", "posterior", "posterior"]):
        assert table.loc[place, "nDCG@10"] == pytest.approx(results.means[system]["nDCG@10"], abs=1e-6)
        assert table.loc[place, "AP"] == pytest.approx(results.means[system]["AP"], abs=1e-6)
    assert not pt.java.started() and table["nDCG@10"].is_monotonic_increasing


def test_a_lone_prior_adds_gamma_times_its_score_of_the_text_column(small_run):
    texts = ["short", "a rather longer text about a violin " * 20]
    hits = pd.DataFrame({"qid": "q", "query": "violin", "docno": ["new1", "new2"], "score": 1.0, "text": texts})
    once, twice = (
        priorlab.as_transformer(small_run.priors["length"], gamma)(hits).sort_values("docno")["score"].to_numpy() - 1
        for gamma in (1, 2)
    )
    assert once[0] != once[1]
    np.testing.assert_allclose(twice, 2 * once, rtol=1e-5)


def test_a_run_reads_new_documents_from_the_text_column(train, small):
    run = train(small, priors=["length"], stages={"fuse": {"weights": {"length": 1.0}}})
    ids, texts = small.corpus.ids[:2].to_list(), small.corpus.texts(np.arange(2))
    hits = pd.DataFrame({"qid": "q", "query": "violin", "docno": ids, "score": 1.0, "text": texts})
    known, new = (priorlab.as_transformer(run)(own) for own in (hits, hits.assign(docno=["new1", "new2"])))
    assert known["score"].nunique() == 2 and known["text"].tolist() == new["text"].tolist()
    np.testing.assert_allclose(new["score"], known["score"], rtol=1e-5)
