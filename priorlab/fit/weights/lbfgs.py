"""SciPy's L-BFGS-B with bounds and an L1 penalty."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from threadpoolctl import ThreadpoolController

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]  # a value and its gradient
_POOLS = ThreadpoolController()  # finding them takes longer than a small fit


def minimise(objective: Objective, start: np.ndarray, bounds: np.ndarray, lasso: np.ndarray) -> np.ndarray:
    """The least of `objective + lasso·|x|`, within [values, 2] bounds."""
    # Each value is a positive part less a negative one, which makes |value| smooth.
    start = start.clip(*bounds.T)
    first_parts = np.concatenate([start.clip(0), (-start).clip(0)])
    parts_bounds = np.concatenate([bounds.clip(0), (-bounds[:, ::-1]).clip(0)])
    parts_lasso = np.tile(lasso, 2)

    def joined(parts: np.ndarray) -> np.ndarray:
        positive, negative = np.split(parts, 2)
        return positive - negative

    def of_parts(parts: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objective(joined(parts))
        return value + parts_lasso @ parts, np.concatenate([gradient, -gradient]) + parts_lasso

    with _POOLS.limit(limits=1, user_api="blas"):  # its idle threads would spin against torch's
        options = {"ftol": 1e-7, "gtol": 1e-4}
        return joined(
            minimize(of_parts, first_parts, jac=True, method="L-BFGS-B", bounds=parts_bounds, options=options).x
        )
