"""A mixture of normals: the predictive distribution of a regression, however it was fitted."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayeslin._common import LOG_2PI, Array
from bayeslin._limits import blocks, by_blocks
from bayeslin.core.predictive import Predictive, log_average


@dataclass(frozen=True)
class NormalMixture(Predictive):
    """With probability weights[g], the line is N(means[g], variances[g]), and y adds noise[g].

    A row's offset shifts them all.
    """

    line_mean: Callable[[Array], Array]  # linear in X, so it needs no components
    line: Callable[[Array], tuple[Array, Array]]  # X to means and variances, components x rows
    noise: Array
    weights: Array
    finite_variance: bool = True

    def _components(self, X: Array, of: str = "y") -> tuple[Array, Array]:
        means, variances = self.line(X)
        return means, variances + self.noise[:, None] if of == "y" else variances

    def mean(self, rows: Any) -> Array:
        return self.line_mean(rows.X) + rows.offset_or_zeros

    def sd(self, rows: Any) -> Array:
        if not self.finite_variance:
            return np.full(len(rows), np.inf)
        return self._by_blocks(lambda X: mixture_sd(self.weights, *self._components(X)), rows.X)

    def quantiles(self, rows: Any, levels: Array, of: str) -> Array:
        return rows.offset_or_zeros[:, None] + self._by_blocks(
            lambda X: mixture_quantiles(self.weights, *self._components(X, of), levels).T, rows.X
        )

    def log_density(self, rows: Any) -> Array:
        y = rows.y - rows.offset_or_zeros
        parts = (
            normal_log_density(y[some], *self._components(rows.X[some]))
            for some in blocks(len(rows), len(self.weights) + rows.X.shape[1])
        )
        return np.concatenate([log_average(part, self.weights) for part in parts])

    def _by_blocks(self, function: Callable[[Array], Array], X: Array) -> Array:
        return by_blocks(function, X, len(self.weights) + X.shape[1])


def normal_log_density(x: Array, mean: Array, variance: Array) -> Array:
    return -0.5 * (LOG_2PI + np.log(variance) + (x - mean) ** 2 / variance)


def mixture_sd(weights: Array, means: Array, variances: Array) -> Array:
    """The sd of a mixture, by the law of total variance."""
    return np.sqrt(weights @ (variances + (means - weights @ means) ** 2))


def mixture_quantiles(weights: Array, means: Array, variances: Array, levels: Array) -> Array:
    """Levels x columns. Components with no variance are draws, and are simply ranked."""
    if len(weights) == 1:
        return means + np.sqrt(variances) * special.ndtri(levels)[:, None]
    if not variances.any():
        return np.quantile(means, levels, axis=0)
    sds = np.sqrt(np.maximum(variances, 1e-300))
    return np.array([_solve_quantile(weights, means, sds, level) for level in levels])


def _solve_quantile(weights: Array, means: Array, sds: Array, level: float) -> Array:
    """Newton's method on the normal score of the distribution function, which is nearly linear.

    It takes two or three steps. SciPy's root finders, which use no slope, take three times as many.
    """
    goal = special.ndtri(level)
    own = means + sds * goal
    low, high = own.min(axis=0), own.max(axis=0)  # the components' own quantiles bracket it
    unit = mixture_sd(weights, means, np.minimum(sds, 10 * sds[weights.argmax()]) ** 2)
    point = np.clip(weights @ means + unit * goal, low, high)
    for _ in range(200):
        with np.errstate(all="ignore"):
            z = (point - means) / sds
            score = special.ndtri(weights @ special.ndtr(z))
            slope = weights @ (np.exp(-0.5 * z * z) / sds) * np.exp(0.5 * score**2)
            newton = point + (goal - score) / slope
        low, high = np.where(score < goal, point, low), np.where(score > goal, point, high)
        inside = (low <= newton) & (newton <= high)
        settled = (inside & (np.abs(goal - score) < 1e-6)) | (high - low <= 1e-15 * np.abs(point))
        point = np.where(inside, newton, (low + high) / 2)
        if settled.all():
            break
    return point
