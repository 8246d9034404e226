"""The effects given all else: their curvature A = I + M' W M, factorised.

elimination.py does that for the factors, which gives A_f. The smooths' weights are few, and touch
every row, so they border it:

    A = [[A_f, C], [C', I + B' W B]],    C = M_f' W B,    S = I + B' W B - C' A_f^-1 C.

With K predictors a row's W is K x K. Its eigenvectors turn the row into K pseudo-rows, each of
which has one predictor, and an eigenvalue as its W. So the algebra is the same for every K.
"""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack

from bayeslin._common import Array
from bayeslin.models.regression.solve.marginal.design import Design
from bayeslin.models.regression.solve.marginal.elimination import Elimination, as_sparse


class PseudoRows(NamedTuple):
    """Each row's W = directions diag(weights) directions'."""

    directions: Array  # rows x predictors x pseudo-rows
    weights: Array  # for all the pseudo-rows, row by row

    @classmethod
    def of(cls, curvatures: Array) -> Self:
        if curvatures.shape[1] == 1:
            return cls(np.ones(curvatures.shape), curvatures.ravel())
        # The predictors may have very different units, which would cost the smaller its digits.
        units = np.sqrt(np.abs(np.diagonal(curvatures, axis1=1, axis2=2)).mean(axis=0)) + 1e-150
        weights, axes = np.linalg.eigh(curvatures / units / units[:, None])
        return cls(axes * units[:, None], weights.ravel())

    def columns(self, matrix: Array, predictor_of: Array) -> Array:
        """Pseudo-rows x columns, from rows x columns and the predictor to which each adds."""
        if self.directions.shape[1] == 1:
            return matrix
        spread = matrix[:, None, :] * self.directions[:, predictor_of].mT
        return spread.reshape(len(self.weights), matrix.shape[1])

    def scores(self, scores: Array) -> Array:
        """The pseudo-rows' scores, from rows x predictors."""
        return np.linalg.solve(self.directions, scores[..., None]).ravel()


def beside_factors(
    factors: Elimination | None, columns: Array, weights: Array
) -> tuple[Array, Array]:
    """The curvature along dense columns B with the factors integrated out; and A_f^-1 C."""
    weighted = columns * weights[:, None]
    if factors is None:
        return weighted.T @ columns, np.empty((0, columns.shape[1]))
    cross = as_sparse(factors.M, factors.pattern.places, factors.pattern.size).T @ weighted
    absorbed = factors.solve(cross)
    return weighted.T @ columns - cross.T @ absorbed, absorbed


class Conditional:
    """Raises `LinAlgError` unless A is positive definite."""

    def __init__(self, design: Design, M: Array, rows: PseudoRows) -> None:
        self.design, self.rows, self.M = design, rows, rows.columns(M, design.predictor_of)
        pattern, width = design.pseudo_pattern, design.factor_width
        self.factors = Elimination(pattern, self.M[:, :width], rows.weights) if pattern else None
        self.log_det = self.factors.log_det if self.factors else 0.0
        if design.smooths:
            gram, self.absorbed = beside_factors(self.factors, self.M[:, width:], rows.weights)
            self.root, failed = lapack.dpotrf(gram + np.eye(len(gram)), lower=True)
            self.log_det += 2 * np.log(np.diag(self.root)).sum()
            if failed or not np.isfinite(self.log_det):
                raise np.linalg.LinAlgError("the smooths' curvature is not positive definite")

    def solve(self, right: Array) -> Array:
        """A^-1 right."""
        of_factors, of_smooths = right[: self.design.factor_size], right[self.design.factor_size :]
        alone = self.factors.solve(of_factors) if self.factors else of_factors
        if not self.design.smooths:
            return alone
        smooths = lapack.dpotrs(self.root, of_smooths - of_factors @ self.absorbed, lower=True)[0]
        return np.concatenate([alone - self.absorbed @ smooths, smooths])

    @cached_property
    def _solved_rows(self) -> Array:
        """For each pseudo-row m of M, A^-1 m at that row's own places."""
        width = self.design.factor_width
        of_factors = self.factors.solved_rows() if self.factors else self.M[:, :0]
        if not self.design.smooths:
            return of_factors
        places = self.factors.pattern.places.T if self.factors else ()
        left_over = self.M[:, width:]
        for column, at in zip(self.M.T, places):
            left_over = left_over - column[:, None] * self.absorbed[at]
        lower = lapack.dpotri(self.root, lower=True)[0]
        of_smooths = left_over @ (lower + np.tril(lower, -1).T)
        for column, at in zip(of_factors.T, places):
            column -= np.einsum("ij,ij->i", self.absorbed[at], of_smooths)
        return np.hstack([of_factors, of_smooths]) if width else of_smooths

    def _by_row(self, matrix: Array) -> Array:
        return matrix.reshape(self.design.count, -1, matrix.shape[1])

    def covariances(self) -> Array:
        """Rows x predictors x predictors: m' A^-1 m, the covariance of each row's predictors."""
        found = np.einsum("iac,ibc->iab", self._by_row(self.M), self._by_row(self._solved_rows))
        if found.shape[1] == 1:
            return found
        back = np.linalg.inv(self.rows.directions)
        return back.mT @ found @ back

    def log_det_slopes(self) -> Array:
        """In the shape of M: the slopes of (1 / 2) log det A in it, which are W M A^-1."""
        weighted = self._by_row(self._solved_rows * self.rows.weights[:, None])
        if weighted.shape[1] == 1:
            return weighted[:, 0]
        return np.einsum("iac,ica->ic", weighted, self.rows.directions[:, self.design.predictor_of])
