"""LightGBM's `lambdarank` on a run's own queries, candidates and inputs, tuned on dev."""

from dataclasses import dataclass

import lightgbm
import numpy as np

import priorlab
from priorlab.core.candidates import Candidates
from priorlab.core.context import Context
from priorlab.labels.splits import Part
from priorlab.metrics.judgments import Judgments
from priorlab.metrics.measures import Measure
from priorlab.posterior.model import Model
from priorlab.priors.base import feature_arrays

NDCG = Measure.parse("nDCG@10")
GRID = [{"num_leaves": 31}, {"num_leaves": 7}, {"num_leaves": 3, "min_data_in_leaf": 100}]


def candidate_features(prior: priorlab.Prior, rows: np.ndarray, context: Context) -> list[np.ndarray]:
    """Each as [queries, depth, ...], with 0 at padding."""
    present, features = rows >= 0, []
    for array in feature_arrays(prior, rows[present], context[np.nonzero(present)[0]]):
        features.append(np.zeros((*rows.shape, *array.shape[1:]), array.dtype))
        features[-1][present] = array
    return features


@dataclass(frozen=True)
class Rows:
    ranking: Candidates
    judgments: Judgments
    table: np.ndarray  # a row for each candidate: its score, then the priors' inputs
    categories: list[int]

    @classmethod
    def of(cls, run: priorlab.Run, model: Model, part: Part) -> "Rows":
        """Trees cannot use ids or reputations. Of a list they get the first value."""
        request = model.request(part.queries)
        ranking = model.posterior.candidates(request)
        columns = [ranking.scores[..., None]]
        for name in sorted({"freshness", "trust", "length"} & set(model.priors.names)):
            first, *slots = candidate_features(model.priors[name], ranking.rows, request.context)
            columns += [np.atleast_3d(first), *(own[..., :1] >= 0 for own in slots)]
        categories = []
        if "fields" in model.priors.names:
            for feature in candidate_features(model.priors["fields"], ranking.rows, request.context)[1:]:
                if feature.dtype.kind == "i":
                    categories.append(sum(column.shape[-1] for column in columns))
                columns.append(np.atleast_3d(feature)[..., :1])
        table = np.concatenate([column[ranking.valid] for column in columns], -1)
        return cls(ranking, part.judgments(run.collection), table, categories)

    def dataset(self, scale: float) -> lightgbm.Dataset:
        grades = np.fmax(self.judgments.grades_of(self.ranking.rows), 0)[self.ranking.valid]
        lengths = self.ranking.valid.sum(1)
        return lightgbm.Dataset(
            self.table,
            grades.round(),
            group=lengths[lengths > 0],
            init_score=scale * self.table[:, 0],
            categorical_feature=self.categories,
        )

    def values(self, trees: lightgbm.Booster, scale: float) -> np.ndarray:
        scores = np.zeros(self.ranking.rows.shape)
        scores[self.ranking.valid] = scale * self.table[:, 0] + trees.predict(self.table)
        return self.judgments.evaluate(self.ranking.rescored(scores, {}), NDCG)


def boosted(run: priorlab.Run, seed: int = 0) -> float:
    """Test nDCG@10. Dev chooses the trees' size and number, and whether they start from the scaled score."""
    values = []
    for model, test in run.assignments("test"):
        partition = model.partition
        if partition.folds:
            partition = partition.holding_out(partition.folds[-1])
        train, dev = Rows.of(run, model, partition.train), Rows.of(run, model, partition.dev)
        composer, tried = model.posterior.fusions["fuse"].composer, []
        for scale in (0, composer.scale / composer.deviations[0]):
            for shape in GRID:
                settings = {"objective": "lambdarank", "eval_at": [10], "label_gain": list(range(100))}
                settings |= {"seed": seed, "verbose": -1, "feature_fraction": 0.9} | shape
                stop = lightgbm.early_stopping(20, verbose=False)
                trees = lightgbm.train(settings, train.dataset(scale), 500, [dev.dataset(scale)], callbacks=[stop])
                tried.append((dev.values(trees, scale).mean(), trees, scale))
        _, trees, scale = max(tried, key=lambda own: own[0])
        values.append(Rows.of(run, model, test).values(trees, scale))
    return float(np.concatenate(values).mean())
