"""`exact()` for Gaussian noise: a quadrature over theta, and a Gaussian given it."""

import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy import special

from bayeslin._common import Array, Parameters, listing
from bayeslin._limits import blocks, require_memory
from bayeslin.core.marginals import Marginal, Tabulated, normal_mixture
from bayeslin.core.mixture import mixture_quantiles, normal_log_density
from bayeslin.core.predictive import Predictive, log_average
from bayeslin.core.programs import row_of
from bayeslin.core.solution import Exact
from bayeslin.data.layout import Rows
from bayeslin.errors import ImproperPosteriorError, NoExactSolutionError
from bayeslin.inference import scalar_search
from bayeslin.inference.exact import FRINGE, FRINGE_SHARE, NO_MODE, SETTLED
from bayeslin.inference.piecewise import Piecewise
from bayeslin.inference.quadrature import Quadrature, integrate
from bayeslin.inference.tabulated import quantiles_of, tabulate
from bayeslin.models.regression.gaussian.given_theta.closed_form import (
    ClosedForm,
    Lines,
    noise_variances,
    strata_of,
)
from bayeslin.models.regression.gaussian.given_theta.theta import FARTHEST, Theta
from bayeslin.models.regression.priors.whole import RegressionPrior

MOST_ENTRIES = 3  # of theta
MOST_COLUMNS = 200  # each node of the quadrature factorises a matrix over them all
MOST_SQUARES = 1_000_000  # numbers, from which each node adds that matrix up
MOST_KEPT = 20_000_000  # numbers, in the Gaussians at all the nodes
INSTEAD = (
    "Use sample() for the posterior, laplace() for a quick approximation, or optimize() for the "
    "MAP."
)


def is_gaussian_given_theta(prior: RegressionPrior) -> bool:
    lines: list[Any] = [prior, *prior.likelihood.predicted]
    if any(one.coef or one.intercept for one in lines):
        return False
    return prior.likelihood.is_gaussian and not any(term.parameter for term in prior.effects)


def closed_form_of(problem: Any) -> ClosedForm:
    prior, rows = problem.prior, problem.rows.counted()
    if not is_gaussian_given_theta(prior):
        raise NoExactSolutionError(
            "With group effects or smooths there is an exact answer only for a Gaussian likelihood "
            f"and prior, and with none of them in a formula for sigma. {INSTEAD}"
        )
    theta = Theta(prior, rows)
    if theta.size > MOST_ENTRIES:
        raise NoExactSolutionError(
            f"An exact answer integrates over the scales and the noise by quadrature, which is "
            f"limited to {MOST_ENTRIES} numbers. Here {listing(theta.axes)} have {theta.size}. "
            f"{INSTEAD}"
        )
    counts = {one: len(grouping.levels) for one, grouping in zip(prior.factors, problem.groupings)}
    sizes = {one: one.width * count for one, count in counts.items()}
    strata = strata_of(prior, rows)
    main = None if strata.any() else max(sizes, key=sizes.__getitem__, default=None)
    width = sum(size for one, size in sizes.items() if one is not main)
    width += len(problem.features) + 1 + sum(one.size for one in prior.smooths)
    parts = strata.max() + 1
    if main:
        levels, Z = rows.groups.of(main.name)
        parts = len(np.unique(np.bincount(levels, rows.weights_or_ones * (Z**2).sum(axis=1))))
        parts *= main.width**2
    if width > MOST_COLUMNS or parts * (width + 1) ** 2 > MOST_SQUARES:
        raise NoExactSolutionError(
            f"An exact answer factorises a matrix at every node of a quadrature, and is limited to "
            f"{MOST_COLUMNS} weights beside the largest factor's; fewer if many rows or levels "
            f"each have a variance of their own. This model has {width:,}. {INSTEAD}"
        )
    return ClosedForm(prior, rows, counts, main)


