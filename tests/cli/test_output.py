"""What the commands print by default."""

import priorlab
from priorlab.settings.config_files import shipped_configs


def test_the_demo_takes_30_lines_of_80_columns_and_answers_first(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = [cli("train", "--data", "demo", "--out", "runs/demo"), cli("evaluate", "runs/demo")]
    lines = [line for _, output, errors in printed for line in (errors + output).splitlines()]
    assert len(lines) <= 30 and max(map(len, lines)) <= 80  # though the fixture's terminal is far wider
    answer = printed[1][1]
    assert answer.startswith("BM25 + priors beats BM25 on 120 test queries.") and "Worse: searches for" in answer
    assert answer.startswith(str(priorlab.load("runs/demo").evaluate()))
    details = cli("evaluate", "runs/demo", "--details")[1]
    assert "By group" in details and "By group" not in answer and "posterior" not in details


def test_a_note_of_training_is_printed_once_and_kept(cli, small, tmp_path):
    small.judged("train").select("query", "doc").write_csv(tmp_path / "judged.csv")
    small.queries.table.select("id", "text").write_csv(tmp_path / "queries.csv")
    files = ["--qrels", tmp_path / "judged.csv", "--queries", tmp_path / "queries.csv"]
    assert "has no grades" in cli("train", "--data", "demo", *files, "--priors", "length", "--out", tmp_path / "run")[2]
    assert "has no grades" not in cli("evaluate", tmp_path / "run")[2]
    assert "has no grades" in (tmp_path / "run/eval/test/results.json").read_text()


def test_help_says_what_each_command_and_config_is_for(cli, capsys):
    def help_of(*command):
        try:
            cli(*command, "--help")
        except SystemExit:
            return capsys.readouterr().out

    assert "Measure them:\n  evaluate" in help_of() and max(map(len, help_of().splitlines())) <= 80
    listed = [line for name in ("train", "table") for line in help_of(name).partition("configs:\n")[2].splitlines()]
    assert {line.split()[0] for line in listed} == set(shipped_configs()) and max(map(len, listed)) <= 80
