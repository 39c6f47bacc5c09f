import gzip
import json
import time

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest

import priorlab
from priorlab import PriorlabError
from priorlab.data.read import text_files as lines
from priorlab.data.read.dates import parse_moment
from priorlab.data.source import Source
from priorlab.data.trec.files import read_run_file

CLEAN = 'id,text,date\n007,"Café, 東京",2020-03-01\n7,"two\nlines",2021-01-01\nPLAIN-2,plain,\n'
EXPECTED = (["007", "7", "PLAIN-2"], ["Café, 東京", "two\nlines", "plain"], [1583020800, 1609459200, 0])
RECORDS = [
    {"_id": "007", "text": "Café, 東京", "metadata": {"date": "2020-03-01"}},
    {"_id": "7", "text": "two\nlines", "metadata": {"date": 2021}},
    {"_id": "PLAIN-2", "text": "plain"},
]
JSON_LINES = "\n".join(map(json.dumps, RECORDS))


def contents(collection):
    corpus = collection.corpus
    return corpus.ids.to_list(), corpus.texts(np.arange(len(corpus))), np.nan_to_num(corpus.dates).tolist()


def load(tmp_path, text, name="corpus.csv", part="corpus", **settings):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return priorlab.load_collection(**{part: tmp_path / name}, **settings)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("clean.csv", CLEAN),
        ("semicolons.csv", CLEAN.replace(",", ";").replace("é;", "é,")),
        ("tabs.tsv", CLEAN.replace(",", "\t").replace("é\t", "é,")),
        ("mark.csv", "\ufeff" + CLEAN),
        ("windows.csv", CLEAN.replace("\n", "\r\n")),
        ("blank.csv", CLEAN.replace("\nPLAIN", "\n\n,,\nPLAIN") + "\n\n"),
        ("header.csv", CLEAN.replace("id,text,date", " Doc ID , BODY ,Date")),
        ("title.csv", "Export of 3 May,,\n\n" + CLEAN),
        (
            "zone.csv",
            CLEAN.replace("2020-03-01", "2020-03-01T02:00:00+02:00").replace("2021-01-01", "2021-01-01 00:00Z"),
        ),
        ("epoch.csv", CLEAN.replace("2020-03-01", "1583020800").replace("2021-01-01", "2021")),
        ("words.csv", CLEAN.replace("2020-03-01", "1 March 2020")),
        ("packed.csv.gz", gzip.compress(CLEAN.encode())),
        ("beir.jsonl", JSON_LINES),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_a_file_as_users_save_it_gives_the_clean_result(tmp_path, name, text):
    assert contents(load(tmp_path, text, name)) == EXPECTED


def test_parquet_and_frames_and_own_column_names(tmp_path):
    frame = pl.DataFrame({"sku": EXPECTED[0], "blurb": EXPECTED[1], "added": ["2020-03-01", "2021-01-01", None]})
    frame = frame.with_columns(pl.col("added").str.to_date())
    columns = {"corpus": {"id": "SKU", "text": "blurb", "date": "added"}}
    frame.write_parquet(tmp_path / "export.parquet")
    assert contents(priorlab.load_collection(corpus=tmp_path / "export.parquet", columns=columns)) == EXPECTED
    for table in (frame, pd.DataFrame(frame.to_dicts())):
        assert contents(priorlab.collection_from_frames(table, columns=columns)) == EXPECTED


def test_typed_parquet_cells_read_as_a_frames_do(tmp_path):
    frame = pl.DataFrame(
        {
            "id": [3.0, 1.0, 2e17],  # as pandas saves ids once a column has had a gap
            "votes": [5, None, -2],
            "rating": [0.25, float("nan"), 4.0],
            "single": pl.Series([0.1, None, 3.0], dtype=pl.Float32),
            "sold": [True, False, None],
            "tags": [["a", "b"], [], None],
        }
    )
    frame.write_parquet(tmp_path / "export.parquet")
    from_file = priorlab.load_collection(corpus=tmp_path / "export.parquet").corpus
    from_frame = priorlab.collection_from_frames(frame).corpus
    assert from_file.ids.to_list() == from_frame.ids.to_list() == ["1", "200000000000000000", "3"]
    assert from_file.field("rating").to_list() == [None, "4", "0.25"]
    for name in frame.columns[1:]:
        assert from_file.field(name).to_list() == from_frame.field(name).to_list()


def test_two_parquet_columns_of_one_name_are_refused(tmp_path):
    pyarrow.parquet.write_table(pa.table([["1"], ["a"], ["b"]], ["id", "text", "text"]), tmp_path / "export.parquet")
    with pytest.raises(PriorlabError, match="same name"):
        priorlab.load_collection(corpus=tmp_path / "export.parquet")


