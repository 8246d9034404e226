"""Nested factors, such as pupils in classes in schools, under a Gaussian likelihood.

Each class's effect can be integrated out by itself, which leaves a Gaussian likelihood for its
school's. So one pass from the inside outwards gives the curvature that is left for the line. A pass
back inwards then gives each effect's mean and sd, given those outside it. A single factor is a nest
of one. The cost is linear in the number of levels.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from scipy import linalg

from bayeslin._common import Array, Numeric
from bayeslin.core.runtime import namespace
from bayeslin.models.regression.priors.hyperparameters import STATIC
from bayeslin.models.regression.solve import small_matrices as small
from bayeslin.models.regression.solve.marginal.elimination import level_sums, outer_rows
from bayeslin.models.regression.solve.marginal.expansion import Expansion

MIMICKED = 0.8  # the share of a direction's variation that the effects must be able to take up
MOST_DIRECTIONS = 5


def _parents(inner: Array, outer: Array, count: int) -> Array | None:
    """Each inner level's outer level; None unless it has just one."""
    parents = np.zeros(count, dtype=int)
    parents[inner] = outer
    return parents if np.array_equal(parents[inner], outer) else None


def nests_of(levels: Sequence[Array], counts: Sequence[int]) -> list[list[int]]:
    """The factors, in lists in which each is nested in the next."""
    nests: list[list[int]] = []
    for factor in sorted(range(len(counts)), key=lambda at: -counts[at]):
        for nest in nests:
            if _parents(levels[nest[-1]], levels[factor], counts[nest[-1]]) is not None:
                nest.append(factor)
                break
        else:
            nests.append([factor])
    return nests


def mimicked_directions(expansion: Expansion, is_free: Array) -> Array:
    """Combinations of the lines' free columns that some term's effects could stand for.

    The data cannot tell such a coefficient from its effects' mean, so its sd follows theirs.
    """
    root = np.sqrt(expansion.weights)[:, None]
    design = root * expansion.line[:, is_free]
    if not design.size:
        return np.zeros((len(is_free), 0))
    lengths = np.maximum(np.linalg.norm(design, axis=0), 1e-300)
    basis, sizes, axes = linalg.svd(design / lengths, full_matrices=False)
    rank = np.sum(sizes > 1e-7 * sizes[0])
    basis, shares = basis[:, :rank], np.zeros((rank, rank))
    for levels, Z, count, _ in expansion.factors:
        Z = root * Z / np.maximum(np.linalg.norm(root * Z, axis=0), 1e-300)
        products = level_sums(levels, outer_rows(Z, basis), count)
        inverses = np.linalg.pinv(level_sums(levels, outer_rows(Z, Z), count), hermitian=True)
        shares += np.tensordot(products, inverses @ products, ([0, 1], [0, 1]))
    if expansion.basis.size:
        functions = root * expansion.basis
        shares += basis.T @ functions @ linalg.lstsq(functions, basis, cond=1e-6)[0]
    taken, combinations = np.linalg.eigh(shares)
    chosen = combinations[:, taken > MIMICKED][:, ::-1]
    directions = np.zeros((len(is_free), chosen.shape[1]))
    directions[is_free] = (axes[:rank].T / sizes[:rank]) @ chosen / lengths[:, None]
    return directions


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Nest:
    """For each innermost level, the expansion's sums over its rows.

    Its columns are the terms of each factor from the inside out, and then the line's directions.
    Within each level the later columns are regressed on the innermost terms, so that nothing
    cancels when those terms are integrated out, however little noise there is.
    """

    factors: tuple[int, ...] = field(metadata=STATIC)
    counts: tuple[int, ...] = field(metadata=STATIC)  # of their levels
    parents: list[Any]  # for each factor but the last, its levels' places in the next
    curvature: Array  # columns x columns x levels; between later columns, of their residuals
    slopes: Array  # later columns x the innermost terms x levels
    pull: Array  # terms x levels
    coupling: Array  # terms x weights x levels: the pull lost as the lines and the smooths shift

    @classmethod
    def of(cls, expansion: Expansion, factors: list[int], directions: Array) -> Self:
        own = [expansion.factors[at] for at in factors]
        parents = [
            _parents(inner.levels, outer.levels, inner.level_count)
            for inner, outer in pairwise(own)
        ]
        (levels, innermost, count, _), weights = own[0], expansion.weights[:, None]

        def sums(by_row: Array) -> Array:
            return np.moveaxis(level_sums(levels, by_row, count), 0, -1)

        Z, width = np.hstack([one.Z for one in own]), innermost.shape[1]
        columns = np.hstack([Z, expansion.line @ directions])
        curvature = sums(outer_rows(weights * columns, columns))
        by_level, units = curvature[:width].T, np.linalg.norm(innermost, axis=0) + 1e-300
        inverses = np.linalg.pinv(by_level[:, :width] / units / units[:, None], 1e-13, True)
        slopes = by_level[:, width:] / units @ inverses / units
        residuals = columns[:, width:] - np.einsum("ijk,ik->ij", slopes[levels], innermost)
        curvature[width:, width:] = sums(outer_rows(weights * residuals, residuals))

        pull = sums(Z * expansion.pull(factors)[:, None])
        shifting = np.hstack([expansion.line, expansion.basis])
        coupling = np.array([sums(weights * one[:, None] * shifting) for one in Z.T])
        counts, slopes = tuple(one.level_count for one in own), np.moveaxis(slopes, 0, -1)
        return cls(tuple(factors), counts, parents, curvature, slopes, pull, coupling)

    def outwards(self, depth: int, by_level: Numeric) -> Numeric:
        """Sums over the levels within each of the next factor's; past the last, over them all."""
        if depth == len(self.parents):
            return by_level.sum()
        if namespace(by_level) is np:
            return np.bincount(self.parents[depth], by_level, self.counts[depth + 1])
        return jax.ops.segment_sum(by_level, self.parents[depth], self.counts[depth + 1])

    def eliminated(self, roots: list[small.Small], sharpness: Numeric) -> "Eliminated":
        curvature = small.symmetric(
            len(self.curvature), lambda i, j: sharpness * self.curvature[i, j]
        )
        stages = []
        for depth, factor in enumerate(self.factors):
            root, width = roots[factor], len(roots[factor])
            own, rest = [row[:width] for row in curvature[:width]], curvature[width:]
            white = small.cholesky(small.whitened(root, own))
            links = [
                small.solve_lower(white, small.transposed_times(root, row[:width])) for row in rest
            ]
            stages.append(_Stage(root, white, links))
            # The Schur complement is rest + links . others.
            others = [[-entry for entry in link] for link in links]
            if depth == 0:
                in_u = [small.solve_lower(root, list(one)) for one in self.slopes]
                others = [small.solve_lower(white, one) for one in in_u]
            curvature = self._left_over(depth, [row[width:] for row in rest], links, others)
        return Eliminated(self, stages, sharpness, curvature)

    def _left_over(
        self, depth: int, rest: small.Small, links: small.Small, others: small.Small
    ) -> small.Small:
        """The Schur complement, summed outwards."""
        return small.symmetric(
            len(rest),
            lambda i, j: self.outwards(depth, rest[i][j] + small.dot(links[i], others[j])),
        )


