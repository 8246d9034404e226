"""Laplace's approximation with group effects or smooths.

A Gaussian is fitted to the marginal density of the other parameters, in the unconstrained space.
Each draw from it is completed by a draw of the effects, given those parameters.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayeslin._common import Array, Parameters
from bayeslin.core.covariance import Flatten
from bayeslin.core.programs import row_of
from bayeslin.core.runtime import single_threaded_blas
from bayeslin.core.solution import Distribution
from bayeslin.errors import ImproperPosteriorError, collected_warnings
from bayeslin.inference import optimizers
from bayeslin.inference.laplace import (
    Laplace,
    gaussian_at_mode,
)
from bayeslin.inference.optimizers import minimise_near
from bayeslin.inference.warmup import Whitening
from bayeslin.models.regression.priors.horseshoe import HorseshoePrior
from bayeslin.models.regression.solve.marginal.density import MarginalDensity, marginal_density
from bayeslin.models.regression.solve.marginal.drawing import draw_effects
from bayeslin.models.regression.solve.marginal.expansion import Expansion
from bayeslin.models.regression.solve.marginal.search import MarginalObjective

NEAR_ENOUGH, MOST_STEPS = 0.1, 50  # of a rough search: in sds of the mode, and of Newton's method
NO_CORRELATION_MODE = (
    "There is no MAP: with group_corr below 1 the density grows without bound as a correlation "
    "goes to -1 or 1. Give group_corr=1 or more, or use sample()."
)


@dataclass(frozen=True, eq=False)
class MarginalLaplace(Laplace):
    expansion: Expansion
    near: Parameters | None  # which mode it is in, if there are several

    description = "Laplace's Gaussian approximation, with the effects drawn given the rest"

    @classmethod
    def of(cls, density: MarginalDensity, near: Parameters | None) -> Self:
        objective = MarginalObjective(density, jacobian=True)
        found = gaussian_at_mode(objective, near)
        expansion = Expansion(objective.derivatives, found.centre)
        return cls(**found._asdict(), expansion=expansion, near=near)

    def _completed(self, points: Parameters) -> Parameters:
        return self.expansion.density.prior.likelihood.completed(points)

    def sites_of(self, vectors: Array) -> Parameters:
        return self._completed(self.expansion.density.parameters(vectors))

    @cached_property
    def _mode(self) -> Parameters:
        if any(one.pairs and one.concentration < 1 for one in self.expansion.density.prior.factors):
            raise ImproperPosteriorError(NO_CORRELATION_MODE)
        objective = MarginalObjective(self.expansion.density)
        with collected_warnings(), single_threaded_blas():  # a printed fit says if it is singular
            path = minimise_near(objective, self.near)
        if not path.converged:
            raise ImproperPosteriorError(
                "No MAP was found. optimize() says why, and takes options."
            )
        return self._completed(row_of(objective.parameters(path.vectors[-1:]), 0))

    def mode(self) -> Parameters:
        return self._mode

    def draw(self, count: int, rng: np.random.Generator) -> Parameters:
        points = super().draw(count, rng)
        return points | draw_effects(self.expansion, points, rng)

    def axes(self) -> None:
        """With the effects, it is no Gaussian."""

    def covariance(self, flatten: Flatten) -> Array:
        return Distribution.covariance(self, flatten)

    def moments(self) -> tuple[Parameters, Parameters]:
        """Only those of the effects come from the draws."""
        (drawn_mean, drawn_sd), (mean, sd) = Distribution.moments(self), super().moments()
        return drawn_mean | mean, drawn_sd | sd

    def quantiles(self, site: str, levels: Array) -> Array:
        return (Laplace if site in self._strata else Distribution).quantiles(self, site, levels)


def near_the_mode(
    density: MarginalDensity, near: list[Parameters | None]
) -> tuple[Whitening, Expansion]:
    """The highest of those near these values. None stands for the usual start."""
    prior = density.prior
    if isinstance(prior.coef, HorseshoePrior):  # it has none, so a Gaussian prior places the sds
        gaussian = replace(prior.gaussian, scale=density.spread.response_sd / density.spread.sd)
        prior = replace(prior, coef=None, gaussian=gaussian)
        density = marginal_density(prior, density.rows, density.counts)
    objective = MarginalObjective(density, jacobian=True)
    starts = [
        objective.starts[0] if one is None else density.vectors_near([one])[0] for one in near
    ]
    with collected_warnings():
        paths = [optimizers.newton(objective, one, MOST_STEPS, NEAR_ENOUGH) for one in starts]
    centre = min(paths, key=lambda path: path.objective[-1]).vectors[-1]
    root = optimizers.Curvature(objective._smooth_hessian(centre)).covariance_root()
    return Whitening(centre, root), Expansion(objective.derivatives, centre)
