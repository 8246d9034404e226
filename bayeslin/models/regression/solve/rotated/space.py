"""The weights of a linear model in well-conditioned coordinates.

theta has one row, or K - 1 for softmax. Each row is the predictor at `origin` (if there
is an intercept), then the basis's coordinates v. Softmax sees only differences between classes,
so its rows are orthonormal contrasts. The classes' common part, like all that lies outside the
basis, is "free": the data says nothing of it, and it keeps its prior.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from bayeslin._common import Array, Matrix, Numeric, Parameters
from bayeslin._limits import blocks, require_memory
from bayeslin._records import record
from bayeslin.data.matrices import dense
from bayeslin.models.regression.priors.gaussian import GaussianPrior
from bayeslin.models.regression.solve.rotated.basis import Basis, times_scale
from bayeslin.models.regression.solve.rows import contrasts


class RotatedPrior(NamedTuple):
    """The prior's rows A and b (prior_rows.py) in theta, where A is the identity and one more row.

    It works in NumPy and in JAX, and is at a precision of 1.
    """

    penalized: Array  # 1 for each entry of a row of theta that has a row of the identity
    intercept_row: Array
    intercept_mean: Array
    shares_precision: Array  # 1 if the precision multiplies the intercept's row too

    def energies(self, theta: Numeric) -> tuple[Numeric, Numeric]:
        """|A theta - b|^2 / 2, in two parts: that which the precision multiplies, and the rest."""
        scores = (theta * self.intercept_row).sum(1) - self.intercept_mean
        return self._split((self.penalized * theta**2).sum() / 2, (scores**2).sum() / 2)

    def gradients(self, theta: Array) -> tuple[Array, Array]:
        scores = theta @ self.intercept_row - self.intercept_mean
        return self._split(self.penalized * theta, scores[:, None] * self.intercept_row)

    def _split(self, of_coef: Numeric, of_intercept: Numeric) -> tuple[Numeric, Numeric]:
        shared = self.shares_precision
        return of_coef + shared * of_intercept, (1 - shared) * of_intercept


@record("weight_space")
@dataclass(frozen=True, eq=False)
class WeightSpace:
    prior: GaussianPrior
    basis: Basis
    origin: Array  # the column means, or 0 with no intercept
    classes: int = 0  # K for softmax, else 0

    @property
    def first(self) -> int:
        """Where v begins in a row of theta."""
        return int(self.prior.has_intercept)

    @property
    def shape(self) -> tuple[int, int]:
        return max(self.classes - 1, 1), self.first + self.basis.size

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @cached_property
    def contrasts(self) -> Array:
        """Classes x rows of theta."""
        return contrasts(self.classes) if self.classes else np.ones((1, 1))

    # The prior, in these coordinates.

    @cached_property
    def intercept_prior(self) -> tuple[Array, float]:
        """The row q and the number a for which q . theta - a is the intercept's prior z-score."""
        prior, prior_row = self.prior, self.origin - self.prior.centre
        if not prior.proper_intercept:
            return np.zeros(self.shape[1]), 0.0
        expected = 0.0 if self.classes else prior.intercept_mean + prior_row @ prior.loc
        row = np.append(1.0, -self.basis.project(prior_row))
        return row / prior.intercept_sd, float(expected / prior.intercept_sd)

    @property
    def intercept_is_penalized(self) -> bool:
        """Whether the intercept's prior shares the coefficients' precision."""
        return self.prior.intercept_kind == "penalized"

    @cached_property
    def penalized(self) -> Array:
        """1 for each entry of a row of theta that has prior N(0, 1 / precision)."""
        return (np.arange(self.shape[1]) >= self.first) * float(not self.prior.hyper.flat)

    @cached_property
    def rotated_prior(self) -> RotatedPrior:
        (row, mean), shared = self.intercept_prior, float(self.intercept_is_penalized)
        return RotatedPrior(self.penalized, row, np.array(mean), np.array(shared))

    @property
    def free_sizes(self) -> tuple[int, int, int]:
        """Counts of free coordinates: outside the basis, in the common coef, in its intercept."""
        proper, common = not self.prior.hyper.flat, bool(self.classes)
        return (
            proper * self.shape[0] * self.basis.unseen,
            proper * common * len(self.origin),
            common * self.prior.proper_intercept,
        )

    @property
    def penalized_count(self) -> int:
        """How many weights, free ones included, have a prior that scales with the precision."""
        proper = not self.prior.hyper.flat
        return max(self.classes, 1) * (proper * len(self.origin) + self.intercept_is_penalized)

    def free_log_jacobian(self, points: Array) -> Array | float:
        """The log volume that scaling the free coordinates by 1 / sqrt(lambda) adds."""
        outside, in_common, in_intercept = self.free_sizes
        count = outside + in_common + (in_intercept if self.intercept_is_penalized else 0)
        return -count * np.log(self.prior.hyper.precision(points)) / 2 if count else 0.0

    @property
    def log_scale_determinant(self) -> float:
        """log |S|, over all classes."""
        scale = self.prior.scale
        total = np.log(scale if scale.ndim == 1 else np.diag(scale)).sum()
        return 0.0 if self.prior.hyper.flat else max(self.classes, 1) * float(total)

    # Between theta and the program's sites.

    def design(self, X: Matrix) -> tuple[Matrix, Array]:
        """Z and an offset, with which the linear predictor is offset + Z @ theta.

        Z is sparse if X is, unless the basis mixes the columns.
        """
        count = X.shape[0]
        if sparse.issparse(X):
            if self.basis.axes is None and self.basis.scale.ndim == 1:
                return self._sparse_design(X)
            remedy = "Give a precision above 0, under which X stays sparse."
            require_memory(count * self.shape[1], "The sparse X in rotated columns", remedy)
        design, offset = np.empty((count, self.shape[1])), np.zeros(count)
        for rows in blocks(count, min(8 * X.shape[1], 2_000)):
            centred = dense(X[rows]) - self.origin
            design[rows, : self.first], design[rows, self.first :] = 1, self.basis.project(centred)
            if not self.classes and self.prior.loc.any():
                offset[rows] = centred @ self.prior.loc
        return design, offset

    def _sparse_design(self, X: Matrix) -> tuple[Matrix, Array]:
        """Only the columns whose origin is not 0 fill up."""
        ones = sparse.csr_array(np.ones((X.shape[0], 1)))
        centred = X - ones @ sparse.csr_array(self.origin[None])
        design = centred @ sparse.diags_array(self.basis.scale)
        offset = np.zeros(X.shape[0]) if self.classes else centred @ self.prior.loc
        return sparse.hstack([ones, design] if self.first else [design], format="csr"), offset

    def parameters(
        self, theta: Array, sd: Array | None = None, free: Array | None = None, shift: bool = True
    ) -> Parameters:
        """Sites for rows of flattened theta. `free` is standard normal, and `sd` its scale.

        Without `shift` the prior means are left out, which leaves the linear part of the map.
        """
        prior, count, width = self.prior, len(theta), len(self.origin)
        theta = theta.reshape(count, *self.shape)
        rows = count * self.shape[0]
        coef = self.basis.expand(theta[..., self.first :].reshape(rows, self.basis.size))
        coef = coef.reshape(count, self.shape[0], width)
        common, common_intercept = (
            np.zeros((count, 1)) + shift * prior.loc,
            shift * prior.intercept_mean,
        )
        if free is not None and sd is not None:
            outside, in_common, in_intercept = np.split(
                free, np.cumsum(self.free_sizes)[:2], axis=1
            )
            if outside.size:
                scaled = (sd[:, None] * outside).reshape(rows, -1)
                coef += self.basis.expand_unseen(scaled).reshape(coef.shape)
            if in_common.size:
                common += times_scale(sd[:, None] * in_common, prior.scale.T) / self.classes**0.5
            if in_intercept.size:
                spread = (
                    prior.intercept_sd
                    * (sd if self.intercept_is_penalized else 1.0)
                    / self.classes**0.5
                )
                common_intercept = common_intercept + spread * in_intercept[:, 0]
        if not self.classes:
            coef += common[:, None]
        intercept = theta[..., 0] - coef @ self.origin if self.first else np.zeros(coef.shape[:2])
        if prior.intercept == "penalized" and self.basis.least_norm is not None:
            coef, intercept = self._share_intercept(coef, intercept)
        if self.classes:
            coef, intercept = self.contrasts @ coef + common[:, None], intercept @ self.contrasts.T
            if prior.proper_intercept:
                intercept += (common_intercept - common @ prior.centre)[:, None]
        else:
            coef, intercept = coef[:, 0], intercept[:, 0]
        return {"coef": coef, "intercept": intercept} if self.first else {"coef": coef}

    def _share_intercept(self, coef: Array, intercept: Array) -> tuple[Array, Array]:
        """Move along X's null space until coef and the intercept together have least norm."""
        seen = linalg.qr(self.basis.directions, mode="economic")[0]
        null = self.origin - seen @ (self.origin @ seen)
        intercept = intercept / (1 + null @ null)
        return coef + intercept[..., None] * null, intercept

    def theta(self, coef: Array, intercept: Array) -> Array:
        """The flattened theta that predicts as these weights do."""
        if self.classes:
            coef, intercept = self.contrasts.T @ coef, self.contrasts.T @ intercept
        coef = np.atleast_2d(coef)
        v = self.basis.coordinates(coef if self.classes else coef - self.prior.loc)
        at_origin = intercept + coef @ self.origin
        return np.ravel(np.column_stack([at_origin, v]) if self.first else v)

    def free_variances(self, variance: float) -> Parameters:
        """What the free coordinates add to each site's variance, at this prior variance."""
        prior, basis = self.prior, self.basis
        if prior.hyper.flat:
            variance = 0.0
        coef = variance * basis.unseen_coef_variance
        intercept = variance * basis.unseen_variance(self.origin[None])[0]
        if self.classes:
            whole = prior.scale**2 if prior.scale.ndim == 1 else np.sum(prior.scale**2, axis=1)
            of_prior = prior.intercept_sd**2 * (variance if self.intercept_is_penalized else 1.0)
            of_prior += variance * np.sum(times_scale(prior.centre, prior.scale) ** 2)
            coef += (variance * whole - coef) / self.classes
            intercept += (prior.proper_intercept * of_prior - intercept) / self.classes
        return {"coef": coef, "intercept": intercept}
