"""The posterior of one entry of a site, with the other parameters integrated out.

A marginal has `cdf`, `ppf` (its inverse), and either `pdf` or, if it is discrete, `pmf`. Each
takes an array and gives one of the same shape. A frozen SciPy distribution is a marginal, and is
the one to give wherever the posterior has a name. The classes here are for those that have none.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import scipy

from bayeslin._common import Array
from bayeslin._limits import by_blocks


class Marginal(Protocol):
    def cdf(self, x: Any) -> Array: ...

    def ppf(self, level: Any) -> Array: ...


def has_name(marginal: Marginal) -> bool:
    """Whether it is a frozen SciPy distribution, such as `beta(7, 4)`."""
    return hasattr(marginal, "dist")


def is_discrete(marginal: Marginal) -> bool:
    return hasattr(marginal, "pmf")


def entry_of(frozen: Any, shape: tuple[int, ...], index: tuple[int, ...]) -> Marginal:
    """One entry of a frozen SciPy distribution whose parameters are arrays of a site's shape."""

    def chosen(values: Array) -> float:
        return float(np.broadcast_to(values, shape)[index])

    keywords = {name: chosen(values) for name, values in frozen.kwds.items()}
    return frozen.dist(*map(chosen, frozen.args), **keywords)


def joined(entries: list[Any], shape: tuple[int, ...]) -> Any:
    """The inverse of `entry_of`: frozen distributions of one family, as one."""
    first = entries[0]
    arguments = (np.reshape(values, shape) for values in zip(*(one.args for one in entries)))
    keywords = {name: np.reshape([one.kwds[name] for one in entries], shape) for name in first.kwds}
    return first.dist(*arguments, **keywords)


@dataclass(frozen=True, eq=False)
class Mixture:
    """p(x) = sum_g weights[g] p_g(x): a closed form at each node g of a quadrature."""

    weights: Array
    components: Any  # a frozen SciPy distribution, whose parameters have a value for each node

    def pdf(self, x: Any) -> Array:
        return self._averaged(self.components.pdf, x)

    def cdf(self, x: Any) -> Array:
        return self._averaged(self.components.cdf, x)

    def ppf(self, level: Any) -> Array:
        """The root is sought in the normal score of the cdf, which is nearly a straight line."""
        from scipy.optimize import elementwise

        def excess(x: Array, goals: Array) -> Array:
            return scipy.special.ndtri(self.cdf(x).clip(1e-300, 1 - 1e-16)) - goals

        lowest, highest = self.components.support()
        found = np.where(np.ravel(level) < 0.5, np.min(lowest), np.max(highest)).astype(float)
        goals = scipy.special.ndtri(np.ravel(level))
        if (inside := np.isfinite(goals)).any():
            # The components' own quantiles bracket it.
            own = self.components.ppf(np.quantile(np.ravel(level)[inside], [[0], [1]]))
            ends = own[0].min(), own[1].max()
            root = elementwise.find_root(
                excess, ends, args=(goals[inside],), tolerances={"fatol": 1e-10}
            )
            nearest = np.where(np.abs(root.f_bracket[0]) < np.abs(root.f_bracket[1]), *root.bracket)
            found[inside] = np.where(np.isnan(root.x), nearest, root.x)  # if it is at an end
        return found.reshape(np.shape(level))

    def _averaged(self, function: Any, x: Any) -> Array:
        column = np.reshape(x, (-1, 1))
        averages = by_blocks(lambda some: function(some) @ self.weights, column, len(self.weights))
        return averages.reshape(np.shape(x))


def normal_mixture(weights: Array, means: Array, variances: Array) -> Marginal:
    """A mixture of normals. With a single component it is SciPy's normal, and so has a name."""
    means, sds = np.ravel(means), np.sqrt(np.ravel(variances))
    if len(weights) == 1:
        return scipy.stats.norm(float(means[0]), float(sds[0]))
    return Mixture(weights, scipy.stats.norm(means, sds))


