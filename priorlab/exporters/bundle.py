"""A folder for `priorlab.serve.Reranker`."""

import uuid
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from priorlab.core.arrays import slices
from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError
from priorlab.core.exact_titles import title_key
from priorlab.data.corpus import Corpus
from priorlab.exporters.base import Export, Exporter
from priorlab.exporters.composed import ComposedPrior, Term
from priorlab.exporters.sample import Sample
from priorlab.priors.served_forms import AgeCurve, TermTable, served_form
from priorlab.runs.likeness import require_alike
from priorlab.runs.run import Run
from priorlab.serve.bundle import MANIFEST, checksum, id_keys
from priorlab.serve.reranker import Reranker
from priorlab.storage.arrays import save_array
from priorlab.storage.atomic import atomic_folder, check_replaceable
from priorlab.storage.manifest import write_manifest


class BundleExport(Export):
    def instructions(self) -> list[str]:
        return ["Serve it with: priorlab.serve.Reranker.load(FOLDER).rerank(hits, query=TEXT)"]


class BundleExporter(Exporter):
    """An export replaces the whole folder. A bundle that is incomplete or damaged does not load.

    A stage that needs the whole result list, or an `exposure` whose group changes with time, is refused.
    `skip_stages` exports the priors without such stages.
    """

    default_name = "bundle"
    marks_pruned = True
    keeps_titles = True

    def __init__(self, skip_stages: bool = False) -> None:
        self.skip_stages = skip_stages

    def check_out(self, out: Path, overwrite: bool) -> None:
        check_replaceable(out, overwrite, MANIFEST)

    def write_run(self, run: Run, out: Path | None) -> Export:
        assert out
        composed, corpus = ComposedPrior.of(run), run.collection.corpus
        ids, rows = _served_ids(corpus)
        multipliers, keys = _keys(ids)
        by_key = rows[np.argsort(keys)]
        contents = _Contents(composed, by_key)
        arrays = {"multipliers": multipliers, "keys": np.sort(keys), **contents.arrays()}
        if run.model.posterior.keeps_titles:
            arrays["titles"] = np.append(_title_keys(corpus)[by_key], np.uint64(0))
        if run.only_adds and (out / MANIFEST).is_file():
            _require_none_lost(Reranker.load(out), run)
        about = {
            "export": uuid.uuid4().hex,  # by which a reader knows that the folder was replaced under it
            "run": run.identity,
            "arrays": list(arrays),
            "checksums": {name: checksum(array) for name, array in arrays.items()},
            "as_of": contents.moment,
            "needs": self.needs and asdict(self.needs),
            "weights": run.weights,
            "passages": corpus.passage_pattern,
            "factor": composed.incoming.factor,
            "curve": asdict(composed.incoming.curve),
            "fixed": list(contents.fixed),
            "ages": contents.ages,
            "intents": contents.intents,
        }
        with atomic_folder(out) as draft:
            for name, array in arrays.items():
                save_array(draft / f"{name}.npy", array)
            write_manifest(draft, "bundle", about)
            _check(Reranker.load(draft), composed)
        return BundleExport(len(corpus), len(corpus), composed.as_of)


class _Contents:
    """Each term of the run's sum, with documents in the order of their keys and then one neutral row."""

    def __init__(self, composed: ComposedPrior, by_key: np.ndarray) -> None:
        pipeline, priors = composed.run.model.posterior, composed.run.model.priors
        self.corpus, self.by_key = priors.evidence.corpus, by_key
        moment = pipeline.retrieve.as_of if np.isfinite(pipeline.retrieve.as_of) else priors.evidence.now
        self.moment = float(moment) if np.isfinite(moment) else 0.0
        self.fixed: dict[str, np.ndarray] = {}
        self.ages: dict[str, dict[str, Any]] = {}
        self.intents: dict[str, dict[str, Any]] = {}
        self._tables: dict[str, np.ndarray] = {}

        for name, term in composed.terms.items():
            self._add(name, term, composed.of_new_document(term))
        for name in pipeline.intent_priors(priors):
            if name not in self.intents:
                raise PriorlabError(f"a bundle cannot carry the prior '{name}', which reads the query in its own way")
        if pipeline.corpus_prunes:
            self.fixed["pruning"] = np.append(np.where(composed.is_kept[by_key], 0, -np.inf), 0)

    def arrays(self) -> dict[str, np.ndarray]:
        fixed = np.array(list(self.fixed.values())).reshape(len(self.fixed), len(self.by_key) + 1)
        return {"fixed": np.ascontiguousarray(fixed.T), **self._tables}

    def _add(self, name: str, term: Term, neutral: float) -> None:
        form = served_form(term.prior)
        if isinstance(form, AgeCurve):
            self._add_age(name, form, term.gamma, neutral)
        elif isinstance(form, TermTable):
            self._add_intent(name, form, term.gamma)
        else:
            self.fixed[name] = np.append(term.values[self.by_key], neutral)
            if term.prior and term.prior.uses_time:
                notice(f"{name} stands as it is now, until the next export")

    def _add_age(self, name: str, curve: AgeCurve, gamma: float, neutral: float) -> None:
        self._tables["dates"] = np.append(self.corpus.dates[self.by_key], np.nan)
        self.ages[name] = {
            "log_ages": curve.log_ages.tolist(),
            "values": (gamma * curve.values).tolist(),
            "shift": curve.shift,
            "if_undated": gamma * curve.if_undated,
            "if_unknown": neutral,
        }

    def _add_intent(self, name: str, table: TermTable, gamma: float) -> None:
        prefix, by_term = f"intent{len(self.intents)}", table.values[:, self.by_key].sorted_indices()
        rows, values = by_term.indices.astype(np.int64), gamma * by_term.data
        tables = {"idf": table.idf, "starts": by_term.indptr, "rows": rows, "values": values}
        self._tables |= {f"{prefix}-{part}": array for part, array in tables.items()}
        self.intents[name] = {"prefix": prefix, "stemmer": table.stemmer, "terms": table.terms}


def _check(written: Reranker, composed: ComposedPrior) -> None:
    Sample.of(composed, with_texts=True).check(lambda hits, text: dict(written.rerank(hits, query=text)))


def _require_none_lost(earlier: Reranker, run: Run) -> None:
    """Documents are added to the run's own, and not to an earlier bundle's."""
    ids, _ = _served_ids(run.collection.corpus)
    still_known = sum(earlier.count_known(dict.fromkeys(ids[part], 0.0)) for part in slices(len(ids), 50_000))
    if (lost := earlier.documents - still_known) > 0:
        problem = f"{lost:,} documents of the bundle that it replaces would be lost; give every earlier --add again"
        require_alike([problem], run.accepts_changes)


def _served_ids(corpus: Corpus) -> tuple[pl.Series, np.ndarray]:
    """With their rows. A document that has only passages is served as its first, for the sake of its new ones."""
    rows, passages = np.arange(len(corpus)), corpus.passages
    if passages is None or passages.pattern is None:
        return corpus.ids, rows
    is_rowless = corpus.rows_of(passages.ids) < 0
    return pl.concat([corpus.ids, passages.ids.filter(is_rowless)]), np.append(rows, passages.leaders[is_rowless])


def _title_keys(corpus: Corpus) -> np.ndarray:
    names = (name for part in slices(len(corpus), 50_000) for name in corpus.names(np.arange(part.start, part.stop)))
    return np.fromiter(map(title_key, names), np.uint64, len(corpus))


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
