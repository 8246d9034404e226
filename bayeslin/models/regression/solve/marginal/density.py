"""The density of all but the effects: their prior, times the likelihood of likelihood.py."""

from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.util import constrain_fn

from bayeslin._common import Array, Numeric, Parameters
from bayeslin.core.traced import Traced, traced
from bayeslin.data.layout import Rows
from bayeslin.inference import climbing
from bayeslin.inference.density import WITH_JACOBIAN
from bayeslin.models.regression.linearised import information
from bayeslin.models.regression.priors.whole import RegressionPrior
from bayeslin.models.regression.solve.coordinates import (
    Coordinates,
    PriorCoordinates,
    is_latent_gaussian,
)
from bayeslin.models.regression.solve.density import log_likelihood
from bayeslin.models.regression.solve.energy import Energy, PriorEnergy
from bayeslin.models.regression.solve.likelihood import LogLikelihood
from bayeslin.models.regression.solve.marginal.design import Design, Predictor
from bayeslin.models.regression.solve.marginal.likelihood import MarginalLikelihood, Mode
from bayeslin.models.regression.solve.starts import RegressionDensity

PARAMETER_NOISE, PARAMETER_SPREAD = 1.0, 0.3  # for a start, in the log or logit of a parameter


def marginal_density(
    prior: RegressionPrior, rows: Rows, counts: tuple[int, ...], undecided: Array | None = None
) -> "MarginalDensity":
    """`counts` are the factors' numbers of levels."""
    kind = LatentGaussianMarginal if is_latent_gaussian(prior) else MarginalDensity
    return kind(prior, rows, counts, undecided)


class MarginalDensity(RegressionDensity):
    """For any prior, which JAX differentiates. Its program, and so its `energy`, is only that."""

    def __init__(
        self, prior: RegressionPrior, rows: Rows, counts: tuple[int, ...], undecided: Array | None
    ) -> None:
        super().__init__(prior.program, prior, rows.counted(), undecided)
        self.counts, self.design = counts, Design(prior, self.rows, counts)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.prior, self.rows, self.counts, self.undecided)

    @property
    def derivatives(self) -> "MarginalEnergy":  # type: ignore[override]
        return MarginalEnergy(self, WITH_JACOBIAN)

    def _energy(self) -> climbing.Energy:
        return self.derivatives.value_and_gradient

    def _line_with(self, coef: Array, sigma: float) -> Parameters:
        """At first the terms and the noise share what the line leaves unexplained."""
        likelihood = self.prior.likelihood
        share = (sum(term.parameter is None for term in self.prior.effects) + 1) ** -0.5
        values = super()._line_with(coef, share * sigma)
        noise = spread = share * sigma
        if likelihood.family.link != "identity":
            noise, spread = information(likelihood, self.rows) ** -0.5, share
        for term in self.prior.effects:
            units = (PARAMETER_NOISE, PARAMETER_SPREAD) if term.parameter else (noise, spread)
            values |= term.typical_scales(self.rows, *units)
        return values

    # The likelihood.

    @cached_property
    def _weight_places(self) -> Coordinates:
        return PriorCoordinates(self.prior)

    @cached_property
    def without_effects(self) -> LogLikelihood:
        """The log likelihood when every effect is 0."""
        return log_likelihood(self.prior, self.rows, self._weight_places)

    def argument_of(self, predictor: Predictor) -> int:
        """Its place among the arguments of the rows' terms."""
        likelihood = self.prior.likelihood
        if predictor.parameter is None:
            return sum(predictor.entry)
        names = [*likelihood.unknown, *(one.name for one in likelihood.predicted)]
        return 1 + names.index(predictor.parameter)

    def new_likelihood(self) -> MarginalLikelihood:
        latent = [self.argument_of(one) for one in self.design.predictors]
        is_quadratic = self.prior.likelihood.is_gaussian and latent == [0]
        at = self._weight_places.at
        return MarginalLikelihood(self.without_effects, self.design, latent, at, is_quadratic)

    # The prior.

    def _weights_in_jax(self, vector: Numeric) -> Numeric:
        parts = self.split(vector)
        sites = constrain_fn(self.program, (), {}, parts)
        parts |= {name: sites[name] for name in self.prior.weight_sites}
        return jnp.concatenate([jnp.ravel(parts[name]) for name in self._weight_places.shapes])

    @cached_property
    def _of_prior(self) -> Traced:
        """The prior's energy, the weights, and the whole gradient given the slopes in those."""

        def with_gradient(vector: Numeric, jacobian: Numeric, slopes: Numeric) -> tuple:
            found, pull_back = jax.vjp(
                lambda at: (self.energy(at, jacobian), self._weights_in_jax(at)), vector
            )
            return *found, pull_back((jnp.ones(()), slopes))[0]

        slopes = np.zeros(self._weight_places.size)
        return traced(with_gradient, np.zeros(self.size), WITH_JACOBIAN, slopes)

    def weights(self, vector: Array) -> Array:
        """What the likelihood takes: the coefficients themselves, and the rest's coordinates."""
        return self._of_prior(vector, WITH_JACOBIAN, np.zeros(self._weight_places.size))[1]

    def with_prior(self, likelihood: Any, vector: Array, jacobian: Numeric) -> tuple[float, Array]:
        """The energy and its gradient."""
        value, slopes = likelihood.value_and_gradient(self.weights(vector))
        energy, _, gradient = self._of_prior(vector, jacobian, -slopes)
        return float(energy) - value, gradient


