"""The paper's Table 2: each likelihood alone, pruned and fused with each prior, before and after each re-ranker."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import polars as pl
from pydantic import Field, PositiveInt

from priorlab.analysis.findings import Findings
from priorlab.core.component import build
from priorlab.core.console import log
from priorlab.core.context import Context
from priorlab.core.errors import PriorlabError, SettingError, under_key
from priorlab.core.table import Table
from priorlab.data.collection import Collection
from priorlab.data.ingest.load import open_source
from priorlab.data.source import AS_LIST, Source
from priorlab.jobs.fit_stages import StageFit, fit_stages
from priorlab.jobs.train import train_with
from priorlab.labels.splits import Part, whole_split
from priorlab.labels.targets import Targets
from priorlab.likelihoods.base import Likelihood
from priorlab.metrics.judgments import Judgments
from priorlab.metrics.measures import Measure, fit_for
from priorlab.metrics.significance import paired
from priorlab.posterior.pipeline import Pipeline
from priorlab.posterior.rerank import Rerank
from priorlab.posterior.stage import Request
from priorlab.priors.base import open_prior
from priorlab.priors.prior_set import PriorSet
from priorlab.settings.config import Name
from priorlab.settings.config_files import Layer, located, merged, read_layer
from priorlab.settings.file_paths import beside_data
from priorlab.settings.sections import MetricName, Spec
from priorlab.storage.atomic import check_replaceable
from priorlab.storage.manifest import has_manifest

_FIRST, _BASELINE = "first stage", "baseline"


class Cell(NamedTuple):
    metric: str
    likelihood: str
    pipeline: str
    split: str
    stage: str


@dataclass(frozen=True)
class Variant:
    """One row's pipeline."""

    label: str
    stages: dict[str, Any]
    reads_judgments: bool = True  # if not, it may be fitted on the split that it is tested on


class Study(Source):
    splits: Annotated[list[str], Field(min_length=2)]  # λ for one is fitted on the others
    likelihoods: Annotated[dict[str, Spec], Field(min_length=1)]
    priors: dict[Name, Spec] = {}
    trained: dict[Name, dict[str, Any]] = {}  # priors to train first, each given by `train`'s settings
    training_data: str | None = None
    prune_by: str
    prune_share: Annotated[float, Field(ge=0, lt=1)] = 0.2
    prune_within_pool: bool = False
    depth: PositiveInt = 1000
    rerankers: dict[str, Spec] = {}
    rerank_depth: PositiveInt = 100
    metrics: Annotated[list[MetricName], AS_LIST] = ["nDCG@10", "AP(rel=2)", "R(rel=2)@100"]


def read_study(configs: Sequence[str | Path], settings: dict[str, Any]) -> Study:
    layers = [*map(read_layer, configs), Layer(settings)]
    values = reduce(merged, [layer.values for layer in layers])
    for section in ("likelihoods", "priors", "trained", "rerankers"):
        if isinstance(values.get(section), dict):
            values[section] = {name: entry for name, entry in values[section].items() if entry not in (False, "false")}
    with located(layers):
        study = Study.parse(values)
        if study.prune_by not in study.priors | study.trained:
            raise SettingError(("prune_by",), "must name one of the priors")
    return study


def run_study(study: Study, out: Path) -> Findings:
    likelihoods, rerankers = (_built(study, section) for section in ("likelihoods", "rerankers"))
    collection = open_source(study).including(pl.concat([own.documents() for own in likelihoods.values()]))
    parts = [whole_split(collection, split, {}) for split in study.splits]
    for metric in study.metrics:
        fit_for([Measure.parse(metric)], collection.qrels["grade"].to_numpy())
    for likelihood in (*likelihoods.values(), *rerankers.values()):
        likelihood.bind(collection)
        likelihood.check(collection.queries.with_ids(pl.concat([part.queries.ids for part in parts])))
    priors = _priors(study, collection, out)
    values: dict[Cell, np.ndarray] = {}
    for first, likelihood in likelihoods.items():
        for variant in _variants(study, priors.names):
            log.info("%s: %s", first, variant.label)
            for part in parts:
                pipeline = Pipeline.build(likelihood, variant.stages)
                _fit(pipeline, part, parts, variant.reads_judgments, collection, priors)
                request, judgments = Request(part.queries, priors), part.judgments(collection)
                rankings = {_FIRST: pipeline.rank(request)}
                for name, reranker in rerankers.items():
                    rankings[f"+{name}"] = Rerank(reranker, study.rerank_depth).apply(rankings[_FIRST], request)
                for metric, stage in product(study.metrics, rankings):
                    cell = Cell(metric, first, variant.label, str(part.split), stage)
                    values[cell] = judgments.evaluate(rankings[stage], Measure.parse(metric))
    findings = Findings()
    for number, metric in enumerate(study.metrics, 1):
        findings.add(f"table-{number}", _table(metric, values))
    return findings


