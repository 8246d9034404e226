"""Coordinates v for the coefficients, in which their prior is N(0, I / precision).

    coef = loc + S (V v + the part that the data cannot see)

V holds the right singular vectors of X S. The data says nothing outside their span, so there the
posterior is the prior, and a wide problem never needs a d x d matrix.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from bayeslin._common import EPSILON, Array, usable_sd
from bayeslin._limits import blocks
from bayeslin._records import record


def times_scale(rows: Array, scale: Array) -> Array:
    """rows @ S."""
    return rows * scale if scale.ndim == 1 else rows @ scale


@record("basis")
@dataclass(frozen=True, eq=False)
class Basis:
    scale: Array  # S
    axes: Array | None = None  # V; None is the identity
    least_norm: Array | None = None  # replaces S V when a flat prior leaves directions undecided

    @property
    def size(self) -> int:
        return len(self.scale) if self.axes is None else self.axes.shape[1]

    @property
    def unseen(self) -> int:
        return len(self.scale) - self.size

    @cached_property
    def directions(self) -> Array:
        """Features x coordinates: what a unit of each coordinate adds to coef."""
        if self.least_norm is not None:
            return self.least_norm
        axes = np.eye(self.size) if self.axes is None else self.axes
        return times_scale(axes.T, self.scale.T).T

    def project(self, rows: Array) -> Array:
        """For each row x, the vector f with x . (coef - loc) = f . v."""
        return times_scale(rows, self.scale) if self.axes is None else rows @ self.directions

    def expand(self, v: Array) -> Array:
        return times_scale(v, self.scale.T) if self.axes is None else v @ self.directions.T

    def coordinates(self, change: Array) -> Array:
        """The v that predicts as this change in coef does."""
        if self.scale.ndim == 1:
            standard = change / self.scale
        else:
            standard = linalg.solve_triangular(self.scale, change.T, lower=True).T
        return standard if self.axes is None else standard @ self.axes

    def expand_unseen(self, z: Array) -> Array:
        """Rows of coordinates outside V's span, as changes in coef, by way of reflections."""
        reflectors, factors = self._reflections
        padded = np.zeros((len(self.scale), len(z)), order="F")
        padded[self.size :] = z.T
        if self.size:
            padded = lapack.dormqr("L", "N", reflectors, factors, padded, 64 * len(z) + 4160, 1)[0]
        return times_scale(padded.T, self.scale.T)

    @cached_property
    def _reflections(self) -> tuple[Array, Array]:
        return linalg.qr(self.axes, mode="raw")[0]

    def unseen_variance(self, rows: Array) -> Array:
        """The variance of x . coef that the data cannot reduce, at precision 1."""
        if not self.unseen or self.axes is None:
            return np.zeros(len(rows))
        return np.sum(_outside(times_scale(rows, self.scale), self.axes) ** 2, axis=1)

    @cached_property
    def unseen_coef_variance(self) -> Array:
        width = len(self.scale)
        if not self.unseen or self.axes is None:
            return np.zeros(width)
        prior = self.scale**2 if self.scale.ndim == 1 else np.sum(self.scale**2, axis=1)
        variance = prior - np.sum(self.directions**2, axis=1)
        cancelled = np.flatnonzero(variance < 1e-4 * prior)
        for some in blocks(len(cancelled), width):
            units = cancelled[some, None] == np.arange(width)
            variance[cancelled[some]] = self.unseen_variance(units.astype(float))
        return variance


class Factorisation(NamedTuple):
    """X S = U diag(singular) V', up to the numerical rank."""

    basis: Basis
    left: Array
    singular: Array
    rank: int
    dependent: Array  # the columns in any linear dependence


