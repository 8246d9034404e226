"""A regression's whole prior, with every number settled."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self, cast

import numpy as np
import numpyro.distributions as dist

from bayeslin._common import Array
from bayeslin._records import record
from bayeslin.core.sites import Program, bounds, innermost, is_flat
from bayeslin.models.regression.likelihoods.resolved import ResolvedLikelihood
from bayeslin.models.regression.priors.ard import ArdPrior
from bayeslin.models.regression.priors.cutpoints import CutpointPrior
from bayeslin.models.regression.priors.gaussian import GaussianPrior
from bayeslin.models.regression.priors.horseshoe import HorseshoePrior
from bayeslin.models.regression.priors.written import CoefPriors, InterceptPrior
from bayeslin.models.regression.program import (
    sample_all_but_effects,
)
from bayeslin.models.regression.terms.base import Effects
from bayeslin.models.regression.terms.coefficients import Coefficients
from bayeslin.models.regression.terms.groups import FactorPrior
from bayeslin.models.regression.terms.scales import Scale
from bayeslin.models.regression.terms.smooth import Smooth

LOG_CONCAVE = (
    dist.Normal,
    dist.MultivariateNormal,
    dist.Laplace,
    dist.HalfNormal,
    dist.Uniform,
    dist.ImproperUniform,
)


@record("regression_prior_3")
@dataclass(frozen=True, eq=False)
class RegressionPrior:
    likelihood: ResolvedLikelihood
    gaussian: GaussianPrior  # it holds for whichever of the next two is None
    coef: CoefPriors | HorseshoePrior | ArdPrior | None
    intercept: InterceptPrior | CutpointPrior | None
    classes: tuple[int, ...]  # (K,) for softmax
    factors: tuple[FactorPrior, ...] = ()  # of the group effects
    smooths: tuple[Smooth, ...] = ()

    @property
    def coefficients(self) -> Coefficients:
        return Coefficients(self.gaussian, self.classes, self.coef, self.intercept)

    @property
    def program(self) -> Program:
        """Of every site but the effects."""
        return partial(sample_all_but_effects, self.coefficients, self.effects, self.likelihood)

    @property
    def effects(self) -> tuple[Effects, ...]:
        """The terms whose weights are Gaussian, given scales that are learned."""
        return (*self.factors, *self.smooths)

    @property
    def scales(self) -> list[Any]:
        return [scale for term in self.effects for scale in term.scales]

    @property
    def learns_precision(self) -> bool:
        return self.coef is None and self.gaussian.hyper.learned is not None

    @cached_property
    def all_scales(self) -> list[Any]:
        """A built-in likelihood's own parameters, any learned precision, and then `scales`."""
        learned = [self.gaussian.hyper.learned] if self.learns_precision else []
        return [*map(Scale, [*self.likelihood.ranges, *learned]), *self.scales]  # type: ignore[arg-type]

    @property
    def ungrouped(self) -> Self:
        return replace(self, factors=())

    @property
    def is_one_gaussian(self) -> bool:
        """Whether `gaussian` is the prior of every weight that there is."""
        return not (self.coef or self.intercept or self.likelihood.predicted or self.effects)

    @property
    def is_ordinal(self) -> bool:
        return isinstance(self.intercept, CutpointPrior)

    @property
    def cutpoints(self) -> CutpointPrior | None:
        return self.intercept if isinstance(self.intercept, CutpointPrior) else None

    @property
    def has_intercept(self) -> bool:
        return self.gaussian.has_intercept and not self.is_ordinal

    @property
    def can_shift(self) -> bool:
        """Whether every predictor can move up or down, by an intercept or by cutpoints."""
        return self.weight_sites[-1] != "coef"

    @property
    def weight_sites(self) -> list[str]:
        """Those that the predictors are linear in, in the program's order."""
        sites = [*self.likelihood.predicted_sites, "coef"]
        if self.cutpoints and not self.cutpoints.known:
            return [*sites, "cutpoints"]
        return [*sites, "intercept"] if self.has_intercept else sites

    @property
    def has_flat_intercept(self) -> bool:
        """Or flat cutpoints."""
        if self.intercept is None:
            return self.gaussian.intercept_kind == "flat"
        return not self.intercept.proper

    @property
    def centre(self) -> Array:
        """The x at which the intercept's prior holds."""
        return (self.intercept or self.gaussian).centre

    def columns_with(self, test: Any) -> Array:
        """Which coefficients have a written distribution that passes this test."""
        found = np.zeros(len(self.gaussian.loc), dtype=bool)
        for positions, distribution in getattr(self.coef, "parts", ()):
            found[positions] = test(distribution)
        return found

    @property
    def flat_columns(self) -> Array:
        """Which coefficients are free to go anywhere."""
        if self.coef is None:
            return np.full(len(self.gaussian.loc), self.gaussian.hyper.flat)
        return self.columns_with(lambda one: is_flat(one) and np.isinf(bounds(one)).all())

    @property
    def is_fixed_gaussian(self) -> bool:
        """Or flat. The posterior is then about as Gaussian as the likelihood."""
        if self.coef is None:
            return self.gaussian.hyper.learned is None
        parts = getattr(self.coef, "parts", None)
        return parts is not None and all(
            isinstance(innermost(one), dist.Normal) for _, one in parts
        )

    @property
    def is_log_concave(self) -> bool:
        """In the coefficients and the intercept."""
        written, lines = [], cast(list[Any], [self, *self.likelihood.predicted])
        for line in lines:
            written += [one for _, one in getattr(line.coef, "parts", ())]
            if isinstance(line.intercept, InterceptPrior):
                written.append(line.intercept.distribution)
        is_local = isinstance(self.coef, HorseshoePrior | ArdPrior)
        return not (self.learns_precision or is_local) and all(
            isinstance(innermost(one), LOG_CONCAVE) for one in written
        )

    @property
    def improper_sites(self) -> list[str]:
        """Apart from the intercept."""
        sites = ["coef"] if self.flat_columns.any() or self.columns_with(is_flat).any() else []
        if self.is_ordinal and self.has_flat_intercept:
            sites.append("cutpoints")
        sites += [site for one in self.likelihood.predicted if one.is_flat for site in one.sites]
        sites += [name for name, one in self.likelihood.unknown.items() if not one.proper]
        return sites + [one.sd_site for one in self.effects if one.sd is None]
