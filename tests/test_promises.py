"""What was stored with any release opens, whole."""

import json
import shutil

import numpy as np
import pytest

import priorlab
from priorlab.analysis.cells import Cell
from priorlab.fit.trainer import quiet_trainer
from priorlab.serve import Reranker
from tests.support import ROOT

RELEASED = ROOT / "tests/fixtures/v1"


def test_a_released_run_opens_whole(tmp_path):
    run = priorlab.load(shutil.copytree(RELEASED / "run", tmp_path / "run"))
    expected = json.loads((RELEASED / "expected.json").read_text())
    hits = run.search(**expected["search"], explain=True)
    assert hits["doc"].to_list() == expected["hits"].pop("doc")
    for column, values in expected["hits"].items():
        np.testing.assert_allclose(hits[column], values, rtol=1e-3, atol=1e-4, err_msg=column)
    assert run.evaluate().means["posterior"] == pytest.approx(expected["means"], abs=1e-3)
    assert priorlab.train(from_run=run.folder, out=tmp_path / "again").priors.keys() == run.priors.keys()


def test_a_released_store_opens_and_its_prior_still_gives_its_scores(tmp_path):
    store = priorlab.ScoreStore.open(RELEASED / "store")
    again = priorlab.score(RELEASED / "run/priors/student", RELEASED / "run/collection", out=tmp_path / "store")
    assert len(store.ids) == 80 and store.ids.equals(again.ids) and np.array_equal(store.text_keys, again.text_keys)
    np.testing.assert_allclose(store.scores, again.scores, atol=1e-5)
    assert store.model["fingerprint"] == again.model["fingerprint"]


def test_a_run_and_a_bundle_of_version_2_open_whole(tmp_path):
    folder = ROOT / "tests/fixtures/v2"
    run = priorlab.load(shutil.copytree(folder / "run", tmp_path / "run"))
    expected = json.loads((folder / "expected.json").read_text())
    assert run.weights == expected["weights"] and all(run.weights.values())
    assert run.model.posterior.fusions["fuse"].composer.curve.name == "log"
    assert run.collection.corpus.date_precision.max() == 86_400 and len(run.priors["intent"].trained_on.ids)
    assert run.evaluate().means["posterior"] == pytest.approx(expected["means"], rel=0.05)  # by today's estimator

    priorlab.export(run, "bundle", tmp_path / "bundle")
    for bundle in (folder / "bundle", tmp_path / "bundle"):
        ranked = Reranker.load(bundle).rerank(expected["hits"], **expected["request"])
        assert list(dict(ranked)) == list(expected["ranked"])
        assert dict(ranked) == pytest.approx(expected["ranked"], abs=1e-4)
        # A new export scores an unknown id as a new document, where the stored bundle has the mean.
        expected["hits"].pop("new", None), expected["ranked"].pop("new", None)


def test_a_saved_neural_student_still_gives_its_scores():
    expected = json.loads((ROOT / "tests/fixtures/v2/neural_student.json").read_text(encoding="utf-8"))
    student = priorlab.load_prior(ROOT / "tests/fixtures/v2/neural_student")
    np.testing.assert_allclose(student.score_texts(list(expected)), list(expected.values()), atol=1e-4)


@pytest.mark.parametrize("name", ["v1/folds", "v1/teacher", "v2/folds", "v2/teacher", "v2/unlabelled"])
def test_each_kind_of_released_run_opens_whole(name, tmp_path):
    folder = ROOT / "tests/fixtures" / name
    expected = json.loads((folder.parent / "kinds.json").read_text(encoding="utf-8"))[folder.name]
    run = priorlab.load(shutil.copytree(folder, tmp_path / "run"))
    hits = run.search("violin repair", k=5, time="2023-03-01")
    assert run.weights == expected["weights"]
    assert dict(hits.select("doc", "score").iter_rows()) == pytest.approx(expected["hits"], abs=1e-4)
    if "means" in expected:
        means = run.evaluate().means["posterior"]
        assert {name: means[name] for name in expected["means"]} == pytest.approx(expected["means"], abs=1e-6)
    assert priorlab.write_report(run).is_file()
    assert priorlab.train(from_run=run, out=tmp_path / "again").priors.keys() == run.priors.keys()