class LatentGaussianMarginal(MarginalDensity, Coordinates):
    """Under a Gaussian prior on the coefficients, or a flat one. It compiles nothing."""

    @cached_property
    def _prior_energy(self) -> PriorEnergy:
        return PriorEnergy(self, self.ties)

    def weights(self, vector: Array) -> Array:
        return self._prior_energy.weights(vector)

    def with_prior(self, likelihood: Any, vector: Array, jacobian: Numeric) -> tuple[float, Array]:
        return Energy(self._prior_energy, likelihood, float(jacobian)).value_and_gradient(vector)


class MarginalEnergy:
    """Minus the log of the marginal density, during one search."""

    def __init__(self, density: MarginalDensity, jacobian: Numeric) -> None:
        self.density, self.jacobian, self.likelihood = density, jacobian, density.new_likelihood()
        self._remembered: dict[bytes, tuple[float, Array]] = {}

    def given(self, jacobian: Numeric) -> "MarginalEnergy":
        return MarginalEnergy(self.density, jacobian)

    def value_and_gradient(self, vector: Array) -> tuple[float, Array]:
        if (key := vector.tobytes()) not in self._remembered:
            self._remembered[key] = self.density.with_prior(self.likelihood, vector, self.jacobian)
        return self._remembered[key]

    def mode(self, vector: Array) -> tuple[Mode, dict[Any, Array]]:
        """That of the effects; and each term's root."""
        weights = self.density.weights(vector)
        with np.errstate(all="ignore"):
            roots = self.likelihood.roots(weights)
            return self.likelihood.mode(weights, roots), roots

    def covariances_of_first_formula(self, vector: Array) -> Array | float:
        """Rows x its predictors x its predictors: of what the effects add, given this vector."""
        predictors = self.density.design.predictors
        first = [at for at, one in enumerate(predictors) if one.parameter is None]
        return (
            self.mode(vector)[0].conditional.covariances()[:, first][:, :, first] if first else 0.0
        )

    def effects(self, vectors: Array) -> Parameters:
        """Their sites, at their mode given each of these vectors."""
        weights = np.array([self.density.weights(vector) for vector in vectors])
        u = np.array([self.likelihood.evaluation(one).u for one in weights])
        with np.errstate(all="ignore"):
            return self.density.design.effects(u, self.likelihood.roots(weights))
