"""A program's log joint density at many points, by tracing. One compilation serves every use."""

from functools import cached_property

import numpy as np

from bayeslin._common import Array, Parameters
from bayeslin.core.joint import Joint
from bayeslin.inference.density import WITH_JACOBIAN, Density

BATCH = 128
MANY_COORDINATES = 300  # beyond which each further start costs too much


class ProgramJoint(Joint):
    def __init__(self, density: Density) -> None:
        self.density, self.size = density, density.size
        self.is_constrained = density.is_constrained

    @cached_property
    def work(self) -> float:  # type: ignore[override]
        return self.density.value_and_gradient.work

    def with_gradients(self, vectors: Array) -> tuple[Array, Array]:
        jacobians = np.full(len(vectors), WITH_JACOBIAN)
        energies, slopes = self.density.value_and_gradient.at_each(vectors, jacobians, batch=BATCH)
        return -energies, -slopes

    def scores(self, points: Parameters) -> tuple[Array, Array]:
        return self.density.scores(points)

    def parameters(self, vectors: Array) -> Parameters:
        return self.density.parameters(vectors)

    def vectors(self, points: Parameters) -> Array:
        return self.density.vectors(points)

    def starts(self) -> Array:
        """At 0, at the mode, near the prior and between -2 and 2; or else any with a density."""
        rng, count = np.random.default_rng(0), 1 if self.size > MANY_COORDINATES else 2
        tops = [mode.gaussian.centre for mode in self.density.modes.found[:1]]
        spread = rng.uniform(-2, 2, (count - 1, self.size))  # mirrored, in case a sign is free
        from_prior = self.density.near_prior(count, rng)
        usable = self.finite(
            np.vstack([self.density.near_zero, *tops, from_prior, spread, -spread])
        )
        return usable if len(usable) else self.density.starts(count, rng)

    def finite(self, vectors: Array) -> Array:
        """The rows at which the density and its gradient are finite."""
        return vectors[np.isfinite(np.column_stack(self.with_gradients(vectors))).all(axis=1)]
