"""Coordinates in which NUTS meets no funnel, with many rows in a level or few.

An effect that the data pins down is best sampled as it is: the centred form. One that the data
says little about is as narrow as its sd, and is best sampled as effect / sd: the non-centred form.
Both are served by measuring it from its conditional mean, in its conditional sds. With one term,

    effect = mean + z / sqrt(h + 1 / sd^2),

where h is the curvature of its rows' likelihood. Nested factors are treated so from the outside in,
each with those inside it integrated out; and before them all, those directions of the line that
the effects could mimic, such as the intercept. Any smooths come between the two (curves.py).

Nothing here changes the density: it is the program's, with this map's Jacobian. A poor guess makes
the sampler slower, and leaves it right.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import biject_to
from numpyro.infer.util import constrain_fn
from scipy import linalg

from bayeslin._common import Array, Numeric
from bayeslin.core.runtime import padded
from bayeslin.core.sites import Program
from bayeslin.core.traced import Traced, traced
from bayeslin.data.grouping import prefixed
from bayeslin.data.matrices import dense
from bayeslin.inference.density import Density
from bayeslin.inference.warmup import Whitening
from bayeslin.models.regression.sampling.effects.bends import Bends
from bayeslin.models.regression.sampling.effects.curves import Curves
from bayeslin.models.regression.sampling.effects.nests import (
    MOST_DIRECTIONS,
    Nest,
    mimicked_directions,
    nests_of,
)
from bayeslin.models.regression.sampling.horseshoe import HorseshoeCoordinates
from bayeslin.models.regression.solve import small_matrices as small
from bayeslin.models.regression.solve.marginal.density import MarginalDensity
from bayeslin.models.regression.solve.marginal.expansion import Expansion, sharpness
from bayeslin.models.regression.solve.prior_rows import predictor_rows
from bayeslin.models.regression.solve.starts import RegressionDensity


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class ConditionalMap:
    """From standard normal coordinates to the outer vector, which has all but the effects; and on
    to the effects.
    """

    whitening: Whitening  # roughly, the posterior of the outer vector
    nests: list[Nest]
    curves: Curves | None
    usual: dict[str, Numeric]  # for `sharpness`
    directions: Array  # those that the effects mimic, as changes to the line's coefficients
    moves: Array  # the same, as changes to the outer vector
    reading: Array  # how far a whitened vector lies along each, independently of the rest of it
    prior_precision: Array  # along them
    usual_root: Any = None  # of the posterior's precision along them, where the expansion is
    unused: Any = None  # 1 for a direction that is only padding
    bends: Bends | None = None

    @classmethod
    def of(
        cls,
        outer: RegressionDensity,
        whitening: Whitening,
        expansion: Expansion,
        most: int = MOST_DIRECTIONS,
    ) -> Self:
        """It follows up to `most` directions of the line."""
        moves = line_moves(outer, expansion)
        directions = mimicked_directions(expansion, np.any(moves, axis=0))[:, :most]
        moves = moves @ directions
        reading = np.linalg.pinv(linalg.solve(whitening.root, moves) if moves.size else moves)
        design = expansion.design
        nested = nests_of(design.levels, [count for count, _ in design.shapes])
        nests = [Nest.of(expansion, one, directions) for one in nested]
        curves = Curves.of(expansion, directions) if design.smooths else None
        precision = directions.T @ _line_precision(outer, expansion) @ directions
        found = cls(
            whitening, nests, curves, expansion.usual, directions, moves, reading, precision
        )
        if design.smooths and isinstance(outer, MarginalDensity):
            found = replace(found, bends=Bends.of(outer, whitening))

        roots = [small.lower(expansion.roots[one.term]) for one in design.factors]
        curvatures = [nest.eliminated(roots, 1.0).curvature for nest in nests]
        if curves:
            curvatures.append(curves.eliminated(expansion.smooth_root, 1.0).curvature)
        _, root = found._line_root(curvatures)
        square = [[*row, *[0.0] * (len(root) - len(row))] for row in root]
        return replace(found, usual_root=np.reshape(square, precision.shape))

    def _line_root(self, curvatures: list[small.Small]) -> tuple[small.Small, small.Small]:
        """The likelihood's curvature along the directions, and the root of the posterior's.

        Each nest leaves the line uncertain, and between crossed nests those variances add.
        """
        whole = curvatures[0]
        if len(curvatures) > 1:
            whole = small.inverse(small.added([small.inverse(one) for one in curvatures]))
        return whole, small.cholesky(small.added([whole, small.entries(self.prior_precision)]))

    def __call__(
        self,
        white: Numeric,
        z: list[Numeric],
        scales_at: Callable[[Numeric], tuple[list[Any], dict[str, Numeric]]],
        shift_at: Callable[[Numeric], Numeric],
    ) -> tuple[Numeric, list[Any], Numeric]:
        """The outer vector, the effects, and the log Jacobian up to a constant.

        `z`, the roots and the effects have an entry for each factor, and then one for all the
        smooths, whose effects are given as u. A factor's are terms x levels. Of an outer vector,
        `scales_at` gives the roots and the likelihood's parameters, and `shift_at` the line's
        shift.
        """
        vector, log_jacobian = self.whitening.vectors(white), 0.0
        if self.bends:
            vector, log_jacobian = self.bends.bent(vector)
        roots, own = scales_at(vector)
        times_usual = sharpness(own, self.usual)
        nests = [nest.eliminated(roots, times_usual) for nest in self.nests]
        curves = self.curves.eliminated(roots[-1], times_usual) if self.curves else None
        unabsorbed: list[Numeric] = [np.zeros(len(self.directions))] * len(nests)
        if self.moves.size:
            curvatures = [one.curvature for one in nests] + ([curves.curvature] if curves else [])
            if self.unused is not None:
                padding = small.entries(self.unused * np.eye(len(self.unused)))
                curvatures = [small.added([one, padding]) for one in curvatures]
            curvature, root = self._line_root(curvatures)
            usual = self.reading @ white
            along = small.solve_upper(root, list(usual @ self.usual_root))
            vector = vector + self.moves @ (jnp.stack(along) - usual)
            log_jacobian -= small.log_diagonal(root)
            if len(nests) > 1:  # each makes up for a share of the move, as it varies more
                force = small.times(curvature, along)
                shares = [jnp.stack(small.solve(small.cholesky(one), force)) for one in curvatures]
                unabsorbed = [self.directions @ (sum(shares[: len(nests)]) - one) for one in shares]

        shift, effects = shift_at(vector), dict[int, Any]()
        shifts = [shift - others for others in unabsorbed]
        if curves:
            u, of_curves = curves.u(shift, z[-1])
            effects[len(z) - 1], log_jacobian = u, log_jacobian + of_curves
            shifts = [jnp.append(one, roots[-1] * u - curves.curves.fitted) for one in shifts]
        for nest, own_shift in zip(nests, shifts):
            found, of_nest = nest.effects(own_shift, z)
            effects, log_jacobian = effects | found, log_jacobian + of_nest
        return vector, [effects[at] for at in range(len(z))], log_jacobian


def line_moves(outer: RegressionDensity, expansion: Expansion) -> Array:
    """From a change to each line's coefficients and height, to a change to the outer vector."""
    parts, classes = [], math.prod(outer.prior.classes)
    for (parameter, entry), width in zip(expansion.design.predictors, expansion.widths):
        moves = np.zeros((outer.size, width))
        coef, intercept = (outer.at(prefixed(parameter, site)) for site in ("coef", "intercept"))
        columns = np.arange(width - 1) if parameter else outer.columns
        is_mapped = parameter is None and isinstance(outer, HorseshoeCoordinates)
        if len(coef) == classes * len(columns) and not is_mapped:
            moves[coef.reshape(classes, len(columns))[sum(entry)], columns] = 1
        if len(intercept) == classes:
            moves[intercept[sum(entry)], -1] = 1
        moves[outer.at("cutpoints")[:1], -1] = -1
        parts.append(moves)
    return np.hstack(parts) * ~outer.is_constrained[:, None]


