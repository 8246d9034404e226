"""A small model's density for NUTS, in a shape that other models with the same brackets share.

It is the density of coordinates.py, on padded arrays. Each factor gains levels with no rows:

    energy = - log p(all but the effects) - log p(effects | their sds and correlations)
             - sum_i w_i log p(y_i | predictor_i) - log Jacobian

up to a constant. A level that is only padding has the effect 0, where its density and its Jacobian
cancel. A test holds this to the program, and so does `compare()`.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from bayeslin._common import Array, Numeric, Parameters
from bayeslin.core.runtime import call_compiled, padded
from bayeslin.core.sites import Program
from bayeslin.inference.density import WITH_JACOBIAN, Density
from bayeslin.inference.warmup import Whitening
from bayeslin.models.regression.sampling.effects.coordinates import ConditionalMap, line_moves
from bayeslin.models.regression.sampling.effects.nests import MOST_DIRECTIONS
from bayeslin.models.regression.sampling.effects.padded_prior import (
    SHARED_LEVELS,
    PaddedFactor,
    PaddedPrior,
)
from bayeslin.models.regression.sampling.padded import (
    BLOCK_ROWS,
    BLOCKS,
    PaddedDensity,
    PaddedEnergy,
)
from bayeslin.models.regression.solve import small_matrices as small
from bayeslin.models.regression.solve.marginal.density import MarginalDensity
from bayeslin.models.regression.solve.marginal.expansion import Expansion
from bayeslin.models.regression.terms.correlations import (
    Correlations,
    log_density_of_coordinates,
)

SHARED_DIRECTIONS = (0, 2, MOST_DIRECTIONS)
BATCH = 512
HUGE = 1e100  # the square of anything smaller is finite


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class GroupEnergy:
    prior: PaddedPrior
    map: ConditionalMap  # its line is the whole outer vector
    line: PaddedEnergy  # with the rows
    levels: list[Array]  # for each factor, blocks x rows
    Z: list[Array]  # for each factor, blocks x terms x rows
    places: Array  # the sampler's padding comes last; this order puts each part's after that part
    back: Array  # the inverse order

    @property
    def width(self) -> int:
        return len(self.places)

    @property
    def work(self) -> float:
        return self.line.work + 10.0 * self.width

    def _before_the_rows(self, z: Numeric) -> tuple[Numeric, Numeric, list[Numeric]]:
        """The energy so far, the line's vector, and each factor's effects."""
        vector, effects, log_jacobian = _mapped(self.prior, self.map, z)
        energy = self.prior.energy(vector) - log_jacobian
        for root, terms in zip(self.prior.small_scales(vector)[0], effects):
            white = small.solve_lower(root, terms)
            energy += jnp.sum(small.dot(white, white) / 2 + small.log_diagonal(root))
        return energy, self.prior.split(vector)[-1], [jnp.stack(terms) for terms in effects]

    def within_jax(self, z: Numeric, jacobian: Numeric = WITH_JACOBIAN) -> Any:
        """The energy and its gradient, always with the Jacobian."""
        return jax.jit(GroupEnergy._with_gradient)(self, z)  # NUTS asks several times: trace once

    def _with_gradient(self, z: Numeric) -> Any:
        (energy, line, effects), pull_back = jax.vjp(self._before_the_rows, _at(z, self.places))

        def add_block(index: Numeric, total: Any) -> Any:
            block = {name: stack[index] for name, stack in self.line.blocks.items()}
            groups = [(levels[index], Z[index]) for levels, Z in zip(self.levels, self.Z)]
            offset = block["offset"]  # to the line, the effects are one more offset
            for (levels, Z), terms in zip(groups, effects):
                offset += small.dot([_at(one, levels) for one in terms], list(Z))
            value, (by_line, by_row) = jax.value_and_grad(
                lambda line, offset: self.line._block_energy(line, block | {"offset": offset}),
                (0, 1),
            )(line, offset)
            by_effects = [
                _added_by_level(sums, levels, Z * by_row)
                for sums, (levels, Z) in zip(total[2], groups)
            ]
            return total[0] + value, total[1] + by_line, by_effects

        start = energy, *jax.tree.map(jnp.zeros_like, (line, effects))
        energy, *slopes = lax.fori_loop(0, self.line.used, add_block, start)
        return energy, _at(pull_back((jnp.ones(()), *slopes))[0], self.back)

    def __call__(self, z: Array, jacobian: Numeric = WITH_JACOBIAN) -> tuple[Array, Array]:
        value, gradient = call_compiled(GroupEnergy.within_jax, (), self, padded(z, self.width))
        return value, gradient[: len(z)]

    def mapped_rows(self, vectors: Array) -> Any:
        """`_mapped` at each row of the sampler's coordinates."""
        whole = padded(vectors, len(vectors) + -len(vectors) % BATCH, self.width)[:, self.places]
        found = [
            call_compiled(_mapped_rows, (), self.prior, self.map, whole[at : at + BATCH])
            for at in range(0, len(whole), BATCH)
        ]
        return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(vectors)], *found)


