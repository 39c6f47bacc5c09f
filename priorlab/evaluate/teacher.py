"""Evaluation by a teacher's labels, where there are no judgments. Every figure is called model-labelled."""

from priorlab.data.collection import Collection
from priorlab.evaluate.results import Results
from priorlab.labels.teacher import TeacherLabels
from priorlab.metrics.comparison import Comparison
from priorlab.metrics.measures import Measure
from priorlab.posterior.model import Model


def evaluate_by_teacher(model: Model, labels: TeacherLabels, collection: Collection, metric: str) -> Results:
    """On dev: a few dozen questions leave none to hold out."""
    queries, measure = model.partition.dev.queries, Measure.parse(metric)
    request = model.request(queries)
    gains = labels.label(queries, model.baseline.candidates(request).top(labels.depth)).gains
    rankings = {"likelihood": model.baseline.rank(request), "posterior": model.posterior.rank(request)}
    name = f"model-labelled {measure.name}"
    values = {system: {name: gains.evaluate(ranking, measure)} for system, ranking in rankings.items()}
    caveats = [
        f"It measures agreement with the teacher, which labelled each query's top {labels.depth}, and not relevance.",
        "These queries also chose λ, so it is optimistic.",
    ]
    comparison = Comparison(queries.ids.to_list(), values, caveats=caveats)
    tables = [comparison.table("Model-labelled results on dev")]
    return Results("dev", comparison, tables, queries, collection.qrels.clear().drop("split"), gains, rankings)
