"""A file of (query, positive, negative) texts, as a collection with one split, "train"."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from priorlab.data.ingest.parts import Parts
from priorlab.data.read import tables
from priorlab.data.read.checks import require_cells
from priorlab.data.read.layouts import TRIPLES
from priorlab.data.source import Source
from priorlab.storage.digest import text_keys


def triples_parts(source: Source) -> Parts:
    """Ids are made from the texts. A passage that is both positive and negative for a query is positive."""
    reader = tables.reader(source.triples, TRIPLES, source)
    queries, qrels = [], []
    for batch in reader.batches():
        require_cells(batch, reader.origin, "query", "positive", "negative")
        query = _ids(batch["query"])
        queries.append(pl.DataFrame({"id": query, "text": batch["query"]}).unique())
        for column, grade in (("positive", 1), ("negative", 0)):
            qrels.append(pl.DataFrame({"qid": query, "doc": _ids(batch[column]), "grade": grade}).unique())

    def documents() -> Iterator[dict[str, str]]:
        seen = set()
        for batch in reader.batches():
            texts = pl.concat([batch["positive"], batch["negative"]])
            for doc, text in zip(_ids(texts), texts, strict=True):
                if doc not in seen:
                    seen.add(doc)
                    yield {"id": doc, "text": text}

    grades = reader.join(qrels).group_by("qid", "doc").max()
    return Parts(documents(), reader.join(queries).unique(), {"train": grades})


def _ids(texts: pl.Series) -> pl.Series:
    return pl.Series(text_keys(texts).view(np.uint64)).cast(pl.String)
