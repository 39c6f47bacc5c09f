"""What older formats held, brought up to date as it is read. No other code knows an old format."""

from collections.abc import Callable
from typing import Any

Manifest = dict[str, Any]


def migrated(kind: str, manifest: Manifest) -> Manifest:
    """Its `version` stays that of the file."""
    for (own_kind, last_version), step in _STEPS.items():
        if own_kind == kind and manifest["version"] <= last_version:
            manifest = step(manifest)
    return manifest


def _with_v1_tokenizer(manifest: Manifest) -> Manifest:
    """Its λ were fitted to those tokens' scores."""
    return _each_spec(manifest, "bm25", lambda spec: {"tokenizer": "v1", **spec})


def _keeping_later_candidates(manifest: Manifest) -> Manifest:
    """It was fitted on them."""
    return _each_spec(manifest, "retrieve", lambda spec: {"keep_later": True, **spec})


def _run_2(manifest: Manifest) -> Manifest:
    manifest = _keeping_later_candidates(manifest)
    # The client never sent a URL's query, which may hold a key.
    return _each_spec(manifest, "opensearch", lambda spec: spec | {"url": spec["url"].split("?")[0].split("#")[0]})


def _pipeline_2(manifest: Manifest) -> Manifest:
    """A fusion knew its incoming scores by one spread, which was taken on its curve."""
    manifest = _run_2(manifest)
    for stages in (manifest["posterior"], manifest["baseline"]):
        depth = next(stage["spec"]["depth"] for stage in stages.values() if stage["spec"]["type"] == "retrieve")
        for fitted in (stage["fitted"] for stage in stages.values() if "incoming_spread" in stage["fitted"]):
            spread = fitted.pop("incoming_spread")
            is_raw = fitted.get("curve", {}).get("name", "identity") == "identity"
            fitted["incoming"] = {"spreads": {depth: spread} if spread and is_raw else {}}
    return manifest


def _store_1(manifest: Manifest) -> Manifest:
    """It did not record which queries trained its prior. That matters where it holds offsets."""
    model = manifest["model"]
    has_offsets = model.get("spec", {}).get("type") == "offset" or model.get("composed", {}).get("offset")
    return manifest | {"knows_training": not has_offsets}


def _each_spec(value: Any, kind: str, change: Callable[[Manifest], Manifest]) -> Any:
    if not isinstance(value, dict):
        return value
    inner = {key: _each_spec(own, kind, change) for key, own in value.items()}
    return change(inner) if value.get("type") == kind else inner


# By the kind of manifest and the last version that needs the step, oldest first.
_STEPS: dict[tuple[str, int], Callable[[Manifest], Manifest]] = {
    ("run", 1): _with_v1_tokenizer,
    ("pipeline", 1): _with_v1_tokenizer,
    ("run", 2): _run_2,
    ("pipeline", 2): _pipeline_2,
    ("store", 1): _store_1,
}
