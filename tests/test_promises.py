"""Released names keep working, and released files keep opening. Add to these lists; never take from them."""

import inspect
import json
import shutil

import numpy as np
import pytest

import priorlab
from priorlab.core.registry import BUILT_IN
from tests.support import ROOT

RELEASED = ROOT / "tests/fixtures/v1"
FUNCTIONS = {
    "train": "out config from_run overwrite settings",
    "load": "folder data",
    "compare": "qrels runs metrics test correction settings",
    "ablate": "run split metric prior gamma span points grid stage margin budget",
    "audit": "run split by against",
    "write_report": "run split plots",
    "score": "prior data out as_of scale workers ray_address overwrite",
    "export": "run to out as_of overwrite url index field text_field documents since",
    "as_transformer": "run",
    "as_likelihood": "transformer data",
    "load_collection": "data settings",
    "collection_from_frames": "corpus queries qrels links interactions settings",
    "load_prior": "folder",
    "check_prior": "prior data",
}
OTHERS = ["Run", "Prior", "Context", "Likelihood", "ScoreStore", "RankingMetric", "PriorlabError", "prp"]
TYPES = """bm25 cross_encoder dense judged listwise opensearch run_file splade affinity embedding field freshness group
    length offset qualt5 stored student trust budget calibrate cutoff diversify exposure fuse prune rerank retrieve
    truncate"""


def test_the_public_names():
    assert sorted(priorlab.__all__) == sorted([*FUNCTIONS, *OTHERS])
    assert all(getattr(priorlab, name) for name in OTHERS)
    assert sorted(BUILT_IN) == sorted(TYPES.split())
    for name, arguments in FUNCTIONS.items():
        assert list(inspect.signature(getattr(priorlab, name)).parameters) == arguments.split()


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
