"""A coordinate for NUTS in which a weak smooth's log sd has no long tail.

If the rows allow a straight line, the density is level in sd near 0. In t = log sd it then falls
only as exp(t), and a chain that strays there is slow to return. So the left side is bent:

    t = centre - spread d - bend ramp(d)^2,    ramp(d) = (d + sqrt(d^2 + 1)) / 2,

where the ramp is about max(d, 0). With bend = 1 / 2, that tail is a standard normal's in d.
"""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np

from bayeslin._common import Array, Numeric
from bayeslin.inference.warmup import Whitening
from bayeslin.models.regression.solve.marginal.density import MarginalDensity

PROBE = 3.0  # the d at which the density is compared with a Gaussian's


class Bends(NamedTuple):
    """Each array has an entry for each coordinate. All but the smooths' sds have the bend 0."""

    centre: Array
    spread: Array
    bend: Array

    @classmethod
    def of(cls, density: MarginalDensity, whitening: Whitening) -> Self:
        """Each bend makes up for what the log density has failed to fall by at the probe."""
        (centre, root), energy = whitening, density.derivatives.value_and_gradient
        spread, bend = np.linalg.norm(root, axis=1), np.zeros(len(centre))
        for at in np.hstack([density.at(term.sd_site) for term in density.prior.smooths]):
            fall = energy(centre - PROBE * root @ root[at] / spread[at])[0] - energy(centre)[0]
            bend[at] = np.clip(0.5 - fall / PROBE**2, 0, 0.5) if np.isfinite(fall) else 0.0
        return cls(centre, spread, bend)

    def bent(self, vector: Numeric) -> tuple[Numeric, Numeric]:
        """With the log Jacobian."""
        d = (self.centre - vector) / self.spread
        hypotenuse = jnp.sqrt(d**2 + 1)
        added = self.bend * ((d + hypotenuse) / 2) ** 2
        return vector - added, jnp.log1p(2 * added / (hypotenuse * self.spread)).sum()