@dataclass(frozen=True, eq=False)
class ExactGivenTheta(Exact):
    problem: Any
    closed: ClosedForm
    grid: Quadrature

    description = "quadrature over the scales, and a closed form given them"

    @classmethod
    def of(cls, problem: Any, closed: ClosedForm) -> Self:
        rows = problem.rows.counted()
        if not closed.theta.size:
            return cls(problem, closed, integrate(closed.log_marginal, np.zeros(0), np.zeros(0)))
        spread = float(np.std(rows.y - rows.offset_or_zeros)) or 1.0
        # A smooth may have one mode as a line with much noise, and another as a curve with little.
        noises = [spread, spread / 30] if closed.prior.smooths else [spread]
        guesses = np.array([closed.theta.guess(rows, spread, noise) for noise in noises])
        with np.errstate(all="ignore"):
            peaks = np.array([scalar_search.climb(closed.log_marginal, one) for one in guesses])
            centre = peaks[np.nan_to_num(closed.log_marginal(peaks), nan=-np.inf).argmax()]
            curvature = -np.diag(scalar_search.derivatives(closed.log_marginal, centre)[2])
        if np.abs(centre - guesses[0]).max() > scalar_search.REACH or not np.all(curvature > 0):
            raise ImproperPosteriorError(
                "The posterior is improper: its density does not fall away as a scale goes to 0 "
                "or to infinity. If the model fits every row exactly, give sigma= as a number."
            )
        seeds = peaks if closed.prior.smooths and len(centre) == MOST_ENTRIES else None
        grid = integrate(closed.log_marginal, centre, np.minimum(curvature**-0.5, 1.0), seeds=seeds)
        if max(grid.error, grid.brink) > SETTLED:
            raise NoExactSolutionError(
                f"The quadrature did not settle (error about {grid.error:.1g} sd): the posterior "
                "of a scale has very heavy tails. Give a stronger prior, or use sample()."
            )
        return cls(problem, closed, grid)

    def on_problem(self, problem: Any) -> Self:
        """A level with no rows leaves theta's posterior as it is."""
        if any(one is not self.closed.main for one in self.closed.prior.factors):
            return self  # these are predicted from the draws
        closed = closed_form_of(problem) if problem.layout.groups else self.closed
        return replace(self, problem=problem, closed=closed)

    def log_evidence(self) -> float:
        return self.grid.log_mass

    @cached_property
    def _mode(self) -> Parameters:
        """The highest of the mode near the posterior's mass, and those with sds on their bounds."""
        closed, theta, centre = self.closed, self.closed.theta, self.grid.weights @ self.grid.nodes
        sd_axes = [axis for term in closed.prior.effects for axis in theta.axes[term.sd_site]]
        is_sd = np.isin(np.arange(theta.size), sd_axes)
        best, highest = centre, -np.inf
        # A tie goes to the earlier, which has more sds on their bounds.
        for on_bound in itertools.product((True, False), repeat=len(sd_axes)):
            is_held = np.isin(np.arange(theta.size), list(itertools.compress(sd_axes, on_bound)))
            start = np.where(is_held, -FARTHEST, centre + is_sd / 2)
            with np.errstate(all="ignore"):
                point = _climb(closed.log_profile, start, is_held)
                height, near_bound = closed.log_profile(np.array([point, point + is_held]))
            if height > near_bound + 1e-6:  # the prior is infinite there
                raise ImproperPosteriorError(NO_MODE)
            if height > highest + 1e-9 * (1 + abs(height)):
                best, highest = point, height
        mode = closed.completed(best[None], None)
        for term in closed.prior.effects:
            mode |= term.on_bounds(mode)
        return row_of(mode, 0)

    def mode(self) -> Parameters:
        return self._mode

    def draw(self, count: int, rng: np.random.Generator) -> Parameters:
        # Each correction of a draw costs a factorisation, and leaves about a fifth of its error.
        points = self.grid.draw(count, rng, corrections=12 if self.closed.width < 30 else 4)
        draws: Parameters = {}
        for some in blocks(count, self.closed.room + self.problem.size):
            for name, part in self.closed.completed(points[some], rng).items():
                if name not in draws:  # filled in place, since a second copy may not fit
                    draws[name] = np.empty((count, *part.shape[1:]))
                draws[name][some] = part
        return draws

    @cached_property
    def mixture(self) -> tuple[Lines, Array]:
        """On the lattice before the last halving, which had settled with fewer nodes.

        If their Gaussians would fill much memory it is the one before that, though never with more
        than an sd between nodes. That is right to about 0.001 sds.
        """
        kept = np.all(self.grid.lattice % 2 == 0, axis=1)
        if kept.sum() * self.closed.width**2 > MOST_KEPT and self.grid.spacing <= 1 / 4:
            kept = np.all(self.grid.lattice % 4 == 0, axis=1)
        weights, nodes = self.grid.weights[kept], self.grid.nodes[kept]
        what = f"The Gaussians of {self.closed.width} weights at {len(nodes):,} nodes"
        require_memory(2 * len(nodes) * self.closed.width**2, what, "Use sample().")
        parts = [self.closed.lines(nodes[some]) for some in blocks(len(nodes), self.closed.room)]
        return Lines(*map(np.concatenate, zip(*parts))), weights / weights.sum()

    @cached_property
    def _theta(self) -> Parameters:
        """Its sites, at every node."""
        return self.closed.theta.values(self.grid.nodes)

    def _by_entry(self, site: str, figures: Any) -> Array:
        """`figures` takes the means and variances of components x entries."""
        (lines, weights), shape = self.mixture, self.problem.sites[site].shape
        entries = np.arange(math.prod(shape))
        parts = [
            figures(weights, *self.closed.entries(lines, site, entries[some]))
            for some in blocks(len(entries), len(weights) * (self.closed.width + 1))
        ]
        found = np.concatenate(parts, axis=-1)
        return found.reshape(len(found), *shape)

    def moments(self) -> tuple[Parameters, Parameters]:
        def of_mixture(weights: Array, means: Array, variances: Any) -> Array:
            mean = weights @ means
            return np.array([mean, np.sqrt(weights @ (variances + (means - mean) ** 2))])

        means, sds = {}, {}
        for site in self.problem.sites:
            if site in self._theta:
                means[site], sds[site] = of_mixture(self.grid.weights, self._theta[site], 0)
            else:
                means[site], sds[site] = self._by_entry(site, of_mixture)
        return means, sds

    def quantiles(self, site: str, levels: Array) -> Array:
        shape = self.problem.sites[site].shape
        if not math.prod(shape):
            return np.empty((len(levels), 0))
        if site in self._theta:
            return quantiles_of(partial(self.marginal, site), shape, levels)
        return self._by_entry(site, partial(mixture_quantiles, levels=levels))

    def marginal(self, site: str, index: tuple[int, ...]) -> Marginal:
        entry = int(np.ravel_multi_index(index, self.problem.sites[site].shape)) if index else 0
        if site not in self._theta:
            lines, weights = self.mixture
            return normal_mixture(weights, *self.closed.entries(lines, site, np.array([entry])))
        theta = self.closed.theta
        axes = theta.axes.get("variance" if site == "sigma" and site not in theta.axes else site)
        if axes is None:  # it changes along several
            return tabulate(Piecewise.of(self.grid), self._theta[site])
        places, shares = self.grid.marginal(axes[entry])
        values = theta.values(np.tile(places[:, None], theta.size))[site]
        return Tabulated(values.reshape(len(places), -1)[:, entry], shares)

    def predictive(self) -> "_Prediction":
        return _Prediction(self.closed, *self.mixture)

    def leave_one_out(self) -> Array:
        """Given theta, a row's predictor is Gaussian, and its own term can be divided out."""
        prediction = self.predictive()
        rows, log_weights, scores = self.problem.rows, np.log(prediction.weights)[:, None], []
        is_fringe = log_weights < log_weights.max() - FRINGE
        for some in prediction.parts(rows):
            (mean, variance), noise, y = prediction.line(some), prediction.noise(some), some.y
            weight = np.minimum(some.weights_or_ones, 1)  # one unit of a row is left out
            with np.errstate(all="ignore"):
                spare = 1 - weight * variance / noise  # 1 less the row's leverage
                residual = (y - mean) / spare
                # The log of the row's likelihood, to the power of its weight, given the others.
                own = np.log(spare) - weight * (np.log(noise) + residual**2 * spare / noise)
                without = special.log_softmax(log_weights - own / 2, axis=0)
                logs = normal_log_density(residual, np.zeros(1), noise + variance / spare)
                score = special.logsumexp(without + logs, axis=0)
                fringe = np.sum(np.exp(without) * is_fringe, axis=0)
            scores.append(np.where(fringe > FRINGE_SHARE, np.nan, score))
        return np.concatenate(scores)


