"""What older formats held, brought up to date as it is read. No other code knows an old format."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from priorlab.core.query_terms import query_terms
from priorlab.storage.versions import format_version

Manifest = dict[str, Any]
ADDED_BUFFERS = ("undated_place", "unicode_words")  # which older weights lack, and which stay empty for them
_MODEL_FILES = "config.json generation_config.json model*.safetensors* tokenizer*.json special_tokens_map.json"
_VERSION_1_FILES = {  # by the manifest beside them
    "run.json": "config.yaml curves.jsonl train.log evaluate.log ablate.log audit.log report.html "
    "runs/????????????????/* "
    "tables/*/*.csv tables/*/*.md tables/*/*.tex plots/*/*.svg plots/*/*.pdf plots/*/*.png export/prior.parquet",
    "collection.json": "documents.arrow queries.arrow qrels.arrow links.arrow interactions.arrow text.bin",
    "pipeline.json": "",
    "prior.json": f"weights.safetensors {_MODEL_FILES}",
    "store.json": "ids.arrow scores.npy text_keys.npy",
    "results.json": "judgments.qrels likelihood.run posterior.run",
    "findings.json": "table-[0-9]*.csv table-[0-9]*.md table-[0-9]*.tex",
    "export.json": "bulk.ndjson values.parquet mapping.json query.json",
    "pt_meta.json": "quality.f4 docno.npids",
}


def migrated(kind: str, manifest: Manifest) -> Manifest:
    """Its `version` stays that of the file."""
    for (own_kind, last_version), step in _STEPS.items():
        if own_kind == kind and manifest["version"] <= last_version:
            manifest = step(manifest)
    return manifest


def stored_tables(version: int, names: Sequence[str]) -> list[str]:
    """Those that a collection of this version has on disk."""
    since = {"clicks": 2, "listed": 3}
    return [name for name in names if version >= since.get(name, 1)]


def migrated_tables(
    folder: Path, version: int, tables: dict[str, pl.DataFrame], schemas: Mapping[str, pl.Schema]
) -> None:
    """A collection's, in place.

    Version 1 had no log, and no periods for its dates. Version 2 had none for queries, and did not mark titles.
    Version 3 had another name for a click's reward.
    """
    if version == 1:
        tables["clicks"] = pl.DataFrame(schema=schemas["clicks"])
        for name in ("documents", "links", "interactions"):
            tables[name] = tables[name].with_columns(period=pl.lit(0.0))
    if version <= 2:
        tables["listed"] = pl.DataFrame(schema=schemas["listed"])
        tables["documents"] = tables["documents"].with_columns(title_size=_heading_sizes(folder, tables["documents"]))
        tables["queries"] = tables["queries"].with_columns(pl.col("time").alias("asked until"))
        counts = tables["clicks"].cast({"shown": pl.Float64, "clicked": pl.Float64})
        tables["clicks"] = counts.with_columns(reward=pl.col("clicked"))
    if version == 3:
        tables["clicks"] = tables["clicks"].rename({"worth": "reward"})


def _heading_sizes(folder: Path, documents: pl.DataFrame) -> pl.Series:
    """A chunk of a folder's page opens with its headings."""
    path = folder / "documents.arrow"
    if (
        not {"field:file", "field:heading"} <= pl.read_ipc_schema(path).keys()
        or not documents["id"].str.contains("#").all()
    ):
        return pl.zeros(len(documents), pl.Int32, eager=True)
    return pl.read_ipc(path, columns=["field:heading"]).to_series().str.len_bytes().fill_null(0).cast(pl.Int32)


def logged_span(tables: Mapping[str, pl.DataFrame]) -> Manifest:
    """Version 2 kept only the time of each query's first search."""
    logged = tables["queries"].filter(pl.col("id").is_in(tables["clicks"]["query"].implode()))
    return {"whole": {"first": logged["time"].min(), "last": logged["time"].max()}}


def migrated_weight_module(state: dict[str, Any]) -> dict[str, Any]:
    """What a checkpoint holds beside its tensors. One sentence, or None, once said whether λ was fitted."""
    state = {"fitted_on": ""} | state  # which stands for any data
    if "verdict" not in state:
        return state
    added = {"is_fitted": state["verdict"] is not None, "note": state["verdict"] or ""}
    return state | added | {"incoming": {}, "keeps_titles": False}


def migrated_config(values: dict[str, Any]) -> dict[str, Any]:
    """The `config.yaml` in a run, which has no version, and repeats that run."""
    if not isinstance(values.get("training"), dict) or "teacher_depth" not in values["training"]:
        return values
    return _with_labels(_with_old_defaults({"config": values, "notices": []}))["config"]