def factorise(
    root: Array, norms: Array, count: int, scale: Array | None, prior_row: Array | None
) -> Factorisation:
    """Factorise a root of the centred columns, whose uncentred lengths are `norms`.

    `scale` is None for a flat prior. `prior_row` is a further row that V must span.
    """
    lengths = usable_sd(np.linalg.norm(root, axis=0))
    left, singular, right = _svd(root / lengths)
    # Rank is judged on unit columns, against the rounding in the factorisation and in the data.
    arithmetic = (8 + np.sqrt(count) + np.sqrt(len(lengths))) * singular.max(initial=0)
    stored = np.linalg.norm(right * (norms / lengths), axis=1)
    real = singular > EPSILON * (arithmetic + stored)
    left, singular, right = left[:, real], singular[real], right[real]
    rank = len(singular)
    dependent = np.flatnonzero(1 - np.sum(right**2, axis=0) > 1e-12)
    if scale is None:
        shortest = _least_norm(right.T, lengths, dependent) if rank < len(lengths) else None
        return Factorisation(Basis(1 / lengths, right.T, shortest), left, singular, rank, dependent)

    ratios = lengths * scale if scale.ndim == 1 else None
    if ratios is not None and rank and np.ptp(ratios) <= 8 * EPSILON * ratios[0]:
        axes, singular = right.T, singular * ratios[0]
    else:
        axes, singular, turn = _graded_svd(
            times_scale(singular[:, None] * right * lengths, scale).T
        )
        left = left @ turn
    if prior_row is not None and rank < len(lengths):
        standard = times_scale(prior_row, scale)
        outside = _outside(standard, axes)
        if np.linalg.norm(outside) > 8 * EPSILON * np.linalg.norm(standard):
            axes = np.column_stack([axes, outside / np.linalg.norm(outside)])
            left, singular = np.pad(left, ((0, 0), (0, 1))), np.append(singular, 0.0)
    return Factorisation(Basis(scale, axes), left, singular, rank, dependent)


def _outside(rows: Array, axes: Array) -> Array:
    """The part of each row that is at right angles to the axes."""
    for _ in range(2):  # once more removes the rounding that the first leaves
        rows = rows - rows @ axes @ axes.T
    return rows


def _svd(matrix: Array) -> tuple[Array, Array, Array]:
    if matrix.shape[0] < matrix.shape[1]:  # LAPACK is twice as fast on the tall one
        right, singular, left = np.linalg.svd(matrix.T, full_matrices=False)
        return left.T, singular, right.T
    left, singular, right = np.linalg.svd(matrix, full_matrices=False)
    return left, singular, right


def _graded_svd(tall: Array) -> tuple[Array, Array, Array]:
    """U, s and V of a tall matrix whose rows may differ in size by many orders.

    The usual SVD loses the small singular values of such a matrix. Jacobi's keeps them.
    """
    sizes = np.linalg.norm(tall, axis=1)
    sizes = sizes[sizes > 0]
    if not tall.shape[1] or sizes.max() < 1e4 * sizes.min():
        left, singular, right = _svd(tall)
        return left, singular, right.T
    singular, left, right, work, _, _ = lapack.dgejsv(tall, joba=2, jobu=0, jobv=0, jobr=0, jobp=0)
    singular = singular * work[0] / work[1]
    # A short direction's rounding along a long one can outweigh it, so that is taken out.
    leaks = np.triu(right.T @ (tall.T @ left), 1) / singular[:, None]
    return left - left @ leaks, singular, right


def _least_norm(axes: Array, lengths: Array, dependent: Array) -> Array:
    """Directions that fit as S V does, and are the shortest that do in the units given.

    Only the dependent columns are touched: the others' rounding noise could be far larger.
    """
    directions = axes / lengths[:, None]
    rows = dependent[np.argsort(-lengths[dependent])]  # QR needs the long rows first
    span, shares, _ = _svd(axes[rows])
    span = span[:, shares > 0.5]
    orthogonal, triangle = linalg.qr(span * lengths[rows, None], mode="economic")
    directions[rows] = orthogonal @ linalg.solve_triangular(triangle, span.T @ axes[rows], "T")
    return directions
