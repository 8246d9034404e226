"""Derivatives and modes of cheap functions of one or two scalars, such as log sigma.

Each function takes points as rows, so that a whole stencil or scan is one call.
"""

import functools
import itertools
from collections.abc import Callable

import numpy as np

from bayeslin._common import Array

Vectorised = Callable[[Array], Array]

REACH = 60.0  # a factor of 1e26 either way, for a scale
_SPACING = 1e-3  # balances the five-point rules' error, h^4, against rounding, eps / h
_RULES = np.array([[0, 0, 12, 0, 0], [1, -8, 0, 8, -1], [-1, 16, -30, 16, -1]]) / 12


@functools.cache
def _stencil(size: int) -> tuple[Array, Array, Array]:
    offsets = np.array(list(itertools.product(range(-2, 3), repeat=size))) * _SPACING

    def rule(*axes: int) -> Array:
        rows = [_RULES[axes.count(axis)] for axis in range(size)]
        return functools.reduce(np.kron, rows) / _SPACING ** len(axes)

    first = np.array([rule(i) for i in range(size)])
    second = np.array([[rule(i, j) for j in range(size)] for i in range(size)])
    return offsets, first, second


def derivatives(function: Vectorised, point: Array) -> tuple[Array, Array, Array]:
    """Value, gradient and Hessian by differences; a last axis runs over several outputs."""
    offsets, first, second = _stencil(len(point))
    values = function(point + offsets)
    centre = values[len(values) // 2]
    with np.errstate(invalid="ignore"):  # NaN tells the caller that the function ends here
        return centre, first @ (values - centre), second @ (values - centre)


@functools.cache
def _moves_along_axes(size: int) -> Array:
    """No move; and then two steps and one step back, and one and two on, along each axis."""
    steps = _SPACING * np.array([[-2], [-1], [1], [2]])
    return np.vstack([np.zeros(size), np.kron(steps, np.eye(size))])


def with_slopes(function: Vectorised, point: Array) -> tuple[Array, Array]:
    """The value, and along a first axis its slope in each coordinate. There may be many.

    `point` may be rows of points, and the function is then given a further axis before those.
    """
    size = point.shape[-1]
    moves = _moves_along_axes(size)
    values = function(point + moves.reshape(len(moves), *[1] * (point.ndim - 1), size))
    far_below, below, above, far_above = values[1:].reshape(4, size, *values.shape[1:])
    return values[0], (8 * (above - below) - (far_above - far_below)) / (12 * _SPACING)


def climb(function: Vectorised, point: Array) -> Array:
    """The local maximum uphill of `point`, by Newton steps of at most 1."""
    fractions = 0.5 ** np.arange(-1, 20)[:, None]
    for _ in range(200):
        value, gradient, hessian = derivatives(function, point)
        if not np.isfinite(hessian).all():
            break
        curvatures, axes = np.linalg.eigh(-hessian)
        step = axes @ (axes.T @ gradient / np.maximum(np.abs(curvatures), 1e-12))
        length = np.abs(step).max()
        if length < 1e-3 and curvatures[0] > 0:
            point = point + step
            if length < 1e-6:  # the next step would be its square
                break
            continue
        trials = point + fractions * step / max(length, 1.0)
        values = function(trials)
        if not np.nanmax(values) > value:
            break
        point = trials[np.nanargmax(values)]
    return point


def highest_point(function: Vectorised, guess: Array) -> Array:
    """The global maximum."""
    return peaks(function, guess)[0]


def peaks(function: Vectorised, guess: Array) -> Array:
    """Local maxima, the highest first: scan widely, then climb from the best few places."""
    size = len(guess)
    if not size:
        return guess[None]
    line = np.linspace(-REACH, REACH, 241 if size == 1 else 81)
    points = guess + np.stack(np.meshgrid(*[line] * size, indexing="ij"), axis=-1)
    values = np.nan_to_num(function(points.reshape(-1, size)), nan=-np.inf, neginf=-np.inf)
    values = values.reshape(points.shape[:-1])
    peak = np.isfinite(values)
    for axis, shift in itertools.product(range(size), (1, -1)):
        peak &= values >= np.roll(values, shift, axis)
    tops = np.array([climb(function, top) for top in points[peak][np.argsort(-values[peak])[:3]]])
    return tops[np.argsort(-function(tops), kind="stable")]


def edge_points(guess: Array, centre: Array) -> tuple[Array, Array]:
    """Points at the far ends of each axis through `centre`, and those one step inside them.

    Rows run axis 0 low, axis 0 high, axis 1 low, axis 1 high.
    """
    outward = np.kron(np.eye(len(guess)), [[-1.0], [1.0]])
    far = np.where(outward == 0, centre, guess + REACH * outward)
    return far, far - outward
