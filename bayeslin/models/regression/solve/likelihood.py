"""The log likelihood of a regression, with its derivatives in the weights.

Each argument of a row's term is linear in the weights w: argument k is offset_k + Z_k w. With s_k
the rows' scores in that argument, and W_kl their curvatures in two,

    gradient = sum_k Z_k' s_k,        Hessian = -sum_kl Z_k' diag(W_kl) Z_l.

For logistic regression these are Z'(y - p) and -Z' diag(p (1 - p)) Z. This is all in NumPy, so a
table of a new shape compiles nothing.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayeslin._common import Array, Matrix
from bayeslin._limits import blocks
from bayeslin.data.matrices import column_squares, weighted_gram
from bayeslin.models.regression.solve.rows import RowTerms

BEYOND = 1e100  # stands for the cutpoint below the first class, and that above the last


class Predictor(NamedTuple):
    """offset + design @ weights[at]. A design of one row serves every row.

    Its methods take one vector, or many along a first axis.
    """

    at: Array
    design: Matrix
    offset: Array | float = 0.0

    def times(self, weights: Array) -> Array:
        """With no offset."""
        if sparse.issparse(self.design):  # SciPy is quicker with the sparse matrix on the left
            return np.ascontiguousarray((self.design @ weights[..., self.at].T).T)
        return weights[..., self.at] @ self.design.T

    def transposed_times(self, by_row: Array) -> Array:
        if self.design.shape[0] == 1:
            by_row = by_row.sum(axis=-1, keepdims=True)
        # For so short a result, `@` would hold the interpreter's lock, and `dot` does not.
        return self.design.T.dot(by_row.T).T


def constant(at: int) -> Predictor:
    """For a parameter that is the same in every row."""
    return Predictor(np.array([at]), np.ones((1, 1)))


def cutpoint_predictors(y: Array, at: Array, known: Array | None = None) -> list[Predictor]:
    """The cutpoints below and above each row's class. They are weights[at], unless `known`."""
    fixed = np.concatenate([[-BEYOND], np.zeros(len(at)) if known is None else known, [BEYOND]])
    picks = sparse.eye_array(len(fixed), len(at), k=-1, format="csr")
    if len(at) < 20:  # for so few, a sparse matrix costs more than it saves
        picks = picks.toarray()
    return [Predictor(at, picks[side], fixed[side]) for side in (y, y + 1)]


@dataclass(frozen=True, eq=False)
class LogLikelihood:
    terms: RowTerms
    predictors: list[Predictor]  # one for each of their arguments
    row_weights: Array

    def arguments(self, weights: Array) -> list[Array]:
        return [one.times(weights) + one.offset for one in self.predictors]

    def value_and_gradient(self, weights: Array) -> tuple[Array, Array]:
        """At one vector of weights, or at rows of them."""
        with np.errstate(all="ignore"):  # a trial step may go where nothing is finite
            logs, scores = self.terms.logs_and_scores(self.arguments(weights))
            return logs @ self.row_weights, self._summed(scores, weights.shape)

    def gradient(self, weights: Array) -> Array:
        """At rows of weights. The logs would cost more than the scores do."""
        with np.errstate(all="ignore"):
            return self._summed(self.terms.scores(self.arguments(weights)), weights.shape)

    def _summed(self, by_argument: list[Array], shape: tuple[int, ...]) -> Array:
        """sum_k Z_k' (each row's number for argument k, times its weight)."""
        total = np.zeros(shape)
        for predictor, by_row in zip(self.predictors, by_argument):
            total[..., predictor.at] += predictor.transposed_times(self.row_weights * by_row)
        return total

    def information(self, weights: Array) -> Array:
        """Minus the Hessian."""
        arguments, matrix = self.arguments(weights), np.zeros((len(weights),) * 2)
        with np.errstate(all="ignore"):
            for which, one in enumerate(self.predictors):
                curvatures = self.terms.curvatures(arguments, which)
                for other, by_row in zip(self.predictors[:which], curvatures):
                    block = _weighted_product(one, self.row_weights * by_row, other)
                    matrix[one.at[:, None], other.at] += block
                    matrix[other.at[:, None], one.at] += block.T
                block = _weighted_product(one, self.row_weights * curvatures[which], one)
                matrix[one.at[:, None], one.at] += block
        return matrix

    def information_times(self, weights: Array, direction: Array) -> Array:
        """The same matrix times a vector, for a model so wide that it cannot be formed."""
        arguments, product = self.arguments(weights), np.zeros(len(weights))
        with np.errstate(all="ignore"):
            for which, one in enumerate(self.predictors):
                change, curvatures = one.times(direction), self.terms.curvatures(arguments, which)
                product += self._summed([change * each for each in curvatures], weights.shape)
        return product

    def information_diagonal(self, weights: Array) -> Array:
        """For predictors that share no weight, and each have a row for every row."""
        arguments, diagonal = self.arguments(weights), np.zeros(len(weights))
        for which, one in enumerate(self.predictors):
            curvatures = np.maximum(self.terms.curvatures(arguments, which)[which], 0)
            diagonal[one.at] = column_squares(one.design, self.row_weights * curvatures)
        return diagonal


def _weighted_product(one: Predictor, by_row: Array, other: Predictor) -> Array:
    """Z' diag(by_row) Z, for the designs of two predictors."""
    left, right = one.design, other.design
    if left.shape[0] == 1:
        return np.outer(one.transposed_times(np.ones(1)), other.transposed_times(by_row))
    if right.shape[0] == 1:
        return _weighted_product(other, by_row, one).T
    if left is right and by_row.min(initial=0) >= 0:  # then half the products are spared
        return weighted_gram(left, by_row)
    if sparse.issparse(left) or sparse.issparse(right):
        product = left.T @ (sparse.diags_array(by_row) @ right)
        return product.toarray() if sparse.issparse(product) else product
    parts = blocks(len(by_row), right.shape[1] + 1)
    return np.sum([left[some].T @ (by_row[some, None] * right[some]) for some in parts], axis=0)
