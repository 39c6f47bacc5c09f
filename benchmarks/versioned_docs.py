"""A real site with an old version beside the current one: the questions that are answered in the top 5."""

import argparse
import re
import tarfile
from pathlib import Path

import polars as pl

import priorlab
from benchmarks.support import collections, report, scratch

GROUP = {
    "priors": {"current": {"type": "group", "column": "version", "values": ["current"]}},
    "stages": {"fuse": {"weights": {"current": 1.5}}},
}


def answered(run: priorlab.Run, answers: pl.DataFrame, within: str = "") -> int:
    hits = run.search(answers["question"].to_list(), 1000, text=True).filter(pl.col("doc").str.starts_with(within))
    count = 0
    for number, (_, pages, pattern) in enumerate(answers.iter_rows()):
        top = hits.filter(query=number).head(5).select("doc", "text").rows()
        count += any(doc.split("#")[0] in pages.split("|") and bool(re.search(pattern, text)) for doc, text in top)
    return count


def with_versions(site: Path, out: Path) -> Path:
    corpus = priorlab.load_collection(corpus=site).corpus
    chunks = pl.DataFrame({"id": corpus.ids, "text": corpus.texts(range(len(corpus)))})
    is_current = pl.col("id").str.starts_with("docs/")
    chunks.with_columns(version=pl.when(is_current).then(pl.lit("current")).otherwise(pl.lit("old"))).write_parquet(out)
    return out


def figures(site: Path, likelihood: str) -> dict[str, int]:
    source = collections() / "versioned-docs"
    answers = pl.read_csv(source / "answers.tsv", separator="\t", quote_char=None)
    given = {
        "queries": source / "questions.txt",
        "likelihood": likelihood,
        "overwrite": True,
        "out": site.parent / "run",
    }
    default = priorlab.train(config="redundancy", corpus=site, **given)
    ranker = default.adjusted({"redundancy": 0})
    found = {"ranker": answered(ranker, answers), "filter": answered(ranker, answers, "docs/")}
    found["default"] = answered(default, answers)
    prefer = {"redundancy": {"prefer": {"file": "docs/*"}}}
    found["prefer"] = answered(priorlab.train(config="redundancy", priors=prefer, corpus=site, **given), answers)
    chunks = with_versions(site, site.parent / "chunks.parquet")
    return found | {"group": answered(priorlab.train(corpus=chunks, **GROUP, **given), answers)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=["bm25", "dense"], default=["bm25", "dense"])
    rows = []
    with scratch() as folder, tarfile.open(collections() / "versioned-docs/site.tar.gz") as archive:
        archive.extractall(folder, filter="data")
        old = folder / "site/versioned_docs"
        for name in ("versioned_docs", "archive"):
            old = old.rename(old.with_name(name))
            for likelihood in parser.parse_args().only:
                rows.append({"old version in": name, "likelihood": likelihood, **figures(folder / "site", likelihood)})
    report("Questions of 36 that are answered in the top 5 (model-labelled)", rows)
