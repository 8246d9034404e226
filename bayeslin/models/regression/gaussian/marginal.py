"""The posterior of sigma and lambda, with the weights integrated out or at their best."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeslin._common import Array, Matrix, Numeric
from bayeslin._limits import by_blocks
from bayeslin.core.problem import ALL_MOMENTS
from bayeslin.data.matrices import dense
from bayeslin.errors import ImproperPosteriorError
from bayeslin.inference.scalar_search import REACH, derivatives, edge_points, highest_point, peaks
from bayeslin.models.regression.gaussian.closed_form import Conditional, Spectrum
from bayeslin.models.regression.priors.hyperparameters import Hyperparameters
from bayeslin.models.regression.solve.rotated.space import WeightSpace

LEVEL = 1e-3  # a tail whose log density falls by less than this per unit has no finite mass


def given(data: Spectrum, hyper: Hyperparameters, points: Numeric) -> Conditional:
    return Conditional(data, hyper.variance(points), hyper.precision(points))


def log_marginal(data: Spectrum, hyper: Hyperparameters, points: Numeric) -> Numeric:
    """log p(y, the hyperparameters' coordinates)."""
    return given(data, hyper, points).log_evidence() + hyper.log_prior(points, jacobian=True)


@dataclass(frozen=True, eq=False)
class Marginal:
    data: Spectrum
    hyper: Hyperparameters
    space: WeightSpace

    def given(self, points: Array) -> Conditional:
        return given(self.data, self.hyper, points)

    @cached_property
    def typical(self) -> tuple[float, float]:
        """A sigma and a lambda of the data's own order of magnitude."""
        data = self.data
        variance = (data.residual + data.projected @ data.projected) / data.count or 1.0
        return variance**0.5, (data.singular @ data.singular / data.count or 1.0) / variance

    @cached_property
    def guess(self) -> Array:
        return self.hyper.point(*self.typical)

    def _safely(self, function: Numeric, points: Array) -> Array:
        with np.errstate(all="ignore"):
            values = by_blocks(function, points, len(self.data.singular))
        too_far = np.any(np.abs(points - self.guess) > 2 * REACH, axis=1)
        return np.where(np.isnan(values) | too_far, -np.inf, values)

    def log_density(self, points: Array) -> Array:
        return self._safely(lambda some: log_marginal(self.data, self.hyper, some), points)

    def log_profile(self, points: Array, jacobian: bool = False) -> Array:
        """The log joint density at the best weights for each point, up to a constant."""

        def profile(some: Array) -> Array:
            peak = self.given(some).log_peak(self.space.penalized_count)
            return peak + self.hyper.log_prior(some, jacobian)

        return self._safely(profile, points)

    def joint_mode(self) -> Array:
        """Their MAP. For least squares under p(sigma) = sigma^k, sigma^2 = RSS / (n - k)."""
        noise, data = self.hyper.noise, self.data
        is_power = noise is not None and noise.distribution is None and not noise.rate
        if noise and is_power and data.flat and not data.proper_intercept and data.residual:
            power = noise.power * (2 if noise.site == "variance" else 1)
            return self.hyper.point(np.sqrt(data.residual / (data.count - power)), 0.0)
        return highest_point(self.log_profile, self.guess)

    @cached_property
    def _peaks(self) -> Array:
        return peaks(self.log_density, self.guess)

    @property
    def mode(self) -> Array:
        return self._peaks[0]

    @property
    def tops(self) -> Array:
        """Every mode, from the highest."""
        apart = np.abs(self._peaks - self.mode).max(axis=1, initial=0) > 0.01
        return np.vstack([self.mode, self._peaks[apart]])

    @cached_property
    def curvature(self) -> Array:
        """Minus the Hessian at the mode, kept positive even on a plateau."""
        if not len(self.mode):
            return np.empty((0, 0))
        values, axes = np.linalg.eigh(-derivatives(self.log_density, self.mode)[2])
        return axes * np.maximum(values, 0.25) @ axes.T

    def _outward_slopes(self, function: Numeric, centre: Array) -> Array:
        """How fast a log density rises at the far ends of each axis, low end first."""
        far, inner = function(np.concatenate(edge_points(self.guess, centre))).reshape(2, -1)
        with np.errstate(invalid="ignore"):
            slopes = far - inner
        return np.where(np.isfinite(slopes) & (np.abs(far) < 1e13), slopes, -np.inf)

    @cached_property
    def tail_slopes(self) -> Array:
        return self._outward_slopes(self.log_density, self.mode) if len(self.mode) else np.empty(0)

    def require_proper(self) -> None:
        for end in np.flatnonzero(self.tail_slopes > -LEVEL):
            site = self.hyper.unknown[end // 2].site
            if end % 2:
                cause = f"{self.data.count:g} row(s) are too few to bound {site} from above"
            else:
                cause = f"the line can fit y perfectly, so the mass piles up at {site} = 0"
            raise ImproperPosteriorError(
                f"The posterior is improper: {cause}. Fix sigma at a number, or give it a prior "
                "that vanishes there, such as LogNormal."
            )

    def require_mode(self, jacobian: bool = False) -> None:
        """Refuse a joint density that is unbounded. The weights need not be solved for to tell."""
        if not len(self.guess):
            return
        slopes = self._outward_slopes(lambda points: self.log_profile(points, jacobian), self.guess)
        for end in np.flatnonzero(slopes > LEVEL):
            site = self.hyper.unknown[end // 2].site
            if site == "precision":
                limit, remedy = (
                    "infinity" if end % 2 else "0",
                    "Fix precision, or use a Gamma prior",
                )
            else:
                limit = "0, because the line can fit y perfectly"
                remedy = "Fix sigma at a number, or use penalty="
            raise ImproperPosteriorError(
                f"There is no MAP: the joint density grows without bound as {site} goes to "
                f"{limit}. {remedy}. The mean from exact() or sample() needs no mode."
            )

    @cached_property
    def growth(self) -> dict[str, Array]:
        """How fast each parameter's log size grows at each far end: ends x the site's shape."""
        if not len(self.mode):
            return {}
        points = np.concatenate(edge_points(self.guess, self.mode))
        conditional, space = self.given(points), self.space
        sizes = self.hyper.values(points)
        for site in ("coef", "intercept")[: 1 + space.first]:
            means, variances = site_components(conditional, space, site)
            sizes[site] = np.sqrt(variances + means**2) + 1e-100
        return {site: np.subtract(*np.split(np.log(size), 2)) for site, size in sizes.items()}

    def finite_moments(self) -> dict[str, Array]:
        """The k-th moment exists if size^k times the density still falls at every end."""
        slopes = self.tail_slopes
        if np.all(slopes < -ALL_MOMENTS - 1):
            return {}
        orders = np.arange(1, ALL_MOMENTS + 1)
        return {
            site: np.all(np.multiply.outer(orders, growth.T) + slopes < -LEVEL, axis=-1).sum(axis=0)
            for site, growth in self.growth.items()
        }

    def emphasis(self, points: Array) -> Array:
        """The log size of the fastest-growing mean or variance that exists."""
        # Every parameter grows like a power of a scale: 1/2, 1 or 2. Take the largest finite one.
        powers = np.array([0, 0.25, 0.5, 1, 2, 4])
        finite = powers[:, None] + self.tail_slopes < -0.2
        low, high = np.max(powers[:, None] * finite, axis=0).reshape(-1, 2).T
        low = low * [prior.site == "precision" for prior in self.hyper.unknown]
        offsets = points - self.mode
        # A smooth maximum: a kink would cost the trapezoid rule its fast convergence.
        sizes = np.logaddexp(-np.minimum(low, 1) * offsets, np.minimum(high, 2) * offsets)
        return sizes.sum(axis=1)


def predictor_components(
    conditional: Conditional, space: WeightSpace, X: Matrix
) -> tuple[Array, Array]:
    """Means and variances, points x rows, of the linear predictor at X."""
    X = dense(X)
    design, offset = space.design(X)
    means, variances = conditional.predictor(design[:, space.first :], 1.0)
    if space.free_sizes[0]:
        variances += np.outer(
            1 / conditional.precision, space.basis.unseen_variance(X - space.origin)
        )
    return means + offset, variances


def site_components(
    conditional: Conditional, space: WeightSpace, site: str, some: slice = slice(None)
) -> tuple[Array, Array]:
    """Means and variances of `some` coefficients, or of the intercept: the predictor at 0."""
    if site == "intercept":
        means, variances = predictor_components(
            conditional, space, np.zeros((1, len(space.origin)))
        )
        return means[:, 0], variances[:, 0]
    means, variances = conditional.predictor(space.basis.directions[some], 0.0)
    if space.free_sizes[0]:
        variances += np.outer(1 / conditional.precision, space.basis.unseen_coef_variance[some])
    return means + space.prior.loc[some], variances
