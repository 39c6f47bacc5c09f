"""Catalogues and data sets, as their tools export them."""

import json
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
import xlsxwriter

import priorlab
from priorlab import PriorlabError
from priorlab.posterior.pipeline import Pipeline

NAMES, ABOUT = ["Clay pot", "Glass jar"], ["Holds a café plant", "Keeps jam"]
TEXTS = ["Clay pot Holds a café plant", "Glass jar Keeps jam"]
WAYS = {
    "a.csv": pl.DataFrame.write_csv,
    "a.tsv": lambda frame, path: frame.write_csv(path, separator="\t", include_bom=True, line_terminator="\r\n"),
    "a.jsonl": pl.DataFrame.write_ndjson,
    "a.parquet": pl.DataFrame.write_parquet,
    "a.xlsx": pl.DataFrame.write_excel,
}


@pytest.fixture(params=WAYS)
def saved(request, tmp_path):
    def save(columns):
        WAYS[request.param](pl.DataFrame(columns), tmp_path / request.param)
        return tmp_path / request.param

    return save


def texts(corpus):
    return corpus.texts(np.arange(len(corpus)))


def values(corpus, name):
    return corpus.categories(name).group_by("row", maintain_order=True).agg("value")["value"].to_list()


def test_woocommerce(saved):
    columns = {"ID": [4, 5], "Name": NAMES, "Published": [1, -1], "Description": ABOUT, "Stock": ["'-2", "3"]}
    corpus = priorlab.load_collection(corpus=saved(columns | {"Tags": ["home, garden", "home"]})).corpus
    assert texts(corpus) == TEXTS and np.isnan(corpus.dates).all()
    assert corpus.numbers("stock").tolist() == [-2, 3] and values(corpus, "tags") == [["home", "garden"], ["home"]]


@pytest.mark.parametrize("time", ["1583020800.0", "1583020800000.0", "1583020800000000.0", "1583020800000000000.0"])
def test_whole_numbers_that_a_frame_saved_with_a_point(tmp_path, time):
    (tmp_path / "c.csv").write_text(f"id,text,published,date\na,x,1.0,{time}\nb,y,0.0,\n")
    assert priorlab.load_collection(corpus=tmp_path / "c.csv").corpus.dates[0] == 1583020800


def test_a_flag_that_a_frame_saved_with_a_point_is_no_date(tmp_path):
    (tmp_path / "c.csv").write_text("id,text,published\na,x,1.0\nb,y,0.0\n")
    assert np.isnan(priorlab.load_collection(corpus=tmp_path / "c.csv").corpus.dates).all()


def test_shopify(saved):
    markup = ["<p><b>H</b>olds a</p><p>caf&eacute; plant</p><style>p {}</style>", None, "<ul><li>Keeps<li>jam</ul>"]
    columns = {"Handle": ["a", "a", "b"], "Title": [NAMES[0], None, NAMES[1]], "Body (HTML)": markup}
    columns |= {"Option1 Value": ["Red", "Blue", "Red"], "Variant Price": [None, "5", "6"]}
    corpus = priorlab.load_collection(corpus=saved(columns)).corpus
    assert texts(corpus) == TEXTS and values(corpus, "option1_value") == [["Red", "Blue"], ["Red"]]
    assert corpus.numbers("variant_price").tolist() == [5, 6]


def test_magento(saved):
    columns = {"sku": ["a", "a", "b"], "store_view_code": ["de", None, None], "name": ["Topf", *NAMES]}
    columns |= {"description": [None, *ABOUT], "created_at": [None, "3/25/24, 9:30 AM", "7/4/22, 1:05\u202fPM"]}
    corpus = priorlab.load_collection(corpus=saved(columns)).corpus
    assert texts(corpus) == TEXTS
    assert [f"{datetime.fromtimestamp(date, UTC):%F %R}" for date in corpus.dates] == [
        "2024-03-25 09:30",
        "2022-07-04 13:05",
    ]


def test_no_column_need_be_the_date_and_plain_text_keeps_its_signs(cli, tmp_path):
    pl.DataFrame({"id": ["a"], "text": ["if a<b and c>d"], "date": ["never"]}).write_csv(tmp_path / "a.csv")
    assert cli("inspect", "--corpus", tmp_path / "a.csv")[0] == 2
    status, output, _ = cli("inspect", "--corpus", tmp_path / "a.csv", "--columns.corpus.date", "null")
    assert status == 0 and "if a<b and c>d" in output


def field_of(cells, name="kind", **reading):
    rows = [{"id": str(number), name: cell} for number, cell in enumerate(cells)]
    return priorlab.collection_from_frames(rows, reading=reading).corpus


@pytest.mark.parametrize(
    "cells",
    [
        ["['a', \"b's\"]", '["b\'s"]', "[]"],
        ['["a","b\'s"]', '["b\'s"]', None],
        ["['a' 'b\\'s']", "['b\\'s']", None],
        ['{a,"b\'s"}', '{"b\'s"}', "{}"],
        ["a, b's", "b's", None],
        ["a|b's", "b's", None],
    ],
)
def test_a_list_saved_as_text_is_a_list(cells):
    assert values(field_of(cells), "kind") == [["a", "b's"], ["b's"]]


