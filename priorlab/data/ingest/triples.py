"""A file of (query, positive, negative) texts, as a collection with one split, "train"."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from priorlab.data.ingest.parts import Parts
from priorlab.data.read import tables
from priorlab.data.read.checks import require_cells
from priorlab.data.read.layouts import LIST_SEPARATOR, TRIPLES
from priorlab.data.read.lists import BRACKETS, are_in_brackets, as_lists
from priorlab.data.source import Source
from priorlab.storage.digest import text_keys


def triples_parts(source: Source) -> Parts:
    """Ids are made from the texts. A passage that is both positive and negative for a query is positive."""
    reader = tables.reader(source.triples, TRIPLES, source)
    queries, qrels = [], []
    for batch in reader.batches():
        require_cells(batch, reader.origin, "query", "positive")
        pairs = _pairs(batch)
        queries.append(pl.DataFrame({"id": _ids(batch["query"]), "text": batch["query"]}).unique())
        qrels.append(pairs.select("grade", qid=_ids(pairs["query"]), doc=_ids(pairs["text"])).unique())

    def documents() -> Iterator[dict[str, str]]:
        seen = set()
        for batch in reader.batches():
            texts = _pairs(batch)["text"]
            for doc, text in zip(_ids(texts), texts, strict=True):
                if doc not in seen:
                    seen.add(doc)
                    yield {"id": doc, "text": text}

    grades = reader.join(qrels).group_by("qid", "doc").max()
    return Parts(documents(), reader.join(queries).unique(), {"train": grades})


def _pairs(batch: pl.DataFrame) -> pl.DataFrame:
    """Columns query, text and grade. A cell may list several passages."""
    frames = []
    for role, grade in (("positive", 1), ("negative", 0)):
        cells = as_lists(batch[role], BRACKETS) if are_in_brackets(batch[role]) else batch[role]
        frames.append(batch.select("query", text=cells.str.split(LIST_SEPARATOR), grade=grade).explode("text"))
    return pl.concat(frames).with_columns(pl.col("text").str.strip_chars()).filter(pl.col("text") != "")


def _ids(texts: pl.Series) -> pl.Series:
    return pl.Series(text_keys(texts).view(np.uint64)).cast(pl.String)
