"""Newton's method, L-BFGS and plain gradient descent.

Newton and L-BFGS measure the gradient g in units of the curvature H, as sqrt(g' H^-1 g). That is
the distance to the mode in posterior sds, whatever the units of the columns.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from bayeslin._common import EPSILON, Array, Parameters
from bayeslin.core.objective import Descent, Objective, Path
from bayeslin.core.runtime import single_threaded_blas
from bayeslin.errors import ConvergenceError

TOLERANCE = 1e-9
MAX_ITERATIONS = {"newton": 500, "lbfgs": 5_000, "gradient_descent": 20_000}
NEAR = 1e-3  # within this many sds, values differ too little for rounding to rank them
ROUND_GAIN = 1e-5  # the most by which one round of L-BFGS near the mode cuts the distance
KEPT_VALUES = 10_000_000  # a history thins itself beyond this many numbers


class Recorder:
    """Collects a `Path`. A very long one keeps every 2nd, 4th, ... step, and the last."""

    def __init__(self) -> None:
        self.kept: list[tuple[int, Array, float, float]] = []
        self.count, self.stride = 0, 1

    def add(self, vector: Array, value: float, gradient_norm: float) -> None:
        if self.kept and self.kept[-1][0] % self.stride:
            self.kept.pop()
        self.kept.append((self.count, vector, value, gradient_norm))
        self.count += 1
        if len(self.kept) > max(4, KEPT_VALUES // max(vector.size, 1)):
            self.stride *= 2
            self.kept[:-1] = [step for step in self.kept[:-1] if step[0] % self.stride == 0]

    def path(self, converged: bool) -> Path:
        steps, vectors, values, norms = map(np.array, zip(*self.kept))
        return Path(steps, vectors, values, norms, converged)


class Curvature:
    """A Hessian, dense or diagonal, as H = L L'; damped if it is not positive definite."""

    def __init__(self, hessian: Array) -> None:
        diagonal = hessian if hessian.ndim == 1 else np.diag(hessian)
        self.scale = np.sqrt(np.maximum(np.abs(diagonal), 1e-200))
        self.damped = bool(np.any(diagonal < 0))
        self.root: Any = None
        if hessian.ndim == 2 and hessian.size:
            scaled, damping = hessian / self.scale / self.scale[:, None], 0.0
            # LAPACK itself: on small problems SciPy's wrappers cost more than the arithmetic.
            self.root, failed = lapack.dpotrf(np.asarray_chkfinite(scaled), lower=True)
            while failed:
                damping = max(10 * damping, 1e-12)
                self.root, failed = lapack.dpotrf(
                    scaled + damping * np.eye(len(scaled)), lower=True
                )
            self.damped = self.damped or damping > 1e-8

    def add_rows(self, rows: Array) -> None:
        """H + rows' rows, without the squares that would drown H if the rows are very long."""
        triangle = np.linalg.qr(np.vstack([rows / self.scale, np.transpose(self.root)]), "r")
        self.root = np.transpose(triangle) * np.sign(np.diag(triangle))

    def whiten(self, gradient: Array) -> Array:
        """L^-1 g."""
        scaled = gradient / self.scale
        return scaled if self.root is None else self._solve(scaled, transposed=False)

    def colour(self, white: Array) -> Array:
        """L^-T z, for a vector or for each column of a matrix."""
        solved = white if self.root is None else self._solve(white, transposed=True)
        return (solved.T / self.scale).T

    def covariance_root(self) -> Array:
        """L^-T, in a third of the work of `colour` on the identity."""
        if self.root is None:
            return np.diag(1 / self.scale)
        inverse = lapack.dtrtri(self.root, lower=True)[0]
        inverse /= self.scale
        return inverse.T

    def solve(self, gradient: Array) -> Array:
        """H^-1 g."""
        return self.colour(self.whiten(gradient))

    def distance(self, gradient: Array) -> float:
        """sqrt(g' H^-1 g)."""
        return float(linalg.norm(self.whiten(gradient), check_finite=False))

    def _solve(self, right: Array, transposed: bool) -> Array:
        return lapack.dtrtrs(self.root, right, lower=True, trans=transposed)[0]

    def goal(self, vector: Array, tol: float) -> float:
        """The distance to aim for: `tol` sds, or less if most entries are smaller than one sd.

        No goal is below the distance that rounding the vector to float64 already leaves.
        """
        sizes = np.abs(self.scale * vector)
        middle = np.partition(sizes, len(sizes) // 2)[len(sizes) // 2] if len(sizes) else 1.0
        typical = min(max(middle, 1e-6), 1.0)
        return max(tol * typical, 16 * EPSILON * float(np.linalg.norm(sizes)))


def _evaluate_start(evaluate: Callable[[Array], tuple], start: Array) -> tuple:
    with np.errstate(all="ignore"):
        results = evaluate(start)
    if not all(np.isfinite(result).all() for result in results):
        raise ConvergenceError(
            "The log density is not finite at the starting point. Give a start nearer the data, "
            "or leave start= out."
        )
    return results


def newton(objective: Objective, start: Array, max_iter: int, tol: float) -> Path:
    """x <- x - t H^-1 g, with t halved until the objective falls."""
    vector, record, before = start, Recorder(), np.inf
    value, gradient = _evaluate_start(objective.value_and_gradient, start)
    while True:
        hessian = objective.hessian(vector)
        curvature = Curvature(hessian)
        distance = curvature.distance(gradient)
        record.add(vector, value, distance)
        goal = curvature.goal(vector, tol)
        converged = distance <= max(tol, goal) and not curvature.damped
        finished = converged and (distance <= goal or distance > 0.9 * before)
        if finished or record.count > max_iter or objective.is_lost(vector):
            return record.path(converged)
        for step in _trial_steps(objective, vector, hessian, curvature, gradient):
            with np.errstate(all="ignore"):
                trial = objective.moved(vector, step)
                new_value, new_gradient = objective.value_and_gradient(trial)
                fell = new_value <= value + 1e-4 * min(gradient @ (trial - vector), 0)
                flatter = distance < NEAR and curvature.distance(new_gradient) < distance
            if np.isfinite(new_gradient).all() and (fell or flatter):
                break
        else:
            return record.path(converged)
        if np.array_equal(trial, vector):
            return record.path(converged)
        vector, value, gradient, before = trial, new_value, new_gradient, distance


def _trial_steps(
    objective: Objective, vector: Array, hessian: Array, curvature: Curvature, gradient: Array
) -> Iterator[Array]:
    """Newton's step and its halves; then Levenberg's, with more and more added curvature.

    Far from the mode a sigmoid is saturated and the Hessian vanishes. The curvature that is added
    is that of the usual starting point, which is in the right units.
    """
    step = objective.step_past_kinks(vector)
    step = objective.shortened(-curvature.solve(gradient) if step is None else step)
    yield from (step / 2**halvings for halvings in range(30))
    usual = objective.hessian(objective.starts[0])
    for damping in 10.0 ** np.arange(-10, 10):
        yield objective.shortened(-Curvature(hessian + damping * usual).solve(gradient))


@single_threaded_blas()  # NumPy and SciPy each have BLAS threads, which would spin in turn
def lbfgs(objective: Objective, start: Array, max_iter: int, tol: float) -> Path:
    """SciPy's L-BFGS, in units of a rough Hessian that is renewed between rounds."""
    record = Recorder()
    point: Any = (start, *_evaluate_start(objective.value_and_gradient, start))
    steps_in_round, stalled, before = 15, 0, np.inf
    while True:
        vector, value, gradient = point
        hessian = objective.rough_hessian(vector)
        curvature = Curvature(hessian)
        distance, goal = curvature.distance(gradient), curvature.goal(vector, tol)
        if not record.count:
            record.add(vector, value, distance)
        converged = distance <= max(tol, goal)
        finished = converged and (distance <= goal or distance > 0.9 * before)
        if finished or record.count > max_iter or stalled > 2:
            return record.path(converged)
        saturated = stalled == 1 and distance > 1  # see `_trial_steps`
        if saturated:
            curvature = Curvature(hessian + objective.rough_hessian(objective.starts[0]))
        steps = min(steps_in_round, max_iter + 1 - record.count)
        by_gradient = distance < NEAR or (stalled > 0 and not saturated)
        point = _lbfgs_round(objective, point, curvature, record, steps, goal, by_gradient)
        stalled = stalled + 1 if point[0] is vector else 0
        steps_in_round, before = min(2 * steps_in_round, 500), distance


def _lbfgs_round(
    objective: Objective,
    origin: tuple[Array, float, Array],
    curvature: Curvature,
    record: Recorder,
    steps: int,
    goal: float,
    by_gradient: bool,
) -> tuple[Array, float, Array]:
    """Up to `steps` steps from a vector with its value and gradient, to another."""
    from scipy.optimize import minimize

    first = curvature.whiten(origin[2])
    # SciPy's first step has length 1. Make that the Newton step, if it can be trusted.
    newton_step = curvature.colour(first)
    trusted = np.abs(objective.shortened(newton_step)).max() / np.abs(newton_step).max()
    unit = curvature.distance(origin[2]) * trusted
    latest = accepted = origin
    # The fall from the origin is of size 1, so it cannot show steps whose squares are far smaller.
    enough = max(goal, ROUND_GAIN * curvature.distance(origin[2]) if by_gradient else NEAR / 10)

    def evaluate(z: Array) -> tuple[float, Array]:
        nonlocal latest
        vector = origin[0] + curvature.colour(unit * z)
        latest = (vector, *objective.value_and_gradient(vector)) if z.any() else origin
        white = curvature.whiten(latest[2])
        # Near the mode the trapezoid rule gives the fall more exactly than a subtraction does.
        change = unit * z @ (first + white) / 2 if by_gradient else latest[1] - origin[1]
        if not (np.isfinite(change) and np.isfinite(white).all()):
            return 1e6 * (1 + z @ z), 2e6 * z  # a wall, from which the line search backs away
        return change / unit**2, white / unit

    def after_step(_: Array) -> None:
        nonlocal accepted
        accepted, distance = latest, curvature.distance(latest[2])
        record.add(accepted[0], accepted[1], distance)
        if distance <= enough:
            raise StopIteration

    options = {"maxiter": steps, "ftol": 0, "gtol": 0, "maxcor": 20}
    with np.errstate(all="ignore"):
        minimize(
            evaluate, 0 * first, jac=True, method="L-BFGS-B", callback=after_step, options=options
        )
    return accepted


def minimise(
    objective: Objective,
    method: str | None = None,
    start: Array | None = None,
    max_iter: int | None = None,
    tol: float = TOLERANCE,
) -> Path:
    """Run from each starting point, and keep the lowest end."""
    method = method or default_method(objective)
    steps = MAX_ITERATIONS[method] if max_iter is None else max_iter
    run = partial(newton if method == "newton" else lbfgs, objective, max_iter=steps, tol=tol)
    starts = objective.starts if start is None else [start]
    return objective.best_of([run(point) for point in starts])


def minimise_near(objective: Objective, near: Parameters | None) -> Path:
    """The minimum that these values lead to. With none, the lowest from any start."""
    return minimise(objective, start=None if near is None else objective.vector(near))


def default_method(objective: Objective) -> str:
    return "lbfgs" if objective.prefers_lbfgs else "newton"


def gradient_descent(
    descent: Descent, step_size: float | None, max_iter: int, tol: float | None
) -> Path:
    """x <- x - step_size g, until |g| <= tol or, with no tol, g is negligible in every column."""
    step_size = step_size or descent.safe_step()
    record, unit = Recorder(), descent.gradient_unit()
    unit = np.where(unit > 0, unit, np.inf)  # a constant column under a flat prior has no sd
    vector, value, gradient = _evaluate_start(descent.evaluate, descent.start)
    ceiling = 1e12 * (1 + np.linalg.norm(gradient))
    while True:
        norm = float(np.linalg.norm(gradient))
        if not (np.isfinite(value) and norm < ceiling):
            raise ConvergenceError(
                f"Gradient descent diverged at step {record.count} with step_size={step_size:.3g}. "
                "It needs a step below 2 / the largest curvature: "
                f"try step_size={descent.safe_step():.3g}."
            )
        record.add(vector, value, norm)
        small = np.all(np.abs(gradient) <= TOLERANCE * unit) if tol is None else norm <= tol
        if small or record.count > max_iter:
            return record.path(bool(small))
        with np.errstate(all="ignore"):
            vector, value, gradient = descent.evaluate(vector - step_size * gradient)


def largest_eigenvalue(multiply: Callable[[Array], Array], size: int) -> float:
    """Of a symmetric operator, by Lanczos's method, which needs no factorisation."""
    from scipy.sparse.linalg import LinearOperator, eigsh

    start = np.random.default_rng(0).standard_normal(size)
    stretch = float(np.linalg.norm(multiply(start))) / max(float(np.linalg.norm(start)), 1e-300)
    if size < 2 or not stretch > 0:  # ARPACK takes neither one number nor a matrix of zeros
        return max(stretch, 1e-300)
    operator = LinearOperator((size, size), lambda x: multiply(x.ravel()) / stretch, dtype=float)
    return stretch * float(eigsh(operator, 1, v0=start, tol=1e-8, return_eigenvectors=False)[0])
