"""The one or two scalars of a linear model: the noise sigma and the prior precision lambda.

An unknown scalar is handled through an unconstrained coordinate, as NumPyro does: its logarithm,
or a logit if its prior has an upper bound. A "point" lists these coordinates.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints
from scipy import special

from bayeslin._common import LOG_2PI, Array, Numeric, Parameters
from bayeslin._records import record
from bayeslin.core.notation import distribution_text
from bayeslin.core.runtime import call_compiled, namespace
from bayeslin.core.sites import Site
from bayeslin.data.arguments import check_positive, is_number
from bayeslin.errors import DataError
from bayeslin.models.regression.priors.degrees import GammaAboveOne
from bayeslin.models.regression.priors.flat import Jeffreys
from bayeslin.models.source import Source

STATIC = {"static": True}


def _log_normal(prior: Any, value: Array) -> Array:
    z = (np.log(value) - prior.loc) / prior.scale
    return -(z**2 + LOG_2PI) / 2 - np.log(prior.scale * value)


def _log_beta(prior: Any, value: Array) -> Array:
    a, b = prior.concentration1, prior.concentration0
    return special.xlogy(a - 1, value) + special.xlog1py(b - 1, -value) - special.betaln(a, b)


def _half_cauchy(prior: Any, value: Array) -> Array:
    return np.log(2 / (np.pi * prior.scale)) - np.log1p((value / prior.scale) ** 2)


def _half_normal(prior: Any, value: Array) -> Array:
    return np.log(2 / prior.scale) - ((value / prior.scale) ** 2 + LOG_2PI) / 2


# The log densities of the usual priors, so that they compile nothing.
IN_NUMPY: dict[type, Callable[[Any, Array], Array]] = {
    dist.Exponential: lambda prior, value: np.log(prior.rate) - prior.rate * value,
    dist.HalfCauchy: _half_cauchy,
    dist.HalfNormal: _half_normal,
    dist.LogNormal: _log_normal,
    dist.Beta: _log_beta,
    dist.Uniform: lambda prior, value: 0 * value - np.log(prior.high - prior.low),
    GammaAboveOne: GammaAboveOne.log_prob,
}


@record("scale_prior")
@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Hyperprior:
    """A user's distribution, or else p(s) = s^power exp(-rate s), which needs no compiling.

    That form covers the default Exponential, the flat prior and Jeffreys'.
    """

    site: str = field(metadata=STATIC)
    distribution: Any = None
    power: float = 0.0
    rate: float = 0.0
    low: float = 0.0
    high: float | None = None

    @property
    def proper(self) -> bool:
        if self.distribution is None:
            return self.rate > 0
        return not isinstance(self.distribution, dist.ImproperUniform)

    def as_distribution(self) -> dist.Distribution:
        if self.distribution is not None:
            # NumPyro keeps what it derives inside a distribution, so a trace gets its own copy.
            return jax.tree.map(np.asarray, self.distribution)
        if self.rate > 0:
            return dist.Exponential(self.rate)
        return Jeffreys() if self.power else dist.ImproperUniform(constraints.positive, (), ())

    def text(self) -> str:
        if isinstance(prior := self.as_distribution(), dist.Exponential):
            return f"Exponential(mean {1 / np.asarray(prior.rate).item():.6g})"
        if self.distribution is not None:
            return distribution_text(self.distribution)
        return f"Jeffreys, density 1 / {self.site}" if self.power else "flat"

    def value(self, coordinate: Numeric) -> Numeric:
        xp = namespace(coordinate)
        if self.high is None:
            return self.low + xp.exp(coordinate)
        return self.low + (self.high - self.low) * xp.exp(-xp.logaddexp(0, -coordinate))

    def coordinate(self, value: float) -> float:
        """The inverse of `value`; a value outside the support gives a point inside it."""
        if self.high is None:
            return float(np.log(value - self.low if value > self.low else self.low or 1.0))
        share = (value - self.low) / (self.high - self.low)
        return float(np.log(share / (1 - share))) if 0 < share < 1 else 0.0

    def coordinates(self, values: Array) -> Array:
        """The inverse of `value`; NaN outside the support."""
        if self.high is None:
            return np.log(values - self.low)
        return np.log((values - self.low) / (self.high - values))

    def at_bound(self, coordinate: float) -> bool:
        """Whether the value equals a bound other than 0, to eight digits."""
        value = self.value(coordinate)
        return any(abs(value - bound) < 1e-8 * bound for bound in (self.low, self.high) if bound)

    def log_jacobian(self, coordinate: Numeric) -> Numeric:
        if self.high is None:
            return coordinate
        xp = namespace(coordinate)
        return xp.log(self.high - self.low) + coordinate - 2 * xp.logaddexp(0, coordinate)

    def log_density(self, value: Numeric) -> Numeric:
        xp = namespace(value)
        if self.distribution is None:
            normaliser = xp.log(xp.where(self.rate > 0, self.rate, 1.0))
            return normaliser + self.power * xp.log(value) - self.rate * value
        if xp is not np:
            return self.distribution.log_prob(value)
        if in_numpy := IN_NUMPY.get(type(self.distribution)):
            with np.errstate(all="ignore"):
                return in_numpy(self.distribution, value)
        # One length for every call, so that the density is compiled once.
        entries = np.shape(value)[-1:] if self.distribution.shape() else ()
        padded = np.resize(value, (-(-max(np.size(value), 1) // 1024), 1024, *entries))
        parts = [call_compiled(_log_prob, (), self.distribution, part) for part in padded]
        return np.ravel(parts)[: np.size(value)].reshape(np.shape(value))


def _log_prob(distribution: dist.Distribution, value: Numeric) -> Numeric:
    return distribution.log_prob(value)


def write_hyperprior(source: Source, prior: Hyperprior) -> None:
    if prior.proper or prior.distribution is not None:
        source.sample(prior.site, source.distribution(prior.site, prior.as_distribution()))
        return
    source.sample(prior.site, "dist.ImproperUniform(constraints.positive, (), ())")
    if prior.power:
        source.add(f'numpyro.factor("jeffreys_prior", -jnp.log({prior.site}))')


def read_hyperprior(site: str, written: Any) -> Hyperprior | float:
    """Check and read what the user wrote for `sigma`, `variance` or `precision`."""
    if is_number(written):
        return check_positive(site, written, or_zero=site == "precision")
    if site != "precision" and isinstance(written, str) and written in ("flat", "jeffreys"):
        return Hyperprior(site, power=-1.0 if written == "jeffreys" else 0.0)
    if not isinstance(written, dist.Distribution):
        words = "" if site == "precision" else ", 'flat', 'jeffreys'"
        raise DataError(
            f"{site}={written!r} is not an option. Give a number{words} or a NumPyro distribution."
        )
    low = np.asarray(getattr(written.support, "lower_bound", -np.inf), dtype=float)
    if written.shape() or written.is_discrete or low < 0:
        raise DataError(
            f"{site}={distribution_text(written)} is not allowed: it must be a continuous "
            "distribution over one positive number. Use, say, HalfNormal, Exponential or Gamma."
        )
    high = float(getattr(written.support, "upper_bound", np.inf))
    double = jax.tree.map(lambda leaf: np.asarray(leaf, dtype=float), written)
    prior = Hyperprior(site, double, low=float(low), high=high if high < np.inf else None)
    if site == "precision" and not prior.proper:
        raise DataError(
            "An improper prior on precision gives an improper posterior. Use a proper one, such "
            "as Gamma(2, 1)."
        )
    return prior


@record("scales")
@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Hyperparameters:
    """sigma and lambda. A known lambda is divided by sigma^2 if `by_sigma`, as for `penalty=`."""

    noise: Hyperprior | None = None
    known_variance: float = 1.0
    learned: Hyperprior | None = None
    known_precision: float = 1.0
    by_sigma: bool = field(default=False, metadata=STATIC)
    flat: bool = field(default=False, metadata=STATIC)

    @property
    def unknown(self) -> list[Hyperprior]:
        return [prior for prior in (self.noise, self.learned) if prior is not None]

    def with_precision(self, known_precision: float) -> "Hyperparameters":
        return replace(self, learned=None, known_precision=float(known_precision), flat=False)

    def flattened(self) -> "Hyperparameters":
        return replace(self, learned=None, known_precision=0.0, flat=True)

    def with_variance(self, variance: float) -> "Hyperparameters":
        return replace(self, noise=None, known_variance=float(variance))

    def variance(self, points: Numeric) -> Numeric:
        """sigma^2 at each point."""
        if self.noise is None:
            return self.known_variance * namespace(points).ones(points.shape[:-1])
        value = self.noise.value(points[..., 0])
        return value if self.noise.site == "variance" else value * value

    def precision(self, points: Numeric) -> Numeric:
        """The prior precision of the weights at each point; 0 if they are flat."""
        if self.learned is not None:
            return self.learned.value(points[..., -1])
        if self.by_sigma:
            return self.known_precision / self.variance(points)
        return self.known_precision * namespace(points).ones(points.shape[:-1])

    def log_prior(self, points: Numeric, jacobian: bool) -> Numeric:
        total = (
            self.log_jacobian(points) if jacobian else namespace(points).zeros(points.shape[:-1])
        )
        for axis, prior in enumerate(self.unknown):
            total = total + prior.log_density(prior.value(points[..., axis]))
        return total

    def log_jacobian(self, points: Numeric) -> Numeric:
        parts = (prior.log_jacobian(points[..., axis]) for axis, prior in enumerate(self.unknown))
        return sum(parts, namespace(points).zeros(points.shape[:-1]))

    def values(self, points: Array) -> Parameters:
        """The program's sites at each point."""
        sites = {one.site: one.value(points[..., axis]) for axis, one in enumerate(self.unknown)}
        return sites | {"sigma": np.sqrt(sites["variance"])} if "variance" in sites else sites

    def point(self, sigma: float, precision: float) -> Array:
        values = {"sigma": sigma, "variance": sigma**2, "precision": precision}
        return np.array([prior.coordinate(values[prior.site]) for prior in self.unknown])

    def sites(self) -> dict[str, Site]:
        return dict.fromkeys(self.values(np.zeros(len(self.unknown))), Site({}, positive=True))

    def axis(self, site: str) -> int:
        return len(self.unknown) - 1 if site == "precision" else 0
