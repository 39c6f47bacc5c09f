"""The LightningModule that learns λ, and the likelihood's scale, over frozen priors."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from lightning import LightningModule
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

from priorlab.core.arrays import query_chunks
from priorlab.fit.lists import Lists
from priorlab.losses import listwise
from priorlab.posterior.composer import Composer

Bounds = list[tuple[float | None, float | None]]
LEAST_SCALE = 0.01
LARGEST = 50.0  # of any coefficient: a separable dev set would drive it to infinity


class BoundedLBFGS(torch.optim.Optimizer):
    """SciPy's L-BFGS-B on one parameter vector, with an L1 penalty. A step runs to convergence."""

    def __init__(self, parameter: torch.nn.Parameter, bounds: Bounds, lasso: np.ndarray) -> None:
        super().__init__([parameter], {})
        self.parameter, self.bounds, self.lasso = parameter, bounds, lasso

    def step(self, closure: Callable[[], Any]) -> None:  # type: ignore[override]
        # Each value is a positive part less a negative one, which makes |value| smooth.
        limits = np.array(
            [(-LARGEST if low is None else low, LARGEST if high is None else high) for low, high in self.bounds]
        )
        start = self.parameter.detach().numpy().clip(*limits.T)
        parts_limits = np.concatenate([limits.clip(0), (-limits[:, ::-1]).clip(0)])
        lasso = np.tile(self.lasso, 2)

        def objective(parts: np.ndarray) -> tuple[float, np.ndarray]:
            self._assign(parts)
            loss = float(closure())
            gradient = np.asarray(self.parameter.grad)
            return loss + lasso @ parts, np.concatenate([gradient, -gradient]) + lasso

        with threadpool_limits(1, "blas"):  # its idle threads would spin against torch's
            initial = np.concatenate([start.clip(0), (-start).clip(0)])
            options = {"ftol": 1e-7, "gtol": 1e-4}
            self._assign(
                minimize(objective, initial, jac=True, method="L-BFGS-B", bounds=parts_limits, options=options).x
            )

    def _assign(self, parts: np.ndarray) -> None:
        self.parameter.data = torch.tensor(np.subtract(*np.split(parts, 2)))
        self.parameter.grad = None


class WeightModule(LightningModule):
    """The composer has a few numbers, so one full-batch step of a second-order method solves the listwise loss."""

    def __init__(self, composer: Composer, lists: Lists, bounds: Bounds, lasso: float) -> None:
        super().__init__()
        self.composer, self.lists, self.bounds, self.lasso = composer, lists, bounds, lasso
        self.automatic_optimization = False

    def configure_optimizers(self) -> BoundedLBFGS:
        lasso = np.array([0.0] + [self.lasso] * len(self.composer.names))
        return BoundedLBFGS(self.composer.coefficients, self.bounds, lasso)

    def training_step(self, queries: torch.Tensor) -> None:
        self.solve(queries.numpy(), self.trainer.optimizers[0])

    def solve(self, queries: np.ndarray, optimiser: Any = None) -> None:
        (optimiser or self.configure_optimizers()).step(lambda: self.losses(queries, backward=True).mean())

    def losses(self, queries: np.ndarray, backward: bool = False) -> np.ndarray:
        """Of each query, a chunk at a time, so that the lists may stay on disk."""
        values = []
        for chunk in query_chunks((len(queries), self.lists.gains.shape[1])):
            arrays = (self.lists.columns, self.lists.gains, self.lists.valid)
            columns, gains, valid = (torch.from_numpy(np.asarray(array[queries[chunk]])) for array in arrays)
            with torch.set_grad_enabled(backward):
                losses = listwise(self.composer(columns), gains, valid)
                if backward:
                    (losses.sum() / len(queries)).backward()
            values.append(losses.detach().double().numpy())
        return np.concatenate(values)