def _mapped(prior: PaddedPrior, mapping: ConditionalMap, z: Numeric) -> tuple:
    """The outer vector, each factor's effects, and the log Jacobian."""
    shapes = {nest.factors[0]: nest.pull.shape for nest in mapping.nests}
    sizes = [prior.width, *(math.prod(shapes[factor]) for factor in range(len(shapes)))]
    white, *parts = jnp.split(z, np.cumsum(sizes)[:-1])
    by_factor = [part.reshape(shapes[factor]) for factor, part in enumerate(parts)]
    centre = mapping.whitening.centre
    return mapping(white, by_factor, prior.small_scales, lambda vector: vector - centre)


def _mapped_rows(prior: PaddedPrior, mapping: ConditionalMap, vectors: Numeric) -> tuple:
    return jax.vmap(lambda z: _mapped(prior, mapping, z))(vectors)


def _at(values: Numeric, places: Numeric) -> Numeric:
    return values.at[places].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _added_by_level(sums: Numeric, levels: Numeric, by_row: Numeric) -> Numeric:
    """As `sums.at[:, levels].add(by_row)`, which the sampler's machine-code loop cannot call."""

    def add_row(row: Numeric, sums: Numeric) -> Numeric:
        level = levels[row].astype(np.uint32)  # unsigned, or JAX adds code for negative places
        return lax.dynamic_update_index_in_dim(sums, sums[:, level] + by_row[:, row], level, 1)

    return lax.fori_loop(0, len(levels), add_row, sums)


def _shared_count(levels: int) -> int:
    return next(size for size in SHARED_LEVELS if levels <= size)


def _padded_map(
    whitening: Whitening, expansion: Expansion, order: Array, width: int
) -> ConditionalMap:
    """`order` takes the marginal density's vector to the padded prior's, which is `width` long."""
    outer = expansion.density
    # The many levels of a lone factor fix their own spread, so the line's sd hardly varies.
    is_steady = len(outer.counts) == 1 and outer.counts[0] > min(SHARED_LEVELS)
    found = ConditionalMap.of(outer, whitening, expansion, 0 if is_steady else MOST_DIRECTIONS)
    used = found.moves.shape[1]
    count = next(size for size in SHARED_DIRECTIONS if used <= size)
    to_vector, moves = line_moves(outer, expansion)[order], padded(found.moves[order], width, count)
    nests = []
    for nest in found.nests:
        terms, levels = len(nest.pull), _shared_count(nest.counts[0])
        arrays = {
            "curvature": padded(nest.curvature, terms + count, terms + count, levels),
            "slopes": padded(nest.slopes, count, terms, levels),
            "pull": padded(nest.pull, terms, levels),
            "coupling": padded(to_vector @ nest.coupling, terms, width, levels),
        }
        nests.append(replace(nest, counts=(levels,), **arrays))
    return ConditionalMap(
        Whitening(
            padded(whitening.centre[order], width), padded(whitening.root[order], width, width)
        ),
        nests,
        None,
        found.usual,
        directions=moves,
        moves=moves,
        reading=padded(found.reading, count, width),
        prior_precision=padded(found.prior_precision, count, count),
        usual_root=padded(found.usual_root, count, count),
        unused=1.0 * (np.arange(count) >= used),
    )


