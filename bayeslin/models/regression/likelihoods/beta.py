"""Shares with mean mu = sigmoid(predictor) and variance mu (1 - mu) / (1 + concentration)."""

from dataclasses import dataclass

import numpy as np
import numpyro.distributions as dist

from bayeslin._common import Array, Numeric
from bayeslin._records import record
from bayeslin.core.runtime import namespace
from bayeslin.models.regression.likelihoods.base import WithConcentration
from bayeslin.models.regression.likelihoods.incomplete import beta_tails
from bayeslin.models.regression.likelihoods.special import (
    bounded_exp,
    log_gamma_density,
    log_gamma_density_slope,
    sigmoid,
    special,
)
from bayeslin.models.regression.likelihoods.tails import LogTails
from bayeslin.models.source import Source


@record("beta_likelihood")
@dataclass(frozen=True, repr=False)
class Beta(WithConcentration):
    """Shares with mean mu = sigmoid(predictor) and variance mu (1 - mu) / (1 + concentration).

    Parameters
    ----------
    concentration
        A known number, a NumPyro distribution or `"flat"`; by default LogNormal(log 10, 2.5).
    """

    link = "logit"
    _name, _support = "beta", dist.constraints.open_interval(0.0, 1.0)
    _rule = (
        "The beta likelihood needs y strictly between 0 and 1. Divide a percentage by 100. If the "
        "shares come from counts, use 'binomial' with trials=; otherwise move them inwards, as "
        "(y (n - 1) + 0.5) / n does for n rows. For true zeros, use 'zero_inflated_beta'."
    )
    _notation = "Beta(mean sigmoid({predictor}), {concentration})"
    _scales_curvature = ("concentration",)

    def distribution(self, predictor: Numeric, concentration: Numeric) -> dist.Distribution:
        return _Beta(predictor, concentration)

    def _log_kernel(self, y: Numeric, predictor: Numeric, concentration: Numeric) -> Numeric:
        """y and 1 - y are two gammas, given that their sum is 1."""
        (a, b), (of_y, of_rest) = shapes(predictor, concentration), _gaps(y, predictor)
        both = log_gamma_density(a, of_y) + log_gamma_density(b, of_rest)
        return both - log_gamma_density(concentration, 0.0)

    def _log_density(self, y: Numeric, predictor: Numeric, concentration: Numeric) -> Numeric:
        xp = namespace(y)
        return self._log_kernel(y, predictor, concentration) - xp.log(y) - xp.log1p(-y)

    def _scores(self, y: Array, predictor: Array, concentration: Array) -> dict[str, Array]:
        c, (a, b), (of_y, of_rest) = (
            concentration,
            shapes(predictor, concentration),
            _gaps(y, predictor),
        )
        in_a, in_b = log_gamma_density_slope(a, of_y), log_gamma_density_slope(b, of_rest)
        through_gaps = np.expm1(of_y) - np.expm1(of_rest)
        return {
            "predictor": a * b / c * (in_a - in_b + through_gaps),
            "concentration": (a * in_a + b * in_b) / c - log_gamma_density_slope(c, 0.0),
        }

    def _log_tails(self, x: Numeric, predictor: Numeric, concentration: Numeric) -> LogTails:
        return beta_tails(*shapes(predictor, concentration), special(x).logit(x))

    def _variance(self, predictor: Array, concentration: Array) -> Array:
        return sigmoid(predictor) * sigmoid(-predictor) / (1 + concentration)

    def _draw(self, rng: np.random.Generator, predictor: Array, concentration: Array) -> Numeric:
        return rng.beta(*shapes(predictor, concentration))

    def _code(self, source: Source, arguments: list[str]) -> str:
        source.imports.append("from jax.scipy.special import expit")
        return "dist.BetaProportion(expit(predictor), concentration)"


class _Beta(dist.Beta):
    """NumPyro's own density is slow to compile, and loses digits at a high concentration."""

    pytree_data_fields = ("predictor", "concentration")

    def __init__(self, predictor: Numeric, concentration: Numeric) -> None:
        super().__init__(*shapes(predictor, concentration))
        self.predictor, self.concentration = predictor, concentration

    def log_prob(self, value: Numeric) -> Numeric:
        return Beta()._log_density(value, self.predictor, self.concentration)


def _gaps(y: Numeric, predictor: Numeric) -> tuple[Numeric, Numeric]:
    """log(y / mu), and log((1 - y) / (1 - mu))."""
    xp, odds = namespace(y, predictor), bounded_exp(predictor)
    return xp.log(y * (1 + 1 / odds)), xp.log((1 - y) * (1 + odds))


def shapes(predictor: Numeric, concentration: Numeric) -> tuple[Numeric, Numeric]:
    """concentration mu, and concentration (1 - mu)."""
    odds = bounded_exp(predictor)
    return concentration / (1 + 1 / odds), concentration / (1 + odds)