@pytest.mark.parametrize("cells", [["Smith, Ann", "Smith, Bob", "Lee, Ann"], ["1,5", "5", "5,1"], ["[draft] a", "[b]"]])
def test_other_commas_and_brackets_make_no_list(cells):
    assert field_of(cells).field("kind").to_list() == cells


def test_newer_documents_have_their_lists_read_as_the_runs_were(tmp_path):
    pl.DataFrame({"id": ["a", "b"], "text": "pot", "use": ["home, garden", "garden"]}).write_csv(tmp_path / "a.csv")
    pl.DataFrame({"id": ["c"], "text": "pot", "use": ["shed, garden"]}).write_csv(tmp_path / "b.csv")
    group = {"outdoors": {"type": "group", "column": "use", "values": ["garden"]}}
    given = {"corpus": tmp_path / "a.csv", "stages": {"fuse": {"gamma": 1}}, "out": tmp_path / "run"}
    run = priorlab.load(priorlab.train(priors=group, **given), add=tmp_path / "b.csv")
    assert run.search(explain=True)["outdoors"].to_list() == [1, 1, 1]
    with pytest.raises(PriorlabError, match="no document's use is 'Garden'"):
        priorlab.train(priors={"outdoors": group["outdoors"] | {"values": ["Garden"]}}, overwrite=True, **given)


@pytest.mark.parametrize(
    "cells",
    [("47.90 USD", "1,299 USD"), ("USD 47.9", "USD 1299"), ("47,90 €", "1.299 €"), ("47,9\xa0zł", "1 299,00 zł")],
)
def test_a_price_is_a_number(cells):
    assert field_of(cells).numbers("kind").tolist() == [47.9, 1299]


@pytest.mark.parametrize("cells", [("47.90 USD", "5.00 EUR"), ("1,299 €", "5 €"), ("1.299 €", "5 €")])
def test_a_price_that_could_be_two_numbers_is_refused(cells):
    with pytest.raises(PriorlabError, match="not a finite number"):
        field_of(cells).numbers("kind")


@pytest.mark.parametrize(
    ("cells", "reading"),
    [
        (["25.03.22", "07.04.22"], {}),
        (["25-Mar-22", "7-Apr-22"], {}),
        (["25/03/22", "07/04/22"], {"date_format": "%d/%m/%Y"}),
        (["22/03/25", "22/04/07"], {"date_format": "%y/%m/%d"}),
    ],
)
def test_a_year_may_have_two_digits(cells, reading):
    dates = field_of(cells, "date", **reading).dates
    assert [f"{datetime.fromtimestamp(date, UTC):%F}" for date in dates] == ["2022-03-25", "2022-04-07"]


def test_a_short_year_that_may_come_first_is_refused():
    with pytest.raises(PriorlabError, match="its day or its year"):
        field_of(["22/03/25", "22/04/07"], "date")


@pytest.mark.parametrize(
    "row",
    [
        {"query": "q", "pos": ["a", "b, c"], "neg": ["d", "e"]},
        {"query": "q", "pos": "['a', 'b, c']", "neg": '["d", "e"]'},
        {"anchor": "q", "positive_1": "a", "positive_2": "b, c", "negative_1": "d", "negative_2": "e"},
    ],
)
def test_triples_with_several_passages(row, tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps(row))
    found = priorlab.load_collection(triples=tmp_path / "a.jsonl")
    passages = found.corpus.texts(found.corpus.rows_of(found.qrels["doc"]))
    assert dict(zip(passages, found.qrels["grade"], strict=True)) == {"a": 1, "b, c": 1, "d": 0, "e": 0}


def test_mtebs_candidates_and_subsets(tmp_path):
    for language in ("de", "en"):
        tables = {
            "corpus": {"id": ["a", "b", "c"], "text": [f"{language} pot", "pot pot", "jar"]},
            "queries": {"id": ["q"], "text": ["pot"]},
            "qrels": {"query-id": ["q"], "corpus-id": ["a"]},
            "top_ranked": {"query-id": ["q"], "corpus-ids": [["c", "a"]]},
        }
        for name, columns in tables.items():
            shard = tmp_path / f"data/{language}-{name}/test-00000-of-00001.parquet"
            pl.DataFrame(columns).write_parquet(shard, mkdir=True)
    with pytest.raises(PriorlabError, match=r"'de', 'en'; choose one with --reading\.subset"):
        priorlab.load_collection(tmp_path / "data")
    found = priorlab.load_collection(tmp_path / "data", reading={"subset": "de"})
    assert texts(found.corpus)[0] == "de pot" and found.qrels["grade"].to_list() == [1]
    pipeline = Pipeline.build("bm25", {"retrieve": "retrieve"})
    pipeline.bind(found)
    assert pipeline.plain_candidates(found.evidence, found.queries).rows.tolist() == [[0, 2]]


