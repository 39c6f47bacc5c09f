"""A model of a log's clicks, from which come the examination curve and the reward of results that were never shown.

A result at rank k is clicked with chance `e[k] · sigmoid(z) · g`. The log-odds z are linear in some scores, plus an
offset for the document and one for the query. `g` has mean 1, and is what only that query and document share. Since a
document meets many ranks across queries, this finds the curve even where no query's order ever varies.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit

from priorlab.labels.clicks.examination import Examination
from priorlab.labels.clicks.shown import Shown

MOST_CELLS = 150_000  # of a larger log, a sample of the queries is modelled
_STEPS = 25
_COEFFICIENT_DEVIATION = 2.0
# How far a result's usual log rank may tell its log-odds: beyond what the ranker's scores say, and without them.
_HIDDEN_MERIT, _UNSCORED_MERIT = 0.04, 1.0
_FIRST_VARIANCE, _LEAST_VARIANCE, _MOST_VARIANCE = 0.25, 1e-4, 4.0


@dataclass(frozen=True)
class ClickModel:
    examination: Examination
    coefficients: np.ndarray  # of the covariates
    by_query: np.ndarray  # [queries, 2]: the offset, and its variance
    by_document: np.ndarray  # the same by row; its last entry is for all the rows past it
    dispersion: float  # the variance of g
    standard_errors: np.ndarray  # [directions, slopes + coefficients]: one standard deviation along each

    def chances(self, query: np.ndarray, rows: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        """Of a click on each result, once it is looked at."""
        offsets = self.by_query[query] + self.by_document[np.minimum(rows, len(self.by_document) - 1)]
        return _mean_chance(covariates @ self.coefficients + offsets[:, 0], offsets[:, 1])

    def nearby(self) -> list["ClickModel"]:
        """One for each direction in which it is unsure."""
        count, slopes = len(self.examination.slopes), self.examination.slopes
        return [
            replace(
                self,
                examination=replace(self.examination, slopes=slopes + error[:count]),
                coefficients=self.coefficients + error[count:],
            )
            for error in self.standard_errors
        ]


def fit_click_model(shown: Shown, covariates: np.ndarray, expected: Examination) -> ClickModel:
    """`covariates` has a row for each of `shown`'s results, and starts with a column of ones.

    The offsets' variances are set by empirical Bayes, between steps of Fisher scoring.
    """
    fit = _Fit(shown, covariates, expected)
    for _ in range(_STEPS):
        if fit.step() < 0.005:
            break
    return fit.model()


class _Fit:
    """`g` is gamma distributed and integrated out, so a result that was shown only twice biases nothing."""

    def __init__(self, shown: Shown, covariates: np.ndarray, expected: Examination) -> None:
        self.shown, self.expected = shown, expected
        self.root = np.linalg.cholesky(expected.covariance) if expected.covariance.any() else expected.covariance[:, :0]
        self.of_rank = (expected.basis @ self.root)[shown.ranks - 1]  # the curve's coordinates have a unit prior
        self.known_examinations = shown.times * expected.at(shown.ranks)

        usual_rank = shown.by_result(shown.times * np.log(shown.ranks)) / shown.by_result(shown.times)
        merit = _HIDDEN_MERIT if covariates.shape[1] > 1 else _UNSCORED_MERIT
        self.covariates = np.column_stack([covariates, merit * (usual_rank - usual_rank.mean())])
        self.documents, document = np.unique(shown.rows, return_inverse=True)
        self.groups = [(shown.query, shown.queries), (document, len(self.documents))]
        self.members = sparse.hstack([_indicator(*group) for group in self.groups], "csr")

        self.curve_size = self.of_rank.shape[1]
        self.dense_size = self.curve_size + self.covariates.shape[1]
        self.values = np.zeros(self.dense_size + self.members.shape[1])
        rate = np.clip(shown.clicks.sum() / self.known_examinations.sum(), 1e-4, 0.5)
        self.values[self.curve_size] = np.log(rate / (1 - rate))
        self.variances, self.dispersion = [_FIRST_VARIANCE] * 2, _FIRST_VARIANCE

    def step(self) -> float:
        """It gives the largest move."""
        shown = self.shown
        self._expect()
        self._invert_dense_block()
        factors = (1 + self.dispersion * shown.by_result(shown.clicks)) / (1 + self.dispersion * self.totals)
        gradient = self._back(shown.clicks - self.means * factors[shown.result]) - self._precision() * self.values
        move = self._solve(gradient - self._laplace_gradient())
        largest = float(np.abs(move[: self.dense_size]).max())
        self.values += move / max(1, np.abs(move).max() / 1.5)
        return max(largest, self._set_variances())

    def model(self) -> ClickModel:
        self._expect()
        self._invert_dense_block()
        units = np.eye(self.dense_size - 1, len(self.values))  # all but the usual rank's, which no prediction uses
        covariance = np.array([self._solve(unit)[: len(units)] for unit in units])
        sizes, axes = np.linalg.eigh((covariance + covariance.T) / 2)
        standard_errors = (axes * np.sqrt(sizes.clip(0))).T
        of_slopes = standard_errors[:, : self.curve_size] @ self.root.T
        curve, coefficients, offsets = np.split(self.values, [self.curve_size, self.dense_size])
        slopes = self.expected.slopes + self.root @ curve
        examination = replace(self.expected, slopes=slopes, covariance=of_slopes.T @ of_slopes)

        offsets = np.column_stack([offsets, self._offset_variances()])
        by_document = np.tile([0, self.variances[1]], (self.documents.max() + 2, 1))
        by_document[self.documents] = offsets[self.shown.queries :]
        standard_errors = np.hstack([of_slopes, standard_errors[:, self.curve_size :]])
        by_query = offsets[: self.shown.queries]
        return ClickModel(examination, coefficients[:-1], by_query, by_document, self.dispersion, standard_errors)

    def _expect(self) -> None:
        curve, coefficients, offsets = np.split(self.values, [self.curve_size, self.dense_size])
        self.chances = expit(self.covariates @ coefficients + self.members @ offsets)
        self.means = self.known_examinations * np.exp(self.of_rank @ curve) * self.chances[self.shown.result]
        self.totals = self.shown.by_result(self.means)

    def _forth(self, move: np.ndarray) -> np.ndarray:
        """How each cell's log mean follows a move of the values."""
        curve, coefficients, offsets = np.split(move, [self.curve_size, self.dense_size])
        of_results = (1 - self.chances) * (self.covariates @ coefficients + self.members @ offsets)
        return self.of_rank @ curve + of_results[self.shown.result]

    def _back(self, gradients: np.ndarray) -> np.ndarray:
        """The transpose of `_forth`."""
        on_results = (1 - self.chances) * self.shown.by_result(gradients)
        return np.concatenate([gradients @ self.of_rank, on_results @ self.covariates, on_results @ self.members])

    def _information(self, move: np.ndarray) -> np.ndarray:
        changes = self.means * self._forth(move)
        absorbed = self.dispersion * self.shown.by_result(changes) / (1 + self.dispersion * self.totals)
        return self._back(changes - self.means * absorbed[self.shown.result]) + self._precision() * move

    def _precision(self) -> np.ndarray:
        sizes = [self.curve_size, self.covariates.shape[1] - 1, 1, *(count for _, count in self.groups)]
        of_merit = 4 / (3 + self.values[self.dense_size - 1] ** 2)  # Student's t, which results that move can overrule
        return np.repeat(
            [1, _COEFFICIENT_DEVIATION**-2, of_merit, *(1 / variance for variance in self.variances)], sizes
        )

    def _of_results(self) -> np.ndarray:
        """What each result's clicks tell of its log-odds."""
        return (1 - self.chances) ** 2 * self.totals / (1 + self.dispersion * self.totals)

    def _offset_variances(self) -> np.ndarray:
        """The variance of each offset."""
        return 1 / (self._of_results() @ self.members + self._precision()[self.dense_size :])

    def _laplace_gradient(self) -> np.ndarray:
        """The gradient of Laplace's correction, without which the offsets' prior would flatten the curve:

            C = ½ Σ_j log(precision_j + Σ_{r in j} I_r),  where  I_r = (1 - p_r)² T_r / (1 + g T_r)

        for each offset j and each result r, with its chance p and its expected clicks T. With v_j the variance of j,

            dC = Σ_r c_r · d log I_r,  c_r = ½ I_r Σ_{j of r} v_j
            d log I_r = d log T_r / (1 + g T_r) - 2 p_r · d logit p_r
        """
        costs = (self.members @ self._offset_variances()) * self._of_results() / 2
        damping = 1 + self.dispersion * self.totals
        on_results = costs * ((1 - self.chances) / damping - 2 * self.chances)
        on_cells = self.means * (costs / damping / self.totals)[self.shown.result]
        return np.concatenate([on_cells @ self.of_rank, on_results @ self.covariates, on_results @ self.members])

    def _invert_dense_block(self) -> None:
        units = np.eye(self.dense_size, len(self.values))
        self.inverse = np.linalg.inv([self._information(unit)[: self.dense_size] for unit in units])

    def _solve(self, gradient: np.ndarray) -> np.ndarray:
        size, dense = len(self.values), self.dense_size
        variances = self._offset_variances()

        def guess(vector: np.ndarray) -> np.ndarray:
            return np.concatenate([self.inverse @ vector[:dense], vector[dense:] * variances])

        information, rough = (
            LinearOperator((size, size), product, dtype=float) for product in (self._information, guess)
        )
        return cg(information, gradient, rtol=1e-3, maxiter=50, M=rough)[0]

    def _set_variances(self) -> float:
        """By MacKay's rule for the offsets, and by moments for `g`. It gives the largest change."""
        self._expect()
        before, information = [*self.variances, self.dispersion], self._of_results()
        offsets = np.split(self.values[self.dense_size :], [self.shown.queries])
        for place, (member, count) in enumerate(self.groups):
            known = np.bincount(member, information, count)
            determined = (known / (known + 1 / self.variances[place])).sum()
            variance = offsets[place] @ offsets[place] / determined
            self.variances[place] = float(np.clip(variance, _LEAST_VARIANCE, _MOST_VARIANCE))
        clicks, weights = self.shown.by_result(self.shown.clicks), (1 + self.dispersion * self.totals) ** -2
        excess = weights @ ((clicks - self.totals) ** 2 - clicks) / (weights @ self.totals**2)
        self.dispersion = float(np.clip(excess, _LEAST_VARIANCE, _MOST_VARIANCE))
        return float(np.abs(np.subtract([*self.variances, self.dispersion], before)).max())


def _indicator(member: np.ndarray, count: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(member)), (np.arange(len(member)), member)), (len(member), count))


def _mean_chance(log_odds: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Of normal log-odds, by the three-point Gauss-Hermite rule."""
    step = np.sqrt(3 * variance)
    return (4 * expit(log_odds) + expit(log_odds - step) + expit(log_odds + step)) / 6
