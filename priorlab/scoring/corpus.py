"""One prior over a whole corpus, into a score store."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from priorlab.core.console import log, notice
from priorlab.core.context import Context
from priorlab.core.errors import PriorlabError
from priorlab.data.collection import Collection
from priorlab.data.ingest.load import load_collection
from priorlab.data.read.dates import parse_moment
from priorlab.exporters.carried import carried
from priorlab.exporters.composed import ComposedPrior
from priorlab.priors.base import Prior, load_prior, open_prior
from priorlab.priors.prior_set import PriorSet
from priorlab.priors.state import copy_of
from priorlab.priors.stored import read_scores
from priorlab.priors.text.base import TextPrior
from priorlab.runs.run import Run
from priorlab.scoring.job import ScoreJob
from priorlab.scoring.on_ray import score_on_ray
from priorlab.storage import qualcache
from priorlab.storage.atomic import atomic_folder, check_replaceable, claimed, remove_if_empty, sole_writer, unfinished
from priorlab.storage.manifest import has_manifest, read_manifest
from priorlab.storage.score_store import ScoreStore

_PARTS = "parts"


def score(
    prior: Any,
    data: Any = None,
    *,
    out: str | Path,
    as_of: Any = None,
    scale: str | None = None,
    workers: int | None = None,
    ray_address: str | None = None,
    overwrite: bool = False,
    skip_stages: bool = False,
    accept_changes: bool = False,
) -> ScoreStore:
    """Score a corpus into a store. For a text prior, a later call scores only new or edited text.

    One job holds the corpus's ids and metadata in memory, so split hundreds of millions of documents among stores.

    Args:
        prior: A run, a saved prior's folder, a QualT5 checkpoint or a spec. A run with several priors gives their
            weighted sum. A QualCache or a table is imported.
        data: The collection to score; by default the run's.
        out: The store's folder.
        as_of: The time for which a time-dependent prior is computed. `train` refuses the store for earlier queries.
        scale: What imported scores are, such as log-probability.
        workers: How many Ray workers score a text prior. A worker that dies is restarted.
        ray_address: Your cluster. Its workers need priorlab, with `PRIORLAB_CACHE` and `out` on a shared file system.
            By default a local Ray starts on loopback only, with usage statistics and cloud detection off.
        overwrite: Whether to replace the store. Otherwise a text prior's store keeps documents that `data` lacks.
        skip_stages: As for `export`.
        accept_changes: As for `load`.
    """
    out = Path(out)
    if isinstance(prior, Run) and not prior.is_as_saved:
        return _composed(prior.adjusted(as_of=as_of), out, overwrite, skip_stages)
    path = Path(prior) if isinstance(prior, Run | str | Path) else None
    if workers is not None and workers < 1:
        raise PriorlabError("workers must be 1 or more")
    check_replaceable(out, True, "store.json")
    if path and (path.is_file() or (path / qualcache.MARKER).is_file()):
        with claimed(out, overwrite, "store.json"):
            return _written(replace(read_scores(path), scale=scale or "unknown"), out)
    if scale:
        raise PriorlabError("--scale describes imported scores; for QualT5, use --prior.output log-probability")
    if path and (has_manifest(path, "run") or unfinished(path).exists()):
        names = list(read_manifest(path, "run")["config"]["priors"])
        if len(names) != 1:
            run = Run.load(path, data, accept_changes=accept_changes)
            return _composed(run.adjusted(as_of=as_of), out, overwrite, skip_stages)
        prior = path / "priors" / names[0]
        data = Run.load(path, data, accept_changes=accept_changes).collection if data else path / "collection"
    loaded = _opened(prior)
    collection = data if isinstance(data, Collection) else load_collection(data)
    priors = PriorSet.bound({"prior": loaded}, collection.evidence)
    if not loaded.is_prepared:
        loaded.prepare(np.zeros(0, int), Context.single()[:0])
    with sole_writer(out):
        if isinstance(loaded, TextPrior):
            return _score_texts(loaded, collection, out, workers or (2 if ray_address else 0), ray_address, overwrite)
        check_replaceable(out, overwrite, "store.json")
        moment = np.inf if as_of is None else parse_moment(as_of)
        scores = priors.corpus_scores("prior", Context.single(moment))
        stated = collection.evidence.stated(moment) if loaded.uses_time else None
        return _written(_store(loaded, collection, scores[collection.corpus.file_order], as_of=stated), out)


def _composed(run: Run, out: Path, overwrite: bool, skip_stages: bool) -> ScoreStore:
    with claimed(out, overwrite, "store.json"):
        run = carried(run, marks_pruned=False, skip_stages=skip_stages)
        return _written(ComposedPrior.as_one_number(run).as_store(), out)


def _opened(prior: Any) -> Prior:
    if isinstance(prior, str | Path):
        prior = load_prior(prior) if has_manifest(Path(prior), "prior") else {"type": "qualt5", "model": str(prior)}
    loaded = copy_of(prior) if isinstance(prior, Prior) else open_prior(prior)  # it is bound to other data
    if loaded.uses_user or loaded.uses_intent or loaded.is_trainable:
        raise PriorlabError(
            "a store holds one number a document, from a trained prior that does not depend on the user or the query"
        )
    return loaded.eval()


def _score_texts(
    prior: TextPrior, collection: Collection, out: Path, workers: int, address: str | None, overwrite: bool
) -> ScoreStore:
    collection.corpus.require_text("this prior")
    prior.report_truncation()
    fingerprint = prior.fingerprint
    earlier = ScoreStore.open(out) if has_manifest(out, "store") and not overwrite else None
    if earlier and earlier.model.get("fingerprint") != fingerprint:
        raise PriorlabError(
            f"{out} holds another model's scores; pass --overwrite to replace it, or choose another --out"
        )
    job = ScoreJob(prior, collection.corpus, unfinished(out) / _PARTS / fingerprint)
    job.folder.mkdir(parents=True, exist_ok=True)

    def work(parts: list[np.ndarray]) -> None:
        if workers:
            return score_on_ray(job, collection.folder, parts, workers, address)
        job.score_parts(parts)

    scores, new = job.complete(earlier, work)
    log.info("Scored %s documents; %s were already done.", f"{new:,}", f"{len(scores) - new:,}")
    store = _store(prior, collection, scores, fingerprint=fingerprint)
    store = _written(_keeping_others(store, earlier, collection, out) if earlier else store, out)
    for folder in job.folder.parent.glob("[0-9a-f]" * len(fingerprint)):  # another model's parts too
        shutil.rmtree(folder)
    remove_if_empty(job.folder.parent)
    remove_if_empty(unfinished(out))
    return store


def _store(prior: Prior, collection: Collection, scores: np.ndarray, **about: Any) -> ScoreStore:
    corpus, rows = collection.corpus, collection.corpus.file_order
    model = {"spec": prior.spec(), **about}
    return ScoreStore(
        corpus.ids.gather(rows), scores, corpus.text_keys[rows], model, prior.scale, vars(prior.trained_on)
    )


def _keeping_others(store: ScoreStore, earlier: ScoreStore, collection: Collection, out: Path) -> ScoreStore:
    others = np.flatnonzero(collection.corpus.rows_of(earlier.ids) < 0)
    if not len(others):
        return store
    notice(f"{len(others):,} documents of {out} are not in this corpus, and keep their scores; --overwrite drops them")
    return replace(
        store,
        ids=pl.concat([store.ids, earlier.ids.gather(others)]),
        scores=np.concatenate([store.scores, earlier.scores[others]]),
        text_keys=np.concatenate([store.text_keys, earlier.text_keys[others]]),
    )


def _written(store: ScoreStore, out: Path) -> ScoreStore:
    with atomic_folder(out) as draft:
        store.write(draft)
    return ScoreStore.open(out)
