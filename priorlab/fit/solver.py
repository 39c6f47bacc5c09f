"""An optimiser for priors that are small and smooth. It sees all the training queries at once, and needs no seed.

Each step finds the least of loss + penalty by L-BFGS, and then lets the marginal likelihood set how free each curve
and each table of offsets may be. A few steps settle both.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from priorlab.fit.curvature import Curvature, Draw, flat_gradient

_ITERATIONS = 200
_TOLERANCE = 0.01  # in nats, over all the queries
_MOST_STEPS = 4


@dataclass(frozen=True)
class Problem:
    logits: Callable[[], Tensor]
    loss: Callable[[Tensor], Tensor]  # of the logits, as a negative log likelihood of all the queries
    noise: Callable[[Tensor], Draw]  # at these logits
    penalty: Callable[[], Tensor]


class Solver(torch.optim.Optimizer):
    """The penalty of each of the `free` parameters is multiplied by a strength of its own."""

    def __init__(self, parameters: Sequence[nn.Parameter], free: Sequence[nn.Parameter]) -> None:
        self.sized = [parameter for parameter in parameters if parameter.numel()]
        self.free = [place for place, own in enumerate(self.sized) if any(own is other for other in free)]
        self.problem: Problem | None = None
        self._curvature: Curvature | None = None
        # In the group, so that a checkpoint holds them.
        super().__init__(parameters, {"lr": 1.0, "strengths": [1.0] * len(self.sized), "steps": 0, "is_settled": False})

    @property
    def is_settled(self) -> bool:
        return self.param_groups[0]["is_settled"]

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """The closure must set `problem`."""
        loss = closure() if closure else None
        problem, self.problem, group = self.problem, None, self.param_groups[0]
        if problem is None or self.is_settled:
            return loss
        with torch.enable_grad():
            curvature = Curvature.at(self.sized, problem.logits(), problem.noise, problem.penalty, self._curvature)
            self._curvature = curvature
            before = group["strengths"]
            if group["steps"]:
                group["strengths"] = curvature.best_strengths(before, self.free)
            is_same = group["steps"] > 0 and group["strengths"] == before
            if not is_same:
                self._minimise(problem, curvature.whitening(group["strengths"]), group["strengths"])
        group["steps"] += 1
        group["is_settled"] = is_same or group["steps"] >= _MOST_STEPS
        return loss

    def _minimise(self, problem: Problem, whiten: Callable[[Tensor], Tensor], strengths: list[float]) -> None:
        """Over a move in whitened coordinates, in which the loss is nearly round."""
        start = nn.utils.parameters_to_vector(self.sized).detach().double()
        move = torch.zeros_like(start, requires_grad=True)
        factors = torch.cat([own.new_full((own.numel(),), k) for own, k in zip(self.sized, strengths, strict=True)])

        def evaluate() -> Tensor:
            values = start + whiten(move.detach())
            self._assign(values)
            loss = problem.loss(problem.logits())
            pull = factors * flat_gradient(problem.penalty(), self.sized)
            move.grad = whiten(flat_gradient(loss, self.sized) + pull)
            return loss.detach() + pull @ values / 2  # each penalty is quadratic

        options = {"tolerance_grad": _TOLERANCE, "tolerance_change": _TOLERANCE / 10, "history_size": 20}
        torch.optim.LBFGS([move], max_iter=_ITERATIONS, line_search_fn="strong_wolfe", **options).step(evaluate)  # type: ignore[arg-type]
        self._assign(start + whiten(move.detach()))

    def _assign(self, values: Tensor) -> None:
        for parameter, own in zip(self.sized, values.split([p.numel() for p in self.sized]), strict=True):
            parameter.data.copy_(own.view(parameter.shape))
