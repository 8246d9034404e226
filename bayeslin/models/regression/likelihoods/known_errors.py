"""Rows whose noise has a known sd, se, as the studies of a meta-analysis have.

y_i ~ N(predictor_i, se_i^2 + sigma^2),    where sigma is 0 unless the model is given one
"""

from dataclasses import dataclass
from typing import Any

import numpyro.distributions as dist

from bayeslin._common import Array, Numeric
from bayeslin._records import record
from bayeslin.core.runtime import namespace
from bayeslin.models.regression.likelihoods.wrapper import LogDensity, Wrapper
from bayeslin.models.source import Source

LEAST_SD = 1e-100  # of a new row that is measured without error


@record("known_errors_likelihood")
@dataclass(frozen=True, repr=False)
class KnownErrors(Wrapper):
    has_sigma: bool

    _scales_curvature = ()

    def priors(self, scale: float) -> dict[str, Any]:
        priors = self.base.priors(scale)
        return {name: one for name, one in priors.items() if self.has_sigma or name != "sigma"}

    def _for_base(self, own: dict[str, Any]) -> dict[str, Any]:
        """The base's sigma is the sd of the two together."""
        se, sigma = own.get("se", 0.0), own.get("sigma", LEAST_SD)
        total = namespace(se, sigma).sqrt(se**2 + sigma**2)
        return {name: value for name, value in own.items() if name != "se"} | {"sigma": total}

    def distribution(self, predictor: Numeric, **own: Any) -> dist.Distribution:
        return self.base.distribution(predictor, **self._for_base(own))

    def _logs(self, of_base: LogDensity, y: Numeric, predictor: Numeric, **own: Any) -> Numeric:
        return of_base(y, predictor, **self._for_base(own))

    def _scores(self, y: Array, predictor: Array, **own: Any) -> dict[str, Array]:
        of_base = self._for_base(own)
        scores = self.base._scores(y, predictor, **of_base)
        return scores | {"sigma": scores["sigma"] * own.get("sigma", 0.0) / of_base["sigma"]}

    def _text(self, predictor: str, shown: dict[str, str]) -> str:
        if not self.has_sigma:
            return self.base._text(predictor, shown | {"sigma": "se"})
        variance = f"se^2 + {shown['sigma']}^2"
        text = self.base._text(predictor, shown | {"sigma": f"sqrt({variance})"})
        return text.replace(f"sqrt({variance})^2", variance)

    def _code(self, source: Source, arguments: list[str]) -> str:
        sd = "jnp.sqrt(se**2 + sigma**2)" if self.has_sigma else "se"
        return self.base._code(source, arguments).replace("sigma", sd)
