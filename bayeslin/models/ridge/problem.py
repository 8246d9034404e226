"""Ridge regression with its data."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from bayeslin._common import EPSILON, LOG_2PI, Array, Parameters
from bayeslin._records import record
from bayeslin.data.dataset import Dataset
from bayeslin.data.layout import Rows
from bayeslin.errors import ImproperPosteriorError, warn
from bayeslin.inference.nuts import Target
from bayeslin.inference.objective import Descent
from bayeslin.inference.programs import Program
from bayeslin.inference.scalar_search import REACH, highest_point
from bayeslin.models.linear.basis import Factorisation
from bayeslin.models.linear.objective import Likelihood, LinearObjective
from bayeslin.models.linear.problem import LinearProblem, linear_predictor
from bayeslin.models.linear.scales import ScalePrior
from bayeslin.models.linear.space import WeightSpace
from bayeslin.models.linear.summary import RowSummary, summarise_rows
from bayeslin.models.ridge.closed_form import Spectrum
from bayeslin.models.ridge.exact import RidgeExact
from bayeslin.models.ridge.laplace import RidgeLaplace
from bayeslin.models.ridge.marginal import Marginal, potential
from bayeslin.models.ridge.path import ridge_path
from bayeslin.models.ridge.program import ridge, ridge_on_summary
from bayeslin.models.ridge.refinement import refine
from bayeslin.results.mixture import NormalMixture, normal_log_density

ALWAYS_REFINED = 50_000  # cells of X; a larger X is refined only if it is ill-conditioned


class SquaredError(Likelihood):
    """loss = |target - design theta|^2 / 2, on the rows of the R factor."""

    def __init__(self, problem: "RidgeProblem", space: WeightSpace) -> None:
        root, count = problem.root, problem.count
        self.design = space.basis.project(root[:, :-1])
        self.target = root[:, -1] - root[:, :-1] @ space.prior.loc
        if space.first:  # the columns are centred, so the mean has a row to itself
            self.design = np.pad(self.design, ((1, 0), (1, 0)))
            self.design[0, 0] = np.sqrt(count)
            self.target = np.append(np.sqrt(count) * problem.origin[-1], self.target)
        self.noisy_rows, self.constant, self.most_weight = count, count * LOG_2PI / 2, 1.0

    def loss(self, theta: Array) -> tuple[float, Array]:
        residuals = self.design @ theta[0] - self.target
        return residuals @ residuals / 2, (residuals @ self.design)[None]

    def hessian(self, theta: Array, every: int = 1) -> Array:
        return self._gram

    @cached_property
    def _gram(self) -> Array:
        return self.design.T @ self.design

    def hessian_diagonal(self, theta: Array) -> Array:
        return np.sum(self.design**2, axis=0)


@record("ridge_problem")
@dataclass(frozen=True, eq=False)
class RidgeProblem(LinearProblem):
    statistics: RowSummary
    kept_refinement: tuple[Array, float] | None = None  # stands in for rows that were let go

    def describe(self) -> list[str]:
        sigma = "sigma" if self.scales.noise else f"{self.scales.known_variance**0.5:.6g}"
        likelihood = f"{self.layout.response} ~ Normal({self.line_text()}, {sigma}^2)"
        return [likelihood, *self.prior.describe()]

    def program(self, rows: Rows, observed: bool = True) -> Program:
        return partial(ridge, self.prior, rows.X, rows.y if observed else None)

    def score_program(self) -> Program:
        return partial(ridge_on_summary, self.prior, self.statistics)

    def summarise(self, rows: Rows) -> RowSummary:
        return summarise_rows(rows.X, rows.y)

    def without_rows(self) -> Self:
        return replace(self, batches=(), kept_refinement=self._refinement)

    def updated(self, more: Dataset) -> Self:
        return replace(super().updated(more), kept_refinement=None)

    # The factorisation.

    @cached_property
    def origin(self) -> Array:
        return self.centred(self.statistics)[0]

    @cached_property
    def root(self) -> Array:
        return self.centred(self.statistics)[1]

    @cached_property
    def factorisation(self) -> Factorisation:
        return self._factorise(self.statistics)

    @cached_property
    def space(self) -> WeightSpace:
        return self._rotated_space(self.statistics)

    @cached_property
    def _projection(self) -> tuple[Array, float]:
        """U'y, and the squares left over; 0 if they are no more than rounding."""
        X, y, (basis, left, singular, rank, _) = (
            self.root[:, :-1],
            self.root[:, -1],
            self.factorisation,
        )
        target = y - X @ self.prior.loc
        projected = target @ left
        residual = np.sum((target - left @ projected) ** 2)
        sizes = np.sqrt(np.sum(self.root**2, axis=0) + self.count * self.origin**2)
        coef = basis.directions[:, :rank] @ (projected[:rank] / singular[:rank])
        rounding = 4 * EPSILON * (sizes[-1] + sizes[:-1] @ (np.abs(coef) + np.abs(self.prior.loc)))
        interpolates = rank + self.prior.has_intercept >= self.count
        return projected, 0.0 if interpolates or residual <= rounding**2 else float(residual)

    @cached_property
    def _refinement(self) -> tuple[Array, float] | None:
        """Under a flat prior, the refined (intercept, coef) and residual sum of squares."""
        if not self.batches or not self.scales.flat or self.prior.proper_intercept or self.singular:
            return self.kept_refinement
        (basis, _, singular, _, _), mean_x = self.factorisation, self.origin[:-1]
        benign = not len(singular) or singular.max() < 1e3 * singular.min()
        if benign and self.count * len(mean_x) > ALWAYS_REFINED:
            return None

        def solve(gradient: Array) -> Array:
            coef = basis.expand(basis.project(gradient[1:] - mean_x * gradient[0]) / singular**2)
            return np.append(
                self.prior.has_intercept * gradient[0] / self.count - mean_x @ coef, coef
            )

        coef = basis.expand(self._projection[0] / singular)
        return refine(
            self.rows.X, self.rows.y, np.append(self.origin[-1] - mean_x @ coef, coef), solve
        )

    @property
    def refined_weights(self) -> Parameters:
        if self._refinement is None:
            return {}
        weights = self._refinement[0]
        return {"coef": weights[1:]} | ({"intercept": weights[0]} if self.space.first else {})

    @cached_property
    def spectrum(self) -> Spectrum:
        (projected, residual), prior, space = self._projection, self.prior, self.space
        row, expected = space.gap
        return Spectrum(
            count=float(self.count),
            singular=self.factorisation.singular,
            projected=projected,
            residual=float(self._refinement[1]) if residual and self._refinement else residual,
            mean_y=float(self.origin[-1]),
            lever=-row[space.first :] * prior.level_scale,
            gap=float(self.origin[-1] - expected * prior.level_scale) * prior.proper_intercept,
            level_variance=prior.level_scale**2,
            intercept=prior.intercept_kind,
            flat=self.scales.flat,
        )

    @cached_property
    def marginal(self) -> Marginal:
        return Marginal(self.spectrum, self.scales, self.space)

    # What can go wrong.

    @cached_property
    def fits_perfectly(self) -> bool:
        """Whether this is least squares with nothing left over, which drives sigma's MAP to 0."""
        if not self.scales.flat or self.scales.noise is None or self.spectrum.residual:
            return False
        try:
            self.marginal.require_mode()
        except ImproperPosteriorError:
            return True
        return False

    def vanishing_scales(self) -> Parameters:
        return dict.fromkeys(self.scales.sites(), np.zeros(()))

    def _warn_of_least_squares(self) -> None:
        if self.singular:
            self.warn_if_singular()
        elif self.scales.flat and self.scales.noise and not self.spectrum.residual:
            warn(
                "The line fits y perfectly, so the data cannot say how large the noise is. The "
                "MAP is the least-squares fit. For a posterior, fix sigma at a number."
            )

    def require_proper(self) -> None:
        self.require_full_rank()
        self.marginal.require_proper()

    def finite_moments(self) -> dict[str, Array]:
        return self.marginal.finite_moments()

    # The methods.

    def exact(self) -> RidgeExact:
        self._warn_of_least_squares()
        return RidgeExact(self)

    def objective_in(self, space: WeightSpace, jacobian: bool = False) -> LinearObjective:
        likelihood, scales, fixed = SquaredError(self, space), self.scales, {}
        if self.fits_perfectly:
            scales, fixed = scales.with_variance(1.0), self.vanishing_scales()
        theta = np.zeros(space.size)
        theta[: space.first] = self.origin[-1]
        # "It is all noise" and "it is all signal" can each be a mode, so start near both.
        variance = 2 * likelihood.loss(theta[None])[0] / self.count or 1.0
        precision = (
            np.sum(likelihood.design[:, space.first :] ** 2) / self.count or 1.0
        ) / variance
        points = [scales.point(variance**0.5, precision)]
        if scales.unknown and not scales.flat:
            points.append(scales.point(1e-4 * variance**0.5, 1e-4 * precision))
        starts = [np.append(theta, point) for point in points]
        return LinearObjective(space, scales, likelihood, starts, jacobian, fixed)

    def objective(self) -> LinearObjective:
        self._warn_of_least_squares()
        if not self.fits_perfectly:
            self.marginal.require_mode()
        return self.objective_in(self.space)

    def descent(self, start: Parameters | None) -> Descent:
        self._warn_of_least_squares()
        if self.scales.unknown and not self.fits_perfectly:
            self.marginal.require_mode()
        return self._descent(self.unrotated_space(self.origin[:-1], self.statistics.sd[:-1]), start)

    def laplace(self) -> RidgeLaplace:
        self.require_proper()
        self.marginal.require_mode(jacobian=True)
        return RidgeLaplace.of(self.objective_in(self.space, jacobian=True), self.objective())

    @property
    def weight_count(self) -> int:
        return self.space.size + self.space.free_sizes[0]

    def parameters_at(self, points: Array, z: Array) -> Parameters:
        """The sites, for rows of scales and of weights whitened given those scales."""
        given, size = self.marginal.given(points), self.space.size
        sd = None if self.scales.flat else given.precision**-0.5
        return self.space.parameters(
            given.theta(z[:, :size]), sd, z[:, size:]
        ) | self.scales.values(points)

    def target(self) -> Target:
        mode = self.marginal.mode
        root = np.linalg.cholesky(np.linalg.inv(self.marginal.curvature))
        size = len(mode) + self.weight_count
        skewed = self.scales.learned is not None or (len(mode) and self.count < size + 10)
        return Target(
            potential,
            (self.spectrum, self.scales, mode, root),
            size,
            lambda z: self.parameters_at(mode + z[:, : len(mode)] @ root.T, z[:, len(mode) :]),
            work=10 * size,
            target_accept=0.95 if skewed else 0.8,
        )

    # Predictions.

    def _noise_variance(self, points: Parameters) -> Array:
        known = np.full(len(points["coef"]), self.scales.known_variance)
        return points["sigma"] ** 2 if "sigma" in points else known

    def predictive(self, points: Parameters) -> NormalMixture:
        count = len(points["coef"])
        mean = {name: values.mean(axis=0, keepdims=True) for name, values in points.items()}
        return NormalMixture(
            mean=lambda X: linear_predictor(mean, X)[0],
            line=lambda X: (linear_predictor(points, X), np.zeros((count, 1))),
            noise=self._noise_variance(points),
            weights=np.full(count, 1 / count),
        )

    def log_likelihood(self, points: Parameters, rows: Rows) -> Array:
        variance = self._noise_variance(points)[:, None]
        return normal_log_density(rows.y, linear_predictor(points, rows.X), variance)

    # Many strengths of the prior.

    def at_strength(self, strength: float) -> Self:
        """The same problem under another lambda. It shares the factorisation if that still holds."""
        other = replace(self.with_scales(self.scales.with_strength(strength)), kept_refinement=None)
        if not self.scales.flat:
            vars(other).update(factorisation=self.factorisation, _projection=self._projection)
        return other

    def path(self, strengths: Array | None) -> dict[str, Array]:
        unit = self.at_strength(1.0)
        if strengths is None:
            noise = (
                unit.scales.known_variance
                if unit.scales.noise is None
                else unit.marginal.typical[0] ** 2
            )
            strengths = self.default_strengths(
                unit.spectrum.singular**2 / (1.0 if unit.scales.by_sigma else noise)
            )
        return {"precision": strengths} | ridge_path(unit, strengths)

    def most_evident(self) -> tuple[Self, dict[str, float]]:
        unit = self.at_strength(1.0)
        free = replace(
            unit.scales,
            noise=unit.scales.noise and ScalePrior("sigma"),
            by_sigma=False,
            learned=ScalePrior("precision"),
        )
        search = Marginal(unit.spectrum, free, unit.space)

        def log_evidence(points: Array) -> Array:
            return search.log_density(points) - points.sum(axis=1)  # less the Jacobian

        point = highest_point(log_evidence, search.guess)
        nudged = point + np.kron(np.eye(len(point)), [[-REACH / 6], [REACH / 6]])
        level = log_evidence(nudged) > log_evidence(point[None]) - 1e-6
        variance, precision = float(free.variance(point)), float(free.precision(point))
        if level.any():
            site = free.unknown[level.argmax() // 2].site
            warn(
                f"The evidence keeps rising as {site} goes to {'infinity' if level.argmax() % 2 else 0}"
                ", so the value found only stands for that limit. Give it a prior distribution instead."
            )
        best = unit.at_strength(precision * variance if self.scales.by_sigma else precision)
        best = best.with_scales(best.scales.with_variance(variance))
        return best, {
            "precision": precision,
            "sigma": variance**0.5,
            "log_evidence": float(log_evidence(point[None])[0]),
        }