def _built(study: Study, section: str) -> dict[str, Likelihood]:
    built = {}
    for name, spec in beside_data(getattr(study, section), study).items():
        with under_key(section, name):
            built[name] = build(spec, Likelihood)
    return built


def _priors(study: Study, collection: Collection, out: Path) -> PriorSet:
    specs = beside_data(study.priors, study)
    for name, settings in study.trained.items():
        own = {"data": study.training_data} | {key: value for key, value in settings.items() if key != "config"}
        asked, record = json.dumps([settings, study.training_data], sort_keys=True), out / f"{name}.json"
        if not has_manifest(out / name, "run"):
            check_replaceable(record, overwrite=record.is_file() and _is_record(record))
            train_with([Layer(own)], out / name, settings.get("config", ()))
            record.write_text(asked, encoding="utf-8")
        elif record.is_file() and record.read_text(encoding="utf-8") != asked:
            raise PriorlabError(f"{out / name} was trained with other settings; delete it, or choose another --out")
        folders = list((out / name / "priors").iterdir())
        if len(folders) != 1:
            raise SettingError(("trained", name), "must train exactly one prior")
        specs[name] = {"type": "saved", "path": str(folders[0])}
    priors = PriorSet.bound({name: open_prior(spec) for name, spec in specs.items()}, collection.evidence)
    for name, prior in priors.priors.items():
        if prior.is_trainable:
            raise SettingError(("priors", name), "is not trained; list it under `trained`")
        if not prior.is_prepared:
            prior.prepare(np.zeros(0, int), Context.single()[:0])
    return priors


def _is_record(path: Path) -> bool:
    """Whether a file holds what `_priors` writes: a prior's settings and its training data."""
    try:
        settings, _ = json.loads(path.read_text(encoding="utf-8"))
    except (ValueError, TypeError):
        return False
    return isinstance(settings, dict) and "config" in settings


def _variants(study: Study, names: list[str]) -> Iterator[Variant]:
    retrieve = {"retrieve": {"type": "retrieve", "depth": study.depth}}
    prune = {"prune": {"type": "prune", "prior": study.prune_by, "share": study.prune_share}}
    yield Variant(_BASELINE, retrieve)
    pruned = retrieve | prune if study.prune_within_pool else prune | retrieve
    yield Variant(f"pruned {study.prune_share:.0%} ({study.prune_by})", pruned, reads_judgments=False)
    for label, gamma in (("γ = 1", 1), ("learned λ", None)):
        for name in names:
            yield Variant(f"{name}, {label}", retrieve | {"fuse": {"type": "fuse", "priors": [name], "gamma": gamma}})


def _fit(
    pipeline: Pipeline, tested: Part, parts: list[Part], holds_out: bool, collection: Collection, priors: PriorSet
) -> None:
    if holds_out:
        parts = [part for part in parts if part is not tested]
    qrels = pl.concat([collection.judged(str(part.split)) for part in parts])
    qrels = qrels.unique(["query", "doc"], keep="first", maintain_order=True)
    dev = Part(None, collection.queries.with_ids(qrels["query"]))
    if holds_out:
        dev = dev.without(tested)
    fit_stages(
        pipeline, Request(dev.queries, priors), Targets(Judgments.of(qrels, dev.queries, collection.corpus)), StageFit()
    )


def _table(metric: str, values: dict[Cell, np.ndarray]) -> Table:
    _, firsts, labels, splits, stages = (list(dict.fromkeys(names)) for names in zip(*values, strict=True))
    rows = []
    for first, label in product(firsts, labels):
        row: dict[str, Any] = {"likelihood": first, "pipeline": label}
        for split, stage in product(splits, stages):
            own, baseline = (values[Cell(metric, first, name, split, stage)] for name in (label, _BASELINE))
            is_significant = paired(own, baseline).p * (len(labels) - 1) < 0.05
            row[f"{split} {stage}"] = f"{own.mean():.4f}†" if is_significant else f"{own.mean():.4f}"
        for stage in stages:
            means = [values[Cell(metric, first, label, split, stage)].mean() for split in splits]
            row[f"overall {stage}"] = float(np.prod(means) ** (1 / len(means)))
        rows.append(row)
    note = (
        "† differs from the baseline in a paired t-test at 0.05, "
        f"with Bonferroni's correction for {len(labels) - 1} rows. "
        "Overall is the geometric mean. Each split's λ is fitted on the other splits."
    )
    return Table(metric, rows, [note])
