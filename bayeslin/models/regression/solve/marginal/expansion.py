"""The log likelihood to second order in the predictors, about the mode of the marginal density.

Given the other parameters, that makes the effects Gaussian. With a Gaussian likelihood it is no
approximation. `laplace()` draws the effects from it, and NUTS takes its units from it. Its rows are
the pseudo-rows of conditional.py, so each has one predictor and one curvature.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from bayeslin._common import Array, Numeric, Parameters
from bayeslin.core.programs import row_of
from bayeslin.core.runtime import namespace
from bayeslin.data.grouping import prefixed
from bayeslin.models.regression.likelihoods.base import CURVATURE_POWERS
from bayeslin.models.regression.solve.marginal.conditional import PseudoRows, beside_factors
from bayeslin.models.regression.solve.marginal.density import MarginalEnergy
from bayeslin.models.regression.solve.marginal.elimination import Elimination


class Factor(NamedTuple):
    """A factor's effects in one predictor, on the pseudo-rows."""

    levels: Array
    Z: Array
    level_count: int
    added: Array  # to each pseudo-row's predictor, at the mode


class Expansion:
    def __init__(self, energy: MarginalEnergy, vector: Array) -> None:
        self.density, self.design = energy.density, energy.density.design
        self.values = row_of(self.density.parameters(vector[None]), 0)  # where it is taken
        (trial, curvatures, _, M), self.roots = energy.mode(vector)
        latent, self.u = energy.likelihood.latent, trial.u
        self.row_scores, self.row_curvatures = trial.scores[:, latent], curvatures[:, latent]

        rows = PseudoRows.of(_without_negative(self.row_curvatures))
        largest = rows.weights.reshape(len(M), -1).max(axis=1).repeat(len(latent))
        self.weights = np.where(rows.weights > 1e-12 * largest, rows.weights, 0.0)
        self.scores = rows.scores(self.row_scores)
        self.Z = rows.columns(self.design.Z, self.design.predictor_of)

        # For each predictor, the columns of its coefficients and a column of ones.
        lines = [self._columns(one.parameter) for one in self.design.predictors]
        self.widths = [line.shape[1] for line in lines]
        self.line = rows.columns(np.hstack(lines), np.repeat(range(len(lines)), self.widths))

    @property
    def effects(self) -> Parameters:
        """Their sites, at the mode."""
        roots = {term: root[None] for term, root in self.roots.items()}
        return row_of(self.design.effects(self.u[None], roots), 0)

    def _columns(self, parameter: str | None) -> Array:
        rows, parameters = self.density.rows, self.density.prior.likelihood.parameters
        X = rows.X if parameter is None else parameters[parameter].columns(rows)  # type: ignore[union-attr]
        return np.column_stack([X, np.ones(len(rows))])

    def shift(self, values: dict[str, Numeric]) -> Numeric:
        """How far the lines are from those of the expansion, in the columns of `line`."""
        xp, parts = namespace(*values.values()), []
        for parameter, entry in self.design.predictors:
            coef, intercept = (prefixed(parameter, site) for site in ("coef", "intercept"))
            slopes = values[coef] - self.values[coef]
            height = 0 * slopes.sum(axis=-1)
            if intercept in self.values:
                height = values[intercept] - self.values[intercept]
            if "cutpoints" in self.values:  # to raise them all is to lower the line
                height = xp.mean(self.values["cutpoints"] - values["cutpoints"], axis=-1)
            both = xp.concatenate([slopes, height[..., None]], axis=-1)
            parts.append(both[..., *entry, :])
        return xp.concatenate(parts, axis=-1)

    @property
    def usual(self) -> dict[str, Numeric]:
        """The value here of the likelihood's parameter that scales its curvature, if one does."""
        likelihood = self.density.prior.likelihood
        if any(one.parameter for one in self.design.predictors):
            return {}
        names = likelihood.unknown.keys() & likelihood.family._scales_curvature
        return {name: self.values[name] for name in names if self.values[name] > 0}

    # The factors.

    @cached_property
    def factors(self) -> list[Factor]:
        found, repeats = [], len(self.design.predictors)
        for block, levels, shape in zip(
            self.design.factors, self.design.levels, self.design.shapes
        ):
            effects = self.u[block.stretch].reshape(shape) @ self.roots[block.term].T
            levels, Z = np.repeat(levels, repeats), self.Z[:, block.columns]
            found.append(Factor(levels, Z, shape[0], np.sum(Z * effects[levels], axis=1)))
        return found

    def pull(self, factors: Any) -> Array:
        """Each row's score if the factors at these positions had no effects."""
        return self.scores + self.weights * sum(self.factors[at].added for at in factors)

    # The smooths.

    @property
    def basis(self) -> Array:
        return self.Z[:, self.design.factor_width :]

    @cached_property
    def smooth_root(self) -> Array:
        return np.concatenate([[], *self.design.smooth_roots(self.roots)])

    @property
    def smooth_weights(self) -> Array:
        return self.smooth_root * self.u[self.design.factor_size :]

    @cached_property
    def smooth_curvature(self) -> Array:
        """Over the smooths' weights and then the lines, with the factors integrated out."""
        design, factors = self.design, None
        if design.pseudo_pattern:
            M = design.rooted(self.Z, self.roots)[:, : design.factor_width]
            factors = Elimination(design.pseudo_pattern, M, self.weights)
        return beside_factors(factors, np.hstack([self.basis, self.line]), self.weights)[0]

    def effective_df(self) -> dict[Any, Array]:
        """For each smooth, in the shape of its weights: the share of each that the rows decide.

        With G the rows' curvature in u, these are the diagonal of (I + G)^-1 G. The coefficients
        count as free, so a smooth has no credit for what a line could do.
        """
        size, curvature = len(self.smooth_root), self.smooth_curvature
        units = np.sqrt(np.maximum(np.diag(curvature)[size:], 1e-300))
        cross = curvature[:size, size:] / units
        of_line = linalg.pinvh(curvature[size:, size:] / units / units[:, None], rtol=1e-10)
        gram = curvature[:size, :size] - cross @ of_line @ cross.T
        gram *= np.outer(self.smooth_root, self.smooth_root)
        shares = np.diag(np.linalg.solve(np.eye(size) + gram, gram))
        found: dict[Any, list[Array]] = {block.term: [] for block in self.design.smooths}
        for term, _, columns, _ in self.design.smooths:
            found[term].append(shares[columns.start - self.design.factor_width :][: term.size])
        return {term: np.reshape(one, (*term.classes, *term.shape)) for term, one in found.items()}


def sharpness(values: dict[str, Numeric], usual: dict[str, Numeric]) -> Numeric:
    """How many times its usual curvature the likelihood has, at these values of its parameters."""
    ratios = ((values[name] / usual[name]) ** CURVATURE_POWERS[name] for name in usual)
    return math.prod(ratios, start=1.0)


def _without_negative(curvatures: Array) -> Array:
    """The nearest that no direction curves the wrong way in, so that any sum of them is definite.

    A negative diagonal becomes 0. Then the cross terms shrink together, by as little as will do.
    """
    diagonal = np.maximum(np.diagonal(curvatures, axis1=1, axis2=2), 0)
    units, identity = (
        np.sqrt(diagonal[:, :, None] * diagonal[:, None, :]),
        np.eye(diagonal.shape[1]),
    )
    if len(identity) == 1:
        return units
    cross = np.where(units > 0, curvatures, 0) / np.where(units > 0, units, 1) * (1 - identity)
    excess = np.maximum(-np.linalg.eigvalsh(cross)[:, 0], 1)
    return units * (identity + cross / excess[:, None, None])
