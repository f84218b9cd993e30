"""Tests an int8 kernel of your own against its float function, code for code.

>>> def test_dense():
...     assert_exact([activation(64), weights(19, 64), bias(19)], dense_in_float, dense_in_int8)

Each trial draws float operands, quantizes and dequantizes them, applies the float function and
quantizes its result. The kernel gets the same codes and scales, and must give the same codes.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dunnock import _core
from dunnock._arrays import Array, as_numpy
from dunnock._model import Model
from dunnock.errors import Error

__all__ = [
    "Encoding",
    "Operand",
    "Quantized",
    "Result",
    "activation",
    "assert_exact",
    "bias",
    "check_kernel",
    "operator_model",
    "weights",
]


@dataclass(frozen=True)
class Operand:
    """One input of the operator, from `activation`, `weights` or `bias`."""

    shape: tuple[int, ...]
    _drawn: _core.Operand
    _typical: float = 1


@dataclass(frozen=True)
class Encoding:
    """real = scale * (code - zero_point)."""

    scale: float
    zero_point: int


@dataclass(frozen=True)
class Quantized:
    """int8 codes, or int32 for a bias. `scale` is one number, or one for each index on axis 0."""

    codes: Array
    scale: float | Array
    zero_point: int


@dataclass(frozen=True)
class Result:
    """`undecided` values were too near a tie for a float32 function. `cause` is a known fault that
    would explain the mismatches, or empty."""

    values_checked: int
    mismatches: int
    undecided: int
    cause: str
    message: str

    def __bool__(self) -> bool:
        return self.mismatches == 0


def activation(*shape: int, low: float = -4, high: float = 4) -> Operand:
    """int8 with one scale and a zero point. Values are drawn from within [low, high]."""
    return Operand(shape, _core.Operand.activation(math.prod(shape), low, high), (low + high) / 2)


def weights(*shape: int, per_channel: bool = True) -> Operand:
    """Symmetric int8, with a scale for each index on axis 0 or with only one."""
    channels = shape[0] if per_channel else 1
    return Operand(shape, _core.Operand.weights(channels, math.prod(shape) // max(channels, 1)))


def bias(channels: int) -> Operand:
    """int32 in units of the first operand's scale times the second's. It comes third."""
    return Operand((channels,), _core.Operand.bias(channels))


def check_kernel(
    operands: Sequence[Operand],
    function: Callable[..., Any],
    kernel: Callable[..., Any],
    *,
    seed: int = 0,
    values: int = 200_000,
    same_encoding: bool = False,
    output: Encoding | None = None,
) -> Result:
    """Runs trials until `values` outputs are checked. The result is true if all were right.

    `function` takes a float64 array for each operand and returns the real result, best in float64.
    `kernel` takes a Quantized for each operand and then the output's Encoding, and returns codes.
    `same_encoding` gives all activations one encoding, and `output` fixes that of the result.
    """
    with np.errstate(all="ignore"):
        probe = as_numpy(
            function(*(np.full(each.shape, float(each._typical)) for each in operands))
        )
    if probe.dtype not in (np.float32, np.float64):
        raise Error(f"the float function must return float64 or float32, not {probe.dtype}")

    def flat_function(reals: list[Array]) -> Array:
        shaped = (flat.reshape(each.shape) for flat, each in zip(reals, operands, strict=True))
        return as_numpy(function(*shaped)).astype(probe.dtype).ravel()

    def flat_kernel(inputs: list[tuple[Array, Array, int]], scale: float, zero: int) -> Array:
        quantized = [
            Quantized(codes.reshape(each.shape), scales if len(scales) > 1 else scales[0], point)
            for (codes, scales, point), each in zip(inputs, operands, strict=True)
        ]
        return _as_codes(as_numpy(kernel(*quantized, Encoding(scale, zero))), probe.shape)

    fixed = output or Encoding(0, 0)
    result = Result(
        *_core.check_kernel(
            [each._drawn for each in operands],
            flat_function,
            probe.dtype == np.float32,
            flat_kernel,
            seed,
            values,
            same_encoding,
            fixed.scale,
            fixed.zero_point,
        )
    )
    if result.values_checked == 0:
        raise Error(result.message)
    return result


def assert_exact(
    operands: Sequence[Operand],
    function: Callable[..., Any],
    kernel: Callable[..., Any],
    **options: Any,
) -> None:
    """Raises AssertionError, with the first mismatch and its cause, if `check_kernel` fails."""
    __tracebackhide__ = True
    result = check_kernel(operands, function, kernel, **options)
    if not result:
        raise AssertionError(result.message)


def operator_model(
    name: str, *shapes: Sequence[int], seed: int = 0, **attributes: float | Sequence[float]
) -> Model:
    """One of dunnock's own int8 operators with seeded weights, for its `dump_test_vectors`.

    >>> operator_model("Conv", (1, 8, 8, 3), (16, 3, 3, 3), padding=1)
    """
    lists = {key: np.ravel(value).astype(float).tolist() for key, value in attributes.items()}
    return Model(_core.operator_model(name, shapes, lists, seed))


def _as_codes(output: Array, shape: tuple[int, ...]) -> Array:
    if output.shape != shape:
        raise AssertionError(f"the kernel returned the shape {output.shape}, not {shape}")
    with np.errstate(invalid="ignore"):
        codes = output.astype(np.int8)
    if not np.array_equal(codes, output):
        wrong = output[codes != output].flat[0]
        raise AssertionError(f"the kernel returned {wrong}, which is not an int8 code")
    return codes.ravel()
