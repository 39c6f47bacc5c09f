"""L-BFGS, for an objective that is computed on all the queries at once. It needs no seed and no learning rate."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy.optimize import minimize
from threadpoolctl import ThreadpoolController
from torch import Tensor, nn

_ITERATIONS = 100  # an epoch
_TOLERANCE = 1e-5  # of the objective's fall in one iteration, as a share of it
_POOLS = ThreadpoolController()  # finding them takes longer than a small fit


def minimise(
    objective: Callable[[], Tensor],
    parameters: Sequence[nn.Parameter],
    curvatures: np.ndarray | float = 1.0,
    bounds: np.ndarray | None = None,
) -> bool:
    """One epoch, which changes the parameters in place. It says whether they have converged.

    `curvatures` and `bounds` have an entry for each number of the parameters: a second derivative, and (low, high).
    """

    def with_gradients() -> Tensor:
        for parameter in parameters:
            parameter.grad = None
        with torch.enable_grad():
            value = objective()
            value.backward()
        return value

    return descend(with_gradients, parameters, curvatures, bounds)


def descend(
    closure: Callable[[], Tensor],
    parameters: Sequence[nn.Parameter],
    curvatures: np.ndarray | float = 1.0,
    bounds: np.ndarray | None = None,
) -> bool:
    """The same, for a closure that gives the objective and sets each parameter's `grad`."""
    start = flattened(parameters)
    units = np.broadcast_to(curvatures, start.shape) ** -0.5  # in which the objective is about as steep every way

    def evaluate(values: np.ndarray) -> tuple[float, np.ndarray]:
        assign(parameters, values * units)
        value = closure().item()
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
        return value, flattened(gradients) * units

    options = {"maxiter": _ITERATIONS, "maxcor": 20, "ftol": _TOLERANCE, "gtol": 1e-7}
    limits = None if bounds is None else bounds / units[:, None]
    with _POOLS.limit(limits=1, user_api="blas"):  # its idle threads would spin against torch's
        found = minimize(evaluate, start / units, jac=True, method="L-BFGS-B", bounds=limits, options=options)
    # A loss that is not finite leaves parameters that are not, as it does under any other optimiser.
    assign(parameters, found.x * units if np.isfinite(found.fun) else start * np.nan)
    return found.nit < _ITERATIONS


def flattened(tensors: Sequence[Tensor]) -> np.ndarray:
    return np.concatenate([tensor.detach().cpu().numpy().ravel() for tensor in tensors], dtype=float)


def assign(parameters: Sequence[nn.Parameter], values: np.ndarray) -> None:
    parts = torch.tensor(values).split([parameter.numel() for parameter in parameters])
    for parameter, part in zip(parameters, parts, strict=True):
        parameter.data.copy_(part.view(parameter.shape))
