"""One config gives an experiment's table, whose cells are what single runs give."""

import shutil
import subprocess

import polars as pl
import pytest

import priorlab
from priorlab.cli.main import main
from tests.support import planted

STUDY = """
likelihoods: {sharp: HERE/sharp.csv, noisy: HERE/noisy.csv}
systems:
  sum: {priors: {good: {type: field, column: good}}}
  gate: {priors: {good: {type: field, column: good}}, stages: {fuse: {composer: tests.fit.own_parts:Gate}}}
gammas: [0.5, 2, learned]
prune_by: sum
rerankers: {again: {type: run_file, path: HERE/top.csv}}
metrics: nDCG@10
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    frames, lines = planted({"good": 2.0}, queries=200, depth=10, documents=300)
    lines.write_csv(folder / "sharp.csv")
    lines.with_columns(pl.col("score").round(0)).write_csv(folder / "noisy.csv")
    lines.filter(pl.col("score") > -1).write_csv(folder / "top.csv")
    (folder / "study.yaml").write_text(STUDY.replace("HERE", str(folder)))
    collection = priorlab.collection_from_frames(**frames)
    words = [
        "table",
        "--config",
        str(folder / "study.yaml"),
        "--data",
        str(collection.folder),
        "--out",
        str(folder / "out"),
    ]
    assert main(words) == 0
    return folder, collection, words


def test_a_cell_is_a_single_run_and_a_prior_is_trained_once(study, train):
    folder, collection, _ = study
    table = pl.read_csv(folder / "out/tables/table-1.csv", infer_schema=False)
    rows = {row["pipeline"]: row for row in table.filter(likelihood="noisy").to_dicts()}
    run = train(collection, likelihood=folder / "noisy.csv", priors={"good": {"type": "field", "column": "good"}})
    means = run.evaluate().means
    assert rows["alone"]["test first stage"] == f"{means['likelihood']['nDCG@10']:.4f}"
    assert rows["sum, learned λ"]["test first stage"] == f"{means['posterior']['nDCG@10']:.4f}†"
    assert rows["sum, learned λ"]["test λ"] == f"{run.weights['good']:.2f}"
    assert len(rows) == 8 and len(list((folder / "out/priors").glob("*/run.json"))) == 2
    cell = pl.read_csv(folder / "out/tables/cells.csv").filter(likelihood="noisy", pipeline="sum, learned λ")["folder"][
        0
    ]
    per_query = pl.read_csv(folder / "out" / cell / "per_query.csv").filter(system="first stage")
    assert per_query["nDCG@10"].mean() == pytest.approx(means["posterior"]["nDCG@10"])


def test_a_second_command_trains_only_the_new_seed(study, cli):
    folder, _, words = study
    fewer = ["--likelihoods.noisy", "false", "--systems.gate", "false", "--gammas", "learned", "--prune_by", "null"]
    status, output, errors = cli(
        *words[:-1], shutil.copytree(folder / "out", folder / "copy"), *fewer, "--seeds", "[0]", "--overwrite"
    )
    assert status == 0 and "alone, on" not in errors
    status, output, errors = cli(*words[:-1], folder / "copy", *fewer, "--seeds", "[0, 1]", "--overwrite")
    assert status == 0 and "seed 0" not in errors and "seed 1" in errors and "± 0.0000" in output


def test_the_latex_has_groups_bold_and_caveats_and_the_figure_no_type_3_font(study):
    latex = (study[0] / "out/tables/table-1.tex").read_text()
    assert r"\multicolumn{3}{c}{test}" in latex and latex.count(r"\midrule") == 2 and r"\textbf" in latex
    assert "has no score for" in latex
    assert b"/Type3" not in (study[0] / "out/tables/gamma-1.pdf").read_bytes()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="it needs pdflatex, with booktabs")
def test_the_latex_compiles(study, tmp_path):
    table = (study[0] / "out/tables/table-1.tex").read_text()
    paper = r"\documentclass{article}\usepackage{booktabs}\begin{document}" + table + r"\end{document}"
    (tmp_path / "paper.tex").write_text(paper)
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, check=True, capture_output=True)
