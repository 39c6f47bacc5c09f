"""A stronger ranker's scores as soft judgments, for queries that have none."""

import numpy as np

from priorlab.core.candidates import Candidates
from priorlab.data.queries import Queries
from priorlab.likelihoods.base import Likelihood
from priorlab.metrics.judgments import Judgments


def teacher_judgments(teacher: Likelihood, queries: Queries, ranking: Candidates, temperature: float) -> Judgments:
    """The teacher's favourite has grade 1, and a gain's share is the teacher's softmax."""
    scores = np.where(ranking.valid, teacher.score(queries, ranking.rows), -np.inf)
    query, column = np.nonzero(ranking.valid)
    grades = np.exp((scores[query, column] - scores.max(1)[query]) / temperature)
    return Judgments(len(queries), query, ranking.rows[query, column], grades)
