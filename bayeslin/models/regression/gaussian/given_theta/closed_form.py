"""A regression with Gaussian noise, in closed form given theta.

Call all its weights the "line": the coefficients, and each term's u. Given theta, the rows and the
prior are rows of a least-squares problem in the line. So one Cholesky factor of their sums of
squares and products gives the line's Gaussian, and the evidence for theta.

The largest factor is kept out of the line, since its levels can be integrated out one by one. Let a
level's rows have the terms Z, with Z'Z = R R, and regress each column T of the table on them:

    within     what Z leaves unexplained has only the noise, of variance sigma^2;
    between    R^-1 Z' T, a row for each term, has the covariance sigma^2 I + R Cov(effects) R.

For a varying intercept the second is sqrt(n) times the level's means, with the variance
sigma^2 + n tau^2. Given the line, the effect is then the level's own mean residual, shrunk towards
0 by the pooling factor n tau^2 / (sigma^2 + n tau^2).
"""

import math
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from bayeslin._common import LOG_2PI, Array, Parameters, usable_sd
from bayeslin._limits import by_blocks
from bayeslin.core.runtime import single_threaded_blas
from bayeslin.data.layout import Rows
from bayeslin.data.matrices import column_moments, dense
from bayeslin.models.regression import predict
from bayeslin.models.regression.gaussian.given_theta.theta import Theta
from bayeslin.models.regression.priors.whole import RegressionPrior
from bayeslin.models.regression.solve.marginal.elimination import level_sums, outer_rows
from bayeslin.models.regression.solve.prior_rows import gaussian_rows


class Lines(NamedTuple):
    """The line's Gaussian at each of some points."""

    points: Array
    noise: Array  # sigma^2 in the first stratum
    roots: Array  # points x columns: what multiplies the line to give the columns' weights
    mean: Array  # points x columns
    root: Array  # of the covariance


def noise_variances(prior: RegressionPrior, values: Parameters, rows: Rows) -> Array:
    """Points x rows, or less if it is the same for all."""
    own = predict.own_parameters(prior, values, rows)
    return np.atleast_2d(prior.likelihood.noise_variances(own, rows))


def strata_of(prior: RegressionPrior, rows: Any) -> Array:
    """A code for each row. In rows with the same code, theta multiplies the noise alike."""
    keys = [np.zeros(len(rows))]
    if prior.likelihood.unknown or prior.likelihood.predicted:
        keys += rows.details.values()
    for one in prior.likelihood.predicted:
        keys += [one.columns(rows), one.offset(rows) + np.zeros(len(rows))]
    return np.unique(np.column_stack(keys), axis=0, return_inverse=True)[1].ravel()


