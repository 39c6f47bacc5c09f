"""How sharply the data and the penalty each fix a model's parameters, and the marginal likelihood that follows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from priorlab.core.arrays import slices

Draw = Callable[[Tensor], Tensor]  # from random signs to noise on the logits, whose covariance is the loss's curvature
_FEWEST_DRAWS, _MOST_DRAWS = 32, 128
_LARGEST_DENSE = 24  # numbers in a parameter. A larger one is a table, whose entries are taken to be independent.
_STRENGTHS = [4.0**power for power in range(-1, 5)]
_AT_ONCE = 500_000  # numbers in one backward pass, whose own overhead is most of a small problem's time
_DOUBT = 1.0  # nats, by which more freedom must raise the marginal likelihood


def flat_gradient(value: Tensor, parameters: Sequence[nn.Parameter], weights: Tensor | None = None) -> Tensor:
    if not value.requires_grad:
        return torch.cat([parameter.new_zeros(parameter.numel(), dtype=torch.float64) for parameter in parameters])
    parts = torch.autograd.grad(value, parameters, weights, retain_graph=weights is not None, materialize_grads=True)
    return torch.cat([part.flatten().double() for part in parts])


def _gradients(value: Tensor, parameters: Sequence[nn.Parameter], weights: Tensor) -> Tensor:
    """A flat one for each of the weights' first axis, in one backward pass."""
    if len(weights) == 1 or not value.requires_grad:
        return torch.stack([flat_gradient(value, parameters, own) for own in weights])
    parts = torch.autograd.grad(value, parameters, weights, retain_graph=True, allow_unused=True, is_grads_batched=True)
    rows = [
        own.new_zeros(len(weights), own.numel()) if part is None else part.reshape(len(weights), -1).to(own.device)
        for own, part in zip(parameters, parts, strict=True)
    ]
    return torch.cat([row.double() for row in rows], 1)


def _of_penalty(penalty: Tensor, parameters: Sequence[nn.Parameter], is_dense: Tensor) -> tuple[Tensor, Tensor]:
    """The block of the small parameters, and the tables' diagonal."""
    slopes = torch.autograd.grad(penalty, parameters, create_graph=True, materialize_grads=True)
    slope, places = torch.cat([own.flatten().double() for own in slopes]), is_dense.nonzero()
    rows = [slope.new_zeros(0, len(places))]
    for part in slices(len(places), max(1, _AT_ONCE // len(slope))):
        units = torch.arange(len(slope), device=slope.device) == places[part]
        rows.append(_gradients(slope, parameters, units.double())[:, is_dense])
    return torch.cat(rows), flat_gradient(slope, parameters, (~is_dense).double())


@dataclass(frozen=True)
class Curvature:
    """Of the loss and of the penalty: whole among the small parameters, and on the diagonal for the tables."""

    values: Tensor  # every number of every parameter
    owner: Tensor  # the parameter that each belongs to
    is_dense: Tensor
    loss_block: Tensor
    loss_diagonal: Tensor
    penalty_block: Tensor
    penalty_diagonal: Tensor

    @classmethod
    def at(
        cls,
        parameters: Sequence[nn.Parameter],
        logits: Tensor,
        noise: Callable[[Tensor], Draw],
        penalty: Callable[[], Tensor],
        earlier: "Curvature | None",
    ) -> "Curvature":
        """The loss's is the covariance of the gradients of some noise on the logits. The penalty's never changes."""
        values = nn.utils.parameters_to_vector(parameters).detach().double()
        sizes = torch.tensor([parameter.numel() for parameter in parameters], device=values.device)
        owner = torch.repeat_interleave(sizes)
        is_dense = (sizes <= _LARGEST_DENSE)[owner]

        random, draw = torch.Generator().manual_seed(0), noise(logits.detach())
        diagonal, dense = torch.zeros_like(values), []
        draws = min(max(_FEWEST_DRAWS, int(is_dense.sum())), _MOST_DRAWS)
        for part in slices(draws, max(1, _AT_ONCE // max(logits.numel(), len(values)))):
            signs = torch.randint(2, (part.stop - part.start, *logits.shape), generator=random, dtype=torch.int8)
            gradients = _gradients(logits, parameters, draw(signs.to(logits) * 2 - 1))
            diagonal += gradients.square().sum(0) / draws
            dense.append(gradients[:, is_dense])
        block = torch.cat(dense).T @ torch.cat(dense) / draws
        if earlier:
            return cls(values, owner, is_dense, block, diagonal, earlier.penalty_block, earlier.penalty_diagonal)
        return cls(values, owner, is_dense, block, diagonal, *_of_penalty(penalty(), parameters, is_dense))

    def whitening(self, strengths: Sequence[float]) -> Callable[[Tensor], Tensor]:
        """A symmetric map whose square is about the inverse of the whole curvature."""
        block, diagonal = self._penalty(strengths)
        # Few draws leave some directions unmeasured, which the diagonal stands in for.
        sizes, axes = torch.linalg.eigh(self.loss_block + block + torch.diag(self.loss_block.diag() / 100))
        root, scales = (
            axes * sizes.clamp(min=1e-3) ** -0.5 @ axes.T,
            (self.loss_diagonal + diagonal).clamp(min=1e-3) ** -0.5,
        )

        def whiten(vector: Tensor) -> Tensor:
            whitened = scales * vector
            whitened[self.is_dense] = root @ vector[self.is_dense]
            return whitened

        return whiten

    def best_strengths(self, strengths: Sequence[float], free: Sequence[int]) -> list[float]:
        """At the least under `strengths`: for each free parameter, the strongest that is nearly the most likely."""
        block, diagonal = self._penalty(strengths)
        pulls = (self.loss_diagonal + diagonal) * self.values
        pulls[self.is_dense] = (self.loss_block + block) @ self.values[self.is_dense]
        best = list(strengths)
        for place in free:
            likelihoods = {
                own: self._log_likelihood([*best[:place], own, *best[place + 1 :]], pulls) for own in _STRENGTHS
            }
            best[place] = max(own for own, value in likelihoods.items() if value >= max(likelihoods.values()) - _DOUBT)
        return best

    def _penalty(self, strengths: Sequence[float]) -> tuple[Tensor, Tensor]:
        factors = self.values.new_tensor(strengths)[self.owner]
        return factors[self.is_dense, None] * self.penalty_block, factors * self.penalty_diagonal

    def _log_likelihood(self, strengths: Sequence[float], pulls: Tensor) -> float:
        """Laplace's approximation, less a constant."""
        block, diagonal = self._penalty(strengths)
        block = block + 1e-6 * torch.eye(len(block), device=block.device)  # a parameter may have no penalty
        whole, dense = self.loss_block + block, pulls[self.is_dense]
        of_block = dense @ torch.linalg.solve(whole, dense) + block.logdet() - whole.logdet()
        table = ~self.is_dense & (diagonal > 0)
        loss, diagonal = self.loss_diagonal[table], diagonal[table]
        return float(of_block + (pulls[table].square() / (loss + diagonal) - torch.log1p(loss / diagonal)).sum()) / 2
