"""The projection of y on the columns of X, and the least-squares weights to the last digit."""

from typing import NamedTuple

import numpy as np

from bayeslin._common import EPSILON, Array
from bayeslin.data.layout import Rows
from bayeslin.models.linear.basis import Factorisation
from bayeslin.models.linear.prior import LinearPrior
from bayeslin.models.ridge.refinement import refine

ALWAYS_REFINED = 50_000  # cells of X; a larger X is refined only if it is ill-conditioned
ILL_CONDITIONED = 1e3  # as the ratio of the extreme singular values of the scaled columns


class Projection(NamedTuple):
    projected: Array  # U'y
    residual: float  # the squares left over; 0 if they are no more than rounding


def project_response(
    root: Array, origin: Array, count: int, prior: LinearPrior, factorisation: Factorisation
) -> Projection:
    """`root` is a root of [X y] about `origin`. What the prior's mean predicts is taken off y."""
    basis, left, singular, rank, _ = factorisation
    target = root[:, -1] - root[:, :-1] @ prior.loc
    projected = target @ left
    residual = float(np.sum((target - left @ projected) ** 2))

    lengths = np.sqrt(np.sum(root**2, axis=0) + count * origin**2)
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
) -> tuple[Array, float]:
    """The (intercept, coef) of an X of full rank, and the residual sum of squares."""
    basis, singular, mean_x = factorisation.basis, factorisation.singular, origin[:-1]

    def solve(gradient: Array) -> Array:
        """([1 X]'[1 X])^-1 gradient, by way of the centred columns."""
        coef = basis.expand(basis.project(gradient[1:] - mean_x * gradient[0]) / singular**2)
        return np.append(has_intercept * gradient[0] / len(rows) - mean_x @ coef, coef)

    coef = basis.expand(projected / singular)
    return refine(rows.X, rows.y, np.append(origin[-1] - mean_x @ coef, coef), solve)
