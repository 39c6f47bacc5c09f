"""The paper's Table 2: each likelihood alone, pruned and fused with each prior, before and after each re-ranker."""

import json
from collections.abc import Iterator, Sequence
from functools import reduce
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import polars as pl
from pydantic import Field, PositiveInt

from priorlab.analysis.findings import Findings
from priorlab.build.config import AS_LIST, Name
from priorlab.build.config_files import Layer, located, merged, read_layer
from priorlab.build.model import beside_data
from priorlab.build.settings import MetricName, Spec
from priorlab.build.splits import Part, whole_split
from priorlab.core.candidates import Candidates
from priorlab.core.component import build
from priorlab.core.console import log
from priorlab.core.context import Context
from priorlab.core.errors import PriorlabError, SettingError, under_key
from priorlab.core.table import Table
from priorlab.data.collection import Collection
from priorlab.data.load import open_source
from priorlab.data.source import Source
from priorlab.fit.stages import fit_stages
from priorlab.fit.train import train_with
from priorlab.likelihoods.base import Likelihood
from priorlab.metrics.judgments import Judgments
from priorlab.metrics.measures import Measure
from priorlab.metrics.significance import paired
from priorlab.posterior.pipeline import Pipeline
from priorlab.posterior.rerank import Rerank
from priorlab.posterior.stage import Request
from priorlab.priors.base import open_prior
from priorlab.priors.prior_set import PriorSet
from priorlab.storage.manifest import has_manifest

_FIRST, _BASELINE = "first stage", "baseline"
Values = dict[tuple[str, str, str, str, str], np.ndarray]  # by metric, likelihood, pipeline, split and stage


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
    for likelihood in (*likelihoods.values(), *rerankers.values()):
        likelihood.bind(collection)
        likelihood.check(collection.queries.with_ids(pl.concat([part.queries.ids for part in parts])))
    priors, values = _priors(study, collection, out), {}
    for first, likelihood in likelihoods.items():
        for label, stages in _pipelines(study, priors.names):
            log.info("%s: %s", first, label)
            for part in parts:
                others = [other for other in parts if other is not part or label.startswith("pruned")]
                ranking, request = _ranked(Pipeline.build(likelihood, stages), part, others, collection, priors)
                rankings = {_FIRST: ranking} | {
                    f"+{n}": Rerank(r, study.rerank_depth).apply(ranking, request) for n, r in rerankers.items()
                }
                for metric in study.metrics:
                    for stage, ranked in rankings.items():
                        key = (metric, first, label, str(part.split), stage)
                        values[key] = part.judgments(collection).evaluate(ranked, Measure.parse(metric))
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
            train_with(own, out / name, settings.get("config", ()), None, False)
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
        if not prior.is_loaded:
            prior.prepare(np.zeros(0, int), Context.single()[:0])
    return priors


def _pipelines(study: Study, names: list[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    retrieve = {"retrieve": {"type": "retrieve", "depth": study.depth}}
    prune = {"prune": {"type": "prune", "prior": study.prune_by, "share": study.prune_share}}
    yield _BASELINE, retrieve
    yield (
        f"pruned {study.prune_share:.0%} ({study.prune_by})",
        retrieve | prune if study.prune_within_pool else prune | retrieve,
    )
    for label, gamma in (("γ = 1", 1), ("learned λ", None)):
        for name in names:
            yield (f"{name}, {label}", retrieve | {"fuse": {"type": "fuse", "priors": [name], "gamma": gamma}})


def _ranked(
    pipeline: Pipeline, part: Part, fitted_on: list[Part], collection: Collection, priors: PriorSet
) -> tuple[Candidates, Request]:
    qrels = pl.concat([collection.judged(str(other.split)) for other in fitted_on]).unique(
        ["query", "doc"], keep="first", maintain_order=True
    )
    dev = Part(None, collection.queries.with_ids(qrels["query"]))
    dev = dev if any(other is part for other in fitted_on) else dev.without(part)
    fit_stages(pipeline, Request(dev.queries, priors), Judgments.of(qrels, dev.queries, collection.corpus), False, 0)
    return pipeline.rank(request := Request(part.queries, priors)), request


def _table(metric: str, values: Values) -> Table:
    firsts, labels, splits, stages = (list(dict.fromkeys(key[place] for key in values)) for place in range(1, 5))
    rows = []
    for first, label in [(first, label) for first in firsts for label in labels]:
        row: dict[str, Any] = {"likelihood": first, "pipeline": label}
        for split, stage in [(split, stage) for split in splits for stage in stages]:
            own, baseline = (values[metric, first, name, split, stage] for name in (label, _BASELINE))
            row[f"{split} {stage}"] = f"{own.mean():.4f}" + "†" * (paired(own, baseline).p * (len(labels) - 1) < 0.05)
        for stage in stages:
            means = [values[metric, first, label, split, stage].mean() for split in splits]
            row[f"overall {stage}"] = float(np.prod(means) ** (1 / len(means)))
        rows.append(row)
    note = (
        "† differs from the baseline in a paired t-test at 0.05, "
        f"with Bonferroni's correction for {len(labels) - 1} rows. "
        "Overall is the geometric mean. Each split's λ is fitted on the other splits."
    )
    return Table(metric, rows, [note])
