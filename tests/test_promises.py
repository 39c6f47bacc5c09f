"""What was stored with any release opens, whole."""

import json
import shutil

import numpy as np
import pytest

import priorlab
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
    assert run.evaluate().means["posterior"] == pytest.approx(expected["means"], abs=1e-3)

    priorlab.export(run, "bundle", tmp_path / "bundle")
    for bundle in (folder / "bundle", tmp_path / "bundle"):
        ranked = Reranker.load(bundle).rerank(expected["hits"], **expected["request"])
        assert list(dict(ranked)) == list(expected["ranked"])
        assert dict(ranked) == pytest.approx(expected["ranked"], abs=1e-4)


def test_a_saved_neural_student_still_gives_its_scores():
    expected = json.loads((ROOT / "tests/fixtures/v2/neural_student.json").read_text(encoding="utf-8"))
    student = priorlab.load_prior(ROOT / "tests/fixtures/v2/neural_student")
    np.testing.assert_allclose(student.score_texts(list(expected)), list(expected.values()), atol=1e-4)