class ClosedForm:
    """The table's columns are the effects, the standardised features, a column of ones, and y."""

    def __init__(
        self, prior: RegressionPrior, rows: Any, counts: dict[Any, int], main: Any
    ) -> None:
        """`counts` are the factors' numbers of levels. `main` is kept out of the line, or None."""
        self.prior, self.main, self.theta = prior, main, Theta(prior, rows)
        self.shapes: dict[Any, tuple[int, ...]] = {
            one: (counts[one], one.width) for one in prior.factors if one is not main
        }
        self.shapes |= {one: one.shape for one in prior.smooths}
        ends = list(accumulate(map(math.prod, self.shapes.values()), initial=0))
        self.places = {one: slice(*pair) for one, *pair in zip(self.shapes, ends, ends[1:])}

        weights, y = rows.weights_or_ones, rows.y - rows.offset_or_zeros
        mean, sd = column_moments(rows.X, weights)
        self.centre, self.unit = mean if prior.has_intercept else 0 * mean, usable_sd(sd)
        self.height = float(np.average(y, weights=weights)) if prior.has_intercept else 0.0
        self.first_fixed = ends[-1]
        self.width = self.first_fixed + len(sd) + prior.has_intercept
        self.log_constant = -weights.sum() * LOG_2PI / 2

        strata = strata_of(prior, rows)
        self.examples: Any = rows[np.unique(strata, return_index=True)[1]]
        self.noise_powers = np.bincount(strata, weights)
        if not (prior.likelihood.unknown or prior.likelihood.predicted):  # it is one more weight
            known = np.broadcast_to(noise_variances(prior, {}, rows)[0], len(rows))
            self.log_constant -= weights @ np.log(known) / 2
            self.examples, weights = None, weights / known

        table = np.column_stack([self.columns(rows), y - self.height]) * np.sqrt(weights[:, None])
        if main:
            table = self._read_levels(table, rows, weights, counts[main])
        self.turn = _turn(table, self.first_fixed, weights.sum())
        parts = np.split(
            table[np.argsort(strata, kind="stable")], np.bincount(strata).cumsum()[:-1]
        )
        self.within = np.array([self._squares(part) for part in parts])
        if main:
            turned = self.between_rows @ self.turn
            products = turned[:, :, None, :, None] * turned[:, None, :, None, :]
            self.between = level_sums(self.kinds, products, len(self.level_roots))
        self._read_prior()

    def _squares(self, rows: Array) -> Array:
        turned = rows @ self.turn
        return turned.T @ turned

    def _columns_at(self, X: Any) -> Array:
        """With every effect left out."""
        columns = np.zeros((X.shape[0], self.width))
        fixed = columns[:, self.first_fixed :]
        fixed[:, : len(self.unit)] = (dense(X) - self.centre) / self.unit
        fixed[:, len(self.unit) :] = 1
        return columns

    def columns(self, rows: Any) -> Array:
        columns = self._columns_at(rows.X)
        for term, place in self.places.items():
            is_smooth = term in self.prior.smooths
            own = term.basis(rows) if is_smooth else term.matrix(rows, self.shapes[term][0])
            columns[:, place] = dense(own)
        return columns

    def _read_levels(self, table: Array, rows: Any, weights: Array, count: int) -> Array:
        """Keep R and the rows between the main factor's levels, and return those within them."""
        levels, Z = rows.groups.of(self.main.name)
        self.main_unit = usable_sd(np.sqrt(np.average(Z**2, axis=0, weights=weights)))
        Z = Z / self.main_unit * np.sqrt(weights[:, None])
        # Levels that are alike, as those of one size are for an intercept, are taken together.
        grams, kinds, self.repeats = np.unique(
            level_sums(levels, outer_rows(Z, Z), count), False, True, True, axis=0
        )
        squares, axes = np.linalg.eigh(grams)
        is_seen = squares > 1e-13 * squares[:, -1:]
        sizes = np.sqrt(np.where(is_seen, squares, 1.0))[:, None]
        self.level_roots, self.kinds = axes * (sizes * is_seen[:, None]) @ axes.mT, kinds.ravel()
        inverses = (axes * (is_seen[:, None] / sizes) @ axes.mT)[self.kinds]
        self.between_rows = inverses @ level_sums(levels, outer_rows(Z, table), count)
        self.noise_powers = self.noise_powers - count * Z.shape[1]
        return table - np.einsum("ij,ijk->ik", Z, (inverses @ self.between_rows)[levels])

    def _read_prior(self) -> None:
        """As rows whose noise has the variance 1, or else 1 / precision."""
        A, b, is_scaled, constant = gaussian_rows(self.prior.gaussian)
        (to_sites, added), A = self._to_coefficients(), dense(A)
        rows = np.column_stack([A @ to_sites, b - A @ added])
        self.scaled_rows = is_scaled.sum()
        self.of_prior = [self._squares(rows[chosen]) for chosen in (is_scaled, ~is_scaled)]
        self.log_constant -= constant + np.log(self.unit).sum() + self.first_fixed * LOG_2PI / 2

    def _to_coefficients(self) -> tuple[Array, Array]:
        """The coefficients, and then any intercept, are matrix @ line + added."""
        size = len(self.unit)
        matrix = np.eye(size, self.width, self.first_fixed) / self.unit[:, None]
        if not self.prior.has_intercept:
            return matrix, np.zeros(size)
        at_zero = self._columns_at(np.zeros((1, size)))
        return np.vstack([matrix, at_zero]), np.append(np.zeros(size), self.height)

    # Given theta.

    def _roots(self, points: Array) -> Array:
        roots = np.ones((len(points), self.width))
        for term, place in self.places.items():
            root = self.theta.root(term, points)
            if root.ndim == 3:  # a factor's, which theta has no room to make more than diagonal
                root = np.tile(np.diagonal(root, axis1=1, axis2=2), self.shapes[term][0])
            roots[:, place] = root
        return roots

    def _main_root(self, points: Array) -> Array:
        """Points x 1 x terms x terms, for the terms in units of their own sizes."""
        return self.main_unit[:, None] * self.theta.root(self.main, points)[:, None]

    def _factorised(self, points: Array) -> tuple[Array, Array, Array, Array]:
        """Each stratum's noise, the roots, the Cholesky factor, and the rest of the log density."""
        values, hyper = self.theta.values(points), self.prior.gaussian.hyper
        noise = np.ones((len(points), len(self.within)))
        if self.examples is not None:
            noise *= noise_variances(self.prior, values, self.examples)
        precision = values.get("precision", 1.0) + np.zeros(len(points))
        if hyper.by_sigma:
            precision /= (self.prior.likelihood.known | values)["sigma"] ** 2
        log_det = np.log(noise) @ self.noise_powers - self.scaled_rows * np.log(precision)

        squares = np.tensordot(1 / noise, self.within, 1)
        if self.main:
            spread = self.level_roots @ self._main_root(points)
            whitener, of_levels = _whitener(spread @ spread.mT, noise[:, 0])
            squares += np.tensordot(whitener.mT @ whitener, self.between, 3)
            log_det += of_levels @ self.repeats
        roots = self._roots(points)
        effects, diagonal = slice(self.first_fixed), np.einsum("pii->pi", squares)
        squares[:, effects] *= roots[:, effects, None]
        squares[:, :, effects] *= roots[:, None, effects]
        diagonal[:, effects] += 1
        fixed = (slice(self.first_fixed, None),) * 2
        scaled, others = (one[fixed] for one in self.of_prior)
        squares[:, *fixed] += precision[:, None, None] * scaled + others
        # The last digits keep it positive definite, however far out a point is.
        diagonal += 1e-15 * self.width * diagonal + 1e-300
        return noise, roots, _cholesky(squares), self.log_constant - log_det / 2

    @single_threaded_blas()
    def _log_joint(self, points: Array, integrated: bool) -> Array:
        *_, root, total = self._factorised(points)
        diagonal = np.diagonal(root, axis1=1, axis2=2)
        count = self.width if integrated else self.first_fixed
        total += count * LOG_2PI / 2 - np.log(diagonal[:, :count]).sum(axis=1)
        return total - diagonal[:, -1] ** 2 / 2 + self.theta.log_prior(points, float(integrated))

    def log_marginal(self, points: Array) -> Array:
        """log p(y, point), with the whole line integrated out."""
        return by_blocks(lambda some: self._log_joint(some, True), points, self.room)

    def log_profile(self, points: Array) -> Array:
        """log p(y, theta, the best coefficients), with the effects integrated out. No Jacobian."""
        return by_blocks(lambda some: self._log_joint(some, False), points, self.room)

    @property
    def room(self) -> int:
        """The numbers that one point needs."""
        of_levels = self.level_roots.size if self.main else 0
        return (self.width + 1) ** 2 + len(self.within) + of_levels

    @single_threaded_blas()  # for many small matrices, threads only wait for each other
    def lines(self, points: Array) -> Lines:
        noise, roots, whole, _ = self._factorised(points)
        root = self.turn[:-1, :-1] @ np.linalg.inv(whole[:, :-1, :-1]).mT
        mean = np.einsum("pij,pj->pi", root, whole[:, -1, :-1]) - self.turn[:-1, -1]
        return Lines(points, noise[:, 0], roots, mean, root)

    def _given_line(self, lines: Lines, levels: Any) -> tuple[Array, Array]:
        """Points x levels x terms x terms, for the main factor's effects given the line.

        Their mean is the first times the residuals of the rows between, and the second is a root of
        their covariance.
        """
        kinds, places = np.unique(self.kinds[levels], return_inverse=True)
        root, R = self._main_root(lines.points), self.level_roots[kinds]
        spread = R @ root
        half = root @ _whitener(spread.mT @ spread, lines.noise)[0].mT
        gain, half = half @ half.mT @ R, half * np.sqrt(lines.noise)[:, None, None, None]
        unit = self.main_unit[:, None]
        return (gain / unit)[:, places], (half / unit)[:, places]

    def _loadings(
        self, lines: Lines, columns: Array, groups: tuple[Array, Array] | None
    ) -> tuple[Array, Any, Any]:
        """A row's sum is loadings . line + added + noise of its own variance. Points x rows."""
        if groups is None:
            return columns * lines.roots[:, None], 0.0, 0.0
        levels, Z = groups
        gain, root = (np.einsum("ij,pijk->pik", Z, one) for one in self._given_line(lines, levels))
        pooled = np.einsum("pij,ijk->pik", gain, self.between_rows[levels])
        loadings = (columns - pooled[..., :-1]) * lines.roots[:, None]
        return loadings, pooled[..., -1], np.sum(root**2, axis=-1)

    def means(self, lines: Lines, columns: Array, groups: Any) -> Array:
        """Points x rows, of columns . weights + Z . the level's effects. `groups` has those two."""
        loadings, added, _ = self._loadings(lines, columns, groups)
        return (loadings @ lines.mean[..., None])[..., 0] + added

    @single_threaded_blas()
    def sums(self, lines: Lines, columns: Array, groups: Any) -> tuple[Array, Array]:
        """The same sums' means and variances."""
        loadings, added, variance = self._loadings(lines, columns, groups)
        mean = (loadings @ lines.mean[..., None])[..., 0] + added
        return mean, variance + np.sum((loadings @ lines.root) ** 2, axis=-1)

    def _effect_sds(self, term: Any, lines: Lines) -> Array:
        roots = lines.roots[:, self.places[term]]
        return term.effect_sds(roots) if term in self.prior.smooths else roots

    def entries(self, lines: Lines, site: str, some: Array) -> tuple[Array, Array]:
        """Points x entries: the means and variances of these entries of a Gaussian site."""
        if self.main and site == self.main.effects_site:
            levels, terms = np.divmod(some, self.main.width)
            groups = levels, np.eye(self.main.width)[terms]
            return self.sums(lines, np.zeros((len(some), self.width)), groups)
        for term, place in self.places.items():
            if site == term.effects_site:
                sds, at = self._effect_sds(term, lines)[:, some], place.start + some
                return sds * lines.mean[:, at], sds**2 * np.sum(lines.root[:, at] ** 2, axis=-1)
        matrix, added = self._to_coefficients()
        at = some if site == "coef" else [-1]
        means, variances = self.sums(lines, matrix[at], None)
        return means + added[at], variances

    def completed(self, points: Array, rng: np.random.Generator | None) -> Parameters:
        """Every site: drawn given the points or, with no generator, at its conditional mode."""
        lines, values = self.lines(points), self.theta.values(points)
        line = lines.mean
        if rng is not None:
            line = line + np.einsum("pij,pj->pi", lines.root, rng.standard_normal(line.shape))
        matrix, added = self._to_coefficients()
        coefficients = line @ matrix.T + added
        values["coef"] = coefficients[:, : len(self.unit)]
        if self.prior.has_intercept:
            values["intercept"] = coefficients[:, -1]
        for term, place in self.places.items():
            effects = line[:, place] * self._effect_sds(term, lines)
            values[term.effects_site] = effects.reshape(-1, *self.shapes[term])
        if self.main:
            gain, root = self._given_line(lines, slice(None))
            explained = np.tensordot(line * lines.roots, self.between_rows[..., :-1], (1, 2))
            effects = np.einsum("pljk,plk->plj", gain, self.between_rows[..., -1] - explained)
            if rng is not None:
                effects += np.einsum("pljk,plk->plj", root, rng.standard_normal(effects.shape))
            values[self.main.effects_site] = effects
        return values


