"""P(y > t) = exp(-(t / scale)^shape), with scale = exp(predictor)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import numpyro.distributions as dist
from scipy.special import gammaln

from bayeslin._common import Array, Numeric
from bayeslin._records import record
from bayeslin.core.runtime import namespace
from bayeslin.models.regression.likelihoods.base import (
    Likelihood,
    check_parameter,
    or_default,
    positive_rule,
)
from bayeslin.models.regression.likelihoods.special import bounded_exp
from bayeslin.models.regression.likelihoods.tails import LogTails, exponential_tails


@record("weibull_likelihood")
@dataclass(frozen=True, repr=False)
class Weibull(Likelihood):
    """P(y > t) = exp(-(t / scale)^shape), with scale = exp(predictor), as in R's `survreg`.

    The hazard rises with time if the shape is above 1. exp(coef) is a ratio of times, and
    exp(-shape coef) one of hazards. The mean, which `predict` gives, is scale Gamma(1 + 1 / shape).

    Parameters
    ----------
    shape
        A known number, a NumPyro distribution or `"flat"`; by default LogNormal(0, 1.5). It is 1 /
        what `survreg` calls its scale.
    """

    shape: Any = None

    link = "log"
    _name, _support, _rule = "weibull", dist.constraints.positive, positive_rule("weibull")
    _notation = "Weibull(scale exp({predictor}), {shape})"
    _numpyro = "dist.Weibull(jnp.exp(predictor), shape)"
    _is_log_concave = True
    _scales_curvature = ("shape",)

    def __post_init__(self) -> None:
        check_parameter("shape", self.shape)

    def priors(self, scale: float) -> dict[str, Any]:
        return {"shape": or_default(self.shape, dist.LogNormal(0.0, 1.5))}

    def distribution(self, predictor: Numeric, shape: Numeric) -> dist.Distribution:
        return _Weibull(bounded_exp(predictor), shape)

    def _log_density(self, y: Numeric, predictor: Numeric, shape: Numeric) -> Numeric:
        """(y / scale)^shape is exponential, and z is its log."""
        log = namespace(y, shape).log
        z = shape * (log(y) - predictor)
        return z - bounded_exp(z) + log(shape) - log(y)

    def _log_tails(self, x: Numeric, predictor: Numeric, shape: Numeric) -> LogTails:
        return exponential_tails(shape * (namespace(x).log(x) - predictor))

    def _mean(self, predictor: Array, shape: Array) -> Array:
        return bounded_exp(predictor + gammaln(1 + 1 / shape))

    def _variance(self, predictor: Array, shape: Array) -> Array:
        excess = np.expm1(gammaln(1 + 2 / shape) - 2 * gammaln(1 + 1 / shape))
        return self._mean(predictor, shape) ** 2 * excess

    def _draw(self, rng: np.random.Generator, predictor: Array, shape: Array) -> Array:
        return bounded_exp(predictor) * rng.weibull(shape, predictor.shape)

    def _unit(self, **own: Any) -> Numeric:
        return 1 / own["shape"]


class _Weibull(dist.Weibull):
    """NumPyro's own density overflows where the shape is large."""

    def log_prob(self, value: Numeric) -> Numeric:
        return Weibull()._log_density(
            value, namespace(self.scale).log(self.scale), self.concentration
        )
