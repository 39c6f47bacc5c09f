"""The manual's examples run, in order within each page, and its links lead somewhere."""

import os
import re
import shlex
import subprocess
import sys
import uuid
from contextlib import nullcontext
from pathlib import Path

import polars as pl
import pytest

import priorlab
import priorlab.serve
from benchmarks.postgres import new_schema
from priorlab.analysis.study import Study
from priorlab.data.trec.files import write_frames
from priorlab.likelihoods.opensearch_client import connect
from priorlab.posterior.pipeline import Pipeline
from priorlab.priors.base import open_prior
from priorlab.settings.config import Config
from priorlab.settings.config_files import read_layer
from priorlab.settings.resolve import resolve
from priorlab.settings.sections import Training
from scripts import reference
from tests.printed import unprinted
from tests.support import ROOT, demo_frames

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
SLOW_PAGES = ("evaluation", "rankers-and-priors")
BLOCK = re.compile(r"^```(\w+) ?(.*)\n((?s:.*?))^```", re.MULTILINE)


@pytest.fixture
def engine():
    """What the pages' words for a server and an index stand for here."""
    url, index = os.environ.get("PRIORLAB_OPENSEARCH_URL"), f"docs-{uuid.uuid4().hex}"
    database = os.environ.get("PRIORLAB_POSTGRES_URL")
    with new_schema(database) if database else nullcontext((None, None)) as (_, own):
        yield {"$URL": url, "http://localhost:9200": url, "$INDEX": index, "products": index, "$DATABASE": own}
    if url:
        connect(url).indices.delete(index=index, ignore=404)


@pytest.fixture
def run_line(engine, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])

    def run(line):
        program, *words = shlex.split(line, comments=True)
        assert Path(program).name == "priorlab", line
        status, output, errors = cli(*(engine.get(word, word) for word in words))
        assert status == 0, f"{line}\n{errors}"
        return errors + output

    return run


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[pytest.mark.promise] if page.stem in SLOW_PAGES else [])
        for page in PAGES
        if page.stem not in ("CONTRIBUTING", "results", "reference") and "```" in page.read_text()
    ],
    ids=lambda page: page.stem,
)
def test_the_examples_run(page, engine, run_line, request, capsys):
    if page.stem == "tutorial":
        request.getfixturevalue("nfcorpus_download")
    printed, wrong = "", []
    for language, mark, text in BLOCK.findall(page.read_text()):
        servers = {"needs=opensearch": engine["$URL"], "needs=postgres": engine["$DATABASE"]}
        if mark == "skip" or (mark in servers and not servers[mark]):
            continue
        if mark.startswith("file="):
            Path(mark.removeprefix("file=")).write_text(text)
        elif language == "python":
            exec(text, {})
            printed += capsys.readouterr().out
        elif language == "yaml":
            Path("example.yaml").write_text(text)
            config = resolve([read_layer("example.yaml")])
            assert Pipeline.build(config.likelihood, config.stages).fusions
            for spec in config.priors.values():
                open_prior(spec)
        elif language == "bash":
            for line in text.splitlines():
                printed += run_line(line.removesuffix("&&"))
        elif language == "text":
            wrong += unprinted(text, printed)
    Path("printed.txt").write_text(printed)
    assert not wrong


def test_the_qdrant_recipe_brings_no_pruned_document_back(small, train, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = train(small, priors=["length"], stages={"prune": {"prior": "length", "share": 0.5}, "retrieve": {}})
    priorlab.export(run, "csv", "prior.csv")
    blocks, recipe = BLOCK.findall((ROOT / "docs/serving.md").read_text()), {}
    exec(next(text for _, _, text in blocks if "qdrant_client" in text), recipe)
    pruned = pl.read_csv("prior.csv").filter("pruned")["id"]
    assert len(pruned) and not {hit.payload["id"] for hit in recipe["hits"]} & set(pruned)
    assert not {point.payload["id"] for point in recipe["points"]} & set(pruned)


def readme_commands():
    blocks = [text for language, _, text in BLOCK.findall((ROOT / "README.md").read_text()) if language == "sh"]
    return [line for text in blocks for line in text.splitlines() if shlex.split(line, comments=True)]


def write_a_users_files(small_run):
    frames = demo_frames()
    frames["corpus"].rename({"id": "SKU"}).write_csv("products.csv")
    frames["qrels"].write_csv("judgments.csv")
    judged = frames["qrels"].select("qid", 0, "doc", "grade")
    judged.write_csv("judgments.qrels", separator=" ", include_header=False)
    hits = small_run.search(small_run.collection.queries.texts, 30, explain=True)
    lines = hits.with_columns(query=small_run.collection.queries.ids.gather(hits["query"]), score="likelihood")
    for prefix, run_file in (("", "ranker.run"), ("new-", "new.run")):
        frames["corpus"].write_ndjson(f"{prefix}docs.jsonl")
        write_frames(Path(run_file), [lines], "mine")


@pytest.mark.usefixtures("nfcorpus_download")
def test_the_readmes_commands_run(run_line, engine, small_run):
    write_a_users_files(small_run)
    if engine["$URL"]:
        priorlab.export(small_run, "opensearch", url=engine["$URL"], index=engine["$INDEX"], documents=True)
    for line in readme_commands():
        program, *words = shlex.split(line, comments=True)
        if program == "make":  # its install is what made this environment, and `make test` is running now
            recipe = subprocess.run(["make", "-nC", ROOT, *words], check=True, capture_output=True, text=True).stdout
            for own in re.findall(r"^\S*bin/priorlab .*", recipe, re.MULTILINE):
                run_line(own)
        elif program == "source":
            assert words == [".venv/bin/activate"]
        elif engine["$URL"] or "--url" not in words:
            run_line(line)
    assert all(Path(path).is_file() for path in ("runs/demo/run.json", "runs/nfcorpus/run.json", "better.run"))


def test_the_site_builds(tmp_path):
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--quiet", "-d", tmp_path], cwd=ROOT, check=True)
    assert (tmp_path / "reference/index.html").is_file()


def test_the_reference_is_current_and_has_every_public_name_and_key():
    text = reference.page()
    assert text == (ROOT / "docs/reference.md").read_text(encoding="utf-8"), "run: make docs"
    assert set(priorlab.__all__) <= set(re.findall(r"[`.](\w+)", text))
    assert {f"`training.{key}`" for key in Training.model_fields} <= set(re.findall(r"`[\w.]+`", text))


def test_every_config_key_says_what_it_is_for():
    assert not [key for model in (Config, Study) for key, _, about in reference.keys_of(model) if not about]


def test_a_wrong_figure_or_word_of_output_is_found():
    printed = "gain  0.2534 on 1,200 queries, as of today"
    assert not unprinted("gain 0.2541 on 1,200 queries…\n…", printed)
    assert len(unprinted("gain 0.3541 on 1,200 queries…\nloss 0.2534 on 1,200 queries…", printed)) == 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
