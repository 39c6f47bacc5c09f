"""Damaged files give a result or a clear error, never a traceback."""

import contextlib
import random

import pytest

import priorlab
from priorlab.data.trec.files import read_run_file
from priorlab.priors.stored import read_scores
from priorlab.settings.config_files import read_layer
from priorlab.settings.resolve import resolve


def as_part(name):
    return lambda path: priorlab.load_collection(**{name: path})


SAMPLES = {
    "corpus.csv": (as_part("corpus"), 'id,text,date,author\n1,"a, b",2020-01-02T03:04:05+01:00,x\n2,c,13/02/2021,y\n'),
    "corpus.jsonl": (
        as_part("corpus"),
        '{"_id": "1", "text": "a", "metadata": {"date": 2020, "k": [1]}}\n{"_id": 2}\n',
    ),
    "queries.tsv": (as_part("queries"), "1\tfirst query\n2\tsecond\n"),
    "test.qrels": (as_part("qrels"), "1 0 a 1\n1 0 b 0\n2 0 a 2\n"),
    "qrels.csv": (as_part("qrels"), "query;doc;grade;split\nred shoes;a;1;train\nhat;b;0;test\n"),
    "links.tsv": (as_part("links"), "source\ttarget\ttime\na\tb\t1583020800\nb\ta\t\n"),
    "interactions.csv": (as_part("interactions"), "doc,value,user,time\na,1.5,u,2020-01-01\nb,-1,,\n"),
    "triples.tsv": (as_part("triples"), "query\tgood text\tbad text\n"),
    "a.run": (read_run_file, "1 Q0 a 1 2.5 t\n1 Q0 b 2 1e-3 t\n"),
    "scores.csv": (read_scores, "id,score\na,0.5\nb,-1\n"),
    "config.yaml": (
        lambda path: resolve([read_layer(path)]),
        "likelihood: bm25\npriors:\n  a: {type: field, column: x}\nstages: "
        "{fuse: {gamma: 1}}\ntraining:\n  epochs: 2\n",
    ),
}
# Undamaged, each sample gives two of what these count.
COUNTS = {
    "corpus.csv": lambda collection: len(collection.corpus),
    "corpus.jsonl": lambda collection: len(collection.corpus),
    "queries.tsv": lambda collection: len(collection.queries),
    "test.qrels": lambda collection: collection.qrels["query"].n_unique(),
    "qrels.csv": lambda collection: len(collection.splits),
    "links.tsv": lambda collection: len(collection.evidence.link_table),
    "interactions.csv": lambda collection: len(collection.evidence.interaction_table),
    "triples.tsv": lambda collection: len(collection.corpus),
    "a.run": len,
    "scores.csv": lambda store: len(store.ids),
    "config.yaml": lambda config: config.training.epochs,
}
PIECES = [
    *(bytes([byte]) for byte in b"\x00\xff\n\r\t ,;\"'{}[]:-*&!#|\\09"),
    b"\\ud800",
    b"null",
    b"1e999",
    b"\xef\xbb\xbf",
    b"9" * 30,
]


@pytest.mark.parametrize("rounds", [60, pytest.param(1500, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_files(tmp_path, name, rounds):
    read, text = SAMPLES[name]
    path = tmp_path / name
    chance = random.Random(name)
    path.write_text(text)
    assert COUNTS[name](read(path)) == 2
    for _ in range(rounds):
        data = bytearray(text.encode())
        for _ in range(chance.randint(1, 4)):
            start = chance.randrange(len(data) + 1)
            data[start : start + chance.choice([0, 0, 1, 3, 20])] = chance.choice([b"", *PIECES])
        path.write_bytes(data)
        with contextlib.suppress(priorlab.PriorlabError):
            read(path)
