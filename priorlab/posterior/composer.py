"""S = s + Σ λ·u: the one place where a likelihood and priors are added."""

import copy
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from pydantic import TypeAdapter
from torch import Tensor, nn

from priorlab.core.arrays import centred
from priorlab.core.candidates import Candidates
from priorlab.core.component import import_named, import_path
from priorlab.core.errors import SettingError
from priorlab.core.score_curve import ScoreCurve

LEAST_SCALE = 0.01  # of the likelihood, so that no fit reverses its order


class Composer(nn.Module):
    """Fitted as log-odds, `scale·s/σ + Σ λ·u/σ`, where each σ is a standard deviation within queries.

    So λ is the log-odds of relevance that one standard deviation of its prior is worth, whatever the units of
    either. Scores are served in the units of the likelihood's curve, which is usually the identity.

    To change the formula, subclass it: add parameters in `__init__`, and override `forward(standardised, valid)`.
    """

    def __init__(self, names: Sequence[str], deviations: Sequence[float] | None = None) -> None:
        """`deviations` has the likelihood's first, then one for each name. Without them, each λ is a raw γ."""
        super().__init__()
        self.names = list(names)
        self.deviations = [float(deviation) for deviation in deviations or [1.0] * (1 + len(names))]
        self.curve = ScoreCurve()  # which `s` goes through first
        # The likelihood's scale, and then each prior's λ.
        self.coefficients = nn.Parameter(torch.tensor([1.0] + [0.0] * len(names), dtype=torch.float64))

    def forward(self, standardised: Tensor, names: Sequence[str] | None = None) -> Tensor:
        """Log-odds from [queries, depth, 1 + names] columns, each centred in its query and standardised."""
        coefficients: Tensor = self.coefficients
        if names is not None:
            coefficients = coefficients[[0, *map(self._column, names)]]
        with torch.autocast(standardised.device.type, enabled=False):  # half precision would make false ties
            return standardised @ coefficients.to(standardised.dtype)

    def log_odds(self, standardised: Tensor, valid: Tensor) -> Tensor:
        """`forward`, with the [queries, depth] mask of real candidates if it takes one.

        One that does not is given the lists of each length in turn, so that it never meets padding.
        """
        if "valid" in inspect.signature(self.forward).parameters:
            return self(standardised, valid=valid)
        if self.is_sum:
            return self(standardised)
        lengths, log_odds = valid.sum(1), standardised.new_zeros(valid.shape)
        for length in lengths[lengths > 0].unique().tolist():
            log_odds[lengths == length, :length] = self(standardised[lengths == length, :length]).to(log_odds.dtype)
        return log_odds

    @property
    def scale(self) -> float:
        """The log-odds that one standard deviation of the likelihood is worth."""
        return self.coefficients[0].item()

    @property
    def weights(self) -> dict[str, float]:
        """λ, by name."""
        return dict(zip(self.names, self.coefficients[1:].tolist(), strict=True))

    @property
    def is_sum(self) -> bool:
        """If not, no prior has a part of its own in the score, so none can be exported or search the whole corpus."""
        return type(self).forward is Composer.forward

    def with_weights(self, weights: Mapping[str, float]) -> "Composer":
        """A copy in which these λ are changed."""
        changed = copy.deepcopy(self)
        for name, weight in weights.items():
            changed.coefficients.data[self._column(name)] = weight
        return changed

    @torch.no_grad()
    def lift(self, ranking: Candidates, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """What the priors add to each score of a ranking that is on the curve, given their raw values."""
        if self.is_sum:
            return np.zeros(ranking.rows.shape) + sum(self.terms(values).values())
        columns = [self.curve.without_outliers(ranking.scores), *(values[name] for name in self.names)]
        parts = [
            centred(column, ranking.valid) / deviation
            for column, deviation in zip(columns, self.deviations, strict=True)
        ]
        standardised = torch.tensor(np.stack(parts, -1), dtype=torch.float32)
        log_odds = self.log_odds(standardised, torch.tensor(ranking.valid)).double().numpy()
        return (log_odds / self.scale - parts[0]) * self.deviations[0]

    def log_odds_per_unit(self, name: str) -> float:
        return self.weights[name] / self.deviations[self._column(name)]

    def gamma_per_weight(self, name: str) -> float:
        """The paper's raw γ, in `s + γ·u`, that λ = 1 comes to."""
        return self.deviations[0] / (self.scale * self.deviations[self._column(name)])

    @property
    def gammas(self) -> dict[str, float]:
        """What multiplies each prior's raw value, by name."""
        return {name: weight * self.gamma_per_weight(name) for name, weight in self.weights.items()}

    def terms(self, values: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """What each prior adds to the likelihood's score, given its raw values."""
        gammas = self.gammas
        return {name: gammas[name] * scores for name, scores in values.items()}

    def state(self) -> dict[str, Any]:
        """As JSON, for `restore`."""
        curve = {key: list(value) if isinstance(value, tuple) else value for key, value in vars(self.curve).items()}
        state = {
            "names": self.names,
            "spreads": self.deviations,
            "coefficients": self.coefficients.tolist(),
            "curve": curve,
        }
        if type(self) is Composer:
            return state
        further = {name: tensor.tolist() for name, tensor in self._tensors().items() if name != "coefficients"}
        return state | {"class": import_path(type(self)), "tensors": further}

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "Composer":
        composer = composer_class(state.get("class"))(state["names"])
        composer.set_extra_state(state)
        return composer

    def get_extra_state(self) -> dict[str, Any]:
        return self.state()

    def set_extra_state(self, state: Mapping[str, Any]) -> None:
        deviations, coefficients = np.array(state["spreads"], float), np.array(state["coefficients"], float)
        if not deviations.shape == coefficients.shape == self.coefficients.shape:
            raise ValueError("each prior needs one standard deviation and one λ")
        if not (np.isfinite([deviations, coefficients]).all() and (deviations > 0).all() and coefficients[0] > 0):
            raise ValueError("each λ must be finite, and the scale and the deviations positive")
        self.deviations = deviations.tolist()
        self.curve = TypeAdapter(ScoreCurve).validate_python(state["curve"])
        self.coefficients.data.copy_(torch.from_numpy(coefficients))
        for name, values in state.get("tensors", {}).items():
            self._tensors()[name].data.copy_(torch.tensor(values, dtype=torch.float64))

    def _tensors(self) -> dict[str, Tensor]:
        return dict(self.named_parameters()) | dict(self.named_buffers())

    def _column(self, name: str) -> int:
        return 1 + self.names.index(name)


@torch.no_grad()
def check_composer(composer: Composer) -> None:
    """Refuse a new one whose log-odds for a query depend on the other queries of its batch, or on padding."""
    random = torch.Generator().manual_seed(0)
    for parameter in composer.parameters():
        parameter.add_(0.5 * torch.rand(parameter.shape, generator=random))  # since a 0 may switch a term off
    batch = torch.randn(3, 40, 1 + len(composer.names), generator=random)
    valid = torch.arange(40) < torch.tensor([[12], [40], [12]])
    batch[0] -= batch[0, :12].mean(0)
    batch[~valid] = 0
    together = composer.log_odds(batch, valid)
    if together.shape != valid.shape or not together[valid].isfinite().all():
        raise SettingError((), f"must give a finite number for each candidate, and not shape {tuple(together.shape)}")
    alone = composer.log_odds(batch[:1, :12], valid[:1, :12])[0]
    if not torch.allclose(together[0, :12].diff(), alone.diff(), atol=1e-4):
        raise SettingError(
            (),
            "its result for a query changes when other queries share the batch. Work along each query's own "
            "candidates, and leave out the padding, where valid is false",
        )


def composer_class(given: "str | type[Composer] | None") -> type[Composer]:
    """From a class, or its `module:Class`. None is the log-linear sum."""
    found = import_named(given) if isinstance(given, str) else given or Composer
    if not (isinstance(found, type) and issubclass(found, Composer)):
        raise SettingError(("composer",), f"{given!r} is not a subclass of Composer")
    return found