class _Stage(NamedTuple):
    """One factor. Its effects are root . u."""

    root: small.Small
    white: small.Small  # L, the Cholesky factor of the curvature in u
    links: small.Small  # for each later column, L^-1 times its cross term with u


class Eliminated(NamedTuple):
    nest: Nest
    stages: list[_Stage]
    sharpness: Numeric
    curvature: small.Small  # along the line's directions, with the effects integrated out

    def effects(self, shift: Numeric, z: list[Numeric]) -> tuple[dict[int, Numeric], Numeric]:
        """Each factor's effects, as terms x levels, given the line's shift; and log |d / d z|."""
        nest, means = self.nest, []
        pull = [self.sharpness * (one - shift @ by) for one, by in zip(nest.pull, nest.coupling)]
        for depth, (root, white, links) in enumerate(self.stages):
            means.append(small.solve_lower(white, small.transposed_times(root, pull[: len(root)])))
            later = zip(pull[len(root) :], links)
            pull = [nest.outwards(depth, one - small.dot(link, means[-1])) for one, link in later]

        found, log_jacobian = {}, 0.0
        outside: list[Numeric] = []  # the effects of the later factors, at each level of this one
        for depth, (root, white, links) in reversed(list(enumerate(self.stages))):
            factor = nest.factors[depth]
            outside = [one[nest.parents[depth]] for one in outside]
            right = [
                mean + z[factor][term] - small.dot([link[term] for link in links], outside)
                for term, mean in enumerate(means[depth])
            ]
            own = small.times(root, small.solve_upper(white, right))
            found[factor], outside = own, own + outside
            log_jacobian += jnp.sum(small.log_diagonal(root) - small.log_diagonal(white))
        return found, log_jacobian
