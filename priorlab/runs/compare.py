"""Run files and runs in one table, each against the first. Runs that differ only in their seed are one system."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import numpy as np

from priorlab.core.component import suggestion
from priorlab.core.errors import PriorlabError
from priorlab.data.keywords import ReadKeywords
from priorlab.data.source import Source
from priorlab.metrics.comparison import Comparison
from priorlab.metrics.measures import Measure
from priorlab.metrics.run_files import DEFAULT_METRICS
from priorlab.metrics.significance import Correction, Test
from priorlab.runs.judge import Judge, Values
from priorlab.runs.systems import LIKELIHOOD, corpus_with_parents, has_repeats, is_run, name_rankers, name_systems


def compare(
    qrels: Any = None,
    runs: Sequence[Any] | Mapping[str, Any] = (),
    metrics: Sequence[str] = DEFAULT_METRICS,
    *,
    test: Test = "t",
    correction: Correction = "holm",
    split: str = "test",
    baseline: str | None = None,
    queries: Any = None,
    **settings: Unpack[ReadKeywords],
) -> Comparison:
    """Evaluate systems on the same queries, and test each against the first.

    Args:
        qrels: A file or a DataFrame; by default, the runs' judgments.
        runs: Runs, their folders, run files or DataFrames. A mapping names each system, and a list in it holds
            that system's seeds. If the first is a run, its likelihood alone comes before it, and each run is
            tested against its likelihood. Runs must share their queries and judgments, unless `qrels` is given.
        metrics: Such as `nDCG@10` and `AP(rel=2)`.
        test: The paired test: `t` or `randomisation`.
        correction: The correction for multiple comparisons: `holm`, `bonferroni` or `none`.
        split: The split on which runs are evaluated.
        baseline: The system to test against, in place of the first. A run on another likelihood is still
            tested against that likelihood; to compare two such runs directly, pass their run files.
        queries: A file or a DataFrame of ids and texts, which joins files that name queries by one or the other.
        **settings: `columns` and `reading`, as in a config.
    """
    if not len(runs) and isinstance(qrels, list | tuple | Mapping):
        qrels, runs = None, qrels
    measures = [Measure.parse(name) for name in ([metrics] if isinstance(metrics, str) else metrics)]
    systems = name_systems(runs)
    if not systems or not measures:
        raise PriorlabError("compare needs at least one run and one metric")
    baseline = _checked_baseline(systems, baseline)
    judge = Judge.of(qrels, queries, _first_entry(systems), measures, split, Source.parse(dict(settings)))
    judge.corpus = corpus_with_parents([entry for entries in systems.values() for entry in entries])
    seeds, against = _with_baselines(_measured(systems, judge), systems, judge.alone, baseline)
    return judge.comparison(seeds, against, test, correction)


def _first_entry(systems: Mapping[str, list[Any]]) -> Any:
    return next(iter(systems.values()))[0]


def _checked_baseline(systems: Mapping[str, list[Any]], baseline: str | None) -> str:
    """The name of the system to test against."""
    names = [LIKELIHOOD, *systems] if is_run(_first_entry(systems)) else list(systems)
    if names.count(LIKELIHOOD) > 1:
        raise PriorlabError(f"'{LIKELIHOOD}' is the first run's ranker alone; give that system another name")
    for name, entries in systems.items():
        if has_repeats(entries):
            raise PriorlabError(f"one seed of '{name}' is given twice")
    if baseline is not None and baseline not in names:
        raise PriorlabError(f"no system is named '{baseline}'{suggestion(baseline, names)}")
    return baseline or names[0]


def _measured(systems: Mapping[str, list[Any]], judge: Judge) -> dict[str, list[Values]]:
    """Each system's values, for each of its seeds. A first run's likelihood comes before it."""
    first = _first_entry(systems)
    seeds = {LIKELIHOOD: [judge.of_likelihood(first)]} if is_run(first) else {}
    return seeds | {name: judge.of_seeds(entries, name) for name, entries in systems.items()}


def _with_baselines(
    seeds: dict[str, list[Values]], systems: Mapping[str, list[Any]], alone: Mapping[str, Values], baseline: str
) -> tuple[dict[str, list[Values]], dict[str, str]]:
    """The systems with the baseline first; and each one's baseline, if they do not all share it.

    A run on another likelihood than the baseline's is tested against its own, or its priors would get that one's gain.
    """
    seeds = {baseline: seeds[baseline]} | seeds
    runs = {name: entries[0] for name, entries in systems.items() if name in alone}
    if LIKELIHOOD in seeds and LIKELIHOOD not in systems:
        first = next(iter(systems))
        alone, runs = {LIKELIHOOD: alone[first], **alone}, {LIKELIHOOD: runs[first], **runs}
    if baseline not in alone:  # a run file, against which every system is wanted
        return seeds, {}

    heads, against = [baseline], {}
    for name in [name for name in alone if name != baseline]:
        head = next((head for head in heads if _are_equal(alone[head], alone[name])), None)
        if head is None and name == LIKELIHOOD:
            heads.append(name)
            continue
        if head is None:
            head = f"{LIKELIHOOD} of {name}"
            seeds[head], alone, runs[head] = [alone[name]], {**alone, head: alone[name]}, runs[name]
            heads.append(head)
        against[name] = head
    if len(heads) == 1:
        return seeds, {}
    renamed = name_rankers({head: runs[head] for head in heads if head not in systems})
    seeds = {renamed.get(name, name): values for name, values in seeds.items()}
    return seeds, {renamed.get(name, name): renamed.get(head, head) for name, head in against.items()}


def _are_equal(one: Values, other: Values) -> bool:
    return all(np.array_equal(values, other[metric]) for metric, values in one.items())
