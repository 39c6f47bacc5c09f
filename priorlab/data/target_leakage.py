"""Interactions or links that are the judgments again. A query without a time sees them all, its own labels included."""

import numpy as np
import polars as pl

from priorlab.data.collection import Collection
from priorlab.data.queries import Queries

_FEWEST = 8  # documents, before a pattern among them counts


def leaking_events(collection: Collection, queries: Queries, qrels: pl.DataFrame) -> list[str]:
    """Which of `interactions` and `links` do. `qrels` are the judgments on which these queries are evaluated."""
    corpus, evidence = collection.corpus, collection.evidence
    untimed = queries.table.filter(pl.col("time").is_null())
    tested = qrels.filter(pl.col("grade") > 0).join(untimed.select("user", query="id"), "query")
    if not len(tested) or not (len(evidence.interactions) or len(evidence.links)):
        return []

    def count(rows: np.ndarray) -> np.ndarray:
        return np.bincount(rows[rows >= 0], minlength=len(corpus))

    clicked = collection.clicks.filter(pl.col("clicked") > 0).unique(["query", "doc"])
    positives = collection.qrels.filter(pl.col("grade") > 0) if len(collection.qrels) else clicked
    labels = count(corpus.labelled_rows_of(positives["doc"]))
    tested_labels = count(corpus.labelled_rows_of(tested["doc"]))
    events = {"interactions": evidence.interactions["doc"], "links": evidence.links["target"]}
    found = [name for name, rows in events.items() if _mirror_labels(count(rows.to_numpy()), labels, tested_labels)]
    if "interactions" not in found and _are_the_users_own(tested, evidence.interaction_table):
        found.append("interactions")
    return found


def leakage_sentence(name: str) -> str:
    return f"The {name} look like these judgments again, and queries without a time see them all"


def _mirror_labels(events: np.ndarray, labels: np.ndarray, tested_labels: np.ndarray) -> bool:
    """Each argument is a count for every document: of events, of positive judgments, and of those under test.

    They mirror the labels if either of these holds, each on at least 8 documents:

        #(events > 0 and only the test labels it) ≥ 20 · #(events > 0 and nothing labels it)
        #(events = floor) ≥ 20 · #(events < floor), among the tested, for a floor of `labels`, `tested_labels` or 1
    """
    is_tested, is_never_relevant = tested_labels > 0, labels == 0
    # Events fall on hardly anything but relevant documents, and on those that only the test knows of.
    only_tested = is_tested & (labels == tested_labels)
    strays = int(np.count_nonzero(events[is_never_relevant]))
    if is_never_relevant.mean() > 0.2 and np.count_nonzero(events[only_tested]) >= max(_FEWEST, 20 * strays):
        return True
    # Or there is a floor. Real popularity leaves some relevant documents just short of what others just reach.
    chance_of_none = 1 - strays / max(1, is_never_relevant.sum())
    for floor in (labels, tested_labels, np.minimum(labels, 1)):
        at_floor = np.count_nonzero(is_tested & (events == floor))
        short = np.count_nonzero(is_tested & (events < floor))
        is_sharp = at_floor >= max(_FEWEST, 0.02 * is_tested.sum()) and short <= at_floor / 20
        if is_sharp and chance_of_none * is_tested.sum() >= max(3, 4 * short):
            return True
        if is_sharp and floor is labels and np.count_nonzero(is_tested & (events == floor) & (floor > 1)) >= _FEWEST:
            return True
    return False


def _are_the_users_own(tested: pl.DataFrame, interactions: pl.DataFrame) -> bool:
    """Whether most relevant documents are already among the interactions of the query's own user."""
    known = tested.join(interactions, ["user", "doc"], how="semi")
    return len(known) >= max(_FEWEST, len(tested) / 2)
