import json
import shutil
from dataclasses import replace

import ir_measures
import numpy as np
import polars as pl
import pytest
import torch

import priorlab
from priorlab import PriorlabError
from priorlab.data.trec.files import read_run_file
from tests.support import demo_frames, planted, ranking_of, raw_fields


def test_the_demo_gains_and_its_files_agree_with_ir_measures(demo_run, demo):
    results, folder = demo_run.evaluate(), demo_run.folder / "eval/test"
    assert results.means["posterior"]["nDCG@10"] > results.means["likelihood"]["nDCG@10"] + 0.25
    qrels = [ir_measures.Qrel(q, d, int(g)) for q, d, g in demo.judged("test").rows()]
    stored = json.loads((folder / "results.json").read_text())
    for system in ("likelihood", "posterior"):
        oracle = (ir_measures.nDCG @ 10).calc_aggregate(qrels, ir_measures.read_trec_run(str(folder / f"{system}.run")))
        assert stored[system]["nDCG@10"] == pytest.approx(oracle, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "likelihood", "floor"),
    [
        ("travel-duplicates", "bm25", 0.325),
        ("nfcorpus", "bm25", 0.331),
        pytest.param("microblog", "runs/ql.run.gz", 0.71, marks=pytest.mark.promise),
        pytest.param("cacm", "bm25", 0.4997, marks=pytest.mark.promise),
    ],
)
def test_the_main_job_on_real_collections(real_data, tmp_path, name, likelihood, floor):
    run = priorlab.train(data=real_data / name, likelihood=likelihood, out=tmp_path / "run")
    assert run.evaluate().means["posterior"]["nDCG@10"] >= floor


