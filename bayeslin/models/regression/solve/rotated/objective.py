"""Minus the log joint density of a linear model, with its gradient and Hessian by hand.

    loss(theta) / sigma^2  +  precision * shrinkage(theta)  +  intercept's own prior
        +  n log sigma  -  (penalized weights / 2) log precision  -  log p(sigma, precision)

The vector is theta, then the coordinates of any unknown hyperparameters.
"""

from abc import ABC, abstractmethod

import numpy as np

from bayeslin._common import LOG_2PI, Array, Matrix, Parameters
from bayeslin._limits import require_memory
from bayeslin.core.objective import Objective
from bayeslin.errors import DataError
from bayeslin.inference.optimizers import Curvature
from bayeslin.inference.scalar_search import climb, derivatives
from bayeslin.models.regression.priors.hyperparameters import Hyperparameters
from bayeslin.models.regression.solve.rotated.space import WeightSpace

MOST_DENSE = 4_000  # parameters, beyond which a rough Hessian is only a diagonal
LONG_ROW = 1e3  # its square is the accuracy that forming the Hessian would lose
NEWTON_WORK = 1e8  # multiplications in one Hessian, beyond which L-BFGS is the quicker


class Loss(ABC):
    """-log p(y | theta) = loss(theta) / sigma^2 + noisy_rows log sigma + constant."""

    design: Matrix
    noisy_rows: float
    constant: float
    most_weight: Array | float  # no row adds more than this times z z' to the Hessian

    @abstractmethod
    def value_and_gradient(self, theta: Array) -> tuple[float, Array]:
        """The value, and a gradient of theta's shape."""

    @abstractmethod
    def hessian(self, theta: Array, every: int = 1) -> Array:
        """Of the loss in flattened theta, estimated from one row in `every`."""

    @abstractmethod
    def hessian_diagonal(self, theta: Array) -> Array: ...


