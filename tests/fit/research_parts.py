"""A researcher's own parts."""

import json

import numpy as np
import torch

import priorlab
from priorlab.posterior import Stage


class Words(priorlab.Prior):
    """A weight for each first word that training met."""

    def prepare(self, rows, context):
        self.vocabulary = sorted({text.split()[0] for text in self.corpus.texts(rows[::3])})
        self.table = torch.nn.Parameter(torch.zeros(len(self.vocabulary) + 1))

    def features(self, rows, context):
        slots = {word: slot for slot, word in enumerate(self.vocabulary, 1)}
        return np.array([slots.get(text.split()[0], 0) for text in self.corpus.texts(rows)], int)

    def forward(self, slots):
        return self.table[slots]

    def write_state(self, folder):
        super().write_state(folder)
        (folder / "words.json").write_text(json.dumps(self.vocabulary))

    def read_state(self, folder):
        super().read_state(folder)
        self.vocabulary = json.loads((folder / "words.json").read_text())


class AddsTrust(Stage):
    def apply(self, ranking, request):
        return ranking.rescored(ranking.scores + 0.3 * request.prior("trust", ranking.rows), {})