def test_a_moved_run_gives_the_same_scores_without_its_inputs_or_the_cache(train, tmp_path, monkeypatch):
    frames, lines = planted({"good": 1.0}, queries=200)
    lines.write_csv(tmp_path / "run.csv")
    run = train(
        priorlab.collection_from_frames(**frames), likelihood=tmp_path / "run.csv", priors={"field": {"column": "good"}}
    )
    before = run.evaluate().rankings["posterior"].scores
    (tmp_path / "run.csv").unlink()
    shutil.move(run.folder, tmp_path / "moved")
    monkeypatch.setenv("PRIORLAB_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr(torch, "load", None)
    assert np.array_equal(priorlab.load(tmp_path / "moved").evaluate().rankings["posterior"].scores, before)
    assert {path.suffix for path in (tmp_path / "moved").rglob("*.*")} <= {
        *(".json", ".jsonl", ".yaml", ".log", ".arrow", ".bin", ".safetensors", ".run", ".qrels", ".csv")
    }


def test_the_written_config_repeats_the_run(small_run, tmp_path):
    assert priorlab.train(config=small_run.folder / "config.yaml", out=tmp_path / "again").weights == small_run.weights


def test_rerank_gives_evaluates_posterior(small_run, tmp_path, cli):
    small_run.evaluate()
    folder = small_run.folder / "eval/test"
    arguments = ["rerank", small_run.folder, "--run", folder / "likelihood.run", "--out", tmp_path / "new.run.gz"]
    assert cli(*arguments)[0] == 0
    assert read_run_file(tmp_path / "new.run.gz").rows() == read_run_file(folder / "posterior.run").rows()
    assert cli(*arguments)[0] == 2


def test_rerank_takes_new_queries_and_unknown_documents_and_notices_another_scale(small_run, caplog):
    lines = [
        {"qid": f"new{q}", "doc": doc, "score": 1e4 * n} for q in range(12) for n, doc in enumerate(["d1", "d2", "007"])
    ]
    ranked = small_run.rerank(lines, [{"id": f"new{q}", "time": "2024-01-01"} for q in range(12)], accept_changes=True)
    assert ranked["doc"].head(3).to_list() == ["007", "d2", "d1"]
    assert "1 candidates are not in the corpus" in caplog.text and "times as much" in caplog.text
    assert len(small_run.search("violin")) == 10


def test_terms_sum_to_the_score_and_zero_weights_give_the_likelihood(small_run):
    hits = small_run.search(["violin repair", "the", "chess"], explain=True, text=True)
    np.testing.assert_allclose(
        hits.select(pl.exclude("query", "doc", "rank", "score", "text")).sum_horizontal(), hits["score"]
    )
    assert hits["query"].unique().to_list() == [0, 2] and "trust" in hits.columns
    plain = small_run.adjusted(dict.fromkeys(small_run.weights, 0))
    assert ranking_of(plain) == ranking_of(small_run, system="likelihood")


@pytest.mark.parametrize("as_of", [None, "2021-06-01"])
def test_whole_corpus_search_equals_fusing_every_match(train, small_run, as_of):
    shallow = train(from_run=small_run.folder, stages={"retrieve": {"depth": 12}})
    weights = shallow.model.posterior.fusions["fuse"].composer.gammas
    composer = small_run.model.posterior.fusions["fuse"].composer
    deep = small_run.adjusted({name: g / composer.gamma_per_weight(name) for name, g in weights.items()}, as_of=as_of)
    lifted, expected = ranking_of(shallow.adjusted(whole_corpus=True, as_of=as_of)), ranking_of(deep)
    assert lifted == {query: docs[:12] for query, docs in expected.items()} != ranking_of(shallow.adjusted(as_of=as_of))


def test_a_query_that_is_a_document_is_excluded_before_the_cut(train):
    corpus = [{"id": f"d{n}", "text": f"topic{n // 3} word{n}"} for n in range(60)]
    qrels = [{"qid": f"d{n}", "doc": f"d{n + 1}", "grade": 1} for n in range(0, 60, 3)]
    collection = priorlab.collection_from_frames(corpus, corpus[::3], qrels)
    run = train(collection, priors=[], folds=2, stages={"retrieve": {"depth": 2, "exclude_self": True}})
    assert sorted(ranking_of(run)["d0"]) == ["d1", "d2"]
    assert "exclude_self: true" in (run.folder / "config.yaml").read_text()


def test_a_judged_document_outside_the_corpus_stays_in_the_ideal_list(train, small_run, caplog):
    frames = demo_frames()
    ghosts = frames["qrels"].unique("qid").with_columns(doc=pl.lit("ghost"))
    run = train(priorlab.collection_from_frames(**frames | {"qrels": pl.concat([frames["qrels"], ghosts])}))
    assert "1 judged documents are not in the corpus" in caplog.text
    assert run.evaluate().means["likelihood"]["R@100"] == pytest.approx(
        small_run.evaluate().means["likelihood"]["R@100"] * 3 / 4
    )


def test_a_run_file_needs_no_corpus_and_its_later_candidates_are_counted(train, small, caplog):
    frames, lines = planted({"good": 2.0}, documents=60)
    assert train(priorlab.collection_from_frames(qrels=frames["qrels"]), likelihood=lines).weights["offset"] > 1
    newest = small.corpus.ids[int(small.corpus.dates.argmax())]
    train(small, likelihood=pl.DataFrame({"qid": ["q0", "q1"], "doc": newest, "score": 1.0}), priors=[])
    assert "2 candidates are dated after their query" in caplog.text


def test_two_ids_that_a_trec_file_spells_alike_are_refused_before_training(train):
    frames, lines = planted({"good": 1.0}, queries=20)
    frames["corpus"] = frames["corpus"].with_columns(pl.col("id").replace({"d5": "d 5", "d6": "d%205"}))
    with pytest.raises(PriorlabError, match="'d%205'"):
        train(priorlab.collection_from_frames(**frames), likelihood=lines, priors=raw_fields("good"))


def test_a_newer_format_is_refused(small_run, tmp_path):
    manifest = shutil.copytree(small_run.folder, tmp_path / "run") / "run.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 99}))
    with pytest.raises(PriorlabError, match="upgrade priorlab"):
        priorlab.load(tmp_path / "run")


@pytest.fixture(scope="module")
def personal():
    """Two tastes. A user asks for anything, and wants an unseen film of their taste."""
    random = np.random.default_rng(0)
    corpus = [{"id": f"{taste}{n}", "text": "film"} for taste in "ab" for n in range(30)]
    events, queries, qrels = [], [], []
    for user in range(90):
        films = [f"{'ab'[user % 2]}{n}" for n in random.permutation(30)]
        events += [{"user": f"u{user}", "doc": film} for film in films[:10]]
        queries.append({"id": f"q{user}", "text": "film", "user": f"u{user}"})
        qrels += [
            {"qid": f"q{user}", "doc": f, "grade": 1, "split": ("train", "dev", "test")[user % 3]} for f in films[10:]
        ]
    return priorlab.collection_from_frames(corpus, queries, qrels, interactions=events)


def test_the_recipe_personalises_recommends_and_falls_back(train, personal, tmp_path):
    run = train(personal, config="personal")
    assert "gain by user" in str(run.evaluate())
    seen = set(personal.evidence.interaction_table.filter(user="u1")["doc"])
    for query in ("film", None):
        found = set(run.search(query, user="u1")["doc"])
        assert {doc[0] for doc in found} == {"b"} and not found & seen
    assert run.search(user="stranger").equals(run.search())
    with pytest.raises(PriorlabError, match="depends on the user"):
        priorlab.export(run, "parquet", tmp_path / "prior.parquet")


def test_a_newer_corpus_alone_keeps_the_runs_links(small_run):
    newer = priorlab.load(small_run.folder, priorlab.collection_from_frames(demo_frames()["corpus"]))
    assert newer.search("violin repair").equals(small_run.search("violin repair"))


def test_a_run_file_with_other_document_ids_is_refused(train, small):
    with pytest.raises(PriorlabError, match="no id in common"):
        train(small, likelihood=pl.DataFrame({"qid": ["q0"], "doc": "doc-1", "score": 1.0}))


def test_a_failed_run_is_not_resumed_once_its_scores_file_has_changed(small, tmp_path):
    settings = {"data": small, "priors": {"stored": {"path": tmp_path / "scores.csv"}}, "out": tmp_path / "run"}
    (tmp_path / "scores.csv").write_text("id,score\nd1,1\n")
    with pytest.raises(PriorlabError, match="cannot be met"):
        priorlab.train(**settings, stages={"exposure": {"group": {"younger_than_days": 1}, "share": 1}})
    (tmp_path / "scores.csv").write_text("id,score\nd1,2\n")
    assert priorlab.train(**settings, overwrite=True).priors["stored"].values.tolist() == [2]


def test_a_newer_corpus_alone_keeps_the_runs_query_times(small_run, tmp_path, cli):
    small_run.evaluate()
    folder, corpus, out = small_run.folder / "eval/test", tmp_path / "corpus.csv", tmp_path / "new.run"
    demo_frames()["corpus"].write_csv(corpus)
    assert cli("rerank", small_run.folder, "--run", folder / "likelihood.run", "--corpus", corpus, "--out", out)[0] == 0
    assert read_run_file(out).rows() == read_run_file(folder / "posterior.run").rows()


def test_a_gain_that_the_saved_model_would_not_serve_is_flagged(train, tmp_path, caplog):
    frames, lines = planted({"good": 2.0}, queries=200)
    collection = priorlab.collection_from_frames(frames["corpus"], qrels=frames["qrels"].drop("split"))
    run = train(collection, likelihood=lines, priors=raw_fields("good"), folds=2)
    assert "saved model" not in run.evaluate().verdict
    idle = replace(run, model=run.adjusted({"good": 0}).model)
    assert "every λ of the saved model is 0" in idle.evaluate().verdict
    mean = np.mean([model.weights["good"] for model, _ in run.assignments("test")])
    assert f"--weight good={mean:.3g}" in caplog.text
    for serve in (
        lambda run: run.rerank(lines),
        lambda run: priorlab.export(run, "parquet", tmp_path / "p", overwrite=True),
    ):
        for served, is_flagged in ((idle.adjusted({"good": mean}), False), (idle, True)):
            caplog.clear()
            serve(served)
            assert ("change no ranking" in caplog.text) == is_flagged
