"""JAX's elementary operations, in NumPy, so that a traced program can run without being compiled.

Compiling takes a second or more, which a few runs do not repay. Each function here takes an
operation's arguments and then its settings, under the names that `jax.lax` gives them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from jax import lax
from scipy import linalg, special

from bayeslin._common import Array


def _elementwise(function: Callable[..., Any]) -> Callable[..., Any]:
    """Their settings ask only for some accuracy or some device."""
    return lambda *arguments, **_: function(*arguments)


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda array, axes, **_: function(array, axis=tuple(axes))


def _running(function: Callable[..., Any]) -> Callable[..., Any]:
    def accumulated(array: Array, axis: int, reverse: bool) -> Array:
        if reverse:
            return np.flip(function(np.flip(array, axis), axis), axis)
        return function(array, axis)

    return accumulated


def _divide(above: Array, below: Array) -> Array:
    """Whole numbers give a whole number, which is rounded towards 0."""
    if np.issubdtype(above.dtype, np.integer):
        return (above - np.fmod(above, below)) // below
    return above / below


def _select(which: Array, *cases: Array) -> Array:
    return np.where(which, cases[1], cases[0]) if len(cases) == 2 else np.choose(which, cases)


def _broadcast(array: Array, shape: tuple, broadcast_dimensions: tuple, **_: Any) -> Array:
    sizes = dict(zip(broadcast_dimensions, np.shape(array)))
    return np.broadcast_to(array.reshape([sizes.get(axis, 1) for axis in range(len(shape))]), shape)


def _reshape(array: Array, new_sizes: tuple, dimensions: tuple | None, **_: Any) -> Array:
    return np.reshape(array if dimensions is None else array.transpose(dimensions), new_sizes)


def _slice(array: Array, start_indices: tuple, limit_indices: tuple, strides: Any) -> Array:
    return array[tuple(map(slice, start_indices, limit_indices, strides or [1] * array.ndim))]


def _dynamic_slice(array: Array, *starts: Array, slice_sizes: tuple) -> Array:
    first = np.clip(starts, 0, np.subtract(array.shape, slice_sizes))
    return array[tuple(map(slice, first, first + slice_sizes))]


def _product(left: Array, right: Array, dimension_numbers: tuple, **_: Any) -> Array:
    """The result has the shared axes, then the rest of the left's, and then of the right's."""
    summed, shared = dimension_numbers
    if not shared[0]:
        return np.tensordot(left, right, summed)
    left_axes, right_axes = list(range(left.ndim)), [left.ndim + at for at in range(right.ndim)]
    for on_left, on_right in [*zip(*summed), *zip(*shared)]:
        right_axes[on_right] = on_left
    rest = [axis for axis in left_axes + right_axes if (axis in left_axes) != (axis in right_axes)]
    return np.einsum(left, left_axes, right, right_axes, [*shared[0], *rest])


def _gather(
    array: Array,
    starts: Array,
    dimension_numbers: lax.GatherDimensionNumbers,
    slice_sizes: tuple,
    mode: lax.GatherScatterMode,
    fill_value: Any,
    **_: Any,
) -> Array:
    """A slice from each of many starting places, which lie along the last axis of `starts`."""
    axes, leading = dimension_numbers, starts.ndim - 1
    dropped = {*axes.collapsed_slice_dims, *axes.operand_batching_dims}
    kept = [axis for axis in range(array.ndim) if axis not in dropped]
    shape = (*starts.shape[:-1], *(slice_sizes[axis] for axis in kept))
    grid = np.indices(shape, sparse=True)
    index: dict[int, Any] = dict.fromkeys(range(array.ndim), 0) | dict(zip(kept, grid[leading:]))
    for axis, of_starts in zip(axes.operand_batching_dims, axes.start_indices_batching_dims):
        index[axis] = grid[of_starts]

    is_inside = np.True_
    for axis, start in zip(axes.start_index_map, np.moveaxis(starts, -1, 0)):
        start = np.reshape(start, start.shape + (1,) * len(kept))
        nearest = np.clip(start, 0, array.shape[axis] - slice_sizes[axis])
        index[axis], is_inside = index[axis] + nearest, is_inside & (start == nearest)
    found = np.broadcast_to(array[tuple(index.values())], shape)
    if mode == lax.GatherScatterMode.FILL_OR_DROP:
        found = np.where(is_inside, found, fill_value)
    return np.moveaxis(found, range(leading, len(shape)), axes.offset_dims)


def _triangular_solve(
    matrix: Array,
    right: Array,
    left_side: bool,
    lower: bool,
    transpose_a: bool,
    unit_diagonal: bool,
    **_: Any,
) -> Array:
    """The x for which matrix x = right; or, if not on the left side, x matrix = right."""
    solve = partial(
        linalg.solve_triangular, lower=lower, unit_diagonal=unit_diagonal, check_finite=False
    )
    if left_side:
        return solve(matrix, right, int(transpose_a))
    return solve(matrix, right.mT, int(not transpose_a)).mT


def _round(array: Array, rounding_method: lax.RoundingMethod) -> Array:
    if rounding_method == lax.RoundingMethod.TO_NEAREST_EVEN:
        return np.rint(array)
    return np.trunc(array + np.copysign(0.5, array))


def _polynomial(x: Array, *coefficients: Array) -> Array:
    """By Horner's rule. The constant comes first."""
    total = np.zeros_like(x)
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def _count_along(dtype: Any, shape: tuple, dimension: int, **_: Any) -> Array:
    return np.broadcast_to(np.indices(shape, dtype, sparse=True)[dimension], shape)


ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "abs": np.abs,
    "add": np.add,
    "and": np.bitwise_and,
    "atanh": np.arctanh,
    "clamp": lambda low, array, high: np.clip(array, low, high),
    "copy": np.asarray,
    "cos": np.cos,
    "div": _divide,
    "eq": np.equal,
    "erf": special.erf,
    "erfc": special.erfc,
    "exp": np.exp,
    "expm1": np.expm1,
    "floor": np.floor,
    "ge": np.greater_equal,
    "gt": np.greater,
    "is_finite": np.isfinite,
    "le": np.less_equal,
    "lgamma": special.gammaln,
    "log": np.log,
    "log1p": np.log1p,
    "logistic": special.expit,
    "lt": np.less,
    "max": np.maximum,
    "min": np.minimum,
    "mul": np.multiply,
    "ne": np.not_equal,
    "neg": np.negative,
    "not": np.invert,
    "or": np.bitwise_or,
    "polynomial": _polynomial,
    "pow": np.power,
    "rem": np.fmod,
    "select_n": _select,
    "shift_right_arithmetic": np.right_shift,
    "sign": np.sign,
    "sin": np.sin,
    "sinpi": lambda array: special.sindg(180 * array),
    "sqrt": np.sqrt,
    "square": np.square,
    "stop_gradient": np.asarray,
    "sub": np.subtract,
    "tanh": np.tanh,
}

