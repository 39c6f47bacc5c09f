"""One run against an earlier one, on the newer run's data and on queries that fitted neither."""

from dataclasses import replace

import numpy as np

from priorlab.core.candidates import Candidates, gather_queries
from priorlab.core.component import build
from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError
from priorlab.data.corpus import Corpus
from priorlab.data.queries import Queries
from priorlab.evaluate.evaluation import groups_in, joined_part, units, with_hits
from priorlab.evaluate.repeats import is_repeat
from priorlab.evaluate.results import Results
from priorlab.labels.base import Labels
from priorlab.labels.splits import Part
from priorlab.likelihoods.base import Likelihood
from priorlab.likelihoods.run_file import RunFile
from priorlab.posterior.model import Assignment, Model
from priorlab.runs.folder import read_model
from priorlab.runs.likeness import corpus_differences
from priorlab.runs.opened import OpenedRun
from priorlab.settings.config import Evaluation
from priorlab.settings.file_paths import map_files, run_files_in

OLD, NEW = "baseline", "this run"
_FEWEST = 2


class NothingHeldOutError(PriorlabError):
    """Every query fitted one of the two runs."""


def against(new: OpenedRun, old: OpenedRun, split: str, settings: Evaluation, shares_hits: bool = False) -> Results:
    """Both are measured as the newer run is. With `shares_hits`, both re-rank the newer run's run files."""
    assignments = new.assignments(split)
    whole = joined_part(assignments, new.collection)
    is_log = whole.role == "test" and not whole.split and len(new.collection.clicks) > 0
    rival = _rival(new, old, whole.queries, shares_hits or is_log)
    if is_log and new.collection.log.held_out.come_after(old.collection.log.whole):
        kept = assignments  # a query may recur, but neither run has seen these searches of it
    else:
        kept = [Assignment(model, _unfitted(part, split, model, rival, new)) for model, part in assignments]
    unfitted = sum(len(part) for _, part in kept)
    kept = [assignment for assignment in with_hits(kept) if len(assignment.part)]
    count = sum(len(part) for _, part in kept)
    if count < _FEWEST:
        raise NothingHeldOutError(
            f"of the {len(whole):,} queries of {split}, {count} fitted neither run: too few to compare on"
        )

    part = joined_part(kept, new.collection)
    rankings = {OLD: _on_rows_of(new.collection.corpus, rival, part), NEW: _ranked(kept, part, new.labels)}
    candidates = new.model.baseline.candidates(new.model.request(part.queries))
    evaluator = new.labels.yardstick(part, candidates, list(rankings.values()))
    users = units(part.queries, settings)
    comparison = evaluator.compare(rankings, settings.metrics, settings.test, settings.correction, users)
    if count < unfitted:
        comparison.caveats.append(f"{unfitted - count:,} queries have no hits, and are left out.")
    if unfitted < len(whole):
        comparison.caveats.append(
            f"{len(whole) - unfitted:,} queries of {split} fitted one of the runs, and are left out."
        )
    for message in corpus_differences(old.collection.corpus, new.collection.corpus, old.model.data_readers):
        comparison.caveats.append(f"The baseline is misled by the new data: {message}.")
    results = Results(split, comparison, [], evaluator, rankings)
    return replace(results, groups=groups_in(results, new.labels, new.model, rival))


def _rival(new: OpenedRun, old: OpenedRun, queries: Queries, shares_hits: bool) -> Model:
    """The older run's model, over the newer run's documents."""
    spec, renewed = old.config.likelihood, run_files_in(new.config.likelihood)
    likelihood, newer = build(spec, Likelihood), new.model.posterior.likelihood
    if not shares_hits and isinstance(likelihood, RunFile) and isinstance(newer, RunFile):
        likelihood.bind(new.collection)
        shares_hits = likelihood.count_answered(queries) < newer.count_answered(queries)
        if shares_hits:
            notice("the baseline's run file lacks some of these queries, so it re-ranks this run's scores")
    if shares_hits and len(renewed) == len(run_files_in(spec)):
        files = ({"path": path, "spelling": new.config.read_as} for path in renewed)
        spec = map_files(spec, ("run_file",), lambda file_spec: file_spec | next(files))
    likelihood = build(spec, Likelihood)
    collection = new.collection.including(likelihood.documents(), quietly=True)
    # Its own queries' texts say what fitted it, since the newer data may use their ids for others.
    return replace(read_model(old.folder, 0, likelihood, collection), partition=old.model.partition)


def _unfitted(part: Part, split: str, model: Model, rival: Model, new: OpenedRun) -> Part:
    stands_in = not part.split and part.role != split.lower()  # dev does, for a run that has no test queries
    is_seen = np.zeros(len(part), bool)
    for ranker in [rival] if stands_in else [rival, model]:
        is_seen |= ranker.was_fitted_on(part.queries, new.collection.qrels) | is_repeat(ranker, part.queries)
    return part[np.flatnonzero(~is_seen)]


def _ranked(assignments: list[Assignment], whole: Part, labels: Labels) -> Candidates:
    parts = [
        (whole.queries.positions_of(part.queries.ids), model.posterior.rank(model.request_for(part, labels)))
        for model, part in assignments
    ]
    return gather_queries(len(whole), parts)


def _on_rows_of(corpus: Corpus, model: Model, part: Part) -> Candidates:
    """The model's ranking. A document that this corpus lacks keeps its place, under a row that nothing has."""
    ranking = model.posterior.rank(model.request(part.queries))
    rows = corpus.rows_of(model.priors.evidence.corpus.ids)
    rows[rows < 0] = len(corpus)
    return Candidates(np.where(ranking.valid, rows[ranking.rows], -1), ranking.scores)
