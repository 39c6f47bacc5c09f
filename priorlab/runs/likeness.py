"""Whether new data is like what a run was fitted on. One check serves `rerank`, `search`, `export` and `refresh`."""

from collections.abc import Iterable

import numpy as np

from priorlab.core.arrays import centred
from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError
from priorlab.core.score_profile import ScoreProfile
from priorlab.data.changes import changes
from priorlab.data.corpus import Corpus
from priorlab.data.passages import PARENT, parents_of
from priorlab.data.queries import Queries
from priorlab.likelihoods.run_file import RunFile
from priorlab.metrics.judgments import Judgments
from priorlab.posterior.pipeline import Pipeline
from priorlab.priors.base import Prior

_SAMPLE = 500  # queries
_FEWEST_PAIRS = 30
_REFIT = "If it is another ranker's, fit λ again: priorlab train --from RUN --likelihood RUN_FILE --out NEW"


def require_alike(differences: list[str], accept_changes: bool) -> None:
    if differences and not accept_changes:
        raise PriorlabError(
            f"the new data is not like the run's: {'; '.join(differences)}. Nothing was written. If that is as it "
            "should be, pass --accept-changes (in Python, accept_changes=True)"
        )
    for message in differences:
        notice(f"the new data is not like the run's: {message}")


def corpus_differences(old: Corpus, new: Corpus, priors: Iterable[Prior]) -> list[str]:
    """Those in what these priors read."""
    priors = list(priors)
    return [change.message for change in changes(old, new) if any(prior.reads(change.field) for prior in priors)]


def added_differences(old: Corpus, added: Corpus, priors: list[Prior]) -> list[str]:
    """Among all the others, a few documents in other units would go unseen.

    An update need not have every column, and nor need a new passage of a known document.
    """
    if not len(added):
        return []
    is_known = old.rows_of(added.ids) >= 0
    if old.passage_pattern:
        is_known |= old.rows_of(parents_of(added.ids, old.passage_pattern)) >= 0
    elif old.passages and PARENT in added.field_names:
        is_known |= old.rows_of(added.field(PARENT)) >= 0
    are_updates = is_known.all()
    given = {*added.field_names, "id"}
    found = [change for change in changes(old, added) if change.field in given or not are_updates]
    return [
        f"among the added documents, {change.message}"
        for change in found
        if any(prior.reads(change.field) for prior in priors)
    ]


def score_differences(pipeline: Pipeline, newer: RunFile, queries: Queries) -> list[str]:
    """Between the scores that a pipeline was fitted to, and a run file's for these queries."""
    fuse = next((fuse for name, fuse in pipeline.fusions.items() if name in pipeline.additive), None)
    sample = queries[np.arange(0, len(queries), 1 + len(queries) // _SAMPLE)]
    profile = ScoreProfile.of(newer.retrieve(sample, pipeline.retrieve.depth))
    fitted = fuse.fitted.incoming if fuse else ScoreProfile()
    turned = _is_reversed(pipeline, newer, sample)
    if turned or (turned is None and fitted.is_mirrored_by(profile)):
        return ["the run file's scores run the other way from those that λ was fitted to, so negate them"]
    if fuse and fuse.active() and (ratio := fitted.other_scale(profile)):
        return [f"the run file's scores vary {ratio:.3g} times as much as those that λ was fitted to. {_REFIT}"]
    return []


def _is_reversed(pipeline: Pipeline, newer: RunFile, queries: Queries) -> bool | None:
    """By the results that both files have, or else by the order of their lines; None if neither says."""
    older = pipeline.likelihood
    if not isinstance(older, RunFile):
        return None
    agreement = _agreement(older, newer, queries)
    if abs(agreement) > 0.7:
        return agreement < 0
    return True if older.listed_order() * newer.listed_order() < 0 else None


def _agreement(older: RunFile, newer: RunFile, queries: Queries) -> float:
    """The correlation of their ranks within queries; 0 if they have few results in common."""
    old, new = older.retrieve(queries, 1000), newer.retrieve(queries, 1000)
    rows = np.where(new.valid, older.corpus.rows_of(newer.corpus.ids)[new.rows], -1)
    query, column = np.nonzero(old.valid)
    ranks = Judgments(len(queries), query, old.rows[query, column], column.astype(float)).grades_of(rows)
    is_shared = np.isfinite(ranks)
    if is_shared.sum() < _FEWEST_PAIRS:
        return 0.0
    places = np.broadcast_to(np.arange(new.depth, dtype=float), ranks.shape)
    first, second = (centred(np.where(is_shared, values, 0), is_shared) for values in (ranks, places))
    return float((first * second).sum() / (np.linalg.norm(first) * np.linalg.norm(second) or 1))
