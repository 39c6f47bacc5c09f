"""The manual's examples run, in order within each page, and its links lead somewhere."""

import os
import re
import shlex
import sys
import uuid
from pathlib import Path

import pytest

import priorlab
from priorlab.build.config_files import read_layer
from priorlab.build.resolve import resolve
from priorlab.likelihoods.opensearch_client import connect
from priorlab.posterior.pipeline import Pipeline
from priorlab.priors.base import open_prior
from tests.support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+) ?(.*)\n((?s:.*?))^```", re.MULTILINE)


@pytest.fixture
def engine():
    url, index = os.environ.get("PRIORLAB_OPENSEARCH_URL"), f"docs-{uuid.uuid4().hex}"
    yield {"$URL": url, "$INDEX": index}
    if url:
        connect(url).indices.delete(index=index, ignore=404)


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if p.stem not in ("CONTRIBUTING", "results") and "```" in p.read_text()],
    ids=lambda page: page.stem,
)
def test_the_examples_run(page, engine, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    for language, mark, text in BLOCK.findall(page.read_text()):
        if mark == "skip" or (mark == "needs=opensearch" and not engine["$URL"]):
            continue
        if mark.startswith("file="):
            Path(mark.removeprefix("file=")).write_text(text)
        elif language == "python":
            exec(text, {})
        elif language == "yaml":
            Path("example.yaml").write_text(text)
            config = resolve([read_layer("example.yaml")])
            assert Pipeline.build(config.likelihood, config.stages).fusions
            assert all(isinstance(open_prior(spec), priorlab.Prior) for spec in config.priors.values())
        elif language == "bash":
            for line in text.splitlines():
                status, _, errors = cli(*(engine.get(word, word) for word in shlex.split(line, comments=True)[1:]))
                assert status == 0, f"{line}\n{errors}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