class LinearObjective(Objective):
    def __init__(
        self,
        space: WeightSpace,
        hyper: Hyperparameters,
        loss: Loss,
        starts: list[Array],
        jacobian: bool = False,
        fixed: Parameters | None = None,
    ) -> None:
        self.space, self.hyper, self.loss = space, hyper, loss
        self.starts, self.jacobian, self.fixed = starts, jacobian, fixed or {}
        self._latest: dict[bytes, tuple[Array, Array, Array]] = {}
        self.size = space.size + len(hyper.unknown)
        self.prefers_lbfgs = loss.design.shape[0] * space.size**2 > NEWTON_WORK
        prior, classes = space.prior, max(space.classes, 1)
        normal_intercepts = classes * (prior.intercept_kind == "normal")
        self.constant = (
            loss.constant
            + space.log_scale_determinant
            + classes * prior.proper_intercept * np.log(prior.intercept_sd)
            + (space.penalized_count + normal_intercepts) * LOG_2PI / 2
        )

    def at_precision(self, known_precision: float) -> "LinearObjective":
        """The same likelihood, with the prior's precision fixed at another value."""
        starts = [start[: self.space.size] for start in self.starts]
        return LinearObjective(
            self.space, self.hyper.with_precision(known_precision), self.loss, starts
        )

    def _split(self, vector: Array) -> tuple[Array, Array]:
        return vector[: self.space.size].reshape(self.space.shape), vector[self.space.size :]

    def _terms(self, theta: Array) -> tuple[Array, Array]:
        """Four functions of theta, and their gradients. The objective is these times `_factors`."""
        value, slope = self.loss.value_and_gradient(theta)
        prior = self.space.rotated_prior
        values, slopes = prior.energies(theta), prior.gradients(theta)
        return np.array([value, *values, 1.0]), np.reshape([slope, *slopes, 0 * slope], (4, -1))

    def _factors(self, points: Array) -> Array:
        variance, precision = (self.hyper.variance(points), self.hyper.precision(points))
        rest = self.constant + self.loss.noisy_rows * np.log(variance) / 2
        if self.space.penalized_count:
            rest = rest - self.space.penalized_count * np.log(precision) / 2
        rest = rest - self.hyper.log_prior(points, self.jacobian)
        return np.stack([1 / variance, precision, np.ones_like(rest), rest], axis=-1)

    def _factor_derivatives(self, point: Array) -> tuple[Array, Array, Array]:
        """The last are kept, since the gradient and the Hessian are wanted at the same point."""
        if point.tobytes() not in self._latest:
            if len(point):
                found = derivatives(self._factors, point)
            else:
                found = self._factors(point), np.zeros((0, 4)), np.zeros((0, 0, 4))
            self._latest = {point.tobytes(): found}
        return self._latest[point.tobytes()]

    def value_and_gradient(self, vector: Array) -> tuple[float, Array]:
        theta, point = self._split(vector)
        (terms, slopes), (factors, first, _) = self._terms(theta), self._factor_derivatives(point)
        in_hyper = first @ terms * ~self._held(point, first @ terms)
        return float(factors @ terms), np.concatenate([factors @ slopes, in_hyper])

    def _held(self, point: Array, gradient: Array) -> Array:
        """Which hyperparameters press on a bound, where a coordinate would run on for ever."""
        arrived = [prior.at_bound(at) for prior, at in zip(self.hyper.unknown, point)]
        return np.array(arrived, dtype=bool) & (gradient * point <= 0)

    def prior_curvature(self, precision: float, own: float = 1.0) -> Array:
        """The prior's Hessian in one row of theta; `own` weights an untied intercept's part."""
        row, weight = (
            self.space.intercept_prior[0],
            precision if self.space.intercept_is_penalized else own,
        )
        return np.diag(precision * self.space.penalized) + weight * np.outer(row, row)

    def require_room_for_hessian(self) -> None:
        remedy = "Use optimize(method='lbfgs') or sample(), which need none."
        what = f"Factorising a dense Hessian of {self.size:,} parameters"
        require_memory(4 * self.size**2, what, remedy)

    def curvature(self, vector: Array) -> Curvature:
        """The Hessian, factorised. A column far from 0 makes the intercept's prior stiff."""
        point = self._split(vector)[1]
        weight = float(self.hyper.precision(point)) if self.space.intercept_is_penalized else 1.0
        prior_rows = np.kron(
            np.eye(self.space.shape[0]), weight**0.5 * self.space.intercept_prior[0]
        )
        if (
            np.abs(self.space.intercept_prior[0][1:]).max(initial=0)
            > LONG_ROW * self.space.intercept_prior[0][:1].sum()
        ):
            rest = Curvature(self.hessian(vector, with_intercept_prior=False))
            if not rest.damped:
                rest.add_rows(np.pad(prior_rows, ((0, 0), (0, len(point)))))
                return rest
        return Curvature(self.hessian(vector))

    def hessian(self, vector: Array, every: int = 1, with_intercept_prior: bool = True) -> Array:
        self.require_room_for_hessian()
        theta, point = self._split(vector)
        factors, first, second = self._factor_derivatives(point)
        hessian, width = factors[0] * self.loss.hessian(theta, every), theta.shape[1]
        prior = np.diag(factors[1] * self.space.penalized)
        prior = self.prior_curvature(factors[1]) if with_intercept_prior else prior
        for row in range(len(theta)):
            hessian[row * width : (row + 1) * width, row * width : (row + 1) * width] += prior
        if not len(point):
            return hessian
        terms, slopes = self._terms(theta)
        free = ~self._held(point, first @ terms)
        across = first @ slopes * free[:, None]
        within = second @ terms * np.outer(free, free) + np.diag(~free)
        return np.block([[hessian, across.T], [across, within]])

    def rough_hessian(self, vector: Array) -> Array:
        rows, size = self.loss.design.shape[0], self.space.size
        if size <= MOST_DENSE / 4 and not self.hyper.unknown:
            return self.hessian(vector, every=max(1, rows // max(50 * size, 5_000)))
        theta, point = self._split(vector)
        factors, _, second = self._factor_derivatives(point)
        of_intercept = self.space.intercept_prior[0] ** 2 * (
            factors[1] if self.space.intercept_is_penalized else 1.0
        )
        diagonal = factors[0] * self.loss.hessian_diagonal(theta)
        diagonal = diagonal + factors[1] * self.space.penalized + of_intercept
        in_hyper = np.abs(np.diag(second @ self._terms(theta)[0])) if len(point) else np.empty(0)
        return np.append(diagonal, np.maximum(in_hyper, 1.0))

    def shortened(self, step: Array) -> Array:
        return step / max(1.0, np.abs(step[self.space.size :]).max(initial=0) / 2)

    def parameters(self, vectors: Array) -> Parameters:
        theta, points = np.split(vectors, [self.space.size], axis=1)
        fixed = {name: np.full(len(vectors), value) for name, value in self.fixed.items()}
        return self.space.parameters(theta) | self.hyper.values(points) | fixed

    def vector(self, parameters: Parameters) -> Array:
        start = {name: rows[0] for name, rows in self.parameters(self.starts[0][None]).items()}
        if "variance" in parameters:
            parameters = {"sigma": np.sqrt(np.abs(parameters["variance"]))} | parameters
        start |= parameters
        if bad := [name for name in self.hyper.sites() if start[name] <= 0]:
            raise DataError(f"start has {bad[0]}={start[bad[0]]}. It must be above 0.")
        theta = self.space.theta(start["coef"], start.get("intercept", 0 * start["coef"].sum(-1)))
        point = self.hyper.point(float(start.get("sigma", 1)), float(start.get("precision", 1)))
        return np.concatenate([theta, point])

    def vector_near(self, values: Parameters) -> Array:
        """Every value is in range here, so this is `vector`."""
        return self.vector(values)

    def best_hyper(self, theta: Array, point: Array) -> tuple[Array, float, Array, Array]:
        """Their mode given theta; there, the value, the gradient in theta and the factors."""
        terms, slopes = self._terms(theta)
        if len(point):
            point = climb(lambda points: -self._factors(points) @ terms, point)
        factors = self._factors(point) if len(point) else self._factor_derivatives(point)[0]
        return point, float(factors @ terms), (factors @ slopes).reshape(theta.shape), factors