def _line_precision(outer: RegressionDensity, expansion: Expansion) -> Array:
    """That of a Gaussian prior on the lines; any other counts as flat."""
    parts, prior = [], outer.prior
    for (parameter, _), width in zip(expansion.design.predictors, expansion.widths):
        line: Any = prior.likelihood.parameters[parameter] if parameter else prior
        gaussian = line.prior if parameter else prior.gaussian
        intercept = None if prior.is_ordinal else line.intercept
        rows = predictor_rows(gaussian, line.coef, intercept)
        own = prior.likelihood.known | prior.likelihood.completed(expansion.values)
        scale = 1 / own["sigma"] if gaussian.hyper.by_sigma else float(not gaussian.hyper.learned)
        A = padded(dense(rows.A), len(rows.b), width) * np.where(rows.is_scaled, scale, 1)[:, None]
        parts.append(A.T @ A)
    return linalg.block_diag(*parts)


class GroupCoordinates(Density):
    def __init__(
        self, program: Program, outer: RegressionDensity, whitening: Whitening, expansion: Expansion
    ) -> None:
        """`outer` is a density of all but the effects, and `whitening` is roughly its posterior."""
        self.outer, self.expansion = outer, expansion
        self.design = expansion.design
        self.map = ConditionalMap.of(outer, whitening, expansion)
        super().__init__(program)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.program, self.outer, self.map.whitening, self.expansion)

    def _roots(self, vector: Numeric) -> dict[Any, Numeric]:
        parts = {name: jnp.ravel(part) for name, part in self.outer.split(vector).items()}
        return {term: term.root_at(parts) for term in self.design.terms}

    def _scales(self, vector: Numeric) -> tuple[list[Any], dict[str, Numeric]]:
        coordinates, own = self.outer.split(vector), self.outer.prior.likelihood.priors()
        values = {name: biject_to(prior.support)(coordinates[name]) for name, prior in own.items()}
        by_term = self._roots(vector)
        roots = [small.lower(by_term[one.term]) for one in self.design.factors]
        if self.design.smooths:
            roots.append(jnp.concatenate(self.design.smooth_roots(by_term)))
        return roots, values

    def _outer_coordinates(self, vector: Numeric) -> tuple[dict[str, Numeric], Numeric]:
        """As the program has them, with the log Jacobian. A horseshoe has a map of its own."""
        log_jacobian = 0.0
        if isinstance(self.outer, HorseshoeCoordinates):
            vector, log_jacobian = self.outer._vectors(vector)
        return self.outer.split(vector), log_jacobian

    def _shift(self, vector: Numeric) -> Numeric:
        coordinates, _ = self._outer_coordinates(vector)
        return self.expansion.shift(constrain_fn(self.outer.program, (), {}, coordinates))

    def _mapped(self, z: Numeric) -> tuple[dict[str, Numeric], Numeric]:
        """The program's coordinates by site, and log |d vector / d z| up to a constant."""
        given, design = self.split(z), self.design
        parts = [given[one.term.effects_site][one.entry].T for one in design.factors]
        if design.smooths:
            own = [given[one.term.effects_site][one.entry].ravel() for one in design.smooths]
            parts.append(jnp.concatenate(own))
        vector, effects, log_jacobian = self.map(
            self.outer.join(given), parts, self._scales, self._shift
        )

        found: dict[Any, list[Numeric]] = {term: [] for term in design.terms}
        for block, terms in zip(design.factors, effects):
            found[block.term].append(jnp.stack(terms, axis=1))
        roots = self._roots(vector)
        for term, _, columns, _ in design.smooths:
            sds = term.effect_sds(roots[term])
            found[term].append(
                sds * effects[-1][columns.start - design.factor_width :][: term.size]
            )
            log_jacobian += jnp.log(sds).sum()
        coordinates, of_outer = self._outer_coordinates(vector)
        for term, by_class in found.items():
            site = term.effects_site
            coordinates[site] = jnp.stack(by_class).reshape(self.shapes[site])
        return coordinates, log_jacobian + of_outer

    def energy(self, vector: Numeric, jacobian: Numeric) -> Numeric:
        mapped, log_jacobian = self._mapped(jnp.asarray(vector))
        return super().energy(self.join(mapped), jacobian) - jacobian * log_jacobian

    @cached_property
    def _constrain(self) -> Traced:
        def constrain(z: Numeric) -> list[Numeric]:
            parts = self._mapped(z)[0]
            outer = {name: parts[name] for name in self.outer.shapes}
            values = parts | constrain_fn(self.outer.program, (), {}, outer)
            return [values[name] for name in self.shapes]

        return traced(constrain, np.zeros(self.size))
