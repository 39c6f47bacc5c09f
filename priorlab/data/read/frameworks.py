"""Chunks as LangChain and LlamaIndex save them."""

import json
from typing import Any

NODES = "docstore/data"  # the key under which LlamaIndex's docstore.json has them


def without_framework(record: dict[str, Any]) -> dict[str, Any]:
    """A chunk's id, its text and its metadata. Any other record stays as it is."""
    if "lc" in record and isinstance(record.get("kwargs"), dict):
        record = record["kwargs"]
    if "__data__" in record:
        record = _node_in(record["__data__"]) or record
    if "page_content" not in record and not ("id_" in record and "metadata" in record):
        return record
    metadata = record["metadata"] if isinstance(record.get("metadata"), dict) else {}
    file = metadata.get("file") or metadata.get("file_path") or metadata.get("source")
    if "page_content" in record:
        given = {
            key: value for key, value in record.items() if key not in ("page_content", "type") and value is not None
        }
        return {"file": file, **given, "text": record["page_content"]}
    resource = record.get("text_resource")
    text = resource.get("text") if isinstance(resource, dict) else record.get("text")
    return {"_id": record["id_"], "text": text, "file": file, "metadata": metadata}


def _node_in(data: Any) -> dict[str, Any] | None:
    """Some versions keep it as JSON in a string."""
    try:
        node = json.loads(data) if isinstance(data, str) else data
    except (ValueError, RecursionError):
        return None
    return node if isinstance(node, dict) else None
