"""What of a run an export can carry."""

from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError
from priorlab.data.changes import most_are_gone
from priorlab.data.collection import Collection
from priorlab.posterior.pipeline import Pipeline
from priorlab.runs.likeness import require_alike
from priorlab.runs.run import Run


def carried(run: Run, marks_pruned: bool, skip_stages: bool) -> Run:
    """The run with only the stages that a target can carry. Any other is refused, unless `skip_stages` is set."""
    pipeline = run.model.posterior
    pipeline.require_sum("an export")
    kept = {pipeline.retrieve_name} | {name for name, stage in pipeline.additive.items() if stage.can_be_exported}
    if marks_pruned:
        kept |= pipeline.stages.keys() - pipeline.later.keys()
    left = ", ".join(name for name in pipeline.stages if name not in kept)
    if not left:
        return run
    if not skip_stages:
        raise PriorlabError(f"this target cannot carry these stages: {left}. To go on without them, pass --skip-stages")
    notice(f"these stages are left out: {left}")

    def without_the_others(whole: Pipeline) -> Pipeline:
        return Pipeline(whole.likelihood, {name: stage for name, stage in whole.stages.items() if name in kept})

    return run.changed(without_the_others)


def require_whole_corpus(run: Run) -> None:
    """An export replaces the last one, so it must not be of the newest documents alone."""
    if run.collection.folder == run.folder / "collection":
        return
    saved, newer = (Collection.open(folder).corpus for folder in (run.folder / "collection", run.collection.folder))
    if gone := most_are_gone(saved, newer):
        require_alike([f"{gone}, and would lose their priors"], run.accepts_changes)


def require_criteria(run: Run, keeps_titles: bool) -> None:
    """A target may serve a run in another form than was judged: without its exact titles, or without a stage."""
    saved = Run.load(run.folder, trust_code=True) if run.criteria else None
    if saved is None or not saved.can_measure("test"):
        return
    pipeline = run.model.posterior
    loses_titles = pipeline.keeps_titles and not keeps_titles
    if (
        not loses_titles
        and pipeline.stages.keys() == saved.model.posterior.stages.keys()
        and run.weights == saved.weights
    ):
        return

    def as_served(judged: Pipeline) -> Pipeline:
        stages = {name: stage for name, stage in judged.stages.items() if name in pipeline.stages}
        for name, fuse in judged.fusions.items():
            if name in stages and loses_titles:
                stages[name] = fuse.without_titles()
        return Pipeline(judged.likelihood, stages)

    changed = {name: weight for name, weight in run.weights.items() if weight != saved.weights[name]}
    decision = saved.adjusted(changed).changed(as_served).decide(criteria=run.criteria)
    if not decision.passes and not run.accepts_changes:
        cure = "Export --to bundle, which keeps exact titles first" if loses_titles else "Export all of it"
        raise PriorlabError(
            f"as this target would serve it, the run fails its criteria: {decision.reason} "
            f"{cure}; or pass --accept-changes"
        )