def _whitener(matrices: Array, noise: Array) -> tuple[Array, Array]:
    """L^-1 and log det L L', where L L' = noise I + each of points x levels small matrices."""
    if matrices.shape[-1] == 1:
        total = matrices + noise[:, None, None, None]
        return total**-0.5, np.log(total[..., 0, 0])
    root = _cholesky(
        matrices + np.eye(matrices.shape[-1]) * (1e-15 * matrices + noise[:, None, None, None])
    )
    return np.linalg.inv(root), 2 * np.log(np.diagonal(root, axis1=2, axis2=3)).sum(axis=-1)


def _cholesky(matrices: Array) -> Array:
    """NaN for a point so far out that rounding has left it none."""
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        if len(matrices) == 1:
            return np.full(matrices.shape, np.nan)
        return np.concatenate([_cholesky(half) for half in np.array_split(matrices, 2)])


def _turn(table: Array, first_fixed: int, total_weight: float) -> Array:
    """New columns for the table, in which sums of squares keep their digits if sigma is tiny.

    The fixed ones become their principal axes, and y becomes what those leave unexplained. Then
    nothing large has to cancel.
    """
    turn, fixed = np.eye(table.shape[1]), slice(first_fixed, -1)
    triangle = np.asarray(np.linalg.qr(table[:, first_fixed:], "r"))
    is_wide = len(triangle) < triangle.shape[1] - 1
    left, singular, right = np.linalg.svd(triangle[:, :-1], full_matrices=is_wide)
    seen = np.flatnonzero(singular > 1e-6 * total_weight**0.5)  # the columns have an sd of 1
    turn[fixed, fixed] = right.T
    turn[fixed, -1] = -(triangle[:, -1] @ left[:, seen] / singular[seen]) @ right[seen]
    return turn
