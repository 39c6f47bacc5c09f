"""Folders as site generators, note tools and repositories have them."""

import json
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

import priorlab
from priorlab import PriorlabError
from priorlab.data.read.folder import chunks, listing
from priorlab.serve import Reranker


def written(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


@pytest.fixture
def read(tmp_path):
    def corpus_of(files, **settings):
        return priorlab.load_collection(corpus=written(tmp_path / "site", files), **settings).corpus

    return corpus_of


def texts(corpus):
    return dict(zip(corpus.ids, corpus.texts(np.arange(len(corpus))), strict=True))


def years(corpus):
    return [None if np.isnan(date) else datetime.fromtimestamp(date, UTC).year for date in corpus.dates]


@pytest.mark.parametrize(
    ("name", "front"),
    [
        ("a.md", "+++\ndate = 2019-02-03\nlastmod = 2024-02-03\n+++"),
        ("a.md", "---\ndate:\n  created: 2019-02-03\n  updated: 2024-02-03\n---"),
        ("a.md", "---\npubDate: Feb 03 2019\nupdatedDate: Feb 03 2024\n---"),
        ("a.md", "---\nlast_update: {date: 2024-02-03, author: A}\n---"),
        ("a.md", "---\nlastUpdated: true\npublishDate: 2024-02-03\n---"),
        ("a.md", "---\nupdated: {{date}}\ndate: 2024-02-03\n---"),
        ("a.md", "---\ntitle: Kilns: a guide\ndate: 2024-02-03\n---"),
        ("a.md", "---\nchecked: 2024-02-03\nweight: 2019\n---"),
        ("_posts/2024-02-03-a.md", ""),
        ("2019-02-03-a.md", "---\nlast_modified_at: 2024-02-03 10:00:00 +0100\n---"),
    ],
)
def test_a_page_is_dated_by_its_last_change(read, name, front):
    assert years(read({name: f"{front}\nFire it slowly.".strip()})) == [2024]


def test_among_unknown_fields_of_dates_the_user_chooses(read, caplog):
    page = {"a.md": "---\nchecked: 2024-02-03\nexpires: 2030-01-05\n---\nText", "b.md": "---\nchecked: soon\n---\nText"}
    page["c.md"] = page["a.md"]
    assert years(read(page)) == [None] * 3 and "--columns.corpus.date" in caplog.text
    assert years(read(page, columns={"corpus": {"date": "checked"}})) == [2024, None, 2024]


@pytest.mark.parametrize(
    ("content", "is_read"),
    [
        (b"caf\xe9 glaze", True),
        (b"a\x00b", False),
        (b"---\ntitle: [a\n---\nglaze", True),
        (b"---\ntitle: a\nglaze", True),
        (b"---\nA glaze, between rules.\n---\n", True),
        (b"---\na: &x [1]\nb: *x\n---\nglaze", True),
        (b"---\ndate: soon\n---\nglaze", True),
        (b"---\ndate: 01/02/2024\n---\nglaze", True),
        (b"glaze " * 500, False),
    ],
    ids=range(9),
)
def test_an_odd_file_is_named_and_stops_nothing(read, content, is_read, monkeypatch, caplog):
    monkeypatch.setattr(listing, "MAX_FILE", 2500)
    found = texts(read({"good.md": "---\ndate: 2024-02-03\n---\nClay.", "odd.md": content}))
    assert found.pop("good.md#~1") == "good Clay." and "odd.md" in caplog.text
    assert any("glaze" in text for text in found.values()) == is_read


def test_clutter_is_left_out(read, tmp_path, cli):
    names = ["guide.md", "node_modules/x/README.md", "api/gen.md", "api/kept.md", "api/a/gen.md", "old/guide.md"]
    names.append("_drafts/a.md")
    files = dict.fromkeys(names, "# Kiln\nFire it slowly.") | {"plan.md": "---\ndraft: true\n---\nSoon."}
    files |= {".gitignore": "node_modules/\n", "api/.gitignore": "*.md\n!kept.md\n", "questions.txt": "fire a kiln\n"}
    site = written(tmp_path / "site", files)
    given = ["--corpus", site, "--queries", site / "questions.txt", "--reading.exclude", "old/"]
    assert cli("train", "--config", "redundancy", *given, "--out", site / "runs/a")[0] == 0
    assert cli("audit", site / "runs/a")[0] == 0 and list(site.rglob("tables/*/*.md"))
    again = read({}, queries=site / "questions.txt", reading={"exclude": ["old/"]})
    assert again.ids.to_list() == ["api/kept.md#kiln", "guide.md#kiln"]


def test_no_word_is_lost_and_no_chunk_is_junk(read):
    code = "\n".join(f"kiln.set(step={step}, degrees={step * 10})" for step in range(80))
    found = texts(
        read(
            {
                "Celadon.md": "A green glaze.",
                "news.md": "# News\n## Dropped the raku mode\n## Faster\nIt heats sooner.",
                "cone.md": "---\ntitle: Cone\ndescription: Measures heatwork.\n---\n&nbsp;\n# Cone\nBends.",
                "code.md": f"# Code\n\n```python\n{code}\n```\n",
                "tabs.mdx": "import Tabs from '@theme/Tabs';\n\n# Tabs\nOne.\n## Cold {#cool}\nTwo.\n<Tabs>\n"
                "## See [it](https://a.example/b)\nThree.\n</Tabs>",
                "wheel.rst": "=====\nWheel\n=====\n\n.. _c:\n\n"
                "Centring\n--------\nPush.\n\n----\n\nHard.\n\nTrim\n----\nCut.",
            }
        )
    )
    assert all(word in " ".join(found.values()) for word in ("Celadon", "raku", "heatwork", "step=79"))
    assert not any("import" in text or "nbsp" in text or len(text) < 9 for text in found.values())
    assert all("kiln.set" in text for doc, text in found.items() if doc.startswith("code.md"))
    assert [doc for doc in found if doc.startswith("tabs")] == ["tabs.mdx#cool", "tabs.mdx#see-it", "tabs.mdx#tabs"]
    assert [doc for doc in found if doc.startswith("wheel")] == ["wheel.rst#centring", "wheel.rst#trim"]
    assert found["wheel.rst#trim"] == "Wheel > Trim Cut."


def test_a_long_paragraph_is_split_in_windows_and_loses_nothing():
    from semantic_text_splitter import MarkdownSplitter

    class Watched:
        def __getattr__(self, name):
            return lambda text: sizes.append(len(text)) or getattr(MarkdownSplitter(100), name)(text)

    sizes, text = [], " ".join(f"Word {number} is here." for number in range(2000))
    assert list(chunks._split(text, Watched(), 100)) == MarkdownSplitter(100).chunks(text)
    assert max(sizes) <= 1600 and sum(sizes) < 1.2 * len(text)


@pytest.mark.parametrize("placeholder", ["1970-01-01", "0001-01-01T00:00:00Z", "1969-12-31T16:00:00", "9999-12-31"])
def test_a_placeholder_is_a_missing_date_and_that_is_neutral(placeholder, tmp_path, caplog):
    dates = [f"{2015 + number // 4}-{1 + 3 * (number % 4):02}-15" for number in range(39)] + [placeholder]
    corpus = [{"id": f"d{number:02}", "text": "kiln", "date": date} for number, date in enumerate(dates)]
    data = priorlab.collection_from_frames(corpus)
    run = priorlab.train(data=data, stages={"fuse": {"weights": {"freshness": 0.3}}}, out=tmp_path / "run")
    assert "placeholders" in caplog.text and np.isnan(data.corpus.dates[-1])
    assert 15 < run.search(k=40)["doc"].to_list().index("d39") < 25


def test_a_date_near_the_others_is_no_placeholder():
    corpus = [{"id": str(year), "date": f"{year}-01-01"} for year in range(1965, 1985)]
    assert years(priorlab.collection_from_frames(corpus).corpus) == list(range(1965, 1985))


@pytest.mark.parametrize("first", ["id", "query", "Is it an id, text, or query?", "id, text"])
def test_a_list_of_questions_has_no_header(tmp_path, first):
    (tmp_path / "questions.txt").write_text(f"{first}\nhow hot?\n")
    assert set(priorlab.load_collection(queries=tmp_path / "questions.txt").queries.texts) == {first, "how hot?"}


def test_judgments_of_chunks_that_are_gone_are_refused(read, tmp_path):
    (tmp_path / "qrels.csv").write_text("query,doc,grade\nheat,a.md#kiln,1\nheat,a.md#oven,1\n")
    with pytest.raises(PriorlabError, match=r"1 judged chunks .*'a\.md#oven'"):
        read({"a.md": "# Kiln\nHot."}, qrels=tmp_path / "qrels.csv")


def test_a_newer_folder_of_any_kind_is_served_without_what_it_has_lost(tmp_path, cli):
    site = written(tmp_path / "site", {f"{name}.txt": f"The {name} is hot." for name in ("kiln", "oven", "corpus")})
    hits = pl.DataFrame({"query": "hot", "doc": ["kiln.txt#~1", "oven.txt#~1"], "score": [2.0, 1.0]})
    run = priorlab.train(config="redundancy", corpus=site, likelihood=hits, out=tmp_path / "run")
    (site / "oven.txt").unlink()
    assert cli("export", run.folder, "--to", "bundle", "--corpus", site, "--out", tmp_path / "bundle")[0] == 0
    known = Reranker.load(tmp_path / "bundle").explain({"kiln.txt#~1": 2, "oven.txt#~1": 1})
    assert [hit.is_known for hit in known] == [True, False]


def test_chunks_are_taken_as_langchain_and_llamaindex_save_them(tmp_path):
    from langchain_core.documents import Document
    from langchain_core.load import dumpd
    from llama_index.core.schema import Document as Whole
    from llama_index.core.schema import TextNode
    from llama_index.core.storage.docstore import SimpleDocumentStore

    chunks = {"a-1": "Fire it slowly.", "b-2": "Let it cool."}
    documents = [
        Document(text, id=doc, metadata={"source": "k.md", "description": "x"}) for doc, text in chunks.items()
    ]
    nodes = [TextNode(id_=doc, text=text, metadata={"file_path": "k.md", "id": "9"}) for doc, text in chunks.items()]
    store = SimpleDocumentStore()
    store.add_documents(nodes)
    store.persist(tmp_path / "docstore.json")
    saved = {
        "dump.jsonl": "\n".join(own.model_dump_json() for own in documents),
        "dumpd.json": json.dumps([dumpd(own) for own in documents]),
        "inner.jsonl": "\n".join(
            Document(text, metadata={"id": doc, "source": "k.md"}).model_dump_json() for doc, text in chunks.items()
        ),
        "nodes.jsonl": "\n".join(own.to_json() for own in nodes),
        "whole.jsonl": "\n".join(Whole(id_=own.id_, text=own.text, metadata=own.metadata).to_json() for own in nodes),
    }
    for name in [*saved, "docstore.json"]:
        corpus = priorlab.load_collection(corpus=written(tmp_path, saved) / name).corpus
        assert texts(corpus) == chunks and corpus.field("file").to_list() == ["k.md"] * 2
