"""What a user might write. Saved runs find these classes by this module's name."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from lightning import Callback

import priorlab


class InLinks(priorlab.Prior):
    """Its only layer is made in `prepare`."""

    uses_time = True

    def prepare(self, rows, context):
        self.layer = torch.nn.Linear(self.features(rows, context).shape[1], 1)

    def features(self, rows, context):
        links = self.evidence.links
        counts = np.zeros(len(rows))
        for time in np.unique(context.times):
            earlier = links.filter(links["time"] < time)["target"].to_numpy()
            counts[context.times == time] = np.bincount(earlier, minlength=len(self.corpus))[
                rows[context.times == time]
            ]
        return np.column_stack([np.log1p(counts), counts > 0])

    def forward(self, features):
        return self.layer(features)[:, 0]


class Forgetful(priorlab.Prior):
    """What `prepare` finds is kept where saving loses it."""

    centre = 0.0

    def prepare(self, rows, context):
        self.centre = 10.0

    def features(self, rows, context):
        return np.abs(self.corpus.words[rows] - self.centre)


def cross_entropy(logits, targets, valid):
    return -(targets * logits.masked_fill(~valid, -1e9).log_softmax(1)).sum(1)


def backwards(logits, targets, valid):
    return cross_entropy(-logits, targets, valid)


class Recorder(Callback):
    def __init__(self):
        self.scores, self.batches = [], []

    def on_validation_end(self, trainer, module):
        if not trainer.sanity_checking:
            self.scores.append(trainer.callback_metrics["val/nDCG@10"].item())

    def on_train_batch_start(self, trainer, module, batch, batch_idx):
        self.batches.append(batch.columns.sum(dim=(1, 2)).tolist() + batch.targets.argmax(1).tolist())


class Inflated(priorlab.Labels):
    """The training judgments, with a weight on those whose document has a high `good`."""

    def __init__(self, weight: float):
        self.weight = weight

    def label(self, queries, candidates):
        judged = priorlab.labels.JudgmentLabels("train")
        judged.bind(self.collection)
        targets = np.nan_to_num(judged.label(queries, candidates).values.grades_of(candidates.rows), neginf=0)
        is_good = self.collection.corpus.numbers("good")[candidates.rows] > 0
        return priorlab.Targets.of(candidates, targets, np.where(is_good, self.weight, 1.0))


@dataclass
class Depth:
    depth: int


class DeepEnough(priorlab.Stage):
    """Keeps as many results as hold half of dev's relevant ones."""

    needs_dev = True
    fitted_type = Depth

    def fit(self, ranking, request, judgments):
        self.fitted = Depth(1 + int(np.median(np.nonzero(judgments.grades_of(ranking.rows) > 0)[1])))

    def apply(self, ranking, request):
        return ranking.top(self.fitted.depth)


class Lines(priorlab.Exporter):
    def __init__(self, separator: str = " "):
        self.separator = separator

    def write_store(self, store, out):
        lines = [f"{doc}{self.separator}{score}" for doc, score in zip(store.ids, store.scores, strict=True)]
        Path(out).write_text("\n".join(lines))
        return priorlab.Export(len(lines), len(lines))


class Stars(priorlab.Labels):
    """The best-rated candidate of each query is its answer. It needs no judgments."""

    def label(self, queries, candidates):
        stars = np.where(candidates.valid, self.collection.corpus.numbers("good")[candidates.rows], -np.inf)
        utility = stars + np.where(candidates.valid, candidates.scores, 0)
        return priorlab.Targets.of(candidates, (utility == utility.max(1, keepdims=True)).astype(float))


class Gate(priorlab.Composer):
    """The priors count for less, or more, where the likelihood is sure."""

    def __init__(self, names):
        super().__init__(names)
        self.gate = torch.nn.Parameter(torch.zeros(()))

    def forward(self, standardised):
        score, priors = standardised[..., 0], standardised[..., 1:]
        sureness = score.std(1, keepdim=True) - 1
        coefficients = self.coefficients.float()
        return coefficients[0] * score + 2 * torch.sigmoid(self.gate * sureness) * (priors @ coefficients[1:])


class Gentle(priorlab.priors.Freshness):
    def forward(self, places):
        return super().forward(places) / 2