@pytest.mark.parametrize(
    "columns",
    [
        {"query": "q", "docid": ["a", "a", "b", "b", "c"], "rating": [3, 2, 0, 0, 1], "annotator": [1, 2, 1, 2, 1]},
        {"query": "q", "docid": ["a", "b", "c"], "rater 1": [3, 0, None], "rater 2": [2, 0, 1]},
        {"query": "q", "docid": ["a", "b", "c"], "rating.responses": ["[3, 2]", "[0, 0]", "[1]"]},
    ],
)
def test_several_raters_are_averaged(saved, columns, caplog):
    assert priorlab.load_collection(qrels=saved(columns)).qrels["grade"].to_list() == [2.5, 0, 1]
    # Within pairs the mean square difference is 1/2, and among all four grades it is 54/12.
    assert f"agree 50% of the time, and Krippendorff's α for intervals is {1 - 0.5 / 4.5:.2f}" in caplog.text


def test_a_column_that_may_hold_the_grades_is_not_passed_over(tmp_path):
    (tmp_path / "a.csv").write_text("query,docid,Ann,Bob\nq,a,0,1\n")
    with pytest.raises(PriorlabError, match=r"--columns\.qrels\.grade '\[A, B\]'"):
        priorlab.load_collection(qrels=tmp_path / "a.csv")
    found = priorlab.load_collection(qrels=tmp_path / "a.csv", columns={"qrels": {"grade": ["Ann", "Bob"]}})
    assert found.qrels["grade"].to_list() == [0.5]


def test_parts_and_several_files_are_one_corpus(tmp_path, cli):
    frame = pl.DataFrame({"id": ["a", "b"], "title": NAMES, "text": ABOUT, "shop": ["x", "y"]})
    for number, row in enumerate(frame.iter_slices(1)):
        row.drop("shop").write_parquet(tmp_path / f"all.parquet/shop={row['shop'][0]}/part-0.parquet", mkdir=True)
        row.write_csv(tmp_path / f"{number}.csv")
    (tmp_path / "all.parquet/_SUCCESS").touch()
    for given in (tmp_path / "all.parquet", [tmp_path / "0.csv", tmp_path / "1.csv"]):
        corpus = priorlab.load_collection(corpus=given).corpus
        assert texts(corpus) == TEXTS and corpus.field("shop").to_list() == ["x", "y"]
    assert "'a' is in" in cli("inspect", "--corpus", tmp_path / "0.csv", "--corpus", tmp_path / "all.parquet")[2]


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        products, judged, log = (book.add_worksheet() for _ in range(3))
        products.write_row(0, 0, ["id", "text"])
        products.write_row(1, 0, [7, "pot"], book.add_format({"num_format": "00000"}))
        judged.write_row(0, 0, ["query", "doc_id", "grade"])
        judged.write_row(1, 0, ["pot", "00007", 1])
        log.write_row(0, 0, ["query", "doc_id", "position", "clicked"])
        log.write_row(1, 0, ["pot", "00007", 1])
        log.write_formula(1, 3, "=NA()", value="#N/A")
    found = priorlab.load_collection(
        corpus=tmp_path / "a.xlsx", qrels=tmp_path / "a.xlsx", reading={"sheet": {"qrels": "Sheet2"}}
    )
    assert found.corpus.ids.to_list() == found.qrels["doc"].to_list() == ["00007"]
    with pytest.raises(PriorlabError, match="#N/A"):
        priorlab.load_collection(clicks=tmp_path / "a.xlsx")


@pytest.mark.parametrize("comment", ["# judged in May", "# qid, docid, rel", "#qid\tdoc\trel", "# a\n" * 40 + "#"])
def test_a_comment_in_judgments_is_no_row(comment, tmp_path):
    (tmp_path / "a.qrels").write_text(f"{comment}\nq1 0 a#1 2\n# more\nq1 0 b 0\n")
    assert priorlab.load_collection(qrels=tmp_path / "a.qrels").qrels.rows() == [
        ("test", "q1", "a#1", 2),
        ("test", "q1", "b", 0),
    ]


def test_metrics_in_any_case_and_success_agree_with_ir_measures():
    import ir_measures

    random = np.random.default_rng(0)
    pairs = pl.DataFrame(
        {"query_id": np.repeat(np.arange(30), 8).astype(str), "doc_id": np.tile(np.arange(8), 30).astype(str)}
    )
    qrels, run = (
        pairs.with_columns(relevance=random.integers(3, size=240)),
        pairs.with_columns(score=random.random(240)),
    )
    means = priorlab.compare(qrels, {"run": run}, ["ndcg@3", "success@1", "Success(rel=2)@2"]).means["run"]
    assert list(means) == ["nDCG@3", "Success@1", "Success(rel=2)@2"]
    for name, mean in means.items():
        assert mean == pytest.approx(ir_measures.parse_measure(name).calc_aggregate(qrels.to_pandas(), run.to_pandas()))
