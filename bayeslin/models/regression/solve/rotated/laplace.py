"""Laplace's approximation in the coordinates of space.py, where its moments have a formula."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy
from scipy import special

from bayeslin._common import LOG_2PI, Array, Matrix, Parameters
from bayeslin._limits import blocks, by_blocks
from bayeslin._records import record
from bayeslin.core.marginals import Marginal, Tabulated
from bayeslin.core.mixture import NormalMixture
from bayeslin.core.predictive import ClassProbabilities, Predictive
from bayeslin.core.programs import row_of
from bayeslin.data.layout import Rows
from bayeslin.data.matrices import dense
from bayeslin.errors import warn
from bayeslin.inference.laplace import MISPLACED, Laplace, gaussian_at_mode
from bayeslin.inference.optimizers import minimise_near
from bayeslin.models.regression.solve.rotated.averaged_sigmoid import averaged_sigmoid
from bayeslin.models.regression.solve.rotated.objective import LinearObjective
from bayeslin.models.regression.solve.rotated.space import WeightSpace

SOBOL_NODES = 4096


def normal_nodes(count: int = 40) -> tuple[Array, Array]:
    """Gauss-Hermite nodes and weights for an average over N(0, 1)."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return nodes, weights / weights.sum()


@record("rotated_laplace")
@dataclass(frozen=True, eq=False)
class RotatedLaplace(Laplace):
    """N(centre, root root') over theta and the hyperparameters; free weights keep their prior."""

    space: WeightSpace
    map: Parameters
    likelihood: str  # "gaussian" or "logit", whose predictions need no draws; or "other"

    @classmethod
    def of(
        cls,
        objective: LinearObjective,
        without_jacobian: LinearObjective,
        likelihood: str,
        near: Parameters | None = None,
    ) -> Self:
        """Of several modes, it takes the one that is `near` these values."""
        space = objective.space
        objective.require_room_for_hessian()
        centre, root, evidence, converged = gaussian_at_mode(objective, near)
        top = centre[None]
        if objective.hyper.unknown:
            path = minimise_near(without_jacobian, near)
            if converged and not path.converged:
                warn(MISPLACED)
            top, converged = path.vectors[-1:], converged and path.converged
        # The volume of the free weights, and that of the map from theta to the sites.
        evidence += (
            space.log_scale_determinant
            + space.free_log_jacobian(centre[space.size :])
            + space.free_sizes[2] * np.log(space.prior.intercept_sd)
            + sum(space.free_sizes) * LOG_2PI / 2
        )
        mode = row_of(without_jacobian.parameters(top), 0)
        return cls(centre, root, float(evidence), space, mode, likelihood, converged=converged)

    @property
    def prior_variance(self) -> float:
        hyper = self.space.prior.hyper
        return 0.0 if hyper.flat else float(1 / hyper.precision(self.centre[self.space.size :]))

    def mode(self) -> Parameters:
        return self.map

    def portable(self) -> Self:
        return self

    def _hyperparameter_values(self, site: str, z: Array) -> Array:
        """A scale's value at these standard scores of its coordinate."""
        hyper, size = self.space.prior.hyper, self.space.size
        points = self.centre[size:] + z[:, None] * np.linalg.norm(self.root[size:], axis=1)
        return hyper.values(points)[site]

    @cached_property
    def _moments(self) -> tuple[Parameters, Parameters]:
        space = self.space
        mean = row_of(space.parameters(self.centre[None, : space.size]), 0)
        spread = space.parameters(self.root[: space.size].T, shift=False)
        free = space.free_variances(self.prior_variance)
        sd = {name: np.sqrt(np.sum(spread[name] ** 2, axis=0) + free[name]) for name in mean}
        nodes, weights = normal_nodes()
        for site in space.prior.hyper.sites():
            values = self._hyperparameter_values(site, nodes)
            mean[site] = weights @ values
            sd[site] = np.sqrt(weights @ (values - mean[site]) ** 2)
        return mean, sd

    def moments(self) -> tuple[Parameters, Parameters]:
        return self._moments

    def quantiles(self, site: str, levels: Array) -> Array:
        z = special.ndtri(levels)
        if site not in ("coef", "intercept"):
            return self._hyperparameter_values(site, z)
        return self._moments[0][site] + np.multiply.outer(z, self._moments[1][site])

    def marginal(self, site: str, index: tuple[int, ...]) -> Marginal:
        if site in ("coef", "intercept"):
            return scipy.stats.norm(*(float(moment[site][index]) for moment in self._moments))
        z = np.linspace(-7, 7, 14_001)
        return Tabulated(self._hyperparameter_values(site, z), special.ndtr(z))

    @property
    def size(self) -> int:
        return len(self.centre) + sum(self.space.free_sizes)

    def sites_of(self, vectors: Array, free: Array | None = None) -> Parameters:
        theta, points = np.split(vectors, [self.space.size], axis=1)
        sd = np.full(len(vectors), np.sqrt(self.prior_variance))
        return self.space.parameters(theta, sd, free) | self.space.prior.hyper.values(points)

    def sites_at(self, z: Array) -> Parameters:
        """z is for the Gaussian's own coordinates, and then for the free ones."""
        own, free = np.split(z, [len(self.centre)], axis=1)
        return self.sites_of(self.centre + own @ self.root.T, free)

    # Predictions.

    def predictive(self) -> Predictive | None:
        if self.likelihood == "gaussian":
            return self._normal_mixture()
        if self.likelihood != "logit" or self.space.classes:
            return None
        return ClassProbabilities(
            lambda rows: _by_blocks(self._log_probabilities, rows, 25 + rows.X.shape[1])
        )

    def predictor(self, X: Matrix) -> tuple[Array, Array, Array]:
        """The predictor's mean, its loadings on N(0, I), its free variance."""
        size, X = self.space.size, dense(X)
        design, offset = self.space.design(X)
        free = self.prior_variance * self.space.basis.unseen_variance(X - self.space.origin)
        return offset + design @ self.centre[:size], design @ self.root[:size], free

    def _normal_mixture(self) -> NormalMixture:
        """Given sigma's coordinate the predictor is Gaussian, so average over that coordinate."""
        hyper, size = self.space.prior.hyper, self.space.size
        nodes, weights, axis = np.zeros(1), np.ones(1), np.zeros(len(self.centre))
        if hyper.noise is not None:
            nodes, weights = normal_nodes(24)
            axis = self.root[size] / np.linalg.norm(self.root[size])

        def line(X: Array) -> tuple[Array, Array]:
            mean, loadings, free = self.predictor(X)
            along = loadings @ axis
            variance = np.sum((loadings - np.outer(along, axis)) ** 2, axis=1) + free
            return mean + np.outer(nodes, along), np.tile(variance, (len(nodes), 1))

        def line_mean(X: Array) -> Array:
            return by_blocks(lambda some: self.predictor(some)[0], X, X.shape[1])

        noise = hyper.variance(self.centre[size:] + np.outer(nodes, self.root[size:] @ axis))
        return NormalMixture(line_mean, line, noise, weights)

    def _log_probabilities(self, rows: Rows) -> Array:
        mean, loadings, free = self.predictor(rows.X)
        return averaged_sigmoid(mean + rows.offset_or_zeros, np.sum(loadings**2, axis=1) + free)

    def softmax_log_probabilities(self, rows: Rows) -> Array:
        """Averaged over each row's own Gaussian logits, at Sobol's evenly spread points.

        Unlike an average over draws, this does not depend on the coordinates of the fit.
        """
        from scipy.stats import qmc

        space, (contrasts, width) = self.space, self.space.shape
        nodes = special.ndtri(qmc.Sobol(contrasts, seed=0).random(SOBOL_NODES)).T
        centre = self.centre[: space.size].reshape(space.shape)
        root = self.root[: space.size].reshape(contrasts, width, -1)

        def block(some: Rows) -> Array:
            X = dense(some.X)
            design = space.design(X)[0]
            loadings = np.swapaxes(design @ root, 0, 1)
            free = self.prior_variance * space.basis.unseen_variance(X - space.origin)
            covariance = loadings @ loadings.mT + free[:, None, None] * np.eye(contrasts)
            variances, axes = np.linalg.eigh(covariance)
            spread = axes * np.sqrt(np.maximum(variances, 0))[:, None] @ axes.mT
            logits = space.contrasts @ ((design @ centre.T)[..., None] + spread @ nodes)
            average = special.softmax(logits, axis=1).mean(axis=2)
            return np.log(np.maximum(average, 1e-300))

        return _by_blocks(block, rows, space.classes * max(SOBOL_NODES, space.size))


def _by_blocks(function: Callable[[Rows], Array], rows: Rows, values_each: float) -> Array:
    return np.concatenate([function(rows[some]) for some in blocks(len(rows), values_each)])
