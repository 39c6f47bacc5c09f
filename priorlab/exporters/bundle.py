"""A folder for `priorlab.serve.Reranker`."""

import uuid
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from priorlab.core.arrays import slices
from priorlab.core.console import notice
from priorlab.core.context import Context
from priorlab.core.errors import PriorlabError
from priorlab.exporters.base import Export, Exporter
from priorlab.exporters.composed import refuse_personal, stated_moment
from priorlab.exporters.served import Incoming
from priorlab.posterior.fuse import Fuse
from priorlab.priors.freshness import AGE_SHIFT, Freshness
from priorlab.priors.intent import Intent
from priorlab.runs.run import Run
from priorlab.serve.bundle import MANIFEST, id_keys
from priorlab.storage.arrays import save_array
from priorlab.storage.atomic import atomic_folder, check_replaceable
from priorlab.storage.manifest import write_manifest


class BundleExport(Export):
    def instructions(self) -> list[str]:
        return ["In your application: priorlab.serve.Reranker.load(FOLDER).rerank([(id, score), ...])"]


class BundleExporter(Exporter):
    """Stages that need more than ids and scores are refused, unless `skip_stages` leaves them out."""

    default_name = "bundle"
    marks_pruned = True

    def __init__(self, skip_stages: bool = False) -> None:
        self.skip_stages = skip_stages

    def check_out(self, out: Path, overwrite: bool) -> None:
        check_replaceable(out, overwrite, MANIFEST)

    def write_run(self, run: Run, out: Path | None) -> Export:
        assert out
        pipeline, corpus = run.model.posterior, run.collection.corpus
        self._refuse_what_it_cannot_carry(run)
        incoming, as_of = Incoming.of(pipeline), stated_moment(run)
        multipliers, keys = _keys(corpus.ids)
        by_key = np.argsort(keys)
        contents = _Contents(run, by_key)
        arrays = {"multipliers": multipliers, "keys": keys[by_key], **contents.arrays()}
        about = {
            "export": uuid.uuid4().hex,  # by which a reader knows that the folder was replaced under it
            "arrays": list(arrays),
            "as_of": contents.moment,
            "weights": run.weights,
            "factor": incoming.factor,
            "curve": asdict(incoming.curve),
            "fixed": list(contents.fixed),
            "ages": contents.ages,
            "intents": contents.intents,
        }
        with atomic_folder(out) as draft:
            for name, array in arrays.items():
                save_array(draft / f"{name}.npy", array)
            write_manifest(draft, "bundle", about)
        return BundleExport(len(corpus), len(corpus), as_of)

    def _refuse_what_it_cannot_carry(self, run: Run) -> None:
        pipeline, priors = run.model.posterior, run.model.priors
        if not len(run.collection.corpus):
            raise PriorlabError(f"{run.folder} has no documents")
        refuse_personal(run)
        for name in pipeline.intent_priors(priors):
            if type(priors[name]) is not Intent or name not in run.weights:
                raise PriorlabError(f"a bundle cannot carry the prior '{name}', which reads the query in its own way")


class _Contents:
    """Each term of the run's sum, with documents in the order of their keys and then one neutral row."""

    def __init__(self, run: Run, by_key: np.ndarray) -> None:
        pipeline, priors = run.model.posterior, run.model.priors
        self.corpus, self.by_key = run.collection.corpus, by_key
        context = Context.single(pipeline.retrieve.as_of)
        moment = context.times[0] if np.isfinite(context.times[0]) else priors.evidence.now
        self.moment = float(moment) if np.isfinite(moment) else 0.0
        self.fixed: dict[str, np.ndarray] = {}
        self.ages: dict[str, dict[str, Any]] = {}
        self.intents: dict[str, dict[str, Any]] = {}
        self._tables: dict[str, np.ndarray] = {}
        for stage_name, stage in pipeline.additive.items():
            for name, values in stage.terms(by_key[None], context, priors).items():
                is_repeated = name in self.fixed | self.ages | self.intents
                label = f"{stage_name}.{name}" if is_repeated else name
                prior = priors[name] if isinstance(stage, Fuse) else None
                if isinstance(stage, Fuse) and type(prior) is Freshness:
                    self._add_age(label, prior, stage.composer.gammas[name], float(values.mean()))
                elif isinstance(stage, Fuse) and type(prior) is Intent:
                    self._add_intent(label, prior, stage.composer.gammas[name])
                else:
                    self.fixed[label] = np.append(values[0], values.mean())
                    if prior is not None and prior.uses_time:
                        notice(f"{name} stands as it is now, until the next export")
        if pipeline.corpus_prunes:
            survives = np.all([prune.survivors(context, priors) for prune in pipeline.corpus_prunes], 0)
            self.fixed["pruning"] = np.append(np.where(survives[by_key], 0, -np.inf), 0)

    def arrays(self) -> dict[str, np.ndarray]:
        fixed = np.array(list(self.fixed.values())).reshape(len(self.fixed), len(self.by_key) + 1)
        return {"fixed": np.ascontiguousarray(fixed.T), **self._tables}

    def _add_age(self, label: str, prior: Freshness, gamma: float, neutral: float) -> None:
        log_ages, values = prior.curve.corners()
        self._tables["dates"] = np.append(self.corpus.dates[self.by_key], np.nan)
        self.ages[label] = {
            "log_ages": log_ages.tolist(),
            "values": (gamma * values).tolist(),
            "shift": AGE_SHIFT,
            "if_undated": gamma * prior.curve.if_missing.item(),
            "if_unknown": neutral,
        }

    def _add_intent(self, label: str, prior: Intent, gamma: float) -> None:
        memory, prefix = prior.memory, f"intent{len(self.intents)}"
        sums = memory.sums[:, self.by_key].sorted_indices()
        values = gamma * np.log1p(prior.strength * sums.data)
        tables = {"idf": memory.idf, "starts": sums.indptr, "rows": sums.indices.astype(np.int64), "values": values}
        self._tables |= {f"{prefix}-{name}": table for name, table in tables.items()}
        self.intents[label] = {"prefix": prefix, "stemmer": prior.stemmer, "terms": list(memory.terms)}


def _keys(ids: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """Multipliers under which no two ids share a key, and the keys."""
    longest = int(ids.str.len_chars().to_numpy().max())
    for seed in range(10):
        multipliers = np.random.default_rng(seed).integers(2**64, size=longest + 1, dtype=np.uint64) | np.uint64(1)
        parts = slices(len(ids), max(1, 2**22 // longest))
        keys = np.concatenate([id_keys(np.array(ids[part].to_list(), str), multipliers) for part in parts])
        if len(np.unique(keys)) == len(keys):
            return multipliers, keys
    raise PriorlabError("two ids differ only in null characters at their ends, so a bundle cannot tell them apart")
