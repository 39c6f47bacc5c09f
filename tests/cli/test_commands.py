import json
import subprocess
import sys

import pytest

import priorlab
from priorlab.core.errors import require
from tests.support import ROOT, demo_frames, write_folder


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--data", "absent"], "absent: no such folder"),
        (["--likelihood", "absent.run"], "absent.run: no such file"),
        (["--likelihood", "bm52"], "none of: bm25"),
        (["--config", "absent.yaml"], "no such file"),
        (["--train-split", "absent"], "no split 'absent'"),
        (["--traning.epochs", "1"], "did you mean 'training'"),
        (["--training.epochs", "many"], "training.epochs"),
        (["--evaluation.metrics", "nDCG@-1"], "not a metric"),
        (["--priors", "trusty"], "did you mean 'trust'"),
        (["--priors.field.column", "absent"], "no field 'absent'"),
        (["--priors.field.column", "source"], "kind: category"),
        (["--stages.fuse.weights.absent", "1"], "no prior 'absent'"),
        (["--stages.retrieve.as_of", "soon"], "not a time"),
        (["--likelihood", "cross_encoder"], "cannot search"),
        (["--overwrit"], "not an option"),
    ],
)
def test_a_mistake_exits_2_and_leaves_nothing(cli, tmp_path, arguments, message):
    status, _, errors = cli(
        "train", *([] if "--data" in arguments else ["--data", "demo"]), "--out", tmp_path / "run", *arguments
    )
    assert status == 2 and message in errors
    assert not list(tmp_path.glob("run*"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\ntraining:\n  epoch: 3\n", "line 3: training.epoch: unknown key; did you mean 'epochs'?"),
        ("priors:\n  trust:\n    half_life: 3\n", "line 3: priors.trust.half_life: unknown key"),
        ("stages:\n  rerank:\n    likelihood: {type: bm25, k: 1}\n", "line 3: stages.rerank.likelihood.k: unknown key"),
        ("seed: 1\nseed: 2\n", "line 2: 'seed' is set twice"),
        ("seed: 1\n  x: [\n", "line 2: not valid YAML"),
        ("a: &a [*a]\n", "passes the limit"),
    ],
)
def test_a_mistake_in_a_config_names_its_line(cli, tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    status, _, errors = cli("train", "--data", "demo", "--config", tmp_path / "mine.yaml", "--out", tmp_path / "run")
    assert status == 2 and "mine.yaml" in errors and message in errors


def test_nothing_is_overwritten_unasked(cli, small, tmp_path):
    arguments = ["train", "--data", small.folder, "--priors", "length", "--training.epochs=1", "--out"]
    assert [cli(*arguments, tmp_path / "run", *extra)[0] for extra in ([], [], ["--overwrite"])] == [0, 2, 0]
    (tmp_path / "thesis").mkdir()
    (tmp_path / "thesis/draft.tex").touch()
    assert cli(*arguments, tmp_path / "thesis", "--overwrite")[0] == 2 and (tmp_path / "thesis/draft.tex").exists()
    assert cli("evaluate", tmp_path / "run", "--split", "absent")[0] == 2


def test_a_csv_export_with_its_own_names_from_inspect_to_search(cli, small_run, tmp_path):
    frames = demo_frames()
    frames["corpus"] = frames["corpus"].rename({"id": "Artikel", "text": "Long Description"})
    folder = write_folder(tmp_path / "export", frames)
    files = [word for name in frames for word in (f"--{name}", folder / f"{name}.csv")]
    assert "--columns.corpus.id" in cli("inspect", *files)[2]
    files += ["--columns.corpus.id", "Artikel", "--columns.corpus.text", "Long Description"]
    shown = " ".join(cli("inspect", *files)[1].split())
    assert "documents 400 400 2020-01" in shown and "test 41 123" in shown and "trust yes" in shown
    assert cli("train", *files, "--training.epochs", 3, "--out", tmp_path / "run")[0] == 0
    lines = cli("search", tmp_path / "run", "violin repair", "--json", "--explain")[1].splitlines()
    assert list(map(json.loads, lines)) == small_run.search("violin repair", explain=True, text=True).to_dicts()
    assert "[bold]" in cli("search", tmp_path / "run", "-k", 2, "[bold]violin")[1]


def test_help_and_compare_import_no_torch(tmp_path):
    (tmp_path / "qrels").write_text("q 0 a 1\n")
    (tmp_path / "run").write_text("q Q0 a 1 1.0 t\n")
    for arguments in (["--help"], ["compare", "--qrels", tmp_path / "qrels", tmp_path / "run"]):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "priorlab", *arguments], capture_output=True, text=True
        )
        assert done.returncode == 0 and " priorlab.cli" in done.stderr and " torch\n" not in done.stderr


@pytest.mark.parametrize("script", ["train", "evaluate"])
def test_the_top_level_scripts(script):
    shown = subprocess.run([sys.executable, ROOT / f"{script}.py", "--help"], capture_output=True, text=True).stdout
    assert shown.startswith(f"usage: priorlab {script}")


def test_a_missing_extra_names_its_install_command():
    with pytest.raises(priorlab.PriorlabError, match=r"pip install '\.\[ray\]'"):
        require("not_installed", "ray")
