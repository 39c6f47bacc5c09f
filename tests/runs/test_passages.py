"""Labels of documents, and a ranker of their passages."""

import json
import tarfile

import ir_measures
import numpy as np
import polars as pl
import pytest

import priorlab
from priorlab.analysis.sweep import Sweep
from priorlab.data.passages import find_pattern, parents_of
from priorlab.metrics.measures import Measure
from priorlab.serve import Reranker

METRICS = ["nDCG@10", "AP", "RR"]


def library(passage=lambda doc, n: f"{doc}#{n}", short_keep_their_ids=False):
    """Documents with more in-links are more often relevant. Scores have ties, and long documents many chances."""
    random = np.random.default_rng(0)
    docs = [f"doc_{n}" for n in range(120)]
    quality, sizes = random.normal(size=len(docs)), random.integers(1, 6, len(docs))
    parts = {
        doc: [doc] if size == 1 and short_keep_their_ids else [passage(doc, n) for n in range(size)]
        for doc, size in zip(docs, sizes, strict=True)
    }
    hits, qrels = [], []
    for query in range(90):
        listed = random.choice(len(docs), 15, replace=False)
        answer = listed[np.argmax(quality[listed] + random.gumbel(size=15) / 2)]
        qrels.append(
            {"query": f"q{query}", "doc": docs[answer], "grade": 1, "split": "train" if query < 60 else "test"}
        )
        for number in listed:
            for part in parts[docs[number]]:
                hits.append({"query": f"q{query}", "doc": part, "score": round(random.normal(number == answer), 1)})
    counts = np.exp(quality + 1).astype(int)
    links = [
        {"source": f"site{n}", "target": doc} for doc, count in zip(docs, counts, strict=True) for n in range(count)
    ]
    return {
        "documents": pl.DataFrame({"id": docs, "rating": quality}),
        "passages": pl.DataFrame([{"id": part, "page": doc} for doc in docs for part in parts[doc]]),
        "hits": pl.DataFrame(hits),
        "qrels": pl.DataFrame(qrels),
        "links": pl.DataFrame(links),
    }


def saved(tables, folder):
    for name, table in tables.items():
        table.write_csv(folder / f"{name}.csv")
    return {name: folder / f"{name}.csv" for name in tables}


def by_ir_measures(hits, pages, qrels):
    best = hits.join(pages, left_on="doc", right_on="id").group_by("query", "page").agg(pl.col("score").max())
    run = [ir_measures.ScoredDoc(str(query), page, score) for query, page, score in best.iter_rows()]
    judged = [ir_measures.Qrel(query, doc, int(grade)) for query, doc, grade in qrels["query", "doc", "grade"].rows()]
    found = ir_measures.calc_aggregate(map(ir_measures.parse_measure, METRICS), judged, run)
    return pytest.approx({str(measure): value for measure, value in found.items()})


def check_against_ir_measures(run, tables):
    test = tables["qrels"].filter(split="test")
    hits = tables["hits"].filter(pl.col("query").is_in(test["query"].implode()))
    means, pages = run.evaluate(metrics=METRICS).means, tables["passages"]
    assert means["likelihood"] == by_ir_measures(hits, pages, test)
    assert means["posterior"] == by_ir_measures(run.rerank(hits).with_columns(pl.col("query").cast(str)), pages, test)
    assert means["posterior"]["nDCG@10"] > means["likelihood"]["nDCG@10"] + 0.1
    written = priorlab.compare(test.drop("split"), [run.folder / "eval/test/posterior.run"], METRICS)
    assert next(iter(written.means.values())) == pytest.approx(means["posterior"])
    return means


@pytest.mark.parametrize("short_keep_their_ids", [False, True])
@pytest.mark.parametrize("form", ["{}#{}", "{}%p{}", "{}_{}", "{}::chunk-{}", "{}.{}"])
def test_compare_takes_each_documents_best_passage(form, short_keep_their_ids):
    tables = library(form.format, short_keep_their_ids)
    qrels = tables["qrels"].drop("split")
    means = priorlab.compare(qrels, {"mine": tables["hits"]}, METRICS).means["mine"]
    assert means == by_ir_measures(tables["hits"], tables["passages"], qrels)


