"""Leaving out each row, approximately: by one Newton step away from it (Rad and Maleki, 2020).

Let a row's predictor have the posterior variance v, and its log likelihood the slope s and the
curvature w there. Without that row the predictor moves by -v s / (1 - v w). For softmax
these are matrices.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from bayeslin._common import Array, Parameters
from bayeslin._limits import blocks
from bayeslin.core.programs import row_of
from bayeslin.data.matrices import dense
from bayeslin.models.regression.likelihoods.gaussian import Gaussian
from bayeslin.models.regression.solve.rotated.loss import RowLoss
from bayeslin.models.regression.solve.rows import ClassLogits, RowTerms

SPACING = 1e-2  # of a difference, in posterior sds


def left_out(terms: RowTerms, predictors: list[Array], covariances: Array, weights: Array) -> Any:
    """Each row's predictors without it. Of a row with a weight, one unit is left out.

    `covariances` is rows x predictors x predictors.
    """
    count, spread = len(predictors), np.minimum(weights, 1)[:, None, None] * covariances
    scores = np.transpose(terms.scores(predictors))[..., None]
    curvatures = np.transpose([terms.curvatures(predictors, one) for one in range(count)])
    room = np.eye(count) - curvatures @ spread
    pull = scores / np.maximum(room, 1e-12) if count == 1 else np.linalg.solve(room, scores)
    return list(predictors - (spread @ pull)[..., 0].T)


def rotated_held_out_loss(loss: RowLoss, theta: Array, loadings: Array) -> float:
    """The mean log loss. `loadings` is a root of the covariance: theta with a further axis."""
    total = 0.0
    for some in blocks(len(loss.rows), loadings[:, 0].size):
        block = loss.log_likelihood(loss.rows[some])
        spread = np.swapaxes(dense(loss.design[some]) @ loadings, 0, 1)
        predictors, weights = block.arguments(theta.ravel()), block.row_weights
        total -= (
            block.terms.logs(left_out(block.terms, predictors, spread @ spread.mT, weights))
            @ weights
        )
    return float(total / loss.rows.weights_or_ones.sum())


class _ShiftedTerms(RowTerms):
    """For any likelihood. The argument is a shift of the predictor, in its posterior sds."""

    def __init__(self, problem: Any, point: Parameters, rows: Any, sds: Array) -> None:
        self.problem, self.point, self.rows, self.sds = problem, point, rows, sds

    def logs(self, arguments: list[Array]) -> Array:
        shifted = replace(self.rows, offset=self.rows.offset_or_zeros + self.sds * arguments[0])
        return self.problem.log_likelihood(self.point, shifted)[0]

    def _around(self, at: Array) -> list[Array]:
        return [self.logs([at + side * SPACING]) for side in (-1, 0, 1)]

    def scores(self, arguments: list[Array]) -> list[Array]:
        below, _, above = self._around(arguments[0])
        return [(above - below) / (2 * SPACING)]

    def curvatures(self, arguments: list[Array], which: int) -> list[Array]:
        below, here, above = self._around(arguments[0])
        return [(2 * here - above - below) / SPACING**2]


def held_out_loss(problem: Any, objective: Any, centre: Array, root: Array) -> float:
    """The mean log loss, under a Gaussian over the objective's vectors.

    For Gaussian noise it is the mean squared error.
    """
    rows, weights = problem.split_weights(problem.rows.counted())
    points = problem.completed(objective.parameters(np.vstack([centre, centre + SPACING * root.T])))
    predictors = problem.link(points, rows).reshape(len(root.T) + 1, len(rows), -1)
    if "cutpoints" in points:  # to raise them all is to lower the predictor
        predictors = predictors - points["cutpoints"].mean(axis=1)[:, None, None]
    loadings = np.moveaxis(predictors[1:] - predictors[0], 0, -1) / SPACING
    covariances = loadings @ loadings.mT
    if problem.prior.effects:  # given the rest, they are uncertain too
        covariances += objective.derivatives.covariances_of_first_formula(centre)

    if problem.prior.classes:
        softmax = ClassLogits(problem.likelihood, rows)
        losses = -softmax.logs(left_out(softmax, list(predictors[0].T), covariances, weights))
        return float(np.average(losses, weights=weights))
    terms = _ShiftedTerms(problem, row_of(points, [0]), rows, np.sqrt(covariances[:, 0, 0]))
    moved = left_out(terms, [np.zeros(len(rows))], np.ones((len(rows), 1, 1)), weights)
    if type(problem.likelihood.family) is Gaussian:
        losses = (rows.y - predictors[0, :, 0] - terms.sds * moved[0]) ** 2
    else:
        losses = -terms.logs(moved)
    return float(np.average(losses, weights=weights))
