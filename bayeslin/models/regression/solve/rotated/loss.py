"""Minus the log likelihood in the coordinates of space.py, where a predictor is offset + Z theta.

theta has one row, or one for each contrast of softmax.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from bayeslin._common import Array
from bayeslin._limits import BLOCK_VALUES
from bayeslin.core.runtime import in_threads, single_threaded_blas
from bayeslin.data.layout import Rows
from bayeslin.models.regression.likelihoods.resolved import ResolvedLikelihood
from bayeslin.models.regression.linearised import times_counted
from bayeslin.models.regression.solve.likelihood import LogLikelihood, Predictor
from bayeslin.models.regression.solve.rotated.objective import Loss
from bayeslin.models.regression.solve.rotated.space import WeightSpace
from bayeslin.models.regression.solve.rows import row_terms

MOST_ROWS = 16_384  # in a block, so that what is worked out for each row stays in the cache
BLOCKS_WORTH_THREADS = 8  # for fewer, starting the threads takes longer than they save


class RowLoss(Loss):
    noisy_rows, constant = 0, 0.0

    def __init__(self, likelihood: ResolvedLikelihood, space: WeightSpace, rows: Rows) -> None:
        self.likelihood, (self.design, offset) = likelihood, space.design(rows.X)
        self.rows = replace(rows, X=self.design, offset=offset + rows.offset_or_zeros)
        self.classes, self.places = space.classes, np.arange(space.size).reshape(space.shape)
        self.most_weight = times_counted(rows) / (2 if space.classes else 4)  # under the logit

    def log_likelihood(self, rows: Rows) -> LogLikelihood:
        """Of some of its rows, as a function of flattened theta."""
        predictors = [Predictor(at, rows.X, rows.offset_or_zeros) for at in self.places]
        return LogLikelihood(row_terms(self.likelihood, rows), predictors, rows.weights_or_ones)

    @cached_property
    def blocks(self) -> list[LogLikelihood]:
        """So that the gradient finds in the cache the rows that the predictors read."""
        count, width = self.design.shape
        height = min(MOST_ROWS, max(BLOCK_VALUES // max(width, 1), 1))
        if count <= height or sparse.issparse(self.design):
            return [self.log_likelihood(self.rows)]
        return [self.log_likelihood(self.rows[at : at + height]) for at in range(0, count, height)]

    def value_and_gradient(self, theta: Array) -> tuple[float, Array]:
        def of_block(block: LogLikelihood) -> tuple[Array, Array]:
            return block.value_and_gradient(theta.ravel())

        if len(self.blocks) < BLOCKS_WORTH_THREADS:
            parts = [of_block(block) for block in self.blocks]
        else:
            with single_threaded_blas():
                parts = in_threads(of_block, self.blocks)
        values, gradients = zip(*parts)
        return -float(sum(values)), -np.sum(gradients, axis=0).reshape(theta.shape)

    def hessian(self, theta: Array, every: int = 1) -> Array:
        if every == 1 and len(self.blocks) == 1:
            return self.blocks[0].information(theta.ravel())
        return every * self.log_likelihood(self.rows[::every]).information(theta.ravel())

    def hessian_diagonal(self, theta: Array) -> Array:
        parts = [block.information_diagonal(theta.ravel()) for block in self.blocks]
        return np.sum(parts, axis=0).reshape(theta.shape)
