import json

import numpy as np
import polars as pl
import pytest

import priorlab
from priorlab import PriorlabError
from priorlab.serve import Reranker

GUIDE = """---
title: Setting up
updated: 2024-03-05
version: 1.10
published: true
---
Read this first.

# Install

```sh
# not a heading
```

## On Linux

Use the package manager to fetch the violin tuner and all of its parts.
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "docs/old").mkdir(parents=True)
    (tmp_path / "docs/my guide.md").write_text(GUIDE)
    (tmp_path / "docs/old/my guide.md").write_text(GUIDE.replace("2024", "2021"))
    (tmp_path / "docs/notes.txt").write_text("The tuner needs a microphone. " * 60)
    return tmp_path / "docs"


def test_chunks_remember_their_file_heading_and_front_matter(folder):
    corpus = priorlab.load_collection(corpus=folder).corpus
    own = ["my guide.md#install", "my guide.md#on-linux", "my guide.md#~1"]
    assert corpus.ids.to_list() == [*own, "notes.txt#~1", "notes.txt#~2", *(f"old/{doc}" for doc in own)]
    assert corpus.field("heading")[1] == "Setting up > Install > On Linux"
    assert (corpus.field("file")[1], corpus.field("version")[1], corpus.dates[1]) == ("my guide.md", "1.10", 1709596800)
    assert "# not a heading" in corpus.texts(np.array([0]))[0]

    (folder / "a first.md").write_text("+++\ndate = 2020-01-01\n+++\n# Install\nOtherwise.")
    assert priorlab.load_collection(corpus=folder).corpus.ids.to_list() == ["a first.md#install", *corpus.ids]


def test_nothing_is_skipped_in_silence(folder, tmp_path, caplog):
    (folder / "logo.png").write_bytes(b"\x89PNG")
    (folder / "blank.md").touch()
    (folder / "old/again").symlink_to(folder)
    assert len(priorlab.load_collection(corpus=folder).corpus) == 8
    assert all(name in caplog.text for name in ("logo.png", "blank.md", "old/again"))
    (folder / "self.md").symlink_to("self.md")
    assert len(priorlab.load_collection(corpus=folder).corpus) == 8 and "self.md" in caplog.text
    (tmp_path / "nothing").mkdir()
    with pytest.raises(PriorlabError, match="nothing has no Markdown"):
        priorlab.load_collection(corpus=tmp_path / "nothing")


def test_with_weights_by_hand_every_command_works_and_says_that_nothing_was_measured(folder, cli, tmp_path):
    run = tmp_path / "run"
    assert "set each λ by hand" in cli("train", "--corpus", folder, "--out", run)[2]
    commands = [
        ["train", "--config", "redundancy", "--stages.fuse.weights.freshness", 0.3, "--corpus", folder, "--out", run],
        ["search", run, "violin tuner", "--json"],
        ["export", run, "--to", "bundle", "--data", folder, "--out", tmp_path / "bundle"],
        ["audit", run],
    ]
    done = [cli(*command) for command in commands]
    assert all(status == 0 and "no gain" in output + errors for status, output, errors in done)
    hits = [json.loads(line)["doc"] for line in done[1][1].splitlines()]
    assert hits[0] == "my guide.md#on-linux" and hits.index("old/my guide.md#on-linux") > 1
    assert "Clusters of near-copies" in done[3][1]
    terms = Reranker.load(tmp_path / "bundle").explain({"my guide.md#install": 1, "old/my guide.md#install": 1})
    assert terms[0].terms["freshness"] > terms[1].terms["freshness"] and terms[1].terms["redundancy"] < 0


def test_an_id_with_a_space_comes_back_from_a_trec_file(folder, train, cli, tmp_path):
    (tmp_path / "questions.txt").write_text("violin tuner, and its parts?\n\nread this\nread this\n")
    judged = pl.DataFrame(
        {"query": ["violin tuner, and its parts?", "read this"], "doc": ["my guide.md#on-linux", "my guide.md#~1"]}
    )
    judged.with_columns(grade=1, split=pl.Series(["test", "dev"])).write_csv(tmp_path / "judged.csv")
    run = train(corpus=folder, queries=tmp_path / "questions.txt", qrels=tmp_path / "judged.csv", config="redundancy")
    results, written = run.evaluate(), run.folder / "eval/test"
    assert len(run.collection.queries) == 2 and results.means["posterior"]["RR"] == 1
    for qrels in (written / "judgments.qrels", results.qrels.rename({"query": "qid"})):
        assert priorlab.compare(qrels, {"it": written / "posterior.run"}).means["it"] == results.means["posterior"]
    assert run.rerank(written / "likelihood.run")["doc"][0] == "my guide.md#on-linux"
