"""The projection of y on the columns of X, and the least-squares weights to the last digit."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from bayeslin._common import EPSILON, Array
from bayeslin.data.layout import Rows
from bayeslin.data.matrices import dense
from bayeslin.models.regression.gaussian.refinement import accurate_product, refine
from bayeslin.models.regression.priors.gaussian import GaussianPrior
from bayeslin.models.regression.solve.rotated.basis import Basis, Factorisation

ALWAYS_REFINED = 50_000  # cells of X; a larger X is refined only if it is ill-conditioned
ILL_CONDITIONED = 1e3  # as the ratio of the extreme singular values of the scaled columns
SDS_SUFFER = 30.0  # the ratio at which the sds keep fewer than 14 digits
MOST_PRODUCTS = 5e6  # rows x columns^2, beyond which refining the sds takes over 0.1 s


class Projection(NamedTuple):
    projected: Array  # U'y
    residual: float  # the squares left over; 0 if they are no more than rounding


class Refinement(NamedTuple):
    """Least squares for an X of full rank, corrected from the rows."""

    weights: Array  # the intercept, 0 if there is none, and then coef
    residual: float
    axes: Array | None  # V

    def corrected(self, root: Array) -> Array:
        """A root of [X y] whose last column is free of the rounding in `root`'s."""
        fitted = np.append(root[:, :-1] @ self.weights[1:], np.sqrt(self.residual))
        return np.column_stack([np.pad(root[:, :-1], ((0, 1), (0, 0))), fitted])


def project_response(
    root: Array,
    origin: Array,
    total_weight: float,
    count: int,
    prior: GaussianPrior,
    factorisation: Factorisation,
) -> Projection:
    """`root` is a root of [X y] about `origin`. What the prior's mean predicts is taken off y."""
    basis, left, singular, rank, _ = factorisation
    target = root[:, -1] - root[:, :-1] @ prior.loc
    projected = target @ left
    residual = float(np.sum((target - left @ projected) ** 2))

    lengths = np.sqrt(np.sum(root**2, axis=0) + total_weight * origin**2)
    coef = basis.directions[:, :rank] @ (projected[:rank] / singular[:rank])
    rounding = 4 * EPSILON * (lengths[-1] + lengths[:-1] @ (np.abs(coef) + np.abs(prior.loc)))
    interpolates = rank + prior.has_intercept >= count
    return Projection(projected, 0.0 if interpolates or residual <= rounding**2 else residual)


def worth_refining(count: int, singular: Array) -> bool:
    """Refinement takes a few passes over the rows, which a large, benign X does not repay."""
    if count * len(singular) <= ALWAYS_REFINED:
        return True
    return bool(singular.max() >= ILL_CONDITIONED * singular.min())


def refined_least_squares(
    rows: Rows, origin: Array, has_intercept: bool, factorisation: Factorisation, projected: Array
) -> Refinement:
    basis, singular, mean_x = factorisation.basis, factorisation.singular, origin[:-1]
    coef, total_weight = basis.expand(projected / singular), rows.weights_or_ones.sum()
    suffers = singular.max(initial=0) > SDS_SUFFER * singular.min(initial=np.inf)
    if suffers and np.prod(rows.X.shape) * len(singular) <= MOST_PRODUCTS:
        basis = _reorthogonalised(basis, singular, rows, mean_x, has_intercept)

    def solve(gradient: Array) -> Array:
        """([1 X]'[1 X])^-1 gradient, by way of the centred columns."""
        coef = basis.expand(basis.project(gradient[1:] - mean_x * gradient[0]) / singular**2)
        return np.append(has_intercept * gradient[0] / total_weight - mean_x @ coef, coef)

    weights, residual = refine(rows, np.append(origin[-1] - mean_x @ coef, coef), solve)
    return Refinement(weights, residual, basis.axes)


def _reorthogonalised(
    basis: Basis, singular: Array, rows: Rows, mean_x: Array, has_intercept: bool
) -> Basis:
    """Correct V so that U = X S V / s is orthonormal, which makes the covariance right.

    U is nearly so already, and so its inner products, unlike X's, lose no digits.
    """
    to_left = basis.directions / singular
    left = accurate_product(
        np.column_stack([np.ones(len(rows)), dense(rows.X)]),
        np.vstack([-mean_x @ to_left, to_left]),
    )
    left -= has_intercept * np.average(left, axis=0, weights=rows.weights)
    left *= np.sqrt(rows.weights_or_ones[:, None])
    error = linalg.cholesky(left.T @ left, lower=True)
    axes = linalg.solve_triangular(error, (basis.axes / singular).T, lower=True).T * singular
    return Basis(basis.scale, axes)
