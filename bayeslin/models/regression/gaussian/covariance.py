"""The exact posterior covariance of ridge regression, by the law of total covariance.

    Cov(w) = E Cov(w | sigma, lambda) + Cov(E[w | sigma, lambda])

Both averages are over the quadrature's nodes. closed_form.py has the Gaussian at each.
"""

import numpy as np

from bayeslin._common import Array, Parameters
from bayeslin.core.covariance import Flatten, covariance_of
from bayeslin.models.regression.gaussian.closed_form import Conditional
from bayeslin.models.regression.solve.rotated.space import WeightSpace


def ridge_covariance(
    given: Conditional, space: WeightSpace, scales: Parameters, weights: Array, flatten: Flatten
) -> Array:
    """`scales` holds the unknown hyperparameters at each node."""
    means = flatten(space.parameters(given.theta()) | scales, (len(weights),))

    def changes(theta: Array, free: Array | None = None) -> Array:
        """What each row of coordinates adds to the parameters."""
        sites = space.parameters(theta, np.ones(len(theta)), free, shift=False)
        return flatten(sites | dict.fromkeys(scales, np.zeros(())), (len(theta),))

    total = covariance_of(means, weights)
    if space.size:
        seen = changes(np.eye(space.size))
        total += seen.T @ _within(given, weights, space.first) @ seen
    if count := space.free_sizes[0]:  # what the data cannot see keeps its prior
        unseen = changes(np.zeros((count, space.size)), np.eye(count))
        total += (weights @ (1 / given.precision)) * (unseen.T @ unseen)
    return total


def _within(given: Conditional, weights: Array, first: int) -> Array:
    """E Cov((b, v) | sigma, lambda)."""
    data, size = given.data, first + given.spread.shape[-1]
    matrix = np.zeros((size, size))
    matrix[first:, first:] = np.diag(weights @ given.spread)
    if first:
        matrix[0, 0] = weights @ given.b_variance
    if data.proper_intercept:
        # The intercept's observation takes a rank-one part from v, and ties b to it.
        pull, share = given.spread * data.prior_row, given.prior_share
        left = given.observation_variance / given.residual_variance
        matrix[1:, 1:] -= (pull.T * (weights / given.residual_variance)) @ pull
        matrix[0, 1:] = matrix[1:, 0] = (weights * share * left) @ pull
        matrix[0, 0] += weights @ (share**2 * left * given.leverage)
    return matrix
