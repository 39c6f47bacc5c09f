"""S = s + Σ λ·u: the one place where a likelihood and priors are added."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


class Composer(nn.Module):
    """Fitted as log-odds, `scale·s/σ + Σ λ·u/σ`, where each σ is a spread within queries.

    So λ is the log-odds of relevance that one standard deviation of its prior is worth, whatever the units of
    either. Scores are served in the likelihood's own units, so that every λ at 0 leaves them untouched.
    """

    def __init__(self, names: Sequence[str], spreads: Sequence[float]) -> None:
        """`spreads` has the likelihood's first, then one for each name."""
        super().__init__()
        self.names, self.spreads = list(names), [float(spread) for spread in spreads]
        self.coefficients = nn.Parameter(torch.tensor([1.0] + [0.0] * len(names), dtype=torch.float64))

    def forward(self, standardised: Tensor) -> Tensor:
        """Log-odds from [queries, depth, 1 + terms] columns, each centred in its query and over its spread."""
        return standardised @ self.coefficients.to(standardised.dtype)

    @property
    def scale(self) -> float:
        return self.coefficients[0].item()

    @property
    def weights(self) -> dict[str, float]:
        """λ, by name."""
        return dict(zip(self.names, self.coefficients[1:].tolist(), strict=True))

    def set_weights(self, weights: Mapping[str, float]) -> None:
        for name, weight in weights.items():
            self.coefficients.data[1 + self.names.index(name)] = weight

    def log_odds_per_unit(self, name: str) -> float:
        return self.weights[name] / self.spreads[1 + self.names.index(name)]

    def gamma_per_weight(self, name: str) -> float:
        """The paper's raw γ, in `s + γ·u`, that λ = 1 comes to."""
        return self.spreads[0] / (self.scale * self.spreads[1 + self.names.index(name)])

    @property
    def gammas(self) -> dict[str, float]:
        return {name: weight * self.gamma_per_weight(name) for name, weight in self.weights.items()}

    def terms(self, values: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """What each prior adds to the likelihood's score."""
        gammas = self.gammas
        return {name: gammas[name] * scores for name, scores in values.items()}

    def state(self) -> dict[str, Any]:
        return {"names": self.names, "spreads": self.spreads, "coefficients": self.coefficients.tolist()}

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "Composer":
        composer = cls(state["names"], state["spreads"])
        composer.coefficients.data = torch.tensor(state["coefficients"], dtype=torch.float64)
        return composer
