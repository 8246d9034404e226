"""All the effects as one vector u ~ N(0, I), and what it adds to each row's predictors.

A row has a predictor for y, or one for each class, and one for each parameter that has a formula.
A term adds Z root u to one of them. Here M = Z root, with the terms side by side. A factor's few
columns hold each row's entries at its own level, and a smooth has a column for each weight.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayeslin._common import Array, Numeric, Parameters
from bayeslin.data.layout import Rows
from bayeslin.models.regression.priors.whole import RegressionPrior
from bayeslin.models.regression.solve.marginal.elimination import Pattern


class Predictor(NamedTuple):
    parameter: str | None  # None for y's
    entry: tuple[int, ...]  # its class, for softmax


class Block(NamedTuple):
    """A term's effects in one predictor."""

    term: Any
    entry: tuple[int, ...]  # its place along the first axes of the effects' site
    columns: slice  # of M
    stretch: slice  # of u


class Design:
    def __init__(self, prior: RegressionPrior, rows: Any, counts: tuple[int, ...]) -> None:
        """`counts` are the factors' numbers of levels."""
        self.terms, self.count = prior.effects, len(rows)
        factors = [(term, entry) for term in prior.factors for entry in np.ndindex(term.classes)]
        smooths = [(term, entry) for term in prior.smooths for entry in np.ndindex(term.classes)]
        self.levels = [rows.groups.of(term.name)[0] for term, _ in factors]
        self.shapes = [(counts[prior.factors.index(term)], term.width) for term, _ in factors]
        self.pattern = pattern = Pattern(self.levels, self.shapes) if factors else None
        places = zip(pattern.columns, pattern.stretches) if pattern else ()
        self.factors = [Block(*copy, *place) for copy, place in zip(factors, places)]

        # The smooths come after the factors, both in M and in u.
        self.factor_width = sum(width for _, width in self.shapes)
        self.factor_size = pattern.size if pattern else 0
        self.smooths, width = [], 0
        for term, entry in smooths:
            starts = self.factor_width + width, self.factor_size + width
            self.smooths.append(Block(term, entry, *(slice(at, at + term.size) for at in starts)))
            width += term.size
        self.size = self.factor_size + width

        wanted = [Predictor(one.term.parameter, one.entry) for one in self.blocks]
        self.predictors = list(dict.fromkeys(wanted))
        self.Z = np.empty((len(rows), self.factor_width + width))
        self.predictor_of = np.empty(self.Z.shape[1], dtype=int)  # each column
        for block, predictor in zip(self.blocks, wanted):
            self.Z[:, block.columns] = self._columns(block.term, rows)
            self.predictor_of[block.columns] = self.predictors.index(predictor)
        self._belongs = np.eye(len(self.predictors))[self.predictor_of]

    def _columns(self, term: Any, rows: Rows) -> Array:
        is_smooth = any(term is one.term for one in self.smooths)
        return term.basis(rows) if is_smooth else rows.groups.of(term.name)[1]  # type: ignore[union-attr]

    @property
    def blocks(self) -> list[Block]:
        return self.factors + self.smooths

    def smooth_roots(self, roots: dict[Any, Numeric]) -> list[Numeric]:
        return [roots[block.term] for block in self.smooths]

    def rooted(self, Z: Array, roots: dict[Any, Array]) -> Array:
        """M, from each term's root."""
        M = np.empty_like(Z)
        for block in self.factors:
            M[:, block.columns] = Z[:, block.columns] @ roots[block.term]
        for block in self.smooths:
            np.multiply(Z[:, block.columns], roots[block.term], out=M[:, block.columns])
        return M

    def by_roots(self, by_M: Array) -> dict[Any, Array]:
        """The slopes of some function in each term's root, from its slopes in M."""
        slopes: dict[Any, Any] = dict.fromkeys(self.terms, 0.0)
        for term, _, columns, _ in self.factors:
            slopes[term] += self.Z[:, columns].T @ by_M[:, columns]
        for term, _, columns, _ in self.smooths:
            slopes[term] += np.einsum("ij,ij->j", self.Z[:, columns], by_M[:, columns])
        return slopes

    def times(self, M: Array, u: Array) -> Array:
        """Rows x predictors: M u."""
        width = self.factor_width
        total = M[:, width:] @ (u[self.factor_size :, None] * self._belongs[width:])
        if self.pattern:
            total += (M[:, :width] * u[self.pattern.places]) @ self._belongs[:width]
        return total

    def transposed_times(self, M: Array, by_row: Array) -> Array:
        """M' by_row, from rows x predictors."""
        width = self.factor_width
        of_smooths = np.sum(M[:, width:].T @ by_row * self._belongs[width:], axis=1)
        if not self.pattern:
            return of_smooths
        products = M[:, :width] * by_row[:, self.predictor_of[:width]]
        of_factors = np.bincount(self.pattern.places.ravel(), products.ravel(), self.factor_size)
        return np.concatenate([of_factors, of_smooths])

    def outer(self, by_row: Array, u: Array) -> Array:
        """In the shape of M: the slopes in M of by_row . M u."""
        found = by_row[:, self.predictor_of]
        found[:, self.factor_width :] *= u[self.factor_size :]
        if self.pattern:
            found[:, : self.factor_width] *= u[self.pattern.places]
        return found

    @cached_property
    def pseudo_pattern(self) -> Pattern | None:
        """That of the rows, each repeated once for each predictor. See conditional.py."""
        if not self.pattern or len(self.predictors) == 1:
            return self.pattern
        return Pattern([np.repeat(one, len(self.predictors)) for one in self.levels], self.shapes)

    def effects(self, u: Array, roots: dict[Any, Array]) -> Parameters:
        """The effects' sites. u and the roots have a first axis over points."""
        found: dict[Any, list[Array]] = {term: [] for term in self.terms}
        for block, shape in zip(self.factors, self.shapes):
            found[block.term].append(u[:, block.stretch].reshape(-1, *shape) @ roots[block.term].mT)
        for term, _, _, stretch in self.smooths:
            effects = u[:, stretch] * term.effect_sds(roots[term])
            found[term].append(effects.reshape(-1, *term.shape))
        return {
            term.effects_site: np.stack(parts, axis=1) if term.classes else parts[0]
            for term, parts in found.items()
        }