IN_NUMPY: dict[str, Callable[..., Any]] = {
    **{name: _elementwise(function) for name, function in ELEMENTWISE.items()},
    "bitcast_convert_type": lambda array, new_dtype: np.asarray(array).view(new_dtype),
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda *arrays, dimension: np.concatenate(arrays, dimension),
    "convert_element_type": lambda array, new_dtype, **_: array.astype(new_dtype),
    "cumprod": _running(np.cumprod),
    "cumsum": _running(np.cumsum),
    "dot_general": _product,
    "dynamic_slice": _dynamic_slice,
    "gather": _gather,
    "integer_pow": lambda array, y: array**y,
    "iota": _count_along,
    "platform_index": lambda platforms: np.int32(len(platforms) - 1),  # the last suits any device
    "reduce_and": _reduction(np.all),
    "reduce_max": _reduction(np.max),
    "reduce_or": _reduction(np.any),
    "reduce_sum": _reduction(np.sum),
    "reshape": _reshape,
    "rev": lambda array, dimensions: np.flip(array, dimensions),
    "round": _round,
    "slice": _slice,
    "split": lambda array, sizes, axis: np.split(array, np.cumsum(sizes)[:-1], axis),
    "squeeze": lambda array, dimensions: np.squeeze(array, tuple(dimensions)),
    "stack": lambda *arrays, axis: np.stack(arrays, axis),
    "transpose": lambda array, permutation: np.transpose(array, permutation),
    "triangular_solve": _triangular_solve,
    "unstack": lambda array, axis: list(np.moveaxis(array, axis, 0)),
}
