"""The predictive distribution of y: the likelihood, averaged over rows of parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslin._common import Array, Parameters
from bayeslin._limits import blocks
from bayeslin.core.mixture import mixture_quantiles, mixture_sd
from bayeslin.core.predictive import Predictive, log_average
from bayeslin.core.programs import point_count, row_of
from bayeslin.core.runtime import in_threads, single_threaded_blas
from bayeslin.data.layout import Rows
from bayeslin.models.regression import predict
from bayeslin.models.regression.priors.whole import RegressionPrior

MOST_COMPONENTS = 1_000  # of a mixture whose cdf is inverted, unless it is plain ridge's
SIMULATED = 250_000  # draws of y, over all the rows, from which rough quantiles are read
FEWEST_SIMULATED, MOST_SIMULATED = 200, 8_000  # for each row
JUST_BELOW = -np.finfo(float).smallest_subnormal
LARGEST = 1e300  # a quantile past this is given as infinite, since the cdf itself overflows there


@dataclass(frozen=True)
class Mixture(Predictive):
    prior: RegressionPrior
    points: Parameters
    weights: Array | None  # of the points, if they are not equal

    @property
    def shares(self) -> Array:
        count = point_count(self.points)
        return np.full(count, 1 / count) if self.weights is None else self.weights

    def _by_blocks(self, function: Callable[[Rows], Array], rows: Rows, room: int = 4) -> Array:
        parts = blocks(len(rows), room * point_count(self.points))
        return np.concatenate([function(rows[some]) for some in parts])

    def log_density(self, rows: Rows) -> Array:
        def block(some: Rows) -> Array:
            return log_average(predict.log_densities(self.prior, self.points, some), self.weights)

        return self._by_blocks(block, rows)


class ClassMixture(Mixture):
    has_classes, predicts_labels = True, True

    def log_probabilities(self, rows: Rows) -> Array:
        def block(some: Rows) -> Array:
            if point_count(self.points) == 1:
                return predict.class_log_probabilities(self.prior, self.points, some)[0]
            chances = predict.class_probabilities(self.prior, self.points, some)
            return np.log(np.maximum(self.shares @ np.moveaxis(chances, -1, 0), 1e-300)).T

        cutpoints = self.prior.cutpoints
        count = cutpoints.count + 1 if cutpoints else (*self.prior.classes, 2)[0]
        parts = [rows[some] for some in blocks(len(rows), 4 * count * point_count(self.points))]
        with single_threaded_blas(len(parts) > 1):
            return np.concatenate(in_threads(block, parts))


@dataclass(frozen=True)
class ShareMixture(Mixture):
    """For successes out of trials under any likelihood: the chance that one trial is a success."""

    expected: Callable[[Parameters, Rows], Array]

    has_classes, predicts_labels = True, True

    def log_probabilities(self, rows: Rows) -> Array:
        share = self._by_blocks(lambda some: self.shares @ self.expected(self.points, some), rows)
        return np.log(np.maximum(np.column_stack([1 - share, share]), 1e-300))


class NumberMixture(Mixture):
    def mean(self, rows: Rows) -> Array:
        if self.prior.likelihood.family._mean_link == "identity":
            return predict.mean_predictor(self.prior, self.points, self.shares, rows)
        return self._by_blocks(lambda some: self.shares @ self._expected(some), rows)

    def _expected(self, rows: Rows) -> Array:
        return predict.expected(self.prior, self.points, rows)

    def sd(self, rows: Rows) -> Array:
        def block(some: Rows) -> Array:
            variances = predict.variances(self.prior, self.points, some)
            return mixture_sd(self.shares, self._expected(some), variances)

        return self._by_blocks(block, rows)

    def quantiles(self, rows: Rows, levels: Array, of: str) -> Array:
        def of_mean(some: Rows) -> Array:
            return self.quantiles_of(self._expected(some), levels).T

        def of_y(some: Rows) -> Array:
            likelihood = self.prior.likelihood
            if not likelihood.is_gaussian or some.groups:
                return np.column_stack([self._quantile(some, level) for level in levels])
            own, means = predict.own_parameters(self.prior, self.points, some), self._expected(some)
            variances = likelihood.noise_variances(own, some) + np.zeros((len(means), 1))
            if not variances.all():  # some row is measured without error
                return np.column_stack([self._quantile(some, level) for level in levels])
            return mixture_quantiles(self.shares, means, variances, levels).T

        rows = rows.without_bounds()
        return self._by_blocks(of_y if of == "y" else of_mean, rows, room=1)

    def rough_quantiles(self, rows: Rows, levels: Array) -> Array:
        """From draws of y. The cdf of a count or an amount would take a hundred times as long."""
        is_one_gaussian = self.prior.likelihood.is_gaussian and point_count(self.points) == 1
        if is_one_gaussian and not rows.groups:
            return self.quantiles(rows, levels, "y")
        return self._simulated_quantiles(rows.without_bounds(), levels)

    def _simulated_quantiles(self, rows: Rows, levels: Array) -> Array:
        count = int(np.clip(SIMULATED // max(len(rows), 1), FEWEST_SIMULATED, MOST_SIMULATED))
        points = self._spaced(count)
        points = row_of(points, np.resize(np.arange(point_count(points)), count))
        rng = np.random.default_rng(0)

        def block(some: Rows) -> Array:
            with np.errstate(all="ignore"):
                own = predict.arguments(self.prior, points, some)
                y = self.prior.likelihood.family._draw(rng, **own)
            return np.quantile(y.astype(float), levels, axis=0, method="inverted_cdf").T

        return np.concatenate([block(rows[some]) for some in blocks(len(rows), count)])

    def quantiles_of(self, by_point: Array, levels: Array | float) -> Array:
        if self.weights is None:
            return np.quantile(by_point, levels, axis=0)
        return np.quantile(by_point, levels, 0, method="inverted_cdf", weights=self.weights)

    def _spaced(self, most: int) -> Parameters:
        """At most so many points, equally weighted, that stand for them all."""
        count = point_count(self.points)
        if self.weights is None:
            return row_of(self.points, np.linspace(0, count - 1, min(count, most)).astype(int))
        steps = (np.arange(most) + 0.5) / most
        return row_of(self.points, np.searchsorted(np.cumsum(self.weights), steps))

    def _quantile(self, rows: Rows, level: float) -> Array:
        """The least y at which the average of the components' cdfs reaches `level`."""
        points, family = self._spaced(MOST_COMPONENTS), self.prior.likelihood.family
        own = predict.arguments(self.prior, points, rows)

        is_whole = family._support.is_discrete

        def excess(y: Array, chosen: Array) -> Array:
            some = {name: _of_rows(values, chosen.astype(int)) for name, values in own.items()}
            below = family._log_tails_anywhere(np.floor(y) if is_whole else y, **some).below
            found = np.nan_to_num(np.exp(below)).mean(axis=0) - level
            return np.where(is_whole & (found == 0), 1e-300, found)  # the root is where it steps up

        with np.errstate(all="ignore"):
            margin, every = min(level, 1 - level) / 2, np.arange(len(rows))
            low, high = self._simulated_quantiles(rows, level + np.array([-margin, margin])).T
            is_zero = np.zeros(len(rows), dtype=bool)
            if family._adds_zeros:  # no search could settle on the step at 0
                below, reached = (excess(np.full(len(rows), x), every) for x in (JUST_BELOW, 0.0))
                is_zero = (below < 0) & (reached >= 0)
            found, rest = np.zeros(len(rows)), every[~is_zero]
            found[rest] = _root(excess, low[rest], high[rest], rest, is_whole)
            return found


