"""The labels that a collection is trained on."""

from typing import Any

from priorlab.core.component import build
from priorlab.core.errors import under_key
from priorlab.data.collection import Collection
from priorlab.labels.base import Labels


def open_labels(spec: Any, collection: Collection) -> Labels:
    """Bound to the collection. With no spec: its clicks, or else its judgments, or else none."""
    with under_key("labels"):
        labels = build(spec or _default(collection), Labels)
    labels.bind(collection)
    return labels


def _default(collection: Collection) -> str:
    if len(collection.clicks):
        return "clicks"
    return "judgments" if len(collection.qrels) else "none"