def test_fields_stay_with_their_documents_when_others_are_added(tmp_path):
    corpus = load(tmp_path, "id,votes\nd,4\nb,2\n").corpus.including(pl.Series(["e", "c", "a"]))
    assert dict(zip(corpus.ids, corpus.field("votes"), strict=True)) == {
        "a": None,
        "b": "2",
        "c": None,
        "d": "4",
        "e": None,
    }


def test_the_machines_time_zone_changes_nothing(monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    time.tzset()
    try:
        assert parse_moment("2020-03-01T00:00:00") == 1583020800
    finally:
        monkeypatch.undo()
        time.tzset()


@pytest.mark.parametrize(
    ("text", "option", "reading"),
    [
        (b"id,text,date\n1,x,01/03/2020\n", "day_first", {"day_first": True}),
        ("id,text,date\n1,é,2020-03-01\n".encode("cp1252"), "encoding", {"encoding": {"corpus": "cp1252"}}),
        (b"id,text,date\n1,x,43891\n", "date_format", {"date_format": "excel"}),
        (b'id\ttext\tdate\n1\t"x" y\t2020-03-01\n', "quoted", {"quoted": False}),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(tmp_path, text, option, reading):
    with pytest.raises(PriorlabError, match=f"--reading.{option}"):
        load(tmp_path, text)
    assert load(tmp_path, text, reading=reading).corpus.dates.tolist() == [1583020800]


@pytest.mark.parametrize(
    ("part", "name", "text", "message"),
    [
        ("corpus", "c.csv", "id,text\n1,a\n2,b\n1,c\n", "c.csv, line 4: document id '1' is already on line 2"),
        ("corpus", "c.csv", "id,text\n1,a\n2,b,c\n", "c.csv, line 3: expected 2 columns"),
        ("corpus", "c.csv", "artikel,text\n1,a\n", "--columns.corpus.id"),
        ("corpus", "c.jsonl", '{"id": 1}\n{"id": 2\n', "c.jsonl, line 2"),
        ("corpus", "c.jsonl", '{"id": 1, "a": ' + '{"a": ' * 30 + "1" + "}" * 31, "limit of 16"),
        ("corpus", "c.jsonl", "[" * 100_000, "limit of 16"),
        ("corpus", "c.csv", "id," + ",".join(f"c{n}" for n in range(3000)) + "\n", "limit of 2,000"),
        ("corpus", "c.csv.gz", "not gzip", "not a whole gzip"),
        ("corpus", "c.csv", "id,doc_id,text\n1,7,a\n", "could be 'id' or 'doc_id'"),
        ("corpus", "c.csv", "id,date\n1,3021-05-03\n", "line 2: '3021-05-03' is after 2500"),
        ("corpus", "c.csv", "id,date\n1,202405311230\n", "--reading.date_format"),
        ("corpus", "c.xlsx", "", "not a readable workbook"),
        ("qrels", "q.qrels", "1 0 a 1\n1 0 b 0.7.1\n", "q.qrels, line 2: the grade '0.7.1'"),
        ("qrels", "q.qrels", "1 0 a 1\n1 0 a 2\n", "q.qrels, line 2: .* another grade on line 1"),
    ],
    ids=range(14),
)
def test_a_bad_file_is_refused_with_its_place(tmp_path, part, name, text, message):
    with pytest.raises(PriorlabError, match=message):
        load(tmp_path, text, name, part)


def test_a_line_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE", 50)
    with pytest.raises(PriorlabError, match="line 2: longer than the limit"):
        load(tmp_path, "id,text\n1," + "x" * 60)


def test_exact_repeats_in_judgments_merge_and_negative_grades_load(tmp_path):
    judged = load(tmp_path, "1 0 a 1\n1 0 a 1\n1 0 b -1\n", "q.qrels", "qrels").judged("test")
    assert judged.rows() == [("1", "a", 1), ("1", "b", -1)]


@pytest.mark.parametrize("score", ["nan", "inf", "-Infinity", "1e999", "high"])
def test_a_score_that_is_not_finite_is_refused(tmp_path, score):
    (tmp_path / "run").write_text(f"1 Q0 a 1 1.0 t\n1 Q0 b 2 {score} t\n")
    with pytest.raises(PriorlabError, match="run, line 2: the score"):
        read_run_file(tmp_path / "run")


def test_no_query_in_common_shows_ids_from_each_side():
    with pytest.raises(PriorlabError, match=r"'1\.X' against '1'"):
        priorlab.compare([{"qid": "1.X", "doc": "a", "grade": 1}], {"r": [{"qid": "1", "doc": "a", "score": 1}]})


def test_a_text_that_reads_like_a_header_is_a_text(tmp_path):
    assert len(load(tmp_path, "1\tfirst\n2\tpassport, ID, or licence\n3\tdocument\n", "collection.tsv").corpus) == 3


def test_a_decimal_comma_leaves_other_files_numbers_alone(tmp_path):
    source = Source.parse({"reading": {"decimal_comma": True}, "columns": {"run": {"score": "bm25"}}})
    for scores, expected in ((["1.125,5", "2.000"], [1125.5, 2000]), (["1.125", "0.25"], [1.125, 0.25])):
        (tmp_path / "run.tsv").write_text(f"qid\tdoc\tbm25\nq\ta\t{scores[0]}\nq\tb\t{scores[1]}\n")
        assert read_run_file(tmp_path / "run.tsv", source)["score"].to_list() == expected
    assert read_run_file([{"qid": "q", "doc": "a", "bm25": 1.125}], source)["score"].to_list() == [1.125]


def test_one_splits_file_replaces_that_split_alone(tmp_path):
    (tmp_path / "qrels").mkdir()
    for name in ("qrels/train.tsv", "qrels/test.tsv", "new.tsv"):
        (tmp_path / name).write_text(f"1 0 {name} 1\n")
    loaded = priorlab.load_collection(tmp_path, qrels={"test": tmp_path / "new.tsv"})
    assert loaded.qrels["doc"].to_list() == ["new.tsv", "qrels/train.tsv"]


@pytest.mark.parametrize("other", ["756;1", "2.000;30,82"])
def test_a_point_that_may_mark_thousands_is_refused_until_settled(tmp_path, other):
    text = f"id;views;price\na;1.652;1\nb;{other}\n"
    with pytest.raises(PriorlabError, match=r"line 2: .* '1\.652' .* --reading\.decimal_comma"):
        load(tmp_path, text)
    for decimal_comma, expected in ((True, "1652"), (False, "1.652")):
        assert load(tmp_path, text, reading={"decimal_comma": decimal_comma}).corpus.field("views")[0] == expected


@pytest.mark.parametrize("others", ["c,0.25\nb,756", "b,2.125\nc,3"])
def test_a_plain_decimal_point_is_not_questioned(tmp_path, others):
    assert load(tmp_path, f"id,score\na,1.652\n{others}\n").corpus.field("score")[0] == "1.652"


def test_a_message_quotes_the_header_and_not_the_title_above_it(tmp_path):
    with pytest.raises(PriorlabError, match=r"line 3: no column for the id .* found 'artikel', 'text'"):
        load(tmp_path, "Export, 3 May, by team, final\n\nartikel;text\n1;a\n")


def test_dates_written_both_ways_name_a_line_of_each(tmp_path):
    with pytest.raises(PriorlabError, match="line 3: '03/25/2020' puts the month first, and line 2 the day"):
        load(tmp_path, "id,date\na,25/03/2020\nb,03/25/2020\n")


def test_a_frame_in_place_of_a_path_names_the_function_that_takes_it():
    with pytest.raises(PriorlabError, match="collection_from_frames"):
        priorlab.load_collection(corpus=pl.DataFrame({"id": ["a"]}))


def test_inspect_points_at_a_date_column_under_another_name(tmp_path, cli):
    (tmp_path / "corpus.csv").write_text("id,text,went_live\na,x,2020-03-01\n")
    assert "--columns.corpus.date went_live" in " ".join(cli("inspect", "--corpus", tmp_path / "corpus.csv")[1].split())


@pytest.mark.parametrize(
    "odd", ["", "\n", "# 1 Q0 z 1 2\n", "1 Q0  z 3 0.5 t\n", "1 Q0 z 3 0.5 t \n", "1 Q0 z 3 0.5 t more\n"]
)
@pytest.mark.parametrize("place", [0, 1, 2])
def test_one_odd_line_in_a_regular_run_file(tmp_path, odd, place):
    lines = ['1 Q0 "a# 1 2.5 t\n', "1 Q0 null 2 1.5 t\n"]
    lines.insert(place, odd)
    (tmp_path / "a.run").write_text("".join(lines))
    expected = [line.split() for line in lines if line.startswith("1")]
    assert read_run_file(tmp_path / "a.run").rows() == [(cells[0], cells[2], float(cells[4])) for cells in expected]
    (tmp_path / "a.run").write_text("".join(lines) + "1 Q0 y 4 0.1\n")
    with pytest.raises(PriorlabError, match=f"line {3 + bool(odd)}: expected 6"):
        read_run_file(tmp_path / "a.run")