@pytest.mark.parametrize(
    ("ranked", "labelled"),
    [
        (["Apollo", "Apollo_11", "Apollo_13", "Zeus"], ["Apollo", "Zeus"]),
        (["MED-10", "MED-11", "MED-12"], ["MED-10", "MED-99"]),
        (["a#1", "a#2", "b#1"], ["a#1", "b#1"]),
        (["F", "F#_minor", "G"], ["F", "G"]),
        (["SKU-100-2", "SKU-101", "SKU-102-2"], ["SKU-100", "SKU-101"]),
    ],
)
def test_ids_that_only_look_like_passages_stay_apart(ranked, labelled):
    assert find_pattern(pl.Series(ranked), [pl.Series(labelled)]) is None


def test_labels_of_both_passages_and_documents_are_refused():
    tables = library()
    qrels = tables["qrels"].drop("split").with_row_index()
    qrels = qrels.with_columns(doc=pl.when(pl.col("index") % 2 == 0).then(pl.col("doc") + "#0").otherwise("doc"))
    with pytest.raises(priorlab.PriorlabError, match="both whole documents"):
        priorlab.compare(qrels.drop("index"), {"mine": tables["hits"]})


def test_a_documents_links_reach_its_passages_by_a_named_column(tmp_path):
    tables = library(lambda doc, n: f"{abs(hash((len(doc), int(doc[4:]), n))):x}")
    files = saved(tables, tmp_path)
    given = {"corpus": files["passages"], "links": files["links"], "qrels": files["qrels"], "likelihood": files["hits"]}
    with pytest.raises(priorlab.PriorlabError, match=r"columns\.corpus\.parent"):
        priorlab.train(**given, out=tmp_path / "run")
    run = priorlab.train(**given, columns={"corpus": {"parent": "page"}}, out=tmp_path / "run")
    means = check_against_ir_measures(run, tables)
    assert priorlab.compare([run], metrics=METRICS).means[str(run.folder)] == pytest.approx(means["posterior"])

    priorlab.export(priorlab.load(run, {"corpus": files["passages"]}), "bundle", tmp_path / "bundle")
    lifts = dict(Reranker.load(tmp_path / "bundle").rerank(dict.fromkeys(tables["passages"]["id"], 0.0)))
    by_page = tables["passages"].with_columns(lift=pl.col("id").replace_strict(lifts)).group_by("page")
    assert by_page.agg(pl.col("lift").n_unique())["lift"].max() == 1 and len(set(lifts.values())) > 10
    assert priorlab.ablate(run) and priorlab.audit(run)


def test_passages_take_the_fields_of_a_corpus_of_documents(tmp_path):
    tables = library("{}_{}".format, short_keep_their_ids=True)
    files = saved(tables, tmp_path)
    run = priorlab.train(
        corpus=files["documents"],
        qrels=files["qrels"],
        likelihood=files["hits"],
        priors={"rating": {"type": "field", "column": "rating", "keep": True}},
        out=tmp_path / "run",
    )
    check_against_ir_measures(run, tables)
    priorlab.export(run, "bundle", tmp_path / "bundle")
    best = tables["documents"].sort("rating")["id"][-1]
    scores = dict(Reranker.load(tmp_path / "bundle").rerank({best: 0.0, f"{best}_77": 0.0, "new_1_0": 0.0}))
    assert scores[f"{best}_77"] == scores[best] > scores["new_1_0"]
    unseen = run.rerank(
        [{"query": "new", "doc": f"{best}_77", "score": 0.0}, {"query": "new", "doc": best, "score": 0.0}]
    )
    assert unseen["score"].n_unique() == 1


