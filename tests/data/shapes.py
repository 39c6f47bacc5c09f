"""One collection, written in each of the shapes that users' tools give it."""

import json
from datetime import datetime

import polars as pl

ISO = "%Y-%m-%dT%H:%M:%SZ"


def _lines(items):
    return "".join(f"{item if isinstance(item, str) else json.dumps(item)}\n" for item in items)


def _nested(frame, value):
    found = {}
    for row in frame.to_dicts():
        found.setdefault(row["qid"], {})[row["doc"]] = row[value]
    return found


def _without(record, *keys):
    return {key: value for key, value in record.items() if key not in keys}


def _dated(frame, pattern):
    spelled = [datetime.strptime(date, ISO).strftime(pattern) if date else None for date in frame["date"]]
    return frame.with_columns(date=pl.Series(spelled))


def _mongo(record):
    return _without(record, "id") | {
        "_id": {"$oid": record["id"]},
        "date": record["date"] and {"$date": record["date"]},
    }


def _hits(frame):
    return [{"_index": "i", "_id": row["id"], "_score": 1, "_source": _without(row, "id")} for row in frame.to_dicts()]


def _ranklib(frame):
    header = [f"# qid:{qid}: {text}*1" for qid, text in frame.select("qid", "text").unique().iter_rows()]
    return _lines([*header, "", *(f"{r['grade']}\tqid:{r['qid']}\t1:0.5 # {r['doc']} x" for r in frame.to_dicts())])


def _csv(frame, *columns, **options):
    return frame.select(*columns).write_csv(**options)


# Each takes a frame of id, text, price and date.
CORPORA = {
    "clean.jsonl": lambda f: f.write_ndjson(),
    "array.json": lambda f: json.dumps(f.to_dicts(), indent=1),
    "wrapped.json": lambda f: json.dumps({"total": len(f), "products": f.to_dicts()}),
    "by-id.json": lambda f: json.dumps({row["id"]: _without(row, "id") for row in f.to_dicts()}),
    "bulk.ndjson": lambda f: _lines(p for r in f.to_dicts() for p in ({"index": {"_id": r["id"]}}, _without(r, "id"))),
    "hits.jsonl": lambda f: _lines(_hits(f)),
    "reply.json": lambda f: json.dumps({"took": 1, "hits": {"hits": _hits(f)}}),
    "mongo.json": lambda f: _lines(map(_mongo, f.to_dicts())),
    "prices.csv": lambda f: f.with_columns(price=pl.Series([f"${p:,.2f}" for p in f["price"]])).write_csv(),
    "javascript.csv": lambda f: _dated(f, "%a %b %d %Y %H:%M:%S GMT+0000 (Coordinated Universal Time)").write_csv(),
    "java.csv": lambda f: _dated(f, "%a %b %d %H:%M:%S UTC %Y").write_csv(),
    "copy.tsv": lambda f: f.write_csv(separator="\t", null_value="\\N"),
    "book.xlsx": lambda f: f.with_columns(pl.col("date").str.to_datetime(ISO)),
}
# Of qid, text, doc and a grade of 0, 1 or 2.
JUDGMENTS = {
    "nested.json": lambda f: json.dumps(_nested(f, "grade")),
    "array.json": lambda f: f.drop("text").write_json(),
    "by-text.csv": lambda f: _csv(f, pl.col("text").alias("query"), "doc", "grade"),
    "words.tsv": lambda f: _csv(
        f,
        "qid",
        pl.col("doc").alias("product_id"),
        pl.col("grade").replace_strict({2: "Exact", 1: "partial", 0: "IRRELEVANT"}).alias("label"),
        separator="\t",
    ),
    "blanks.csv": lambda f: _csv(f, "qid", "doc", "grade") + f"{f['qid'][0]},unrated,\n",
    "ranklib.txt": _ranklib,
    "book.xlsx": lambda f: f.drop("text"),
}
# Of qid, text, doc, rank and score. These keep the scores.
RUNS = {
    "nested.json": lambda f: json.dumps(_nested(f, "score"), indent=1),
    "by-text.csv": lambda f: _csv(f, pl.col("text").alias("query"), "doc", "score"),
    "extra.run": lambda f: _lines(
        ["# a comment", *(f"{r['qid']} Q0 {r['doc']} {r['rank']} {r['score']} tag k1=0.9" for r in f.to_dicts())]
    ),
    "distances.csv": lambda f: _csv(f, "qid", "doc", (-pl.col("score")).alias("distance")),
    "colbert.tsv": lambda f: _csv(f, "qid", "doc", "rank", "score", separator="\t", include_header=False),
    "scores.tsv": lambda f: _csv(f, "qid", "doc", "score", separator="\t", include_header=False),
    "book.xlsx": lambda f: f.select("qid", "doc", "score"),
}
RANKS_ONLY = {
    "marco.tsv": lambda f: _csv(f, "qid", "doc", "rank", separator="\t", include_header=False),
    "floats.tsv": lambda f: _csv(
        f, "qid", "doc", pl.col("rank").cast(float), separator="\t", include_header=False, quote_style="always"
    ),
    "ranks.csv": lambda f: _csv(f.reverse(), "qid", "doc", "rank"),
}
# Of id and text.
QUERIES = {
    "topics.txt": lambda f: _lines(
        f"<top>\n<num> Number: {i}\n<title> {t}\n<desc> more\n</top>" for i, t in f.iter_rows()
    ),
    "closed.xml": lambda f: _lines(f"<top><num>{i}</num><title>{t}</title></top>" for i, t in f.iter_rows()),
    "by-id.json": lambda f: json.dumps(dict(f.iter_rows())),
}


def written(folder, shapes, name, frame):
    content, path = shapes[name](frame), folder / name
    folder.mkdir(exist_ok=True)
    if isinstance(content, str):
        path.write_text(content)
    else:
        content.write_excel(path, position="B3")
    return path