def test_released_checkpoints_give_their_figures():
    folder = ROOT / "tests/fixtures/v2"
    expected = json.loads((folder / "kinds.json").read_text(encoding="utf-8"))["checkpoints"]
    data = priorlab.CandidateDataModule(folder / "all")
    for name, kind in (("priors", priorlab.PriorModule), ("weights", priorlab.WeightModule)):
        module = kind.load_from_checkpoint(folder / f"{name}.ckpt", weights_only=True)
        with quiet_trainer(accelerator="cpu") as trainer:
            assert trainer.test(module, data, verbose=False) == [pytest.approx(expected[name])]
    assert module.weights == expected["λ"]


def test_a_released_store_of_offsets_opens_but_needs_vouching_for(train):
    folder = ROOT / "tests/fixtures/v2"
    assert len(priorlab.ScoreStore.open(folder / "offsets").scores) == 80
    with pytest.raises(priorlab.PriorlabError, match="does not record which queries trained them"):
        train(folder / "all", priors={"stored": {"path": folder / "offsets"}})
    assert train(folder / "all", priors={"stored": {"path": folder / "offsets", "trained_elsewhere": True}}).priors


VERSION_3 = ROOT / "tests/fixtures/v3"


def scores_in(run_file):
    lines = [line.split() for line in run_file.read_text().splitlines()]
    return {(query, doc): float(score) for query, _, doc, _, score, _ in lines}


@pytest.mark.parametrize("name", ["judged", "clicked"])
def test_a_run_of_version_3_opens_whole(name, tmp_path):
    expected = json.loads((VERSION_3 / "expected.json").read_text(encoding="utf-8"))[name]
    run = priorlab.load(shutil.copytree(VERSION_3 / name, tmp_path / "run"))
    assert run.weights == expected["weights"] and any(run.weights.values())
    assert run.saved_decision("test").verdict == expected["verdict"]
    shutil.rmtree(run.folder / "eval")
    means = run.evaluate().means["posterior"]
    then, now = (scores_in(folder / "eval/test/posterior.run") for folder in (VERSION_3 / name, run.folder))
    assert {pair: now[pair] for pair in then} == pytest.approx(then, abs=1e-4)
    if name == "judged":  # clicks are estimated from the ranking, by today's estimator
        assert means == pytest.approx(expected["means"], abs=1e-4)
    assert priorlab.train(from_run=run, out=tmp_path / "again").priors.keys() == run.priors.keys()


def test_a_bundle_and_a_store_of_version_2_give_their_scores():
    expected = json.loads((VERSION_3 / "expected.json").read_text(encoding="utf-8"))
    ranked = Reranker.load(VERSION_3 / "bundle").rerank(expected["hits"], **expected["request"])
    assert list(dict(ranked)) == list(expected["ranked"]) and dict(ranked) == pytest.approx(expected["ranked"])
    store = priorlab.ScoreStore.open(VERSION_3 / "store")
    assert dict(zip(store.ids, store.scores.tolist(), strict=True)) == expected["stored"]


def test_checkpoints_of_version_3_give_their_figures():
    expected = json.loads((VERSION_3 / "expected.json").read_text(encoding="utf-8"))
    data = priorlab.CandidateDataModule(ROOT / "tests/fixtures/v2/all")
    for name, kind in (("priors", priorlab.PriorModule), ("weights", priorlab.WeightModule)):
        module = kind.load_from_checkpoint(VERSION_3 / f"{name}.ckpt", weights_only=True)
        with quiet_trainer(accelerator="cpu") as trainer:
            assert trainer.test(module, data, verbose=False) == [pytest.approx(expected[name])]


def test_a_run_of_version_4_its_checkpoint_its_bundle_and_a_cell_open_whole(tmp_path):
    folder = ROOT / "tests/fixtures/v4"
    expected = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
    run = priorlab.load(shutil.copytree(folder / "judged", tmp_path / "run"))
    assert run.weights == expected["weights"]
    assert run.evaluate().means["posterior"] == pytest.approx(expected["means"], abs=1e-4)

    module = priorlab.WeightModule.load_from_checkpoint(folder / "weights.ckpt", weights_only=True)
    with quiet_trainer(accelerator="cpu") as trainer:
        tested = trainer.test(module, priorlab.CandidateDataModule(ROOT / "tests/fixtures/v2/all"), verbose=False)
    assert tested == [pytest.approx(expected["checkpoint"])]

    ranked = Reranker.load(folder / "bundle").rerank(expected["hits"], **expected["request"])
    assert list(dict(ranked)) == list(expected["ranked"]) and dict(ranked) == pytest.approx(expected["ranked"])

    cell = Cell.read(folder / "cell")
    assert cell.weights == expected["cell"] and all(map(scores_in, cell.run_files.values()))