def test_a_bundle_gives_a_new_passage_its_documents_links(tmp_path):
    files = saved(library(), tmp_path)
    given = {"corpus": files["passages"], "links": files["links"], "qrels": files["qrels"], "likelihood": files["hits"]}
    run = priorlab.train(**given, out=tmp_path / "run")
    priorlab.export(run, "bundle", tmp_path / "bundle")
    hits = {f"doc_{number}#77": 0.0 for number in range(20)}
    expected = run.rerank([{"query": "new", "doc": doc, "score": score} for doc, score in hits.items()])
    served = dict(Reranker.load(tmp_path / "bundle").rerank(hits))
    assert served == pytest.approx(dict(expected["doc", "score"].rows())) and len(set(served.values())) > 5


def test_chunks_and_pages_may_both_be_numbered_from_1(tmp_path):
    tables = library()
    chunks = {name: str(number) for number, name in enumerate(tables["passages"]["id"], 1)}
    numbers = chunks | {f"doc_{number}": str(number + 1) for number in range(120)}
    named = {"passages": ["id", "page"], "hits": ["doc"], "qrels": ["doc"], "links": ["target"]}
    tables = {name: tables[name].with_columns(pl.col(columns).replace(numbers)) for name, columns in named.items()}
    files = saved(tables, tmp_path)
    given = {"corpus": files["passages"], "links": files["links"], "qrels": files["qrels"], "likelihood": files["hits"]}
    run = priorlab.train(**given, columns={"corpus": {"parent": "page"}}, out=tmp_path / "run")
    means = check_against_ir_measures(run, tables)
    compared = priorlab.compare({"run": run, "file": files["hits"]}, metrics=METRICS).means
    assert compared["file"] == pytest.approx(means["likelihood"])


@pytest.mark.parametrize("form", ["{}.{}", "{}_{}"])
def test_a_corpus_may_have_documents_beside_their_numbered_passages(tmp_path, form):
    tables = library(form.format)
    tables = {name: table.with_columns(pl.col(pl.String).str.strip_prefix("doc_")) for name, table in tables.items()}
    rows = pl.concat([tables["documents"], tables["passages"].select("id")], how="diagonal")
    files = saved(tables | {"corpus": rows if "_" in form else tables["documents"]}, tmp_path)
    given = {"corpus": files["corpus"], "qrels": files["qrels"], "likelihood": files["hits"]}
    priors = {"rating": {"type": "field", "column": "rating", "keep": True}}
    run = priorlab.train(**given, priors=priors, out=tmp_path / "run")
    check_against_ir_measures(run, tables)
    if "_" not in form:
        return
    pl.DataFrame({"id": [form.format(3, 77)], "rating": [None]}).write_csv(tmp_path / "new.csv")
    added = priorlab.load(run, add=tmp_path / "new.csv").collection.corpus
    ratings = added.numbers("rating")[added.rows_of(pl.Series(["3", form.format(3, 77)]))]
    assert ratings[0] == ratings[1]


def test_rows_stay_apart_if_the_user_says_so_or_never_named_the_column():
    corpus = [{"id": name, "parent": "a"} for name in ("a", "a#0", "a#1", "b")]
    qrels = [{"query": "q", "doc": "a", "grade": 1}]
    assert priorlab.collection_from_frames(corpus, qrels=qrels).corpus.by_document.ids.to_list() == ["a", "b"]
    assert not priorlab.collection_from_frames(
        corpus, qrels=qrels, columns={"corpus": {"parent": None}}
    ).corpus.passages


