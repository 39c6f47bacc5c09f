"""The pipeline with priors against the same without, stage by stage."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from priorlab.build.config import Evaluation
from priorlab.build.model import Model
from priorlab.build.splits import Part
from priorlab.core.candidates import Candidates, gather_queries
from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError
from priorlab.core.table import Table, show_p
from priorlab.data.collection import Collection
from priorlab.data.queries import Queries
from priorlab.data.trec import write_qrels, write_run_file
from priorlab.metrics.comparison import Comparison
from priorlab.metrics.judgments import Judgments
from priorlab.metrics.measures import Measure
from priorlab.metrics.significance import paired
from priorlab.posterior.fuse import EARLIER
from priorlab.storage.atomic import atomic_folder
from priorlab.storage.manifest import write_manifest

Assignment = tuple[Model, Part]  # a model, and the queries that it ranks
Trace = dict[str, Candidates]  # the ranking after each stage


@dataclass(frozen=True)
class Results:
    """`print` shows it all. The systems are named `likelihood` and `posterior`."""

    split: str
    comparison: Comparison
    tables: list[Table]
    queries: Queries
    qrels: pl.DataFrame
    judgments: Judgments
    rankings: dict[str, Candidates]
    caveat: str = ""

    @property
    def means(self) -> dict[str, dict[str, float]]:
        return self.comparison.means

    def per_query(self) -> pl.DataFrame:
        return self.comparison.per_query()

    @property
    def verdict(self) -> str:
        return f"{self._change()} {self.caveat}".strip()

    def _change(self) -> str:
        metric, difference = next(iter(self.comparison.differences["posterior"].items()))
        before, after = (means[metric] for means in self.means.values())
        if not difference.wins and not difference.losses:
            return f"The priors leave {metric} on {self.split} at {before:.4f}."
        sureness = "significant" if difference.p < 0.05 else "not significant"
        p = f"p {show_p(difference.p)}" if difference.p < 1e-4 else f"p = {show_p(difference.p)}"
        change = (
            f"The priors {'raise' if after > before else 'lower'} {metric} on {self.split} from {before:.4f} to "
            f"{after:.4f}"
        )
        if self.comparison.users is None:
            return f"{change}, which is {sureness} ({p})."
        return f"{change}. By user the change is {difference.mean:+.4f}, which is {sureness} ({p})."

    def write(self, folder: Path, collection: Collection, notices: Sequence[str]) -> None:
        with atomic_folder(folder) as draft:
            write_qrels(draft / "judgments.qrels", self.qrels)
            for system, ranking in self.rankings.items():
                write_run_file(draft / f"{system}.run", self.queries.ids, collection.corpus.ids, ranking, system)
            by_query = {s: {m: v.tolist() for m, v in values.items()} for s, values in self.comparison.values.items()}
            content = {
                "split": self.split,
                "verdict": self.verdict,
                **self.comparison.to_dict(),
                "notices": list(notices),
            }
            content |= {"tables": [asdict(table) for table in self.tables], "queries": self.comparison.query_ids}
            write_manifest(draft, "results", content | {"per_query": by_query})

    def __str__(self) -> str:
        return "\n\n".join([self.verdict, *map(str, self.tables)])


def joined_part(assignments: Sequence[Assignment], collection: Collection) -> Part:
    return Part(
        assignments[0][1].split, collection.queries.with_ids(pl.concat([part.queries.ids for _, part in assignments]))
    )


def gathered(whole: Part, assignments: Sequence[Assignment], rankings: Sequence[Candidates]) -> Candidates:
    if len(rankings) == 1:
        return rankings[0]
    places = [whole.queries.positions_of(part.queries.ids) for _, part in assignments]
    return gather_queries(len(whole.queries), list(zip(places, rankings, strict=True)))


def units(queries: Queries, settings: Evaluation) -> np.ndarray | None:
    """Each query's user, where users are the unit of significance: one user's queries are not independent."""
    users = queries.context.users
    if settings.unit == "user" and not users.all():
        raise PriorlabError("evaluation.unit is user, but some queries have none")
    return (
        users if settings.unit == "user" or (settings.unit == "auto" and users.all() and len(set(users)) > 1) else None
    )


def evaluate_parts(
    assignments: Sequence[Assignment], collection: Collection, settings: Evaluation, split: str
) -> Results:
    whole, measures = joined_part(assignments, collection), [Measure.parse(name) for name in settings.metrics]
    judgments, users, model = whole.judgments(collection), units(whole.queries, settings), assignments[0][0]
    traces, notes = {}, []
    for system, role in (("likelihood", "baseline"), ("posterior", "posterior")):
        traced = [dict(getattr(own, role).trace(own.request(part.queries))) for own, part in assignments]
        traces[system] = {
            stage: gathered(whole, assignments, [trace[stage] for trace in traced]) for stage in traced[0]
        }
        rerankers = {id(s.likelihood): s.likelihood for own, _ in assignments for s in own.posterior.rerankers.values()}
        notes += [f"{system.title()}: {note}" for reranker in rerankers.values() for note in reranker.take_notes()]
    rankings = {system: list(trace.values())[-1] for system, trace in traces.items()}
    values = {
        system: {m.name: judgments.evaluate(ranking, m) for m in measures} for system, ranking in rankings.items()
    }
    comparison = Comparison(whole.queries.ids.to_list(), values, settings.test, settings.correction, users)
    tables = [comparison.table(f"Results on {split}" + ", cross-fitted" * (len(assignments) > 1))]
    names, retrieved = list(traces["posterior"]), next(iter(traces["likelihood"].values()))
    if len(model.posterior.stages) > 2:
        rows = _stage_rows(model, traces, judgments, measures[0], comparison)
        tables.append(Table(f"{measures[0].name} after each stage", rows, notes))
    for before, name in pairwise(names):
        trace = traces["posterior"]
        tables += model.posterior.later[name].report(
            trace[before], trace[name], model.request(whole.queries), judgments
        )
    if empty := int((~retrieved.valid[:, 0]).sum()):
        notice(f"{empty:,} queries of {split} retrieve nothing, and score 0")
    count_missing(model, retrieved, split)
    qrels = collection.judged(str(whole.split)).filter(pl.col("query").is_in(whole.queries.ids.implode()))
    return Results(split, comparison, tables, whole.queries, qrels, judgments, rankings)


def count_missing(model: Model, ranking: Candidates, whose: str) -> None:
    rows = np.unique(ranking.rows[ranking.valid])
    for name in model.priors.names:
        lacks, policy = model.priors[name].missing(rows)
        if lacks.any():
            notice(f"{name}: {int(lacks.sum()):,} of {len(rows):,} candidate documents of {whose} {policy}")


def weights_table(model: Model) -> Table:
    rows, notes = (
        [],
        ["λ is in log-odds of relevance for one standard deviation of a prior. γ multiplies its raw value."],
    )
    for stage, fuse in model.posterior.fusions.items():
        composer, is_raw = fuse.composer, fuse.gamma is not None
        for name, weight in composer.weights.items():
            says = (
                weight
                and name != EARLIER
                and not is_raw
                and model.priors[name].describe(composer.log_odds_per_unit(name))
            )
            place = {"stage": stage} if len(model.posterior.fusions) > 1 else {}
            about = " ".join(filter(None, ["λ is fixed." * (name in fuse.fixed), says or ""]))
            rows.append(
                place
                | {"prior": name, "λ": None if is_raw else weight, "γ": composer.gammas[name], "what it learned": about}
            )
        notes += [f"{stage}: {fuse.fitted['verdict']}"] * bool(fuse.fitted["verdict"])
    return Table("Weights", rows, notes)


def _stage_rows(
    model: Model, traces: dict[str, Trace], judgments: Judgments, measure: Measure, like: Comparison
) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = []
    plain = incoming = next(iter(traces["likelihood"].values()))
    for name, ranking in traces["posterior"].items():
        plain = traces["likelihood"].get(name, plain)
        without, with_priors = judgments.evaluate(plain, measure), judgments.evaluate(ranking, measure)
        row = {"stage": name, "without priors": float(without.mean()), "with priors": float(with_priors.mean())}
        row["p"] = paired(with_priors, without, like.test, like.users).p
        if reranker := model.posterior.rerankers.get(name):
            gains = (f"{row[side] - rows[-1][side]:+.4f}" for side in ("without priors", "with priors"))
            row |= {"re-ranking gain (without, with)": ", ".join(gains), "calls a query": reranker.calls(incoming)}
        rows.append(row)
        incoming = ranking
    return rows
