import csv
import html
import os
import re
import shutil
import subprocess

import polars as pl
import pytest

import priorlab
from priorlab.core.csv_text import as_csv
from priorlab.core.latex import as_latex
from priorlab.core.table import Table
from tests.support import QUICK, demo_frames

HOSTILE = "=1+1 <script>document.title='ran'</script> 50% & _x_ [b]$a$"
# Run beside the report, since the report itself allows no script.
PROBE = """<iframe src="report.html" width=1100 height=800 onload="
  const page = this.contentDocument, images = [...page.images];
  document.body.textContent = ['images', images.length, 'drawn', images.filter(i => i.naturalWidth).length,
    'scripts', page.scripts.length, 'overflow', page.documentElement.scrollWidth > 1100,
    'one screen', page.querySelector('header').getBoundingClientRect().bottom < 800,
    'open', page.querySelectorAll('body > details[open]').length,
    'first', page.querySelector('h1').textContent, page.body.textContent].join(' ')"></iframe>"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    frames = demo_frames()
    for name in ("corpus", "queries"):
        frames[name] = frames[name].with_columns(text=f"{HOSTILE} " + pl.col("text"))
    out = tmp_path_factory.mktemp("report") / "run"
    run = priorlab.train(data=priorlab.collection_from_frames(**frames), config="calibrate", out=out, **QUICK)
    priorlab.ablate(run, prior="trust")
    priorlab.audit(run)
    return priorlab.write_report(run, plots=["pdf"])


def test_the_report_renders_offline_in_chromium(report, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    shutil.copy(report, tmp_path)
    (tmp_path / "probe.html").write_text(PROBE)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync allow-file-access-from-files dump-dom"
    if os.geteuid() == 0:
        flags += " no-sandbox"
    options = [
        f"--user-data-dir={tmp_path}/profile",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        *(f"--{f}" for f in flags.split()),
    ]
    seen = subprocess.run(
        [browser, *options, (tmp_path / "probe.html").as_uri()], capture_output=True, text=True, timeout=120
    )
    text = html.unescape(seen.stdout)
    images, drawn = re.search(
        r"images (\d+) drawn (\d+) scripts 0 overflow false one screen true open 0 first BM25 \+ priors", text
    ).groups()
    assert images == drawn and int(images) >= 8
    assert HOSTILE in text and "Audits" in text and "Favours new documents" in text


def test_the_report_fetches_nothing_and_its_files_keep_text_as_text(report):
    assert 'src="data:' in report.read_text()
    assert not re.search(r'(src|href)="(?!data:|#)', report.read_text())
    with (report.parent / "tables/test/extremes.csv").open(encoding="utf-8") as file:
        assert next(csv.DictReader(file))["text"].startswith(f"'{HOSTILE}")
    assert r"50\% \& \_x\_ {[}b]\$a\$" in (report.parent / "tables/test/extremes.tex").read_text()
    assert r"\<script\>" in (report.parent / "tables/test/extremes.md").read_text()
    assert (report.parent / "plots/test/reliability.pdf").read_bytes().startswith(b"%PDF")


def test_numbers_stay_numbers():
    table = Table("t", [{"text": "-cmd", "gain": -0.123456789}])
    assert as_csv(table).splitlines()[1] == "'-cmd,-0.123456789"
    assert "-cmd & -0.1235" in as_latex(table)
