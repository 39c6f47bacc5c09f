"""`refresh`: a run's recipe trained on newer data, and whether the result should take its place."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import polars as pl
import yaml

from priorlab.core.component import build
from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError, some
from priorlab.data.changes import most_are_gone
from priorlab.data.collection import Collection
from priorlab.data.ingest.load import open_source
from priorlab.data.queries import Queries
from priorlab.data.read.tables import each_table
from priorlab.evaluate.decision import Decision
from priorlab.inference.consent import trusting_all
from priorlab.jobs.train import train_with
from priorlab.labels.evaluator import WithheldError
from priorlab.likelihoods.base import Likelihood
from priorlab.likelihoods.run_file import RunFile
from priorlab.metrics.comparison import Comparison
from priorlab.metrics.direction import better_direction
from priorlab.metrics.judgments import Judgments
from priorlab.runs.against_earlier import NothingHeldOutError, against
from priorlab.runs.folder import read_settings
from priorlab.runs.likeness import corpus_differences, require_alike, score_differences
from priorlab.runs.run import Run, opened
from priorlab.settings.config import Config
from priorlab.settings.config_files import Layer, located
from priorlab.settings.file_paths import beside_data, map_files, run_files_in
from priorlab.settings.keywords import TrainKeywords
from priorlab.settings.resolve import likelihood_spec, resolve
from priorlab.settings.sections import if_named
from priorlab.storage.atomic import check_replaceable

_SAMPLE = 500  # queries
_FILES = ("corpus", "add", "queries", "qrels", "links", "interactions", "clicks", "triples")


@dataclass(frozen=True)
class Refresh:
    """What `refresh` returns."""

    run: Run  # the new one, which is saved whatever the verdict
    should_promote: bool  # whether the new run should replace the old one
    verdict: str  # the sentences that the command prints
    comparison: Comparison | None  # of the two runs; None if too few queries were left to compare on
    decision: Decision | None = None  # the check of the criteria; None if there is no comparison


def refresh(
    run: Run | str | Path,
    out: str | Path,
    *,
    margin: float | None = None,
    accept_changes: bool = False,
    overwrite: bool = False,
    trust_code: bool = False,
    **settings: Unpack[TrainKeywords],
) -> Refresh:
    """Train a run's priors and stages again from the start, and compare the two on queries that fitted neither.

    Both runs re-rank the new hits. With a click log, they are compared on the latest fifth of the searches that the
    old run never saw. The new run is measured without training on those searches, but the saved model includes them.

    Args:
        run: The run in service, which is not changed.
        out: The new run's folder.
        margin: Overrides `criteria.margin`. With a margin or criteria, the new run must meet them. With neither, it is
            promoted unless it is significantly worse, or its mean is over 0.01 lower.
        accept_changes: Whether to go on though a field that the priors read has changed its units or values.
        overwrite: Whether to replace a run that is at `out`.
        trust_code: Whether code that came with the run may run.
        **settings: The new data, and any other key of a config. A file that is not named is read again from its
            original path. If several run files have a query, the last one gives its hits.
    """
    if margin is not None and not margin >= 0:
        raise PriorlabError(f"the margin must be 0 or more, not {margin}")
    with trusting_all(trust_code or isinstance(run, Run)):
        old = opened(run)
        if Path(out).expanduser().resolve() == old.folder.resolve():
            raise PriorlabError(
                "the run in service must stay until the new one has proved itself; choose another --out"
            )
        if not old.labels.exist:
            raise PriorlabError(f"{old.folder} has no labels to judge a new run by; export it again with --data")
        check_replaceable(Path(out).expanduser(), overwrite, "run.json")
        layers = _layers(old, dict(settings))
        with located(layers):
            require_alike(_differences(old, resolve(layers)), accept_changes)
        new = train_with(layers, out, overwrite=overwrite)
        try:
            results = against(new, old, "test", new.config.evaluation, shares_hits=True)
        except (NothingHeldOutError, WithheldError) as error:
            return Refresh(new, False, f"Keep {old.folder}: {error}.", None)
        criteria = None if margin is None else {"margin": margin}
        decision = new.decided(results, old, "test", criteria, favours_newer=not criteria and not new.config.criteria)
    action = f"Promote {new.folder}" if decision.passes else f"Keep {old.folder}"
    return Refresh(new, decision.passes, f"{action}: {decision.reason}", results.comparison, decision)


def _layers(old: Run, settings: dict[str, Any]) -> list[Layer]:
    config = read_settings(old.folder)
    config["wandb"] = if_named(old.config.wandb).model_dump() | {"name": None, "id": None}
    config["stages"] = {name: spec or False for name, spec in config["stages"].items()}
    if "data" in settings:
        config = {key: value for key, value in config.items() if key not in _FILES}
    if "corpus" in settings:
        config["add"] = None
    elif settings.get("add") and config.get("add"):
        settings = settings | {"add": [*each_table(config["add"]), *each_table(settings["add"])]}
    if old.collection.lists:
        config["reading"] |= {"lists": old.collection.lists}
    if len(old.collection.clicks):
        config["reading"] |= {"seen": asdict(old.collection.log.whole)}

    kept = run_files_in(config["likelihood"])
    named = likelihood_spec(settings.get("likelihood"))
    if len(kept) == 1 and isinstance(named, dict) and named.keys() == {"type", "path"} and named["type"] == "run_file":
        # Which may be one part of a hybrid. Its direction and its multiplier stay.
        config["likelihood"] = map_files(config["likelihood"], ("run_file",), lambda spec: spec | named)
        settings = {key: value for key, value in settings.items() if key != "likelihood"}
    elif named is None:
        config["likelihood"] = _where_they_were(old, config["likelihood"])
    config["likelihood"] = map_files(
        config["likelihood"], ("run_file",), lambda spec: spec | {"spelling": None, "ties": None}
    )
    return [Layer(config, is_saved=True), Layer(settings)]


def _where_they_were(old: Run, likelihood: dict[str, Any]) -> dict[str, Any]:
    """A run holds copies of its run files, and its config.yaml names the files themselves."""
    written = old.folder / "config.yaml"
    originals = (
        run_files_in(yaml.safe_load(written.read_text(encoding="utf-8")).get("likelihood")) if written.is_file() else []
    )
    if len(originals) != len(run_files_in(likelihood)):
        return likelihood
    if gone := [path for paths in originals for path in each_table(paths) if not Path(path).is_file()]:
        notice(f"{some(gone)} is gone, so the run's own copy is used; give newer hits with --likelihood")
        return likelihood
    paths = iter(originals)
    return map_files(likelihood, ("run_file",), lambda spec: spec | {"path": next(paths)})


def _differences(old: Run, config: Config) -> list[str]:
    newer = open_source(config)
    saved = Collection.open(old.folder / "collection")
    priors = [*old.priors.values(), *old.model.data_readers]  # a λ of 0 may not stay so
    found = corpus_differences(saved.corpus, newer.corpus, priors)
    if gone := most_are_gone(saved.corpus, newer.corpus):
        found.append(gone)
    found += [f"it has no {kind}" for kind in saved.evidence.event_kinds if kind not in newer.evidence.event_kinds]
    likelihood = build(beside_data(config.likelihood, config), Likelihood)
    if isinstance(likelihood, RunFile):
        likelihood.bind(newer.including(likelihood.documents(), quietly=True))
        queries = newer.queries.with_ids(pl.concat([newer.qrels["query"], newer.clicks["query"]]))
        found += score_differences(old.model.posterior, likelihood, queries)
        if (answered := likelihood.count_answered(queries)) < len(queries) / 2:
            found.append(f"the run file has no hits for {len(queries) - answered:,} of its {len(queries):,} queries")
        if not found and _runs_backwards(likelihood, newer, queries):
            found.append("the run file's scores run against the logged order or the judgments, so negate them")
    return found


def _runs_backwards(likelihood: RunFile, newer: Collection, queries: Queries) -> bool:
    """The run in service fixed its direction. A log's own order is the surest sign that the new file has another."""
    sample = queries[np.arange(0, len(queries), 1 + len(queries) // _SAMPLE)]
    position = (pl.col("position") * pl.col("shown")).sum() / pl.col("shown").sum()
    logged = newer.clicks.group_by("query", "doc").agg(grade=1 / position)
    known = logged if len(logged) else newer.qrels.unique(["query", "doc"])
    ranking, judgments = likelihood.retrieve(sample, 1000), Judgments.of(known, sample, likelihood.corpus)
    return better_direction(ranking, judgments) == "lower"
