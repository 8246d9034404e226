"""Logistic regression for NUTS, in coordinates in which its posterior is close to N(0, I).

Near the mode the likelihood is about Gaussian. Rotate so that its curvature and the prior's are
both diagonal; at precision lambda each coordinate then has precision data + lambda * prior.
Whitening at the current lambda, not at a fixed one, removes the funnel of a learned precision.
"""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import sparse

from bayeslin._common import LOG_2PI, Array, Numeric, Parameters
from bayeslin.core.objective import Target
from bayeslin.core.runtime import SHARED_SIZES, call_compiled, namespace, padded, shared_size
from bayeslin.data.layout import Rows
from bayeslin.inference.mode_search import find_modes
from bayeslin.inference.modes import Modes
from bayeslin.inference.optimizers import Curvature, minimise
from bayeslin.inference.quadrature import Quadrature, integrate
from bayeslin.inference.scalar_search import derivatives, highest_point
from bayeslin.models.regression.likelihoods.bernoulli import outcomes
from bayeslin.models.regression.priors.hyperparameters import Hyperparameters
from bayeslin.models.regression.sampling import logit_kernel as kernels
from bayeslin.models.regression.solve.rotated.objective import MOST_DENSE, LinearObjective
from bayeslin.models.regression.solve.rotated.space import RotatedPrior

BATCH = 256  # nodes of a quadrature in each compiled call
PRECISION_SHIFTS = np.array([0.0, -4.0, 4.0, -10.0, 10.0])  # in log lambda


class Whitening(NamedTuple):
    """theta = root u, where u is about N(pull / p, 1 / p) and p = data + lambda * prior."""

    root: Array  # a vector if it is diagonal
    pull: Array
    data: Array
    prior: Array
    centre: Array  # of lambda's coordinate; empty if lambda is known
    spread: Array

    def apply(self, z: Numeric, hyper: Hyperparameters) -> tuple[Numeric, Numeric, Numeric]:
        """Flattened theta, lambda's point, and the part of the log Jacobian that varies."""
        xp, known = namespace(z), len(self.centre)
        point = self.centre + self.spread * z[..., :known]
        u, log_jacobian = z[..., known : known + len(self.pull)], 0.0
        if known:
            p = self.data + hyper.precision(point)[..., None] * self.prior
            u, log_jacobian = self.pull / p + u / xp.sqrt(p), -xp.log(p).sum(axis=-1) / 2
        else:
            u = self.pull + u
        return (u * self.root if self.root.ndim == 1 else (self.root @ u.T).T), point, log_jacobian


class Density(NamedTuple):
    """The arrays of `potential`."""

    whitening: Whitening
    hyper: Hyperparameters
    rows: Any
    contrasts: Array | None
    prior: RotatedPrior
    constant: Array

    def with_columns(self, count: int) -> "Density":
        """For two classes: with more entries in theta, which stay at 0."""
        root, pull, data, prior, centre, spread = self.whitening
        if len(centre):
            data, prior = padded(data, count, fill=1.0), padded(prior, count)
        root, pull = padded(root, count, count), padded(pull, count)
        return self._replace(
            whitening=Whitening(root, pull, data, prior, centre, spread),
            prior=self.prior._replace(
                penalized=padded(self.prior.penalized, count),
                intercept_row=padded(self.prior.intercept_row, count),
            ),
        )


def potential(z: Numeric, density: Density) -> Numeric:
    """Minus the log joint density of y and z, constants included."""
    theta, point, log_jacobian = density.whitening.apply(z, density.hyper)
    free = z[len(point) + len(theta) :]
    theta = theta.reshape(-1, len(density.prior.penalized))
    weights = theta if density.contrasts is None else density.contrasts @ theta
    precision, (scaled, fixed) = density.hyper.precision(point), density.prior.energies(theta)
    energy = density.constant + kernels.loss(weights, density.rows)
    energy += precision * scaled + fixed + (free**2).sum() / 2
    if not len(point):
        return energy
    penalized_count = len(theta) * (density.prior.penalized.sum() + density.prior.shares_precision)
    energy -= penalized_count * namespace(z).log(precision) / 2
    return energy - log_jacobian - density.hyper.log_prior(point, jacobian=True)


def _potentials(z: Numeric, density: Density) -> Numeric:
    return jax.lax.map(lambda row: potential(row, density), z, batch_size=32)


