"""What each prior believes, what it adds, and at whose expense."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from priorlab.analysis.errors import add_overlap, add_persistent_errors
from priorlab.analysis.exposure import add_exposure
from priorlab.analysis.findings import Findings
from priorlab.analysis.gains import add_gains, add_seen
from priorlab.analysis.profiles import add_drift, add_profiles
from priorlab.analysis.record import record
from priorlab.analysis.trial import FuseInputs, fusion_name
from priorlab.core.component import suggestion
from priorlab.core.context import Context, iso
from priorlab.core.errors import PriorlabError
from priorlab.data.collection import SideData
from priorlab.data.ingest.load import open_newer
from priorlab.data.read.layouts import plain_name
from priorlab.evaluate.evaluation import evaluate_parts
from priorlab.evaluate.results import Results
from priorlab.metrics.judgments import Judgments
from priorlab.priors.base import load_checked_prior
from priorlab.priors.prior_set import PriorSet
from priorlab.runs.run import Run, opened


def audit(run: Run | str | Path, split: str = "test", *, by: Sequence[str] = (), against: Any = None) -> Findings:
    """Describe what each prior favours, and who gains by it. The findings are saved in the run's `audit/`.

    `by` names more fields of documents or queries to group by. `against` is another snapshot of the corpus, to
    measure drift. Without it, drift is measured between the times of the first and the last query.
    Each prior is profiled on up to 100,000 documents (3,000 with a neural prior), as of the split's first query.
    """
    run = opened(run)
    collection = run.collection
    fields = [plain_name(name) for name in by]
    known = [*collection.corpus.field_names, *collection.queries.field_names, "age", "user"]
    for name in fields:
        if name not in known:
            raise PriorlabError(f"neither documents nor queries have a field '{name}'{suggestion(name, known)}")
    other = open_newer(against, run.config, collection).evidence if against else None
    if not run.labels.exist or (split == "test" and not run.can_measure(split)):
        return _without_judgments(run, split, other)
    fusion = fusion_name(run, None)
    fusions = [FuseInputs.of(run, model, part, fusion) for model, part in run.assignments(split)]
    results = evaluate_parts(run.assignments(split), run.labels, run.config.evaluation, split)
    times = results.queries.context.times
    priors = run.model.priors
    # As of the split's first query: later links and votes may be its own labels.
    start = max(times.min(), collection.corpus.visible_from.min() + 1)
    first, last = Context.single(start), Context.single(times.max())
    relevant = np.setdiff1d(
        collection.corpus.labelled_rows_of(results.evaluator.relevant(collection.corpus)["doc"]), -1
    )
    relevant = relevant[collection.corpus.visible_from[relevant] < start]

    findings = Findings()
    split_label = f"{split} (which fitted these priors too)" if run.is_cross_fitted else split
    add_profiles(findings, priors, first, relevant, split_label)
    if other:
        _add_drift_to(findings, run, other)
    elif start < times.max() < np.inf:
        drift = Findings()
        add_drift(drift, (priors, first), (priors, last), f"from {iso(start)[:10]} to {iso(times.max())[:10]}")
        findings.tables |= drift.tables  # a corpus ages by itself, which is no fault to warn of
    add_overlap(findings, fusions)
    add_persistent_errors(findings, fusions, collection.corpus)
    add_gains(findings, results, fields)
    add_seen(findings, results, _seen_in_training(run, split, results))
    add_exposure(findings, results, collection.evidence, fields)
    record(run, "audit", split, findings)
    return findings


def _without_judgments(run: Run, split: str, other: SideData | None) -> Findings:
    findings = Findings()
    add_profiles(findings, run.model.priors, Context.single(), np.zeros(0, int), None)
    findings.warnings.append("There are no test judgments, so each prior is audited by itself: this measures no gain.")
    if other:
        _add_drift_to(findings, run, other)
    record(run, "audit", split, findings)
    return findings


def _add_drift_to(findings: Findings, run: Run, other: SideData) -> None:
    priors = run.model.priors
    newer = PriorSet.bound({name: load_checked_prior(run.folder / "priors" / name) for name in priors.names}, other)
    add_drift(findings, (priors, Context.single()), (newer, Context.single()), "in the other snapshot")


def _seen_in_training(run: Run, split: str, results: Results) -> np.ndarray:
    judgments = results.judgments
    is_seen = np.zeros(len(judgments.rows), bool)
    for model, part in run.assignments(split):
        trained = Judgments.of(run.labels.known(), model.partition.train.queries, run.collection.corpus)
        is_tested = np.isin(judgments.query, results.queries.positions_of(part.queries.ids))
        is_seen |= is_tested & np.isin(judgments.rows, trained.rows[trained.grades > 0])
    return is_seen
