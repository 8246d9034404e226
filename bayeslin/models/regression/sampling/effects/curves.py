"""The smooths' weights for NUTS, measured from their conditional mean and in their conditional sds.

Given the scales, the expansion makes u Gaussian, with the precision A = I + root G root, where G is
the rows' curvature in the weights. With A = L L',

    u = L'^-1 (L^-1 root pull + z),    z ~ N(0, I).

So there is no funnel, whether the rows decide a weight or the prior does. Any factors have been
integrated out of G. Factorising costs the cube of A's size at every step. So if there are very many
weights, only those that the rows decide most take part, and each of the rest is scaled by itself.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from bayeslin._common import Array, Numeric
from bayeslin.core.runtime import namespace
from bayeslin.models.regression.solve import small_matrices as small
from bayeslin.models.regression.solve.marginal.expansion import Expansion

MOST_TOGETHER = 128  # weights
MOST_WRITTEN_OUT = 48  # rows of a matrix that is factorised without LAPACK


def _inverse_root(matrix: Numeric) -> Numeric:
    size = len(matrix)
    if size > MOST_WRITTEN_OUT:
        return jax.scipy.linalg.solve_triangular(
            jnp.linalg.cholesky(matrix), np.eye(size), lower=True
        )

    def eliminate(at: Numeric, rows: Numeric) -> Numeric:
        """Gauss's method, which the sampler's machine-code loop can run."""
        at = at.astype(np.uint32)  # unsigned, or JAX adds code for negative places
        row = lax.dynamic_index_in_dim(rows, at, keepdims=False)
        pivot, places = lax.dynamic_index_in_dim(row, at), jnp.arange(size, dtype=np.uint32)
        multiples = jnp.where(places > at, row[:size] / pivot, 0.0)
        return rows - jnp.where(places == at, 1 - pivot**-0.5, multiples)[:, None] * row

    return lax.fori_loop(0, size, eliminate, jnp.hstack([matrix, np.eye(size)]))[:, size:]


inverse_root = jax.custom_jvp(_inverse_root)
"""L^-1, where L L' = matrix."""


@inverse_root.defjvp
def _change(primals: tuple, tangents: tuple) -> tuple[Numeric, Numeric]:
    """d L^-1 = -(the lower triangle of L^-1 dA L'^-1, with half its diagonal) L^-1."""
    inverse = _inverse_root(primals[0])
    triangle = np.tri(len(inverse)) - np.eye(len(inverse)) / 2
    return inverse, -(triangle * (inverse @ tangents[0] @ inverse.T)) @ inverse


@dataclass(frozen=True, eq=False)
class Curves:
    """The first few arrays are of the weights that are taken together."""

    gram: Array
    pull: Array  # the slope of the log likelihood where those weights are 0
    coupling: Array  # weights x the lines' columns: the pull that is lost as they shift
    directions: Array  # of the lines, as columns
    along: Array  # the curvature along those
    fitted: Array  # all the weights, where the expansion is
    order: Array | None  # those that are taken together come first; None if all are
    cross: Array  # the curvature between those and the rest
    rest_curvature: Array  # of each of the rest, with those integrated out
    rest_pull: Array

    @classmethod
    def of(cls, expansion: Expansion, directions: Array) -> Self:
        root, fitted = expansion.smooth_root, expansion.smooth_weights
        curvature = expansion.smooth_curvature
        size, scores = len(root), expansion.basis.T @ expansion.scores
        order = np.argsort(-(root**2) * np.diag(curvature)[:size], kind="stable")
        is_split = size > MOST_TOGETHER
        first, rest = np.split(order if is_split else np.arange(size), [MOST_TOGETHER])
        gram, cross = curvature[np.ix_(first, first)], curvature[np.ix_(first, rest)]
        rooted = root[first, None] * cross
        precision = np.eye(len(first)) + gram * np.outer(root[first], root[first])
        absorbed = np.sum(rooted * np.linalg.solve(precision, rooted), axis=0)
        alone = np.maximum(np.diag(curvature)[rest] - absorbed, 0)
        return cls(
            gram,
            pull=scores[first] + gram @ fitted[first],
            coupling=curvature[first, size:],
            directions=directions,
            along=directions.T @ curvature[size:, size:] @ directions,
            fitted=fitted,
            order=order if is_split else None,
            cross=cross,
            rest_curvature=alone,
            rest_pull=scores[rest] + alone * fitted[rest],
        )

    def eliminated(self, root: Numeric, sharpness: Numeric) -> "EliminatedCurves":
        root = root if self.order is None else root[self.order]
        first = root[: len(self.gram)]
        A = np.eye(len(first)) + sharpness * self.gram * first[:, None] * first
        inverse = np.linalg.inv(np.linalg.cholesky(A)) if namespace(A) is np else inverse_root(A)
        links = inverse @ (sharpness * first[:, None] * (self.coupling @ self.directions))
        curvature = small.entries(sharpness * self.along - links.T @ links)
        return EliminatedCurves(self, root, sharpness, inverse, curvature)


class EliminatedCurves(NamedTuple):
    curves: Curves
    root: Numeric
    sharpness: Numeric
    inverse: Numeric  # L^-1
    curvature: small.Small  # along the lines' directions, with the weights integrated out

    def u(self, shift: Numeric, z: Numeric) -> tuple[Numeric, Numeric]:
        """Given the lines' shift; and log |d u / d z|."""
        curves, count = self.curves, len(self.inverse)
        pull = curves.pull - curves.coupling @ shift
        log_jacobian = jnp.log(jnp.sum(self.inverse * np.eye(count), axis=1)).sum()
        if curves.order is None:
            return self._together(pull, z), log_jacobian

        root, z = self.root[count:], z[curves.order]
        sd = (1 + self.sharpness * root**2 * curves.rest_curvature) ** -0.5
        rest = sd * (sd * self.sharpness * root * curves.rest_pull + z[count:])
        pull -= curves.cross @ (root * rest - curves.fitted[curves.order[count:]])
        u = jnp.concatenate([self._together(pull, z[:count]), rest])
        return u[np.argsort(curves.order)], log_jacobian + jnp.log(sd).sum()

    def _together(self, pull: Numeric, z: Numeric) -> Numeric:
        return (self.inverse @ (self.sharpness * self.root[: len(z)] * pull) + z) @ self.inverse