class PaddedGroupDensity(Density):
    """It serves only NUTS, and never traces the program."""

    def __init__(self, program: Program, whitening: Whitening, expansion: Expansion) -> None:
        self.outer: MarginalDensity = expansion.density
        outer, prior = self.outer, self.outer.prior
        self.factors, self.line = prior.factors, PaddedDensity(program, prior.ungrouped, outer.rows)
        self.padded_prior = PaddedPrior(
            [PaddedFactor.of(factor) for factor in self.factors],
            replace(self.line.value_and_gradient, blocks={}),
        )
        self._outer_sites = [*(scale.site for scale in prior.scales), *self.line.shapes]
        order = np.concatenate([outer.at(site) for site in self._outer_sites])
        self.map = _padded_map(whitening, expansion, order, self.padded_prior.width)
        # Crossed factors trade their effects off against each other, which warm-up must learn.
        self.is_standardised = len(self.factors) == 1
        super().__init__(program)

    def _read_program(self) -> None:
        shapes = {site: self.outer.shapes[site] for site in self._outer_sites}
        for factor, count in zip(self.factors, self.outer.counts):
            shapes[factor.effects_site] = (factor.width, count)
        self._lay_out({site: (shape, False) for site, shape in shapes.items()})

    @cached_property
    def value_and_gradient(self) -> GroupEnergy:  # type: ignore[override]
        outer = self.outer
        is_padding = [np.arange(self.padded_prior.width) >= outer.size]
        for factor, count in zip(self.factors, outer.counts):
            is_padding += [np.arange(_shared_count(count)) >= count] * factor.width
        back = np.argsort(np.concatenate(is_padding), kind="stable")
        chosen = padded(np.arange(len(outer.rows)), BLOCKS * BLOCK_ROWS).reshape(BLOCKS, -1)
        groups: Any = outer.rows.groups
        return GroupEnergy(
            self.padded_prior,
            self.map,
            self.line.value_and_gradient,
            levels=[levels[chosen].astype(np.int64) for levels in groups.levels],
            Z=[Z[chosen].mT.copy() for Z in groups.Z],
            places=np.argsort(back),
            back=back,
        )

    def is_finite(self, vector: Array) -> bool:
        """Judged from the map alone, so that the energy need be compiled only in the sampler."""
        found = self.value_and_gradient.mapped_rows(vector[None])
        return all(np.all(np.abs(part) < HUGE) for part in jax.tree.leaves(found))

    def _of_line(self, vectors: Array) -> Array:
        return vectors[:, self.outer.size - self.line.size : self.outer.size]

    def parameters(self, vectors: Array) -> Parameters:
        vector, effects, _ = self.value_and_gradient.mapped_rows(vectors)
        sites = self.line.parameters(self._of_line(vector))
        for scale in self.outer.prior.scales:
            sites[scale.site] = scale.values(vector[:, self.at(scale.site)])
        for factor, count, terms in zip(self.factors, self.outer.counts, effects):
            sites[factor.effects_site] = np.stack(terms, axis=-1)[:, :count]
        return sites

    def log_jacobian(self, vectors: Array) -> Array:
        vector, _, total = self.value_and_gradient.mapped_rows(vectors)
        sites = self.parameters(vectors)
        total += self.line.log_jacobian(self._of_line(vector))
        for factor, count in zip(self.factors, self.outer.counts):
            uniform = np.array(Correlations(factor.blocks).shapes)
            total += log_density_of_coordinates(uniform, vector[:, self.at(factor.corr_site)])
            total += np.log(sites[factor.sd_site]).sum(axis=1)
            padding = _shared_count(count) - count
            total -= padding * small.log_diagonal(small.lower(factor.root(sites)))
        return total