@dataclass(frozen=True, eq=False)
class Tabulated:
    """A continuous distribution, known by its cdf on a grid that is fine enough to interpolate."""

    values: Array  # rising
    cumulative: Array  # from 0 to 1

    def cdf(self, x: Any) -> Array:
        return np.interp(x, self.values, self.cumulative, 0, 1)

    def ppf(self, level: Any) -> Array:
        return np.interp(level, self.cumulative, self.values)

    def pdf(self, x: Any) -> Array:
        return np.interp(x, *self._slopes, 0, 0)

    @cached_property
    def _slopes(self) -> tuple[Array, Array]:
        """The middle of each step of the grid, and the cdf's slope there."""
        steps, rises = np.diff(self.values), np.diff(self.cumulative)
        moves = steps > 0  # near a bound, neighbours may round to one value
        return (self.values[:-1] + steps / 2)[moves], rises[moves] / steps[moves]


@dataclass(frozen=True, eq=False)
class Masses:
    """A discrete distribution: a few values, and the probability of each."""

    values: Array  # rising, with no repeats
    masses: Array
    draw_count: int = 0  # if the masses are the shares of so many draws, and not exact

    def pmf(self, x: Any) -> Array:
        places = np.minimum(np.searchsorted(self.values, x), len(self.values) - 1)
        return np.where(self.values[places] == x, self.masses[places], 0.0)

    def cdf(self, x: Any) -> Array:
        return np.append(0, np.cumsum(self.masses))[np.searchsorted(self.values, x, "right")]

    def ppf(self, level: Any) -> Array:
        """The least value whose cdf reaches the level, allowing for rounding in the sum."""
        places = np.searchsorted(np.cumsum(self.masses), np.subtract(level, 1e-12))
        return self.values[np.minimum(places, len(self.values) - 1)]


@dataclass(frozen=True, eq=False)
class Drawn:
    """A continuous distribution, known only by draws from it."""

    draws: Array  # rising

    def cdf(self, x: Any) -> Array:
        return np.searchsorted(self.draws, x, "right") / len(self.draws)

    def ppf(self, level: Any) -> Array:
        return np.quantile(self.draws, level)

    def pdf(self, x: Any) -> Array:
        """A small normal around each draw (a kernel estimate), of Silverman's width.

        Each is reflected at the two extreme draws, so that no mass spills over a bound.
        """
        draws, (first, third) = self.draws, self.ppf([0.25, 0.75])
        # Two humps far apart have a large sd, which would blur both. The shortest interval with a
        # quarter of the draws lies within one, and for a normal it is 0.64 sds long.
        quarter = len(draws) // 4
        within_a_hump = 1.4 * np.min(draws[quarter:] - draws[: len(draws) - quarter]) / 0.64
        spread = min(draws.std(), (third - first) / 1.34 or np.inf, within_a_hump or np.inf)
        width = 0.9 * spread * len(draws) ** -0.2
        centres = np.concatenate([draws, 2 * draws[0] - draws, 2 * draws[-1] - draws])

        def density(column: Array) -> Array:
            return np.exp(-0.5 * ((column - centres) / width) ** 2).sum(axis=1)

        found = by_blocks(density, np.reshape(x, (-1, 1)), len(centres)).reshape(np.shape(x))
        is_inside = (draws[0] <= np.asarray(x)) & (np.asarray(x) <= draws[-1])
        return is_inside * found / (len(draws) * width * np.sqrt(2 * np.pi))


def from_draws(draws: Array) -> Drawn | Masses:
    """The marginal that draws tell: discrete if they are whole numbers, or repeat a few values."""
    values, counts = np.unique(draws, return_counts=True)
    is_whole = np.all((values == np.round(values)) & (np.abs(values) < 2**50))
    if is_whole or 10 * len(values) <= draws.size or len(values) == 1:
        return Masses(values, counts / draws.size, draws.size)
    return Drawn(np.repeat(values, counts))
