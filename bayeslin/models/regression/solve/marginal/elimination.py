"""The curvature of the log density in the effects, factorised by block elimination.

Write the effects as root . u, with u ~ N(0, I). The predictor then gains M u, where row i of M has
z_i' root at the row's own level of each factor, and zeros elsewhere. The curvature in u is

    A = I + M' W M = [[D, B], [B', C]],

where W holds each row's curvature, and D is for the largest factor. No row has two of its levels,
so D has one small block for each level. Eliminating it leaves the Schur complement

    S = C - B' D^-1 B,

over the other factors alone. That is dense if they are crossed, and falls into small blocks again
if they are nested. No matrix over all the levels is ever dense.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack

from bayeslin._common import Array
from bayeslin._limits import blocks, require_memory

ALWAYS_DENSE = 100  # effects; for so few, a sparse matrix costs more than it saves


def level_sums(levels: Array, values: Array, count: int) -> Array:
    """For each level, the sum over its rows. `values` has the rows along its first axis."""
    columns = values.reshape(len(values), math.prod(values.shape[1:])).T
    sums = np.array([np.bincount(levels, column, count) for column in columns])
    return sums.T.reshape(count, *values.shape[1:])


def outer_rows(left: Array, right: Array) -> Array:
    """Each row's outer product."""
    return left[:, :, None] * right[:, None, :]


class Pattern:
    """Where each row's effects lie in one vector of them all. The largest factor is first."""

    def __init__(self, levels: list[Array], shapes: list[tuple[int, int]]) -> None:
        """For each factor, each row's level; and its numbers of levels and of terms."""
        order = np.argsort([-math.prod(shape) for shape in shapes], kind="stable")
        # For each factor, its stretch of the vector, and its columns of `places`.
        self.stretches, self.columns = [slice(0)] * len(shapes), [slice(0)] * len(shapes)
        places, self.size, column = [], 0, 0
        for factor in order:
            count, terms = shapes[factor]
            places.append(self.size + terms * levels[factor][:, None] + np.arange(terms))
            self.stretches[factor] = slice(self.size, self.size + count * terms)
            self.columns[factor] = slice(column, column + terms)
            self.size, column = self.size + count * terms, column + terms
        self.places = np.hstack(places)
        self.levels, (self.count, self.terms) = levels[order[0]], shapes[order[0]]
        self.first_size = self.count * self.terms
        self.other_size = self.size - self.first_size
        self.other_places = self.places[:, self.terms :] - self.first_size

    @cached_property
    def components(self) -> Array:
        """A label for each effect of the other factors. S is 0 between those of two labels."""
        from scipy.sparse.csgraph import connected_components

        # Join each to the row's level of the first factor, which is numbered after them.
        ends = np.repeat(self.other_size + self.levels, self.other_places.shape[1])
        edges = (np.ones(len(ends), dtype=bool), (self.other_places.ravel(), ends))
        graph = sparse.csr_array(edges, (self.other_size + self.count,) * 2)
        return connected_components(graph, directed=False)[1][: self.other_size]

    @cached_property
    def rows_by_level(self) -> tuple[Array, Array]:
        """The rows in the order of the first factor's levels, and where each level's begin."""
        order = np.argsort(self.levels, kind="stable")
        return order, np.searchsorted(self.levels[order], np.arange(self.count + 1))


def as_sparse(values: Array, places: Array, width: int) -> Any:
    starts = np.arange(len(values) + 1) * values.shape[1]
    return sparse.csr_array((values.ravel(), places.ravel(), starts), (len(values), width))