def _climb(function: scalar_search.Vectorised, start: Array, is_held: Array) -> Array:
    """The local maximum over the coordinates that are not held."""

    def whole(free: Array) -> Array:
        points = np.tile(start, (len(free), 1))
        points[:, ~is_held] = free
        return points

    if is_held.all():
        return start
    return whole(scalar_search.climb(lambda free: function(whole(free)), start[~is_held])[None])[0]


@dataclass(frozen=True)
class _Prediction(Predictive):
    """A mixture of Gaussians, with one for each node."""

    closed: ClosedForm
    lines: Lines
    weights: Array

    def parts(self, rows: Rows) -> list[Rows]:
        # Every part reads all the lines' roots, so it has rows enough to repay that.
        room = min(len(self.weights) * (self.closed.width + 1), 20_000)
        return [rows[some] for some in blocks(len(rows), room)]

    def _arguments(self, rows: Any) -> tuple[Lines, Array, Any]:
        groups = rows.groups.of(self.closed.main.name) if rows.groups and self.closed.main else None
        return self.lines, self.closed.columns(rows), groups

    def line(self, rows: Rows) -> tuple[Array, Array]:
        mean, variance = self.closed.sums(*self._arguments(rows))
        return mean + self.closed.height + rows.offset_or_zeros, variance

    def noise(self, rows: Rows) -> Array:
        return noise_variances(self.closed.prior, self.closed.theta.values(self.lines.points), rows)

    def _components(self, rows: Rows, of: str = "y") -> tuple[Array, Array]:
        mean, variance = self.line(rows)
        return mean, variance + self.noise(rows) if of == "y" else variance

    def mean(self, rows: Rows) -> Array:
        parts = [
            self.weights @ self.closed.means(*self._arguments(one)) for one in self.parts(rows)
        ]
        return np.concatenate(parts) + self.closed.height + rows.offset_or_zeros

    def quantiles(self, rows: Rows, levels: Array, of: str) -> Array:
        found = [
            mixture_quantiles(self.weights, *self._components(some, of), levels).T
            for some in self.parts(rows)
        ]
        return np.concatenate(found)

    def log_density(self, rows: Rows) -> Array:
        logs = (normal_log_density(some.y, *self._components(some)) for some in self.parts(rows))
        return np.concatenate([log_average(part, self.weights) for part in logs])
