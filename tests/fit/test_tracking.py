import json
import struct

import pytest
import yaml
from wandb.proto.wandb_internal_pb2 import Record

import priorlab
from priorlab.runs.tracking import read_curves
from tests.support import ROOT


def records(run_folder):
    """An offline run is a LevelDB log of protocol buffers."""
    data, place, pending = next(run_folder.glob("*.wandb")).read_bytes(), 7, b""
    while place < len(data):
        if (left := -place % 32768 or 32768) < 7:
            place += left
            continue
        _, size, kind = struct.unpack_from("<IHB", data, place)
        pending, place = pending + data[place + 7 : place + 7 + size], place + 7 + size
        if kind in (1, 4):
            yield Record.FromString(pending)
            pending = b""


def read_runs(home):
    runs = []
    for folder in sorted((home / "wandb").glob("offline-run-*")):
        logged = list(records(folder))
        start = next(record.run for record in logged if record.HasField("run"))
        history = {i.key or ".".join(i.nested_key): json.loads(i.value_json) for r in logged for i in r.history.item}
        runs.append(
            {
                "id": start.run_id,
                "job": start.job_type,
                "group": start.run_group,
                "config": {item.key: json.loads(item.value_json) for item in start.config.update},
                "history": history,
                "tables": {
                    path.name.split("_")[0]: json.loads(path.read_text()) for path in folder.rglob("*.table.json")
                },
                "artifacts": [record.artifact for record in logged if record.HasField("artifact")],
                "exits": [record.exit.exit_code for record in logged if record.HasField("exit")],
            }
        )
    return runs


def test_an_offline_run_holds_the_config_weights_tables_and_priors(train, small, tmp_path):
    run = train(small, priors=["trust", "freshness"], wandb={"project": "tests", "upload_data": True})
    findings = priorlab.ablate(run, prior="trust", gamma=True)
    gain = run.evaluate().comparison.differences["posterior"]["nDCG@10"]
    logged = read_runs(tmp_path)
    trained, ablated, evaluated = (
        next(own for own in logged if name in {**own["tables"], **own["history"]})
        for name in ("lambda/fuse/trust", "curve-trust-by-gamma", "test/gain/nDCG@10")
    )
    assert len({own["id"] for own in logged}) == 1
    assert [evaluated["history"][f"test/{name}/nDCG@10"] for name in ("gain", "gain_low", "p")] == [
        gain.mean,
        gain.low,
        gain.p,
    ]
    assert trained["history"]["gamma/fuse/trust"] == run.model.posterior.fusions["fuse"].composer.gammas["trust"]
    assert trained["config"]["training"]["epochs"] == 3
    assert trained["history"]["lambda/fuse/trust"] == run.weights["trust"]
    assert trained["history"]["trust+freshness/epoch"] == len(read_curves(run.folder))
    assert trained["tables"]["results"]["data"][1][2] == trained["history"]["dev/nDCG@10"]
    assert "trust/weights.safetensors" in [
        f.path for a in trained["artifacts"] if a.name == "priors" for f in a.manifest.contents
    ]
    assert ablated["tables"]["curve-trust-by-gamma"]["data"] == [
        list(row.values()) for row in findings.tables["curve-trust-by-gamma"].rows
    ]


def test_seeds_share_a_group_and_steps_have_their_curves(train, small, tmp_path):
    for seed, priors in ((0, ["trust"]), (1, ["trust"]), (0, ["length"])):
        train(small, priors=priors, seed=seed, wandb={"project": "tests"}, training={"batch_size": 4})
    logged = read_runs(tmp_path)
    assert len({own["id"] for own in logged}) == 3 and len({own["group"] for own in logged}) == 2
    curves = {"train/step_loss", "train/gradient_norm", "train/queries_per_second", "val/likelihood/nDCG@10"}
    assert curves | {"val/loss"} <= logged[0]["history"].keys()


def test_the_sweeps_metric_is_logged_and_is_not_the_one_that_fitted_the_weights(train, small, tmp_path):
    train(small, priors=["trust", "freshness"], wandb={"project": "tests"})
    history = read_runs(tmp_path)[0]["history"]
    metric = yaml.safe_load((ROOT / "sweeps/training.yaml").read_text())["metric"]["name"]
    assert 0 < history[metric] != history["dev/nDCG@10"]


def test_two_experiments_are_two_finished_runs_even_when_one_fails(train, small, tmp_path):
    with pytest.raises(priorlab.PriorlabError, match="cannot be met"):
        train(small, wandb={"project": "tests"}, stages={"exposure": {"group": {"younger_than_days": 1}, "share": 1}})
    train(small, priors=["length"], wandb={"project": "tests"})
    assert sorted(logged["exits"] for logged in read_runs(tmp_path)) == [[0], [1]]


def test_without_a_login_it_goes_offline_and_without_a_project_nothing_starts(
    train, small, tmp_path, monkeypatch, caplog
):
    import wandb

    run = train(small, priors=["length"])
    assert not (tmp_path / "wandb").exists() and "'loss'" in (run.folder / "train.log").read_text()
    wandb.teardown()
    monkeypatch.delenv("WANDB_MODE")
    monkeypatch.delenv("WANDB_API_KEY", raising=False)
    monkeypatch.setenv("NETRC", str(tmp_path / "none"))
    monkeypatch.setenv("WANDB_BASE_URL", "http://127.0.0.1:9")
    train(small, priors=["length"], wandb={"project": "tests"})
    wandb.teardown()
    assert "not logged in" in caplog.text and len(read_runs(tmp_path)) == 1


def test_the_sweep_files_command_runs_and_logs_its_metric(small, tmp_path, cli, monkeypatch):
    sweep = yaml.safe_load((ROOT / "sweeps/training.yaml").read_text())
    monkeypatch.chdir(tmp_path)
    words = sweep["command"][sweep["command"].index("train") : sweep["command"].index("${args}")]
    drawn = [f"--{name}={space.get('values', [space.get('max')])[-1]}" for name, space in sweep["parameters"].items()]
    words[words.index("demo")] = small.folder
    assert cli(*words, *drawn, "--training.epochs=1")[0] == 0
    assert sweep["metric"]["name"] in read_runs(tmp_path / "runs")[0]["history"]


@pytest.mark.parametrize("project", [None, "tests"])
def test_a_run_that_the_caller_has_open_is_joined_and_left_open(train, small, tmp_path, project):
    import wandb

    with wandb.init(project="mine", dir=tmp_path, config={"seed": 7}) as own:
        run = train(small, priors=["trust"], wandb={"project": project})
        own.log({"afterwards": 1})
    (logged,) = read_runs(tmp_path)
    assert logged["history"]["lambda/fuse/trust"] == run.weights["trust"] and "val/nDCG@10" in logged["history"]
    assert logged["history"]["afterwards"] == 1 and logged["exits"] == [0]
    assert bool(logged["tables"]) == bool(logged["artifacts"]) == bool(project)


def test_a_run_under_a_relative_path_is_whole_after_a_change_of_directory(small, tmp_path, monkeypatch):
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        priorlab.train(data=small, priors=["length"], out="run", wandb={"project": "tests"}, training={"epochs": 1})
        assert [run["exits"] for run in read_runs(tmp_path / name)] == [[0]]