def log_densities(target: Target, z: Array) -> Array:
    width = target.size + target.padding
    batches = np.resize(padded(z, len(z), width), (-(-len(z) // BATCH), BATCH, width))
    potentials = [call_compiled(_potentials, (), batch, target.data) for batch in batches]
    return -np.ravel(potentials)[: len(z)]


def _value_and_gradient(z: Numeric, density: Density) -> tuple[Numeric, Numeric]:
    return jax.value_and_grad(potential)(z, density)


def modes_of_precision(target: Target) -> Modes:
    """Given lambda the posterior is log-concave, so the search starts from several lambdas."""

    def energy(z: Array) -> tuple[float, Array]:
        wide = padded(z, target.size + target.padding)
        value, gradient = call_compiled(_value_and_gradient, (), wide, target.data)
        return value, gradient[: len(z)]

    guesses = np.zeros((len(PRECISION_SHIFTS), target.size))
    guesses[:, 0] = PRECISION_SHIFTS / target.data.whitening.spread
    unconstrained, axes = np.zeros(target.size, dtype=bool), np.ones(target.size)
    return find_modes(energy, target.parameters, unconstrained, guesses, axes=axes)


def whiten(objective: LinearObjective, hyper: Hyperparameters) -> tuple[Whitening, float]:
    """The whitening, and log |root| + log |spread|. `objective` holds lambda fixed."""
    if hyper.learned is None:
        mode = minimise(objective, tol=1e-2).vectors[-1]
        dense = objective.size <= MOST_DENSE
        curvature = objective.curvature(mode) if dense else Curvature(objective.rough_hessian(mode))
        root = curvature.covariance_root() if dense else 1 / curvature.scale
        pull = (
            mode * curvature.scale
            if curvature.root is None
            else (mode * curvature.scale) @ curvature.root
        )
        nothing = np.empty(0)
        log_volume = np.log(np.diag(root) if dense else root).sum()
        return Whitening(root, pull, nothing, nothing, nothing, nothing), float(log_volume)

    mode = objective.starts[0]
    point = hyper.point(1.0, objective.hyper.known_precision)
    for _ in range(20):  # refit at the most probable lambda until it settles
        objective = objective.at_precision(float(hyper.precision(point)))
        mode = minimise(objective, start=mode, tol=1e-2).vectors[-1]
        whitening, log_volume, log_evidence = quadratic_model(objective, mode)

        def log_marginal(points: Array, evidence: Any = log_evidence) -> Array:
            return evidence(hyper.precision(points)) + hyper.log_prior(points, jacobian=True)

        before, point = point, highest_point(log_marginal, point)
        spread = np.maximum(-derivatives(log_marginal, point)[2][0], 0.25) ** -0.5
        if np.abs(point - before) < spread / 4:
            break
    return whitening._replace(centre=point, spread=spread), log_volume + float(np.log(spread[0]))


def quadratic_model(objective: LinearObjective, mode: Array) -> tuple[Whitening, float, Any]:
    """The rotation at this mode, its log volume, and the evidence for lambda that it implies."""
    space, known_precision = objective.space, objective.hyper.known_precision
    rotate = _rotation if objective.size <= MOST_DENSE else _scaling
    root, prior, pull, log_volume = rotate(objective, mode)
    data = np.maximum(1 - known_precision * prior, 1e-12)
    penalized_count = space.shape[0] * (space.penalized.sum() + space.intercept_is_penalized)

    def log_evidence(precision: Array) -> Array:
        p = data + precision[:, None] * prior
        return (penalized_count * np.log(precision) + np.sum(pull**2 / p - np.log(p), axis=1)) / 2

    return Whitening(root, pull, data, prior, np.empty(0), np.empty(0)), log_volume, log_evidence


def _rotation(objective: LinearObjective, mode: Array) -> tuple[Array, Array, Array, float]:
    """The root, the prior's curvature and the mode in its coordinates, and log |root|."""
    curvature = objective.curvature(mode)
    root = curvature.covariance_root()
    pattern = np.kron(np.eye(objective.space.shape[0]), objective.prior_curvature(1.0, own=0.0))
    prior, turn = np.linalg.eigh(root.T @ pattern @ root)
    pull = (mode * curvature.scale) @ curvature.root @ turn
    return root @ turn, np.maximum(prior, 0), pull, float(np.log(np.diag(root)).sum())


def _scaling(objective: LinearObjective, mode: Array) -> tuple[Array, Array, Array, float]:
    """The same from the Hessian's diagonal, where the whole would be too large."""
    space, root = objective.space, objective.rough_hessian(mode) ** -0.5
    pattern = space.penalized + space.intercept_is_penalized * space.intercept_prior[0] ** 2
    return root, np.tile(pattern, space.shape[0]) * root**2, mode / root, float(np.log(root).sum())


def whitened_density(objective: LinearObjective, hyper: Hyperparameters) -> Density:
    """All but the rows."""
    space, (whitening, log_volume) = objective.space, whiten(objective, hyper)
    count = space.shape[0]
    penalized_count = count * (space.penalized.sum() + space.intercept_is_penalized)
    proper = count * (space.penalized.sum() + space.prior.proper_intercept) + sum(space.free_sizes)
    constant = kernels.constant(objective.loss)  # type: ignore[arg-type]
    constant += proper * LOG_2PI / 2 - log_volume
    constant += count * space.prior.proper_intercept * np.log(space.prior.intercept_sd)
    if hyper.learned is None and penalized_count:
        constant -= penalized_count * np.log(hyper.known_precision) / 2
    if hyper.flat:  # a proper prior's density cancels this part of the Jacobian
        constant -= count * np.log(space.basis.scale).sum()
    contrasts = space.contrasts if space.classes else None
    return Density(whitening, hyper, None, contrasts, space.rotated_prior, np.array(constant))


class LogitSampler:
    def __init__(self, objective: LinearObjective, rows: Rows) -> None:
        """`rows` include those of weight 0."""
        self.space, self.hyper, self.rows = objective.space, objective.hyper, rows
        self.loss: Any = objective.loss
        if self.hyper.learned:
            first = float(self.hyper.precision(objective.starts[0][-1:]))
            objective = objective.at_precision(first)
        self._density = whitened_density(objective, self.hyper)

    def parameters_at(self, z: Array) -> Parameters:
        theta, points, _ = self._density.whitening.apply(z, self.hyper)
        sd = np.ones(len(z)) if self.hyper.flat else self.hyper.precision(points) ** -0.5
        free = z[:, points.shape[1] + theta.shape[1] :]
        return self.space.parameters(theta, sd, free) | self.hyper.values(points)

    def _log_jacobian(self, z: Array) -> Array:
        _, points, of_whitening = self._density.whitening.apply(z, self.hyper)
        return of_whitening + self.space.free_log_jacobian(points) + self.hyper.log_jacobian(points)

    @cached_property
    def target(self) -> Target:
        free = sum(self.space.free_sizes)
        size = len(self.hyper.unknown) + self.space.size + free
        density, columns, padding = self._density, None, 0
        if kernels.is_small(self.loss) and size <= max(SHARED_SIZES) and not free:
            padding = shared_size(size) - size
            columns = self.space.size + padding
            density = density.with_columns(columns)
        # Rows of weight 0 keep their room, so that a cross-validation's folds share a compilation.
        seen = len(self.rows) if self.space.classes else np.count_nonzero(outcomes(self.rows))
        density = density._replace(rows=kernels.pack(self.loss, int(seen), columns))
        accept, work = (
            0.9 if self.hyper.learned else 0.8,
            len(self.rows) * (self.space.size + padding),
        )
        target = Target(
            potential,
            density,
            size,
            self.parameters_at,
            work,
            accept,
            self._log_jacobian,
            padding=padding,
        )
        if sparse.issparse(self.loss.design):
            work = self.loss.design.nnz * self.space.shape[0] + self._density.whitening.root.size
            return replace(target, work=work, fusable=False)
        return target

    @cached_property
    def modes(self) -> Modes:
        return modes_of_precision(self.target)

    def quadrature(self, order: int) -> Quadrature:
        """Over z. `order` is how many moments the precision has, up to 2."""
        spread, target = np.sum(self._density.whitening.spread), self.target

        def emphasis(z: Array) -> Array:
            """The log size of the second moments. That of a precision is exponential in z."""
            in_precision = np.clip(spread * z[:, :1].sum(axis=1), 0, 100)
            return np.log1p(np.sum(z**2, axis=1)) + order * in_precision

        log_density = partial(log_densities, target)
        return integrate(log_density, np.zeros(target.size), np.ones(target.size), emphasis)
