"""A run's priors as one number a document, which is what an engine or a store can hold."""

import numpy as np

from priorlab.core.console import notice
from priorlab.core.context import Context
from priorlab.core.errors import PriorlabError
from priorlab.data.changes import most_are_gone
from priorlab.data.corpus import Corpus
from priorlab.exporters.served import Incoming
from priorlab.priors.trained_on import TrainedOn
from priorlab.runs.likeness import require_alike
from priorlab.runs.run import Run
from priorlab.storage.score_store import ScoreStore


def composed_prior(run: Run) -> tuple[np.ndarray, str | None]:
    """Σ λ·u by row, to be added to the likelihood's own score, and the moment at which it stands."""
    run.model.posterior.require_plain_sum("an export of one number a document")
    return composed_on_curve(run)


def composed_on_curve(run: Run) -> tuple[np.ndarray, str | None]:
    """The same, for where the score is put on the run's curve first. It is -inf where pruned."""
    pipeline, priors = run.model.posterior, run.model.priors
    if not pipeline.additive and not pipeline.corpus_prunes:
        raise PriorlabError(f"{run.folder} adds no prior straight after retrieval, so there is nothing to store")
    refuse_personal(run)
    if by_intent := pipeline.intent_priors(priors):
        raise PriorlabError(
            f"{by_intent[0]} depends on the query's words, so it is not one number a document. Export it --to bundle, "
            f"or leave it out with --weight {by_intent[0]}=0"
        )
    as_of = stated_moment(run)
    values = pipeline.composed_prior(Context.single(pipeline.retrieve.as_of), priors)
    if not np.isfinite(values).any():
        raise PriorlabError("every document is pruned")
    return values, as_of


def refuse_personal(run: Run) -> None:
    pipeline, priors = run.model.posterior, run.model.priors
    _, by_user = pipeline.depends_on(priors, list(pipeline.additive.values()))
    if by_user:
        personal = [name for name in priors.names if priors[name].uses_user]
        raise PriorlabError(
            f"{', '.join(personal)} depends on the user, so it is not one number a document and cannot be exported. "
            f"To export the other priors, pass --weight {personal[0]}=0"
        )


def stated_moment(run: Run) -> str | None:
    """At which an export's priors stand, if they depend on the time. It also says what may surprise in them."""
    pipeline, priors = run.model.posterior, run.model.priors
    run.say_if_unmeasured()
    if run.model.is_idle:
        notice("every λ is 0, so the priors change no ranking; --weight PRIOR=λ sets one by hand")
    by_time, _ = pipeline.depends_on(priors, list(pipeline.additive.values()))
    if not by_time:
        return None
    moment = pipeline.retrieve.as_of
    if newer := int((priors.evidence.corpus.visible_from > moment).sum()):
        notice(f"{newer:,} documents are newer than that moment; each gets the prior of one published just then")
    return priors.evidence.stated(moment)


def as_store(run: Run, values: np.ndarray, as_of: str | None) -> ScoreStore:
    """Higher is better in it, and its `factor` turns it into the ranker's own units."""
    corpus, rows = run.collection.corpus, run.collection.corpus.file_order
    model = {"composed": run.weights, "as_of": as_of, "factor": Incoming.of(run.model.posterior).factor}
    trained_on = TrainedOn()
    for prior in run.model.active_priors.values():
        trained_on |= prior.trained_on
    ids, keys = corpus.ids.gather(rows), corpus.text_keys[rows]
    return ScoreStore(ids, values[rows], keys, model, "the likelihood's", vars(trained_on))


def require_whole_corpus(run: Run) -> None:
    """An export replaces the last one, so it must not be of the newest documents alone."""
    if run.collection.folder == run.folder / "collection":
        return
    gone = most_are_gone(Corpus.open(run.folder / "collection"), Corpus.open(run.collection.folder))
    require_alike([f"{gone}, and would lose their priors"] if gone else [], run.accepts_changes)