def test_clicks_on_pages_are_labels(tmp_path):
    tables, random, log = library(), np.random.default_rng(1), []
    answers = dict(tables["qrels"]["query", "doc"].rows())
    pages = tables["hits"].with_columns(pl.col("doc").str.replace("#.*", "")).sort("score", descending=True)
    for (query,), listed in pages.unique(["query", "doc"], keep="first", maintain_order=True).group_by(
        "query", maintain_order=True
    ):
        for search in range(20):
            for rank, doc in enumerate(listed["doc"][:10], 1):
                clicked = random.random() < (0.9 if doc == answers[query] else 0.05) / rank**0.5
                log.append(
                    {
                        "search": f"{query}-{search}",
                        "query_id": query,
                        "doc": doc,
                        "rank": rank,
                        "clicked": int(clicked),
                    }
                )
    best = pages.unique(["query", "doc"], keep="first")
    files = saved(tables | {"log": pl.DataFrame(log), "best": best}, tmp_path)
    given = {"links": files["links"], "clicks": files["log"], "allow_echo": True}
    run = priorlab.train(**given, corpus=files["passages"], likelihood=files["hits"], out=tmp_path / "run")
    on_pages = priorlab.train(**given, corpus=files["documents"], likelihood=files["best"], out=tmp_path / "pages")
    assert run.weights == pytest.approx(on_pages.weights, abs=0.01) and run.weights["trust"] > 0
    assert run.evaluate().comparison.gain.mean == pytest.approx(on_pages.evaluate().comparison.gain.mean, abs=0.005)
    assert "#" not in (run.folder / "eval/test/posterior.run").read_text()


@pytest.mark.parametrize("metric", ["nDCG@3", "AP"])
def test_a_sweep_over_passages_equals_brute_force(metric):
    random, measure = np.random.default_rng(0), Measure.parse(metric)
    documents, (base, term) = random.integers(8, size=(6, 25)), random.normal(size=(2, 6, 25))
    grades = np.take_along_axis(random.integers(3, size=(6, 8)), documents, 1).astype(float)
    sweep = Sweep(base, term, documents, grades, np.ones(6), measure, has_repeats=True)

    def brute_force(weight):
        orders = np.argsort(-(base + weight * term))
        firsts = [dict(zip(documents[q, by], grades[q, by], strict=True)) for q, by in enumerate(orders)]
        return np.mean([measure.values(np.array([list(of_query.values())]), np.ones(1)) for of_query in firsts])

    steps = sweep.exact(0, 2)
    middles = (steps.edges[1:] + steps.edges[:-1]) / 2
    np.testing.assert_allclose(steps.values, list(map(brute_force, middles)))
    np.testing.assert_allclose(sweep.at(np.linspace(0, 2, 9)).mean(1), list(map(brute_force, np.linspace(0, 2, 9))))


def test_a_folders_chunks_are_measured_by_page(tmp_path, real_data):
    source = real_data / "versioned-docs"
    with tarfile.open(source / "site.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    answers = pl.read_csv(source / "answers.tsv", separator="\t", quote_char=None)
    qrels = answers.select(query_text="question", doc=pl.col("pages").str.split("|"), grade=1).explode("doc")
    qrels.write_csv(tmp_path / "judged.csv")
    priors = {"redundancy": {"prefer": {"file": "docs/*"}}}
    run = priorlab.train(corpus=tmp_path / "site", qrels=tmp_path / "judged.csv", priors=priors, out=tmp_path / "run")
    means = run.evaluate(metrics=METRICS).means
    assert run.weights["redundancy"] > 0 and means["posterior"]["nDCG@10"] > means["likelihood"]["nDCG@10"]

    asked, ids = answers["question"].to_list(), run.collection.corpus.ids
    hits = run.adjusted({"redundancy": 0}).search(asked, 1000)
    hits = hits.with_columns(query=pl.Series(asked).gather(hits["query"]))
    pages = pl.DataFrame({"id": ids, "page": parents_of(ids, "^(.*)#")})
    assert means["likelihood"] == by_ir_measures(hits, pages, qrels.rename({"query_text": "query"}))
    written = [str(run.folder / "eval/test" / name) for name in ("judgments.qrels", "posterior.run")]
    found = ir_measures.calc_aggregate(
        [ir_measures.nDCG @ 10], ir_measures.read_trec_qrels(written[0]), ir_measures.read_trec_run(written[1])
    )
    stored = json.loads((run.folder / "eval/test/results.json").read_text())
    assert stored["posterior"]["nDCG@10"] == pytest.approx(found[ir_measures.nDCG @ 10])
