"""A small model's prior on all but its group effects, in shapes that other models share.

As in sampling/padded.py, the line is padded with zeros. It serves only NUTS.
"""

from dataclasses import dataclass, field
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bayeslin._common import Array, Numeric
from bayeslin.data.layout import Rows
from bayeslin.models.regression.priors.hyperparameters import STATIC
from bayeslin.models.regression.priors.whole import RegressionPrior
from bayeslin.models.regression.sampling.effects.nests import nests_of
from bayeslin.models.regression.sampling.padded import PaddedEnergy, fits_padding
from bayeslin.models.regression.solve import small_matrices as small
from bayeslin.models.regression.terms.correlations import (
    Correlations,
    as_matrix,
    log_density_of_coordinates,
    root_of_coordinates,
)
from bayeslin.models.regression.terms.groups import FactorPrior

SHARED_LEVELS = (32, 128, 512)


def groups_fit_padding(prior: RegressionPrior, rows: Rows, counts: tuple[int, ...]) -> bool:
    """Whether it is small, has Exponential or flat priors on its sds, and nests no factors."""
    line_size = len(prior.likelihood.unknown) + rows.X.shape[1] + 1
    if prior.smooths or prior.likelihood.predicted:
        return False
    if prior.is_ordinal or max(counts) > max(SHARED_LEVELS):
        return False
    if not all(one.sd is None or isinstance(one.sd, dist.Exponential) for one in prior.factors):
        return False
    if not fits_padding(prior, rows, line_size):
        return False
    return len(nests_of(rows.counted().groups.levels, counts)) == len(counts)  # type: ignore[union-attr]


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class PaddedFactor:
    """A factor's prior. Its coordinates are the log sds, and then those of the correlations."""

    blocks: tuple[int, ...] = field(metadata=STATIC)
    rates: Array  # of the sds' Exponential prior; 0 if that is flat
    shapes: Array  # of the correlations' prior

    @classmethod
    def of(cls, prior: FactorPrior) -> Self:
        rates = np.zeros(prior.width) + (0.0 if prior.sd is None else np.asarray(prior.sd.rate))
        return cls(
            prior.blocks, rates, np.array(Correlations(prior.blocks, prior.concentration).shapes)
        )

    @property
    def size(self) -> int:
        return len(self.rates) + len(self.shapes)

    def root(self, coordinates: Numeric) -> Numeric:
        log_sd, partials = jnp.split(coordinates, [len(self.rates)])
        return jnp.exp(log_sd)[:, None] * as_matrix(root_of_coordinates(self.blocks, partials))

    def energy(self, coordinates: Numeric) -> Numeric:
        """With the Jacobians, and up to a constant."""
        log_sd, partials = jnp.split(coordinates, [len(self.rates)])
        energy = jnp.sum(self.rates * jnp.exp(log_sd) - log_sd)
        return energy - log_density_of_coordinates(self.shapes, partials)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class PaddedPrior:
    """The outer vector has each factor's coordinates, and then the padded vector of `line`."""

    factors: list[PaddedFactor]
    line: PaddedEnergy

    @property
    def width(self) -> int:
        return sum(factor.size for factor in self.factors) + self.line.width

    def split(self, vector: Numeric) -> list[Numeric]:
        return jnp.split(vector, np.cumsum([factor.size for factor in self.factors]))

    def energy(self, vector: Numeric) -> Numeric:
        *scales, line = self.split(vector)
        energies = [factor.energy(part) for factor, part in zip(self.factors, scales)]
        return sum(energies, self.line._prior_energy(line))

    def scales(self, vector: Numeric) -> tuple[list[Numeric], dict[str, Numeric]]:
        """Each factor's root, and the likelihood's own parameters."""
        *scales, line = self.split(vector)
        return [one.root(part) for one, part in zip(self.factors, scales)], self.line._own(line)

    def small_scales(self, vector: Numeric) -> tuple[list[small.Small], dict[str, Numeric]]:
        roots, own = self.scales(vector)
        return [small.lower(root) for root in roots], own
