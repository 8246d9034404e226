"""A regression's log joint density at many points, effects and all.

Variational inference and the bridge work on it, and `compare()` tests the draws against it.
"""

from collections.abc import Callable
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from bayeslin._common import Array, Parameters
from bayeslin.core.runtime import cores, in_threads, single_threaded_blas
from bayeslin.inference.density import Density
from bayeslin.inference.program_joint import ProgramJoint
from bayeslin.models.regression.solve.coordinates import WholeCoordinates
from bayeslin.models.regression.solve.density import log_likelihood
from bayeslin.models.regression.solve.energy import PriorEnergy
from bayeslin.models.regression.solve.likelihood import LogLikelihood

BLOCK_VALUES, BLOCK_ROWS = 32_768, 512  # points x rows, so that a block fits a core's own cache
PER_PREDICTOR = 40  # roughly, the work of an exponential and a logarithm
WORTH_THREADS = 2e7  # of work


class RegressionJoint(ProgramJoint):
    """From the program. It says where any effects are, so that the bridge can undo their funnel."""

    def __init__(self, solver: Any, density: Density) -> None:
        super().__init__(density)
        self.solver, shapes = solver, density.shapes
        factors = sorted(solver.prior.factors, key=lambda one: -shapes[one.effects_site][-2])
        self.effects = []
        for factor in factors:  # under softmax, a level's effects in every class go together
            places = density.at(factor.effects_site).reshape(shapes[factor.effects_site])
            self.effects.append(np.moveaxis(places, -2, 0).reshape(places.shape[-2], -1))
        levels = [solver.rows.groups.of(one.name)[0] for one in factors]
        # Nested levels make no more pairs than there are inner levels.
        self.is_nested = all(
            np.unique([inner, outer], axis=1).shape[1] == len(np.unique(inner))
            for inner, outer in pairwise(levels)
        )

    def starts(self) -> Array:
        usable = self.finite(self.density.vectors_near(self.solver.likely_points()))
        return usable if len(usable) else super().starts()


class LatentGaussianJoint(RegressionJoint):
    """From energy.py, so that nothing is compiled."""

    is_shortcut = True

    def __init__(self, solver: Any) -> None:
        density = WholeCoordinates(solver.quick_program(), solver.prior, solver.problem.sites)
        super().__init__(solver, density)
        self.prior = PriorEnergy(density)

    @cached_property
    def blocks(self) -> list[LogLikelihood]:
        # Each block has a gradient as long as the vector, so a long one has fewer blocks.
        rows, height = self.solver.rows.counted(), max(BLOCK_ROWS, min(self.size, 20_000))
        count = -(-len(rows) // height)
        ends = np.linspace(0, len(rows), count + 1).astype(int)
        parts = [rows] if count <= 1 else [rows[start:end] for start, end in pairwise(ends)]
        return [log_likelihood(self.solver.prior, some, self.density) for some in parts]

    @cached_property
    def work(self) -> float:  # type: ignore[override]
        predictors = [one for block in self.blocks for one in block.predictors]
        return sum(one.design.size + PER_PREDICTOR * one.design.shape[0] for one in predictors)

    def with_gradients(self, vectors: Array) -> tuple[Array, Array]:
        def of_rows(weights: Array) -> Array:
            parts = (np.column_stack(one.value_and_gradient(weights)) for one in self.blocks)
            return reduce(np.add, parts)

        found = self._by_groups(of_rows, self.prior.weights(vectors))
        with np.errstate(all="ignore"):
            energies, gradients = self.prior.value_and_gradient(vectors, 1.0, -found[:, 1:])
            return found[:, 0] - energies, -gradients

    def scores(self, points: Parameters) -> tuple[Array, Array]:
        def of_rows(weights: Array) -> Array:
            return reduce(np.add, (one.gradient(weights) for one in self.blocks))

        vectors = self.vectors(points)
        slopes = self._by_groups(of_rows, self.prior.weights(vectors))
        with np.errstate(all="ignore"):
            return vectors, -self.prior.value_and_gradient(vectors, 1.0, -slopes)[1]

    def _by_groups(self, function: Callable[[Array], Array], weights: Array) -> Array:
        """A few points at a time, and on every core if there are many."""
        at_once = max(BLOCK_VALUES // len(self.blocks[0].row_weights), 1)

        def in_turn(some: Array) -> Array:
            starts = range(0, max(len(some), 1), at_once)
            return np.concatenate([function(some[at : at + at_once]) for at in starts])

        if len(weights) * self.work < WORTH_THREADS or len(weights) < cores():
            return in_turn(weights)
        with single_threaded_blas():
            return np.concatenate(in_threads(in_turn, np.array_split(weights, cores())))
