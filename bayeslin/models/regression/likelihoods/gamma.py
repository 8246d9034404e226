"""Positive amounts with mean mu = exp(predictor) and variance mu^2 / concentration."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bayeslin._common import Array, Numeric
from bayeslin._records import record
from bayeslin.core.runtime import namespace
from bayeslin.models.regression.likelihoods.base import WithConcentration, positive_rule
from bayeslin.models.regression.likelihoods.incomplete import gamma_tails
from bayeslin.models.regression.likelihoods.special import (
    bounded_exp,
    log_gamma_density,
    log_gamma_density_slope,
)
from bayeslin.models.regression.likelihoods.tails import LogTails


@record("gamma_likelihood")
@dataclass(frozen=True, repr=False)
class Gamma(WithConcentration):
    """Positive amounts with mean mu = exp(predictor) and variance mu^2 / concentration.

    Parameters
    ----------
    concentration
        A known number, a NumPyro distribution or `"flat"`; by default LogNormal(log 10, 2.5).
    """

    link = "log"
    _is_log_concave = True
    _name, _support, _rule = "gamma", dist.constraints.positive, positive_rule("gamma")
    _notation = "Gamma(mean exp({predictor}), {concentration})"
    _numpyro = "dist.Gamma(concentration, concentration / jnp.exp(predictor))"
    _scales_curvature = ("concentration",)

    def distribution(self, predictor: Numeric, concentration: Numeric) -> dist.Distribution:
        return _Gamma(concentration, concentration * bounded_exp(-predictor))

    def _log_density(self, y: Numeric, predictor: Numeric, concentration: Numeric) -> Numeric:
        log_y = namespace(y).log(y)
        return log_gamma_density(concentration, log_y - predictor) - log_y

    def _scores(self, y: Array, predictor: Array, concentration: Array) -> dict[str, Array]:
        gap = np.log(y) - predictor
        return {
            "predictor": concentration * np.expm1(gap),
            "concentration": log_gamma_density_slope(concentration, gap),
        }

    def _log_tails(self, x: Numeric, predictor: Numeric, concentration: Numeric) -> LogTails:
        log = namespace(x, concentration).log
        return gamma_tails(concentration, log(x * concentration) - predictor)

    def _variance(self, predictor: Array, concentration: Array) -> Array:
        return bounded_exp(predictor) ** 2 / concentration

    def _draw(self, rng: np.random.Generator, predictor: Array, concentration: Array) -> Array:
        return rng.gamma(concentration, bounded_exp(predictor) / concentration)


class _Gamma(dist.Gamma):
    """NumPyro's own density loses a digit for each factor of 10 in the concentration."""

    def log_prob(self, value: Numeric) -> Numeric:
        gap = jnp.log(value * self.rate / self.concentration)
        return log_gamma_density(self.concentration, gap) - jnp.log(value)
