"""The Gaussian likelihood, as the optimisers see it, and at many points at once."""

from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from bayeslin._common import LOG_2PI, Array, Matrix
from bayeslin.data.layout import Rows
from bayeslin.data.matrices import column_squares, dense
from bayeslin.models.regression.solve.density import log_likelihood
from bayeslin.models.regression.solve.joint import LatentGaussianJoint
from bayeslin.models.regression.solve.likelihood import LogLikelihood
from bayeslin.models.regression.solve.rotated.objective import Loss
from bayeslin.models.regression.solve.rotated.space import WeightSpace


class SquaredError(Loss):
    """loss = |target - design theta|^2 / 2, where the rows stand for `count` rows of data."""

    most_weight = 1.0

    def __init__(self, design: Matrix, target: Array, count: float) -> None:
        self.design, self.target = design, target
        self.noisy_rows, self.constant = count, count * LOG_2PI / 2

    @classmethod
    def on_root(cls, root: Array, count: float, mean_y: float, space: WeightSpace) -> Self:
        """On the rows of a root of the centred [X y]."""
        design = space.basis.project(root[:, :-1])
        target = root[:, -1] - root[:, :-1] @ space.prior.loc
        if space.first:  # the columns are centred, so the mean has a row to itself
            design = np.pad(design, ((1, 0), (1, 0)))
            design[0, 0] = np.sqrt(count)
            target = np.append(np.sqrt(count) * mean_y, target)
        return cls(design, target, count)

    @classmethod
    def on_sparse_rows(cls, rows: Rows, space: WeightSpace) -> Self:
        """Each row is multiplied by the square root of its weight."""
        (design, offset), roots = space.design(rows.X), np.sqrt(rows.weights_or_ones)
        target = roots * (rows.y - rows.offset_or_zeros - offset)
        return cls(sparse.diags_array(roots) @ design, target, float(rows.weights_or_ones.sum()))

    def value_and_gradient(self, theta: Array) -> tuple[float, Array]:
        residuals = self.design @ theta[0] - self.target
        return residuals @ residuals / 2, (residuals @ self.design)[None]

    def hessian(self, theta: Array, every: int = 1) -> Array:
        return self._gram

    @cached_property
    def _gram(self) -> Array:
        return dense(self.design.T @ self.design)

    def hessian_diagonal(self, theta: Array) -> Array:
        return column_squares(self.design, 1.0)


class SummaryJoint(LatentGaussianJoint):
    """The rows of the R factor stand for those of the data, since their residuals have the same
    sum of squares. A last row, with no residual, makes up their number.
    """

    @cached_property
    def blocks(self) -> list[LogLikelihood]:
        summary = self.solver.summary
        root = np.pad(summary.root, ((0, 1), (0, 0)))
        ones, columns = root[:, :1], root[:, 1:] + np.outer(root[:, 0], summary.shift)
        weights = np.append(np.ones(len(root) - 1), summary.count - len(root) + 1)
        rows = Rows(columns[:, :-1], columns[:, -1], weights=weights)
        return [log_likelihood(self.solver.prior, rows, self.density, intercept_column=ones)]