def _of_rows(values: Any, chosen: Array) -> Any:
    """A parameter's values for some of the rows, if it has one for each."""
    return values[..., chosen] if np.shape(values)[-1:] > (1,) else values


@dataclass(frozen=True)
class MedianForNewLevels(NumberMixture):
    """Under a log link, for a model that is asked about levels that no training row had.

    Such a level's mean is exp(predictor + sd^2 / 2), where sd is that of its unknown effect. The
    posterior mean of that is infinite, since sd has a long tail, and an average over draws would
    be decided by the largest. So it is summarised by its posterior median.
    """

    # From the points and some rows: which have a new level, and the logs of their means.
    new_levels: Callable[[Parameters, Rows], tuple[Array, Array]]

    def mean(self, rows: Rows) -> Array:
        def block(some: Rows) -> Array:
            means = self.shares @ self._expected(some)
            is_new, log_means = self.new_levels(self.points, some)
            own = predict.arguments(self.prior, self.points, some) | {"predictor": log_means}
            averaged = self.prior.likelihood.family._mean(**own)
            means[is_new] = np.exp(self.quantiles_of(np.log(averaged[:, is_new]), 0.5))
            return means

        return self._by_blocks(block, rows)


def _root(excess: Callable, low: Array, high: Array, rows: Array, is_whole: bool) -> Array:
    """For each of these rows, the least y with excess(y, row) >= 0. The ends are only a guess."""
    from scipy.optimize import elementwise

    if not len(rows):
        return low
    low, high = np.clip(np.nan_to_num([low, high]), -LARGEST, LARGEST)  # a draw may have overflowed
    low = low - 0.5 if is_whole else low
    high = np.maximum(high, low + 1e-6 * np.abs(low) + 1e-300)
    wide = elementwise.bracket_root(excess, low, high, args=(rows,), factor=4)
    tolerances = {"xatol": 0.99, "fatol": 0} if is_whole else {"xatol": 0, "fatol": 1e-11}
    found = elementwise.find_root(excess, wide.bracket, args=(rows,), tolerances=tolerances)
    y = np.floor(np.maximum(*found.bracket)) if is_whole else found.x
    is_beyond = (wide.f_bracket[1] < 0) | (wide.bracket[0] >= LARGEST)
    return np.where(is_beyond, np.inf, np.where(wide.success, y, -np.inf))
