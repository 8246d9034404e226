"""Draws of the effects from the expansion's Gaussian, one for each draw of the other parameters.

With A = I + M' W M, the solution of A u = M' (pull + W^(1/2) noise) + more noise has the mean
A^-1 M' pull and the covariance A^-1, as a draw should. Every draw has its own A, so all are solved
together by conjugate gradients, which needs only products.
"""

from typing import Any

import numpy as np
from scipy import sparse

from bayeslin._common import Array, Parameters
from bayeslin._limits import blocks
from bayeslin.core.programs import point_count, row_of
from bayeslin.errors import ConvergenceError
from bayeslin.models.regression.solve import small_matrices as small
from bayeslin.models.regression.solve.marginal.elimination import as_sparse, level_sums, outer_rows
from bayeslin.models.regression.solve.marginal.expansion import Expansion, sharpness

CLOSE_ENOUGH = 1e-4  # in sds: the error that conjugate gradients may leave in a draw
MOST_ITERATIONS = 10_000


def draw_effects(expansion: Expansion, points: Parameters, rng: np.random.Generator) -> Parameters:
    design, weights, count = expansion.design, expansion.weights, point_count(points)
    Z, pattern = expansion.basis, design.pseudo_pattern
    if pattern:
        of_factors = as_sparse(expansion.Z[:, : design.factor_width], pattern.places, pattern.size)
        Z = sparse.hstack([of_factors, Z], format="csr") if design.smooths else of_factors
    weighted = sparse.diags_array(weights) @ Z
    gram, coupling = Z.T @ weighted, weighted.T @ expansion.line
    without_effects = expansion.pull(range(len(design.factors)))
    pull = Z.T @ (without_effects + weights * (expansion.basis @ expansion.smooth_weights))
    # Any root of Z' W Z will do for the noise, and with no factors there is a small one.
    noise_root: Any = sparse.diags_array(np.sqrt(weights)) @ Z
    noise_root = noise_root if pattern else np.linalg.qr(noise_root, mode="r")

    by_level = [
        level_sums(levels, outer_rows(own * weights[:, None], own), levels_count)
        for levels, own, levels_count, _ in expansion.factors
    ]
    found: Parameters = {}
    room = max(design.size, noise_root.shape[0] / 8, len(expansion.smooth_root) ** 2)
    for some in blocks(count, room):
        values = row_of(points, some)
        system = _System(expansion, gram, by_level, values)
        noise = noise_root.T @ rng.standard_normal((noise_root.shape[0], point_count(values)))
        right = system.sharpness * (pull[:, None] - coupling @ expansion.shift(values).T)
        right = system.rooted(right + np.sqrt(system.sharpness) * noise, transposed=True)
        u = system.solve(right + rng.standard_normal(right.shape))
        for site, effects in design.effects(u.T, system.roots).items():
            if site not in found:  # filled in place, since a second copy may not fit
                found[site] = np.empty((count, *effects.shape[1:]))
            found[site][some] = effects
    return found


class _System:
    """A for many draws at once. Vectors have a column for each draw."""

    def __init__(
        self, expansion: Expansion, gram: Any, by_level: list[Array], values: Parameters
    ) -> None:
        self.design, self.gram = expansion.design, gram
        self.sharpness = sharpness(values, expansion.usual)
        by_draw = np.reshape(self.sharpness, (-1, 1, 1))
        self.roots = {term: term.root(values) for term in self.design.terms}
        self.factor_roots = [small.lower(self.roots[one.term]) for one in self.design.factors]
        self.factor_blocks = [
            small.cholesky(small.whitened(root, small.entries(one[:, None] * by_draw)))
            for root, one in zip(self.factor_roots, by_level)
        ]
        self.smooths = slice(self.design.factor_size, None)
        root = np.hstack(
            [np.empty((point_count(values), 0)), *self.design.smooth_roots(self.roots)]
        )
        of_rows = sparse.csr_array(gram[self.smooths, self.smooths]).toarray()
        self.smooth_root = root.T
        self.smooth_block = np.eye(len(of_rows)) + by_draw * outer_rows(root, root) * of_rows

    def _by_factor(self, function: Any, matrices: list[small.Small], vectors: Array) -> Array:
        """The rows of the smooths are left to be filled in."""
        found = np.empty(vectors.shape)
        for matrix, block, shape in zip(matrices, self.design.factors, self.design.shapes):
            given, result = (one[block.stretch].reshape(*shape, -1) for one in (vectors, found))
            for term, values in enumerate(function(matrix, list(np.swapaxes(given, 0, 1)))):
                result[:, term] = values
        return found

    def rooted(self, vectors: Array, transposed: bool = False) -> Array:
        times = small.transposed_times if transposed else small.times
        found = self._by_factor(times, self.factor_roots, vectors)
        found[self.smooths] = self.smooth_root * vectors[self.smooths]
        return found

    def _roughly_solved(self, right: Array) -> Array:
        """As if each level, and the smooths, had the rows to themselves."""
        found = self._by_factor(small.solve, self.factor_blocks, right)
        if self.design.smooths:
            solved = np.linalg.solve(self.smooth_block, right[self.smooths].T[..., None])
            found[self.smooths] = solved[..., 0].T
        return found

    def solve(self, right: Array) -> Array:
        """One factor alone takes a single step, and so do smooths alone."""
        u, residual, direction, before = 0 * right, right, 0 * right, np.inf
        for _ in range(MOST_ITERATIONS):
            if np.sum(residual**2, axis=0).max() < CLOSE_ENOUGH**2:
                return u
            rough = self._roughly_solved(residual)
            size = np.sum(residual * rough, axis=0) + 1e-300
            direction, before = rough + size / before * direction, size
            of_rows = self.rooted(self.gram @ self.rooted(direction), transposed=True)
            product = direction + self.sharpness * of_rows
            length = size / (np.sum(direction * product, axis=0) + 1e-100)
            u, residual = u + length * direction, residual - length * product
        raise ConvergenceError("The effects could not be drawn given their sds. Use sample().")
