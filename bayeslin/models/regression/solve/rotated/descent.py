"""The lecture's gradient descent: on the raw weights, from zero, with no whitening."""

import numpy as np
from scipy import linalg

from bayeslin._common import Array, Parameters
from bayeslin.core.objective import Descent
from bayeslin.data.matrices import column_squares
from bayeslin.inference.optimizers import largest_eigenvalue
from bayeslin.models.regression.solve.rotated.objective import LinearObjective
from bayeslin.models.regression.solve.rotated.space import WeightSpace


class RawDescent(Descent):
    """Follows sigma^2 times the objective's gradient: for ridge, X'(Xw - y) + sigma^2 lambda w.

    The vector is (intercept, coef), then any unknown hyperparameters, which are set to their mode
    given the weights at each step. `objective` must have no rotation. Under a flat prior with
    dependent columns, `least_norm` picks the weights to report.
    """

    def __init__(
        self, objective: LinearObjective, start: Parameters | None, least_norm: WeightSpace | None
    ) -> None:
        self.objective, self.space, self.least_norm = objective, objective.space, least_norm
        space, start = self.space, start or {}
        classes = (space.classes,) if space.classes else ()
        coef = start.get("coef", np.zeros((*classes, len(space.origin))))
        weights = np.column_stack([start.get("intercept", np.zeros(classes)), np.atleast_2d(coef)])
        raw = (space.contrasts.T @ weights)[:, 1 - space.first :]
        self.start = np.append(raw, objective.vector(start)[space.size :])
        self.loc = 0.0 if space.classes else space.prior.loc

    def _theta(self, vector: Array, loc: Array | float) -> Array:
        space = self.space
        intercept, coef = np.hsplit(vector[: space.size].reshape(space.shape), [space.first])
        at_origin = intercept + (coef @ space.origin)[:, None]
        return np.hstack([at_origin, space.basis.coordinates(coef - loc)])

    def _raw_gradient(self, slope: Array) -> Array:
        """The chain rule through `_theta`."""
        (in_intercept, in_v), scale = np.hsplit(slope, [self.space.first]), self.space.basis.scale
        if scale.ndim == 1:
            in_coef = in_v / scale
        else:
            in_coef = linalg.solve_triangular(scale, in_v.T, "T", lower=True, check_finite=False).T
        in_coef = in_coef + in_intercept.sum(axis=1, keepdims=True) * self.space.origin
        return np.hstack([in_intercept, in_coef]).ravel()

    def evaluate(self, vector: Array) -> tuple[Array, float, Array]:
        raw, point = np.split(vector, [self.space.size])
        point, value, slope, factors = self.objective.best_hyper(self._theta(raw, self.loc), point)
        gradient = np.append(self._raw_gradient(slope) / factors[0], np.zeros(len(point)))
        return np.append(raw, point), value, gradient

    def parameters(self, vectors: Array) -> Parameters:
        thetas = np.array([self._theta(vector, self.loc).ravel() for vector in vectors])
        sites = self.objective.parameters(np.hstack([thetas, vectors[:, self.space.size :]]))
        if self.least_norm is None:
            return sites
        intercepts = sites.get("intercept", np.zeros(sites["coef"].shape[:-1]))
        thetas = np.array(list(map(self.least_norm.theta, sites["coef"], intercepts)))
        return sites | self.least_norm.parameters(thetas)

    def _start_factors(self) -> Array:
        raw, point = np.split(self.start, [self.space.size])
        return self.objective.best_hyper(self._theta(raw, self.loc), point)[3]

    def safe_step(self) -> float:
        space, loss = self.space, self.objective.loss
        inverse_variance, precision = self._start_factors()[:2]
        centred = space.rotated_prior._replace(intercept_mean=np.zeros(()))

        def curvature(direction: Array) -> Array:
            theta = self._theta(direction, 0.0)
            data = (theta @ loss.design.T * loss.most_weight) @ loss.design
            scaled, fixed = centred.gradients(theta)
            return self._raw_gradient(data + (precision * scaled + fixed) / inverse_variance)

        return 1 / largest_eigenvalue(curvature, space.size)

    def gradient_unit(self) -> Array:
        space, loss = self.space, self.objective.loss
        inverse_variance, precision = self._start_factors()[:2]
        variance = 1 / inverse_variance
        squares = column_squares(loss.design, loss.most_weight)
        units = np.sqrt(variance * (squares + variance * precision * space.penalized))
        scale = space.basis.scale
        units[space.first :] /= scale if scale.ndim == 1 else np.diag(scale)
        return np.append(np.tile(units, space.shape[0]), np.zeros(len(self.start) - space.size))
