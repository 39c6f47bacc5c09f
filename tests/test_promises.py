"""Released names keep working, and released files keep opening. Add to these lists; never take from them."""

import inspect
import json
import re
import shutil

import numpy as np
import pytest

import priorlab
from priorlab.core.registry import BUILT_IN
from priorlab.serve import Reranker
from tests.support import ROOT

RELEASED = ROOT / "tests/fixtures/v1"
FUNCTIONS = {
    "train": "out config from_run overwrite loss callbacks logger trainer trust_code settings",
    "load": "folder data trust_code",
    "compare": "qrels runs metrics test correction split baseline queries settings",
    "ablate": "run split metric prior gamma span points grid stage margin budget",
    "audit": "run split by against",
    "write_report": "run split plots",
    "score": "prior data out as_of scale workers ray_address overwrite",
    "export": "run to out as_of overwrite url index field text_field documents since",
    "refresh": "run out margin accept_changes overwrite trust_code settings",
    "as_transformer": "run",
    "as_likelihood": "transformer data",
    "load_collection": "data settings",
    "collection_from_frames": "corpus queries qrels links interactions clicks settings",
    "load_prior": "folder trust_code",
    "check_prior": "prior data",
    "CandidateDataModule": """data likelihood labels depth curve exclude_self exclude_seen unjudged batch_size sample
        pool queries_per_epoch fold seed settings""",
    "PriorModule": "priors loss focus residual learning_rate decay metric",
    "WeightModule": "priors fixed signed carry metric",
}
OTHERS = """Run Prior Context Likelihood ScoreStore RankingMetric PriorlabError prp Composer Candidates Stage Labels
    Targets Exporter Export losses priors likelihoods labels exporters"""
MEMBERS = {
    "Run": "load priors weights adjusted against evaluate rerank search measure shares",
    "Context": "single runs repeated",
    "Prior": """bind prepare features forward penalty missing describe scores save
        is_trainable is_loaded assume memorise audit_tables extremes_between""",
}
TYPES = {
    "likelihood": "bm25 cross_encoder dense hybrid judged listwise opensearch run_file splade",
    "prior": """affinity embedding field freshness group intent length neural_student offset qualt5 redundancy
        retrievability stored student trust""",
    "labels": "clicks judgments teacher",
    "stage": "budget calibrate cutoff diversify exposure fuse prune rerank retrieve truncate",
    "exporter": "bundle csv opensearch parquet postgres pyterrier",
}
DATA, SERVING = "data corpus queries qrels links interactions clicks", "data corpus weight as-of"
FLAGS = {
    "inspect": f"config {DATA} likelihood",
    "train": f"config {DATA} likelihood priors train-split dev-split test-split from out overwrite",
    "evaluate": "split baseline metrics test correction unit",
    "compare": "qrels queries metrics test correction json per-query split baseline latex overwrite",
    "rerank": f"{SERVING} run queries out overwrite",
    "search": f"{SERVING} k user time whole-corpus explain json",
    "ablate": "split plots metric prior gamma span points grid stage margin budget",
    "audit": "split plots by against",
    "report": "split plots",
    "score": f"prior {DATA} out overwrite as-of scale workers ray-address",
    "export": f"{SERVING} to out overwrite url index field text-field documents since",
    "refresh": f"{DATA} likelihood margin accept-changes out overwrite",
    "cache": "clear",
    "table": f"config {DATA} training-data out overwrite",
}


def test_the_public_names():
    assert sorted(priorlab.__all__) == sorted([*FUNCTIONS, *OTHERS.split()])
    assert {seam: sorted(names) for seam, names in BUILT_IN.items()} == {s: sorted(n.split()) for s, n in TYPES.items()}
    for name, arguments in FUNCTIONS.items():
        assert list(inspect.signature(getattr(priorlab, name)).parameters) == arguments.split()
    for name, members in MEMBERS.items():
        assert set(members.split()) <= set(dir(getattr(priorlab, name)))


@pytest.mark.parametrize("command", FLAGS)
def test_the_commands_flags(command, cli, capsys):
    with pytest.raises(SystemExit):
        cli(command, "--help")
    assert set(FLAGS[command].split()) <= set(re.findall(r"--([\w-]+)", capsys.readouterr().out))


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
