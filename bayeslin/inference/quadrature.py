"""Adaptive quadrature of a density in up to three dimensions.

The trapezoid rule converges exponentially on a smooth, decaying integrand. The lattice is
stretched by sinh to reach heavy tails, grown only where there is mass, and halved until the mass
and the first two moments settle.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayeslin._common import Array
from bayeslin.inference.scalar_search import Vectorised

STRETCH = 4.0  # the lattice is even within about this many sds
NEGLIGIBLE = {1: 40.0, 2: 32.0, 3: 22.0}  # in log density below the peak, by dimension
SETTLED = {1: 1e-9, 2: 1e-6, 3: 1e-4}  # the finer lattice's error is about the square of this
SEARCHED, EXTENT = 36, 80  # sinh takes these to 16,000 sds and to a billion
MOST_NODES = 400_000


@dataclass(frozen=True)
class Quadrature:
    log_density: Vectorised
    centre: Array
    scale: Array
    spacing: float
    lattice: Array  # node x dimension, whole numbers
    log_weights: Array  # normalised
    log_mass: float
    error: float  # the change that the last halving made, in sds

    @property
    def nodes(self) -> Array:
        return self._place(self.lattice * self.spacing)

    @property
    def weights(self) -> Array:
        return np.exp(self.log_weights)

    def _place(self, even: Array) -> Array:
        return self.centre + self.scale * _stretched(even)

    def draw(self, count: int, rng: np.random.Generator, corrections: int = 12) -> Array:
        """Independent draws: each picks a cell, then Metropolis steps remove the cell's shape."""

        def propose() -> tuple[Array, Array]:
            cells = rng.choice(len(self.lattice), count, p=self.weights)
            even = (self.lattice[cells] + rng.random((count, len(self.scale))) - 0.5) * self.spacing
            points = self._place(even)
            return points, self.log_density(points) + _log_stretch(even) - self.log_weights[cells]

        points, excess = propose()
        for _ in range(corrections):
            others, other_excess = propose()
            accept = -rng.standard_exponential(count) < other_excess - excess
            points[accept], excess[accept] = others[accept], other_excess[accept]
        return points

    def marginal(self, axis: int) -> tuple[Array, Array]:
        """A fine grid along one axis, and the distribution function on it."""
        from scipy.interpolate import CubicSpline

        places, groups = np.unique(self.lattice[:, axis], return_inverse=True)
        mass = np.bincount(groups, self.weights)
        fine = np.linspace(places[0], places[-1], 20_001)
        density = np.exp(CubicSpline(places, np.log(mass + 1e-30))(fine))
        cumulative = np.cumsum(density) - density / 2
        grid = self.centre[axis] + self.scale[axis] * _stretched(fine * self.spacing)
        return grid, cumulative / density.sum()


def _stretched(even: Array) -> Array:
    return STRETCH * np.sinh(even / STRETCH)


def _log_stretch(even: Array) -> Array:
    return np.log(np.cosh(even / STRETCH)).sum(axis=-1)


def integrate(
    log_density: Vectorised, centre: Array, scale: Array, emphasis: Vectorised | None = None
) -> Quadrature:
    """Integrate around a mode. `emphasis` is the log size of the largest moment wanted."""
    size = len(centre)
    if not size:
        log_mass = float(log_density(np.zeros((1, 0)))[0])
        return Quadrature(log_density, centre, scale, 1, np.zeros((1, 0)), np.zeros(1), log_mass, 0)

    def evaluate(even: Array) -> Array:
        points = centre + scale * _stretched(even)
        with np.errstate(all="ignore"):
            values = log_density(points) + _log_stretch(even)
        values = np.where(np.isnan(values), -np.inf, values)
        return np.stack([values, values + (emphasis(points) if emphasis else 0)], axis=1)

    # In one or two dimensions start from the whole box, so that no second mode is missed.
    side = range(-SEARCHED, SEARCHED + 1) if size < 3 else range(-2, 3)
    lattice = np.array(list(itertools.product(side, repeat=size)))
    values, spacing, before = evaluate(lattice), 1.0, None
    while True:
        lattice, values = _grow(evaluate, lattice, values, spacing)
        log_mass = special.logsumexp(values, axis=0)
        weights, z = np.exp(values[:, 0] - log_mass[0]), _stretched(lattice * spacing)
        mean = weights @ z
        sd = np.sqrt(weights @ (z - mean) ** 2) + 1e-300
        now = np.concatenate([log_mass + size * np.log(spacing), mean / sd, np.log(sd)])
        error = np.inf if before is None else float(np.abs(now - before).max())
        if error < SETTLED[size] or len(lattice) * 2**size > MOST_NODES or spacing < 1e-3:
            break
        lattice, spacing, before = 2 * lattice, spacing / 2, now
    at_edge = np.abs(lattice * spacing).max(axis=1) > EXTENT - 1
    error = max(error, float(np.exp(values[at_edge, 1] - log_mass[1]).sum()))
    total = float(now[0] + np.log(scale).sum())
    log_weights = values[:, 0] - log_mass[0]
    return Quadrature(log_density, centre, scale, spacing, lattice, log_weights, total, error)


def _grow(
    evaluate: Vectorised, lattice: Array, values: Array, spacing: float
) -> tuple[Array, Array]:
    """Evaluate the neighbours of every node that matters; return the nodes that matter."""
    size, reach = lattice.shape[1], round(EXTENT / spacing)
    box = (2 * reach + 1,) * size
    moves = np.array(list(itertools.product((-1, 0, 1), repeat=size)))
    seen, frontier = np.ravel_multi_index((lattice + reach).T, box), 0
    while True:
        matters = (values > values.max(axis=0) - NEGLIGIBLE[size]).any(axis=1)
        around = (lattice[frontier:][matters[frontier:], None] + moves).reshape(-1, size)
        fresh = np.sort(np.ravel_multi_index((around + reach).T, box, mode="clip"))
        fresh = fresh[np.diff(fresh, prepend=-1) > 0]
        fresh = fresh[~np.isin(fresh, seen, assume_unique=True)]
        if not len(fresh):
            return lattice[matters], values[matters]
        new = np.stack(np.unravel_index(fresh, box), axis=1) - reach
        frontier, seen = len(lattice), np.concatenate([seen, fresh])
        lattice = np.concatenate([lattice, new])
        values = np.concatenate([values, evaluate(new * spacing)])
