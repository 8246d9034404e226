"""Positive amounts with mean mu = exp(predictor) and variance mu^3 / concentration."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bayeslin._common import LOG_2PI, Array, Numeric
from bayeslin._records import record
from bayeslin.core.runtime import namespace
from bayeslin.models.regression.likelihoods.base import WithConcentration, positive_rule
from bayeslin.models.regression.likelihoods.special import bounded_exp, log1mexp
from bayeslin.models.regression.likelihoods.tails import LogTails, log_normal_cdf
from bayeslin.models.source import Source


@record("inverse_gaussian_likelihood")
@dataclass(frozen=True, repr=False)
class InverseGaussian(WithConcentration):
    """Positive amounts with mean mu = exp(predictor) and variance mu^3 / concentration.

    Parameters
    ----------
    concentration
        The textbook's lambda, which has the units of y: a known number, a NumPyro distribution or
        `"flat"`. By default LogNormal(log(10 mean(y)), 2.5).
    """

    link = "log"
    _name, _support = "inverse_gaussian", dist.constraints.positive
    _rule = positive_rule("inverse_gaussian")
    _notation = "InverseGaussian(mean exp({predictor}), {concentration})"
    _scales_curvature = ("concentration",)

    def distribution(self, predictor: Numeric, concentration: Numeric) -> dist.Distribution:
        return Wald(predictor, concentration)

    def _log_density(self, y: Numeric, predictor: Numeric, concentration: Numeric) -> Numeric:
        log, gap = namespace(y, concentration).log, y * bounded_exp(-predictor) - 1
        return (log(concentration) - 3 * log(y) - LOG_2PI - concentration / y * gap**2) / 2

    def _scores(self, y: Array, predictor: Array, concentration: Array) -> dict[str, Array]:
        rate = bounded_exp(-predictor)
        gap = y * rate - 1
        return {
            "predictor": concentration * gap * rate,
            "concentration": (1 / concentration - gap**2 / y) / 2,
        }

    def _log_tails(self, x: Numeric, predictor: Numeric, concentration: Numeric) -> LogTails:
        """F = Phi(z) + exp(2 lambda / mu) Phi(-r (x / mu + 1)), with r^2 = lambda / x."""
        xp, rate = namespace(x, predictor, concentration), bounded_exp(-predictor)
        r = xp.sqrt(concentration / x)
        z = r * (x * rate - 1)
        first = log_normal_cdf(xp.where(z < 0, z, -z))
        second = 2 * concentration * rate + log_normal_cdf(-r * (x * rate + 1))
        below, above = xp.logaddexp(first, second), first + log1mexp(second - first)
        return LogTails.from_one(z < 0, xp.where(z < 0, below, above))

    def _variance(self, predictor: Array, concentration: Array) -> Array:
        return bounded_exp(3 * predictor) / concentration

    def _draw(self, rng: np.random.Generator, predictor: Array, concentration: Array) -> Array:
        noise, uniform = rng.standard_normal(predictor.shape), rng.random(predictor.shape)
        return _from_noise(bounded_exp(predictor), concentration, noise, uniform)

    def _scale(self, sd: float, centre: float) -> float:
        return float(np.exp(centre))

    def _code(self, source: Source, arguments: list[str]) -> str:
        source.imports.append(f"from {__name__} import Wald")
        return "Wald(predictor, concentration)"


class Wald(dist.Distribution):
    """The inverse Gaussian distribution, which NumPyro lacks."""

    arg_constraints: ClassVar = {
        "log_mean": dist.constraints.real,
        "concentration": dist.constraints.positive,
    }
    support = dist.constraints.positive

    def __init__(self, log_mean: Numeric, concentration: Numeric) -> None:
        self.log_mean, self.concentration = log_mean, concentration
        shape = jnp.broadcast_shapes(jnp.shape(log_mean), jnp.shape(concentration))
        super().__init__(shape, validate_args=False)

    @property
    def mean(self) -> Numeric:
        return bounded_exp(self.log_mean)

    @property
    def variance(self) -> Numeric:
        return self.mean**3 / self.concentration

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Numeric:
        keys, shape = jax.random.split(key), sample_shape + self.batch_shape
        noise, uniform = jax.random.normal(keys[0], shape), jax.random.uniform(keys[1], shape)
        return _from_noise(self.mean, self.concentration, noise, uniform)

    def log_prob(self, value: Numeric) -> Numeric:
        return InverseGaussian()._log_density(value, self.log_mean, self.concentration)

    def log_tails(self, x: Numeric) -> LogTails:
        return InverseGaussian()._log_tails(x, self.log_mean, self.concentration)


def _from_noise(mean: Numeric, concentration: Numeric, noise: Numeric, uniform: Numeric) -> Numeric:
    """lambda (y - mu)^2 / (mu^2 y) is noise^2. Its two roots are mu / ratio and mu ratio."""
    xp, half = namespace(mean, noise), mean * noise**2 / concentration / 2
    ratio = 1 + half + xp.sqrt(half * (half + 2))
    return xp.where(uniform * (1 + ratio) < ratio, mean / ratio, mean * ratio)