class Elimination:
    """A, factorised. Raises `LinAlgError` unless it is positive definite.

    With D = L L', it keeps L^-1 and G = L^-1 B, so that S = C - G' G.
    """

    def __init__(self, pattern: Pattern, M: Array, weights: Array) -> None:
        self.pattern, self.M, self.weights, terms = pattern, M, weights, pattern.terms
        first, self.others = M[:, :terms], M[:, terms:]
        products = outer_rows(first * weights[:, None], first)
        D = np.eye(terms) + level_sums(pattern.levels, products, pattern.count)
        root = np.linalg.cholesky(D)
        self.whitener = np.linalg.inv(root)
        self.white = np.einsum("ijk,ik->ij", self.whitener[pattern.levels], first)
        self.log_det = 2 * np.log(np.diagonal(root, axis1=1, axis2=2)).sum()
        if not pattern.other_size:
            return
        others, weighted = (
            as_sparse(values, pattern.other_places, pattern.other_size)
            for values in (self.others, self.others * weights[:, None])
        )
        white = as_sparse(self.white, pattern.places[:, :terms], pattern.first_size)
        self.G = white.T.tocsr() @ weighted
        schur_less_identity = others.T.tocsr() @ weighted - self.G.T.tocsr() @ self.G
        largest = np.bincount(pattern.components).max()
        is_dense = pattern.other_size <= max(ALWAYS_DENSE, 2 * largest)
        self.schur = (_Dense if is_dense else _Blocks)(schur_less_identity, pattern.components)
        self.log_det += self.schur.log_det

    def solve(self, right: Array) -> Array:
        """A^-1 right, for a vector or for each column of a matrix."""
        pattern, further = self.pattern, right.shape[1:]
        first, others = right[: pattern.first_size], right[pattern.first_size :]
        by_level = first.reshape(pattern.count, pattern.terms, *further)
        white = np.einsum("jik,jk...->ji...", self.whitener, by_level)
        if pattern.other_size:
            others = self.schur.solve(others - self.G.T @ white.reshape(first.shape))
            white = white - (self.G @ others).reshape(white.shape)
        solved = np.einsum("jki,jk...->ji...", self.whitener, white)
        return np.concatenate([solved.reshape(first.shape), others])

    def solved_rows(self) -> Array:
        """For each row m of M, A^-1 m at that row's own places: all that a gradient needs."""
        pattern, first, others = self.pattern, self.white, self.others
        if pattern.other_size:
            places, P = pattern.other_places, self._through_schur()
            one, another = np.broadcast_arrays(places[:, :, None], places[:, None, :])
            inverse = self.schur.inverse[one.ravel(), another.ravel()].reshape(one.shape)
            passed = np.einsum("ijk,ik->ij", P, self.others)
            # G S^-1 G' for each level, since a level's G adds up weight * white * others'.
            products = outer_rows(passed * self.weights[:, None], self.white)
            returned = level_sums(pattern.levels, products, pattern.count)[pattern.levels]
            first = self.white - passed + np.einsum("ijk,ik->ij", returned, self.white)
            others = np.einsum("ijk,ik->ij", inverse, others) - np.einsum(
                "ijk,ij->ik", P, self.white
            )
        return np.hstack([np.einsum("ikj,ik->ij", self.whitener[pattern.levels], first), others])

    def _through_schur(self) -> Array:
        """G S^-1 at each row's own places: rows x the first factor's terms x the others'."""
        pattern, inverse, terms = self.pattern, self.schur.inverse, self.pattern.terms
        order, starts = pattern.rows_by_level
        found = np.empty((len(order), terms, pattern.other_places.shape[1]))
        width = 1 if sparse.issparse(inverse) else pattern.other_size
        for some in blocks(pattern.count, terms * width):
            rows, skipped = order[starts[some.start] : starts[some.stop]], terms * some.start
            product = self.G[skipped : terms * some.stop] @ inverse
            one, another = np.broadcast_arrays(
                pattern.places[rows, :terms, None] - skipped, pattern.other_places[rows, None, :]
            )
            if len(rows):
                found[rows] = product[one.ravel(), another.ravel()].reshape(one.shape)
        return found


def _require_room(values: float, size: int) -> None:
    what = f"Integrating out {size:,} crossed effects, beside those of the largest factor,"
    require_memory(3 * values, what, "Use sample(), or merge levels.")


class _Dense:
    """I + matrix, by Cholesky's method."""

    def __init__(self, matrix: Any, components: Array) -> None:
        _require_room(len(components) ** 2, len(components))
        whole = matrix.toarray()
        whole[np.diag_indices_from(whole)] += 1
        self.root = linalg.cholesky(whole.T, lower=True, overwrite_a=True, check_finite=False)
        self.log_det = 2 * np.log(np.diag(self.root)).sum()

    def solve(self, right: Array) -> Array:
        return lapack.dpotrs(self.root, right, lower=True)[0]

    @cached_property
    def inverse(self) -> Array:
        lower = lapack.dpotri(self.root, lower=True)[0]
        whole = np.add(lower, lower.T, order="C")
        np.fill_diagonal(whole, np.diag(lower))
        return whole


class _Blocks:
    """I + matrix, which has a block for each component. Those of one size are taken together."""

    def __init__(self, matrix: Any, components: Array) -> None:
        sizes, order = np.bincount(components), np.argsort(components, kind="stable")
        _require_room(np.sum(sizes**2.0), len(components))
        self.log_det, cells = 0.0, []
        for size in np.unique(sizes[components]):
            members = order[sizes[components[order]] == size].reshape(-1, size)
            rows, columns = map(np.ravel, np.broadcast_arrays(members[..., None], members[:, None]))
            stack = np.eye(size) + matrix[rows, columns].reshape(-1, size, size)
            roots = np.linalg.cholesky(stack)
            self.log_det += 2 * np.log(np.diagonal(roots, axis1=1, axis2=2)).sum()
            cells.append((np.linalg.inv(stack).ravel(), rows, columns))
        values, rows, columns = map(np.concatenate, zip(*cells))
        self.inverse = sparse.csr_array((values, (rows, columns)), matrix.shape)

    def solve(self, right: Array) -> Array:
        return self.inverse @ right