def migrated_epochs(epochs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Version 1 kept the folds' epochs in the served model's file, under `fold K/NAMES`."""
    return [epoch for epoch in epochs if "/" not in epoch["heads"]]


@dataclass(frozen=True)
class ListedTraining:
    collection: Path
    split: str | None
    queries: list[str]


def unrecorded_training(prior: Path) -> ListedTraining | None:
    """A prior of version 1 does not say which queries trained it, but the run that it lies in does."""
    model = prior.resolve().parent.parent
    run = model.parent.parent if model.parent.name == "folds" else model
    if format_version(prior / "prior.json") != 1 or not format_version(model / "pipeline.json"):
        return None
    train = json.loads((model / "pipeline.json").read_text(encoding="utf-8"))["partition"]["train"]
    return ListedTraining(run / "collection", train["split"], train["queries"])


def unlisted_files(manifest: Path) -> list[str]:
    """Version 1 kept no list of the files that it wrote. These patterns find them, beside one of its manifests."""
    if manifest.name not in _VERSION_1_FILES or format_version(manifest) != 1:
        return []
    return [manifest.name, *_VERSION_1_FILES[manifest.name].split()]


def older_word_counts(texts: pl.Series) -> pl.Series:
    """What a length prior of version 3 or less was fitted to."""
    return texts.str.count_matches(r"\S+")


def older_words(text: str) -> list[str]:
    """By which a redundancy prior of version 3 or less finds copies."""
    return re.findall("[a-z0-9]+", text.lower()) if text.isascii() else query_terms(text)


def _with_v1_tokenizer(manifest: Manifest) -> Manifest:
    """Its λ were fitted to those tokens' scores."""
    return _each_spec(manifest, "bm25", lambda spec: {"tokenizer": "v1", **spec})


def _keeping_later_candidates(manifest: Manifest) -> Manifest:
    """It was fitted on them."""
    return _each_spec(manifest, "retrieve", lambda spec: {"keep_later": True, **spec})


def _with_old_defaults(manifest: Manifest) -> Manifest:
    manifest = _keeping_later_candidates(manifest)
    # The client never sent a URL's query, which may hold a key.
    return _each_spec(manifest, "opensearch", lambda spec: spec | {"url": spec["url"].split("?")[0].split("#")[0]})


def _with_any_share(manifest: Manifest) -> Manifest:
    """It must still open, however many copies its corpus has."""
    return _each_spec(manifest, "redundancy", lambda spec: {"most_demoted": 1.0, **spec})


def _with_labels(manifest: Manifest) -> Manifest:
    """It left their kind to be told from its config and its notices, and had a teacher's keys under `training`."""
    config, training = manifest["config"], manifest["config"]["training"]
    teacher = {key: training.pop(f"teacher_{key}") for key in ("depth", "temperature") if f"teacher_{key}" in training}
    if likelihood := training.pop("teacher", None):
        config["labels"] = {"type": "teacher", "likelihood": likelihood, **teacher}
    is_unlabelled = "there are no labels, so no gain was measured" in manifest["notices"]
    labels = config.get("labels") or {"type": "none" if is_unlabelled else "judgments"}
    return {"fitted_with": {}, "provenance": {}} | manifest | {"labels": labels}


def _pipeline_2(manifest: Manifest) -> Manifest:
    """A fusion knew its incoming scores by one spread, which was taken on its curve."""
    manifest = _with_old_defaults(manifest)
    for stages in (manifest["posterior"], manifest["baseline"]):
        depth = next(stage["spec"]["depth"] for stage in stages.values() if stage["spec"]["type"] == "retrieve")
        for fitted in (stage["fitted"] for stage in stages.values() if "incoming_spread" in stage["fitted"]):
            spread = fitted.pop("incoming_spread")
            fitted["note"], fitted["keeps_titles"] = fitted.pop("verdict"), False
            is_raw = fitted.setdefault("curve", {}).get("name", "identity") == "identity"
            fitted["incoming"] = {"spreads": {depth: spread} if spread and is_raw else {}}
    return manifest


def _with_plan(manifest: Manifest) -> Manifest:
    """Its number of folds was all that told its kind."""
    return manifest | {"plan": {0: "splits", 1: "held-out searches"}.get(manifest["folds"], "cross-fitting")}


def _with_folds(manifest: Manifest) -> Manifest:
    """It did not list the folds of a dev that was drawn from train. Any of the same number serve to train again."""
    partition = manifest["partition"]
    train, dev = set(partition["train"]["queries"]), partition["dev"]["queries"]
    folds = []
    if train.intersection(dev):
        folds = [dev[start::5] for start in range(min(5, len(dev)))] if len(dev) > len(train) / 2 else [dev]
    return manifest | {"partition": partition | {"folds": folds}}


def _collection_3(manifest: Manifest) -> Manifest:
    """Its priors were fitted as of its latest date. Version 1 took even a placeholder for that.

    Its words were counted between spaces.
    """
    trusts = manifest["version"] == 1 or manifest.get("trusts_every_date", False)
    clock = {"read_at": 1e11, "counts_every_date": True, "trusts_every_date": trusts}
    return manifest | {"clock": clock, "has_older_counts": True, "parents": "ids"}


def _store_1(manifest: Manifest) -> Manifest:
    """It did not record which queries trained its prior. That matters where it holds offsets."""
    model = manifest["model"]
    has_offsets = model.get("spec", {}).get("type") == "offset" or model.get("composed", {}).get("offset")
    return manifest | {"knows_training": not has_offsets}


def _each_spec(value: Any, kind: str, change: Callable[[Manifest], Manifest]) -> Any:
    if not isinstance(value, dict):
        return value
    inner = {key: _each_spec(entry, kind, change) for key, entry in value.items()}
    return change(inner) if value.get("type") == kind else inner


# By the kind of manifest and the last version that needs the step, oldest first.
_STEPS: dict[tuple[str, int], Callable[[Manifest], Manifest]] = {
    ("run", 1): _with_v1_tokenizer,
    ("pipeline", 1): _with_v1_tokenizer,
    ("run", 2): lambda manifest: _with_labels(_with_old_defaults(manifest)),
    ("pipeline", 2): _pipeline_2,
    ("run", 3): _with_plan,
    ("pipeline", 3): _with_folds,
    ("prior", 2): lambda manifest: _with_any_share(manifest) | {"held_out": 0},
    ("store", 1): _store_1,
    ("collection", 2): lambda manifest: manifest | {"lists": {}, "log": None},
    ("collection", 3): _collection_3,
}
