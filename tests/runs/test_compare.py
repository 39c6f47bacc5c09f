import json
from functools import partial

import numpy as np
import pytest
from scipy import stats

import priorlab
from tests.fit.test_tracking import read_runs
from tests.support import demo_frames

BY_STEPS = {"epochs": 3, "batch_size": 16}  # so that the seed matters


@pytest.fixture(scope="module")
def runs(small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("seeds")
    return {
        prior: [
            priorlab.train(data=small, priors=[prior], seed=seed, out=folder / f"{prior}-{seed}", training=BY_STEPS)
            for seed in range(3)
        ]
        for prior in ("freshness", "trust")
    }


def per_query(seeds, system="posterior"):
    return np.array([run.evaluate().comparison.values[system]["nDCG@10"] for run in seeds])


def test_seeds_of_a_config_are_one_system_in_the_terminal_latex_and_wandb(runs, cli, tmp_path, monkeypatch):
    home = runs["trust"][0].folder.parent
    monkeypatch.chdir(home)
    folders = [run.folder.name for seeds in zip(*runs.values(), strict=True) for run in seeds]
    outputs = ["--json", "--latex", tmp_path / "table.tex", "--wandb.project", "tests"]
    found = json.loads(cli("compare", *folders, "--metrics", "nDCG@10", "--correction", "none", *outputs)[1])
    assert list(found) == ["likelihood", "freshness", "trust"]
    trust, alone = per_query(runs["trust"]), per_query(runs["trust"], "likelihood")[0]
    assert found["trust"]["by_seed"]["nDCG@10"] == pytest.approx(trust.mean(1))
    assert found["trust"]["differences"]["nDCG@10"]["p"] == pytest.approx(stats.ttest_rel(trust.mean(0), alone).pvalue)
    mean, deviation = trust.mean(), trust.mean(1).std(ddof=1)
    assert deviation > 0
    assert rf"trust & \textbf{{{mean:.4f} $\pm$ {deviation:.4f}$^\dagger$}}" in (tmp_path / "table.tex").read_text()
    assert read_runs(home)[0]["tables"]["comparison"]["data"][2][1:5] == pytest.approx(["trust", mean, 3, deviation])
    assert f"trust {mean:.4f} 3 {deviation:.4f}" in " ".join(cli("compare", *folders)[1].split())


def test_named_systems_another_baseline_and_a_run_file(runs):
    runs["trust"][0].evaluate()
    systems = {"A": runs["freshness"], "B": runs["trust"], "file": runs["trust"][0].folder / "eval/test/posterior.run"}
    comparison = priorlab.compare(runs=systems, metrics=["nDCG@10"], baseline="A")
    trust, freshness = per_query(runs["trust"]), per_query(runs["freshness"])
    assert comparison.differences["B"]["nDCG@10"].mean == pytest.approx(trust.mean() - freshness.mean())
    assert comparison.means["file"]["nDCG@10"] == pytest.approx(trust[0].mean())


def test_runs_of_other_queries_are_refused_and_other_options_make_another_system(runs, train, small):
    frames = demo_frames()
    other = train(priorlab.collection_from_frames(**frames | {"qrels": frames["qrels"][:-3]}), priors=["trust"])
    with pytest.raises(priorlab.PriorlabError, match="other test queries"):
        priorlab.compare(runs=[runs["trust"][0], other])
    clipped = train(small, priors=["trust"], seed=7, trainer={"gradient_clip_val": 0.01})
    focused = [
        train(small, priors=["trust"], seed=n, loss=partial(priorlab.losses.listwise, focus=n / 10)) for n in (1, 2)
    ]
    assert len(priorlab.compare([*runs["trust"], clipped, *focused], metrics="AP").values) == 5
