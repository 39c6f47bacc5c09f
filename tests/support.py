"""Synthetic data, small models and processes that several test files need."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
import torch

import priorlab
from priorlab.core.candidates import Candidates
from priorlab.data.ingest.demo import demo_parts

ROOT = Path(__file__).parent.parent
QUICK = {"training": {"epochs": 3}}
T5 = "google-t5/t5-small"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"
MASKED_LM = "distilbert/distilbert-base-uncased"
INSTRUCT = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXTS = [
    "Paris is the capital of France, and its largest city.",
    "The violin has four strings and is played with a bow.",
    "click here buy now best prices free shipping",
    "Sourdough bread rises by wild yeast. " * 8,
    "Berlin ist die Hauptstadt von Deutschland.",
    "The violin has four strings and is played with a bow.",
]


def demo_frames(documents=400, queries=205):
    parts = demo_parts(documents, queries, seed=1)
    tables = {"queries": pl.DataFrame(parts.queries), "qrels": pl.DataFrame(parts.qrels["test"])}
    return {"corpus": parts.corpus, "links": parts.links, **tables}


def of_texts(texts, queries=("capital of France", "string instrument")):
    corpus = [{"id": f"d{number}", "text": text} for number, text in enumerate(texts)]
    return priorlab.collection_from_frames(corpus, [{"id": f"q{n}", "text": text} for n, text in enumerate(queries)])


def write_folder(folder, frames):
    folder.mkdir(parents=True, exist_ok=True)
    for name, frame in frames.items():
        frame.write_csv(folder / f"{name}.csv")
    return folder


def planted(weights, queries=1500, depth=30, documents=3000, seed=0):
    """Frames and a run, in which relevance is drawn from softmax(score + Σ weight·field)."""
    random = np.random.default_rng(seed)
    fields = {name: random.normal(size=documents) for name in weights}
    rows = np.array([random.choice(documents, depth, replace=False) for _ in range(queries)])
    scores = random.normal(size=rows.shape)
    logits = scores + sum(weight * fields[name][rows] for name, weight in weights.items())
    chosen = rows[np.arange(queries), (logits + random.gumbel(size=rows.shape)).argmax(1)]
    ids, qids = (np.char.add("d", np.arange(documents).astype(str)), np.char.add("q", np.arange(queries).astype(str)))
    splits = np.array(["train", "dev", "dev", "test"])[np.arange(queries) % 4]
    frames = {
        "corpus": pl.DataFrame({"id": ids, **fields}),
        "qrels": pl.DataFrame({"qid": qids, "doc": ids[chosen], "grade": 1, "split": splits}),
    }
    return frames, pl.DataFrame({"qid": qids.repeat(depth), "doc": ids[rows.ravel()], "score": scores.ravel()})


def raw_fields(*names):
    return {name: {"type": "field", "column": name, "kind": "raw"} for name in names}


def ranking_of(run, split="test", system="posterior"):
    """Each query's document ids, in order."""
    results = run.evaluate(split)
    ids = run.collection.corpus.ids.to_list()
    lists = [[ids[row] for row in rows if row >= 0] for rows in results.rankings[system].rows.tolist()]
    return dict(zip(results.queries.ids, lists, strict=True))


def brute_force(totals, depth):
    """Rows by total down, then row down, of [queries, documents] totals in which -inf is no match."""
    rows = [sorted(np.flatnonzero(line > -np.inf), key=lambda row: (-line[row], -row))[:depth] for line in totals]
    return [sorted(line) for line in rows]


def listed(found: Candidates):
    return [sorted(rows[rows >= 0]) for rows in found.rows]


def tiny_t5(folder, **config):
    """Random weights under the real tokenizer: quick to train."""
    from transformers import AutoTokenizer, T5Config, T5ForConditionalGeneration

    torch.manual_seed(0)
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 2, "decoder_start_token_id": 0}
    T5ForConditionalGeneration(T5Config(**sizes | config)).save_pretrained(folder)
    AutoTokenizer.from_pretrained(T5).save_pretrained(folder)
    return str(folder)


def command(*arguments):
    return [sys.executable, "-m", "priorlab", *map(str, arguments)]


def kill_when(arguments, is_ready):
    """Starts a command, and kills it with SIGKILL once `is_ready()`."""
    process = subprocess.Popen(command(*arguments), cwd=ROOT, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    while not is_ready():
        assert process.poll() is None, process.stderr.read().decode()
        time.sleep(0.005)
    process.kill()
    process.communicate()


def topical(queries=240, topics=8):
    """A collection and a run of noise. Each topic's queries want the same three documents, whose text is no help."""
    random = np.random.default_rng(0)
    corpus = [{"id": f"d{number}", "text": "item " + "word " * (number % 5)} for number in range(3 * topics)]
    asked = [{"id": f"q{number}", "text": f"item topic{number % topics} extra{number}"} for number in range(queries)]
    splits = random.choice(["train", "train", "dev", "test"], queries)
    qrels = [
        {"qid": f"q{number}", "doc": f"d{3 * (number % topics) + place}", "grade": 1, "split": splits[number]}
        for number in range(queries)
        for place in range(3)
    ]
    run = [{"qid": query["id"], "doc": doc["id"], "score": random.normal()} for query in asked for doc in corpus]
    return priorlab.collection_from_frames(corpus, asked, qrels), pl.DataFrame(run)
