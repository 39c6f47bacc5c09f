"""`export`: hand a run's composed prior, or a score store, to an exporter."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from priorlab.core.component import as_spec, build
from priorlab.core.console import log, notice
from priorlab.core.errors import PriorlabError
from priorlab.evaluate.served import Needs
from priorlab.exporters.base import Export, Exporter
from priorlab.exporters.carried import carried, require_criteria, require_whole_corpus
from priorlab.runs.run import Moment, Run, opened
from priorlab.storage.atomic import sole_writer
from priorlab.storage.manifest import has_manifest, read_manifest
from priorlab.storage.score_store import ScoreStore


def export(
    run: Run | str | Path,
    to: str | Exporter | dict[str, Any],
    out: str | Path | None = None,
    *,
    as_of: Moment | None = None,
    overwrite: bool = False,
    skip_stages: bool = False,
    **settings: Any,
) -> Export:
    """Export a run's weighted priors, Σ γ·u, to a bundle, a table or a server.

    Before it replaces anything, a built-in exporter checks a sample of its rankings against the run's.

    Args:
        run: A run or its folder. To export a table, it may also be a score store's folder.
        to: A built-in exporter's name, `module:Class`, a spec or an instance.
        out: The file or folder to write.
        as_of: The time for which priors are computed; by default that of the latest search, link or interaction.
            A newer document is treated as just published.
        overwrite: Whether to replace an earlier export at `out`.
        skip_stages: Whether to leave out the stages that the target cannot carry, instead of raising an error.
        **settings: The exporter's settings, such as `url` and `index`.
    """
    exporter = open_exporter(to, settings)
    path = Path(out).expanduser() if out else None
    if not path and exporter.needs_out:
        raise PriorlabError("give --out; or, for a server, --url")
    with ExitStack() as stack:
        if path:
            stack.enter_context(sole_writer(path))  # first, so that the place is still free when it is written
            exporter.check_out(path, overwrite)
        if not isinstance(run, Run) and has_manifest(Path(run), "store"):
            if as_of:
                raise PriorlabError("a store's scores are fixed, so --as-of needs a run")
            return exporter.write_store(ScoreStore.open(run).in_rankers_units(), path)
        run = opened(run).adjusted(as_of=as_of)
        require_whole_corpus(run)
        carried_run = carried(run, exporter.marks_pruned, skip_stages or exporter.skip_stages)
        if run.model.posterior.keeps_titles and not exporter.keeps_titles:
            log.info("A search for a document's exact title may not find it first; --to bundle would.")
        require_criteria(carried_run, exporter.keeps_titles)
        exporter.needs = _needs(run) if carried_run is run else None
        return replace(exporter.write_run(carried_run, path), needs=exporter.needs)


def _needs(run: Run) -> Needs | None:
    """As `evaluate` found them, or finds them now. They say nothing of weights that were set by hand since."""
    saved = run if run.is_as_saved else Run.load(run.folder, trust_code=True)
    if saved.weights != run.weights or not saved.labels.exist:
        return None
    for split in ("test", "dev"):
        folder = saved.results_folder(split)
        if folder and has_manifest(folder, "results") and (needs := read_manifest(folder, "results").get("needs")):
            return Needs(**needs)
        if saved.can_measure(split) and not saved.model.posterior.rerankers:
            try:
                return saved.measure(split, saved.config.evaluation)[0].served.needs
            except PriorlabError as error:
                notice(f"the hits that keep the gain are not known, since the run cannot be evaluated here: {error}")
                return None
    return None


def open_exporter(to: str | Exporter | dict[str, Any], settings: dict[str, Any]) -> Exporter:
    if not isinstance(to, Exporter):
        return build(as_spec(to) | settings, Exporter)
    if settings:
        raise PriorlabError(f"give {', '.join(settings)} to the exporter itself")
    return to
