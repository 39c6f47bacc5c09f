"""priorlab deletes only files that it wrote."""

import shutil
from pathlib import Path

import pytest

import priorlab
from priorlab import PriorlabError
from priorlab.priors.length import Length
from priorlab.storage.atomic import atomic_folder
from tests.support import ROOT, demo_frames, write_folder

BRIEF = ["--priors", "length", "--training.epochs", 1]


def put(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text('{"version": 1, "mine": true}')
    return names


def are_whole(folder, names):
    return [name for name in names if (folder / name).is_file() and "mine" in (folder / name).read_text()] == [*names]


@pytest.mark.parametrize("manifest", ["run.json", "store.json", "export.json", "pt_meta.json"])
def test_another_tools_folder_is_never_replaced(manifest, small, small_run, tmp_path, cli):
    names = put(tmp_path / "out", manifest, "thesis.tex")
    command = {
        "run.json": ["train", "--data", small.folder, *BRIEF],
        "store.json": ["score", small_run.folder],
        "export.json": ["export", small_run.folder, "--to", "opensearch"],
        "pt_meta.json": ["export", small_run.folder, "--to", "pyterrier"],
    }[manifest]
    assert cli(*command, "--out", tmp_path / "out", "--overwrite")[0] == 2
    assert are_whole(tmp_path / "out", names)


@pytest.mark.parametrize("released", [False, True])
def test_overwriting_a_run_keeps_the_users_files_and_nothing_stale(released, small_run, tmp_path, cli):
    out = shutil.copytree(ROOT / "tests/fixtures/v1/run" if released else small_run.folder, tmp_path / "run")
    impersonal = ["--weight", "affinity=0", "--skip-stages"] if released else []
    assert cli("evaluate", out)[0] == cli("export", out, "--to", "parquet", *impersonal)[0] == 0
    notes = put(out, "NOTES.md", "eval/test/why.txt", "priors/trust/idea.txt", "checkpoints/mine.ckpt")
    assert cli("evaluate", out)[0] == 0
    shutil.copytree(ROOT / "tests/fixtures/v1/store", out / "my-store")
    data = write_folder(out / "data", demo_frames())
    (out / "link").symlink_to(data)
    assert cli("train", "--data", data, *BRIEF, "--out", out, "--overwrite", "--old-exports", "delete")[0] == 0
    assert are_whole(out, notes) and (out / "link/corpus.csv").is_file() and priorlab.ScoreStore.open(out / "my-store")
    assert not [*out.glob("eval/test/*.json"), *out.glob("export"), *out.glob("priors/trust/*.json")]
    assert list(priorlab.load(out).priors) == ["length"]


def test_an_input_that_priorlab_wrote_under_out_stays(small_run, tmp_path, cli):
    out = shutil.copytree(small_run.folder, tmp_path / "run")
    for split in ("dev", "test"):
        priorlab.load(out).evaluate(split)
    given = out / "eval/dev/likelihood.run"
    assert cli("train", "--from", out, "--likelihood", given, "--out", out, "--overwrite")[0] == 0
    assert given.is_file() and not (out / "eval/test").exists()
    assert cli("evaluate", out, "--split", "dev")[0] == 0


def test_a_users_file_in_the_way_is_not_replaced(small_run, tmp_path, cli):
    out = shutil.copytree(small_run.folder, tmp_path / "run", ignore=shutil.ignore_patterns("eval"))
    names = put(out, "eval/test/posterior.run", "report.html")
    assert "in the way" in cli("evaluate", out)[2] and "in the way" in cli("report", out)[2]
    assert are_whole(out, names)


def test_saving_a_prior_replaces_only_a_prior(tmp_path):
    names = put(tmp_path / "mine", "thesis.tex")
    with pytest.raises(PriorlabError, match="holds something else"):
        Length().save(tmp_path / "mine")
    Length().save(tmp_path / "prior")
    put(tmp_path / "prior", *names)
    Length(3).save(tmp_path / "prior")
    assert are_whole(tmp_path / "mine", names) and are_whole(tmp_path / "prior", names)
    assert priorlab.load_prior(tmp_path / "prior").spec()["segments"] == 3


def test_a_users_own_unfinished_folder_stays(small, tmp_path, cli):
    names = put(tmp_path / "out.unfinished", "checkpoints/epoch1.ckpt", "parts/wheel.txt")
    status, _, errors = cli("train", "--data", small.folder, *BRIEF, "--out", tmp_path / "out", "--overwrite")
    assert status == 2 and "in the way" in errors
    priorlab.score(ROOT / "tests/fixtures/v1/run/priors/student", small, out=tmp_path / "out")
    assert are_whole(tmp_path / "out.unfinished", names)


def test_a_kill_between_the_two_renames_leaves_the_old_run(small_run, tmp_path, monkeypatch):
    out, rename = shutil.copytree(small_run.folder, tmp_path / "run"), Path.rename

    def die_at_the_second(source, target):
        if Path(target) == out:
            raise KeyboardInterrupt
        return rename(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", die_at_the_second)
        with atomic_folder(out):
            pass
    assert not out.exists() and priorlab.load(out).weights == small_run.weights
