"""The matrix products of a T5 stack for scoring, in floating point or in int8."""

from collections.abc import Callable
from functools import cache

import numba
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

Layer = Callable[[Tensor], Tensor]
_ZERO = 128  # the level that stands for 0: oneDNN is fast only on unsigned inputs
_REACH = 4.0  # of a rotated, normed token's values, which are close to standard normal


class FloatLayers:
    """A reader takes its input from the residual stream, and a writer's output is added to it."""

    def __init__(self, dtype: torch.dtype, device: torch.device) -> None:
        self.dtype, self.device = dtype, device

    def rotated(self, vectors: Tensor) -> Tensor:
        """[any, width] in the axes that the stream is kept in."""
        return vectors

    def reader(self, weight: Tensor, relu: bool = False) -> Layer:
        weight = weight.detach().to(self.device, self.dtype).contiguous()
        if self.device.type == "cpu" and self.dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported():
            # oneDNN would otherwise lay the weights out again on every call.
            packed = torch.ops.mkldnn._reorder_linear_weight(weight, 1024)
            activation = "relu" if relu else "none"
            return lambda inputs: torch.ops.mkldnn._linear_pointwise(inputs, packed, None, activation, [], "")
        if relu:
            return lambda inputs: functional.linear(inputs, weight).relu_()
        return lambda inputs: functional.linear(inputs, weight)

    def writer(self, weight: Tensor) -> Layer:
        return self.reader(weight)


class Int8Layers(FloatLayers):
    """Each output channel's weights have a scale of their own, and so has each token's input to a writer.

    A few of the stream's axes hold huge values, which would leave the others no levels. A rotation spreads those over
    all the axes, and costs nothing: it is folded into the weights, and RMS norms do not see it (Ashkboos et al. 2024).
    """

    def __init__(self, width: int) -> None:
        super().__init__(torch.float32, torch.device("cpu"))
        self.rotation = torch.linalg.qr(torch.randn(width, width, generator=torch.Generator().manual_seed(0))).Q

    def rotated(self, vectors: Tensor) -> Tensor:
        return vectors @ self.rotation

    def reader(self, weight: Tensor, relu: bool = False) -> Layer:
        multiply = _int8_product(self.rotated(weight) * _REACH, relu)
        return lambda inputs: multiply(_quantised(inputs, _REACH)[0])

    def writer(self, weight: Tensor) -> Layer:
        multiply = _int8_product(self.rotation.T @ weight)

        def write(inputs: Tensor) -> Tensor:
            levels, reaches = _quantised(inputs)
            return multiply(levels).mul_(reaches)

        return write


@cache
def has_exact_int8() -> bool:
    """Without VNNI or AMX, an x86 CPU adds products in 16 bits, where they overflow. So try the largest."""
    ones = torch.ones(64, 64)
    try:
        return torch.allclose(_int8_product(ones)(_quantised(ones)[0]), ones @ ones)
    except (AttributeError, RuntimeError):  # this torch has no oneDNN
        return False


def _int8_product(weight: Tensor, relu: bool = False) -> Layer:
    """Of levels that stand for -1 to 1."""
    steps = weight.detach().abs().amax(1).clamp(min=1e-20) / 127
    packed = torch.ops.onednn.qlinear_prepack((weight.detach() / steps[:, None]).round().to(torch.int8), None)
    channels = (packed, steps / 127, torch.zeros(len(weight), dtype=torch.int64), None)
    output: tuple = (1.0, 0, torch.float32, "relu" if relu else "none", [], "")
    return lambda levels: torch.ops.onednn.qlinear_pointwise(levels, 1.0, _ZERO, *channels, *output)


def _quantised(inputs: Tensor, reach: float = 0.0) -> tuple[Tensor, Tensor]:
    """Each token's levels, and the value that its top level stands for: `reach`, or else its largest."""
    levels, reaches = torch.empty(inputs.shape, dtype=torch.uint8), torch.full((*inputs.shape[:-1], 1), reach)
    tokens = inputs.reshape(-1, inputs.shape[-1]).contiguous()
    _quantise(tokens.numpy(), levels.view(tokens.shape).numpy(), reaches.view(-1).numpy())
    return levels, reaches


@numba.njit(cache=True)
def _quantise(tokens: np.ndarray, levels: np.ndarray, reaches: np.ndarray) -> None:
    """In one pass over memory, where torch would take four. The inner loops vectorise only as functions."""
    for token in range(len(tokens)):
        values = tokens[token]  # by index, or numba would not know that it is contiguous
        if not reaches[token]:
            reaches[token] = max(_largest_size(values.view(np.int32)), 1e-20)
        _write_levels(values, np.float32(127) / reaches[token], levels[token])


@numba.njit(cache=True)
def _largest_size(bits: np.ndarray) -> np.float32:
    """Without their signs, floats compare as their bits do."""
    largest = np.int32(0)
    for axis in range(len(bits)):
        largest = max(largest, np.int32(bits[axis] & np.int32(0x7FFFFFFF)))
    return np.int32(largest).view(np.float32)


@numba.njit(cache=True, fastmath=True)
def _write_levels(values: np.ndarray, factor: np.float32, levels: np.ndarray) -> None:
    for axis in range(len(values)):
        level = values[axis] * factor + np.float32(_ZERO + 0.5)
        levels[axis] = np.uint8(np.int32(min(max(level, np.float32(0)), np.float32(255))))
