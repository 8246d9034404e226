"""theta: the few numbers given which a regression with Gaussian noise is Gaussian throughout.

They are sigma or the coefficients of its formula, a learned precision, and each term's scales. A
"point" lists their unconstrained coordinates.
"""

from itertools import accumulate
from typing import Any

import numpy as np

from bayeslin._common import Array, Parameters, usable_sd
from bayeslin.data.layout import Rows
from bayeslin.data.matrices import column_moments
from bayeslin.models.regression.priors.whole import RegressionPrior
from bayeslin.models.regression.solve.prior_rows import gaussian_rows

FARTHEST = 150.0  # a logarithm beyond which squares could overflow


class Theta:
    def __init__(self, prior: RegressionPrior, rows: Rows) -> None:
        self.prior, self.scales, likelihood = prior, prior.all_scales, prior.likelihood
        ends = list(accumulate((one.size for one in self.scales), initial=0))
        self.axes = {one.site: np.arange(*pair) for one, *pair in zip(self.scales, ends, ends[1:])}
        self.size = self._line_start = ends[-1]

        # A formula for sigma has standardised coefficients, and its height at the column means.
        self.line: Any = next(iter(likelihood.predicted), None)
        if self.line:
            mean, sd = column_moments(self.line.columns(rows), rows.weights_or_ones)
            self._centre, self._unit = mean * self.line.prior.has_intercept, usable_sd(sd)
            self.axes[self.line.coef_site] = self.size + np.arange(len(sd))
            self.size += len(sd) + self.line.prior.has_intercept
            self._line_prior = gaussian_rows(self.line.prior)

    def values(self, points: Array) -> Parameters:
        """The sites that the points stand for."""
        inside = points.clip(-FARTHEST, FARTHEST)
        values = {one.site: one.values(inside[:, self.axes[one.site]]) for one in self.scales}
        if self.line:
            coef = values[self.line.coef_site] = (
                inside[:, self.axes[self.line.coef_site]] / self._unit
            )
            if self.line.prior.has_intercept:
                values[self.line.intercept_site] = inside[:, -1] - coef @ self._centre
        return self.prior.likelihood.completed(values)

    def root(self, term: Any, points: Array) -> Array:
        inside = points.clip(-FARTHEST, FARTHEST)
        return term.root_at({one.site: inside[:, self.axes[one.site]] for one in term.scales})

    def log_prior(self, points: Array, jacobian: float) -> Array:
        total, inside = np.zeros(len(points)), points.clip(-FARTHEST, FARTHEST)
        for one in self.scales:
            total += one.log_density(inside[:, self.axes[one.site]], jacobian)
        if self.line:
            values, (A, b, _, constant) = self.values(points), self._line_prior
            scores = np.column_stack([values[site] for site in self.line.sites]) @ A.T - b
            total -= np.sum(scores**2, axis=1) / 2 + constant + np.log(self._unit).sum()
        total -= jacobian * np.abs(points - inside).sum(axis=1)  # as the Jacobian would go on
        return np.where(points.max(axis=1, initial=0) > FARTHEST, -np.inf, total)

    def guess(self, rows: Rows, spread: float, noise: float) -> Array:
        """A point, if y varies by about `spread`, of which so much is noise."""
        values: dict[str, Any] = {"sigma": noise, "variance": noise**2, "precision": 1.0}
        for term in self.prior.effects:
            values |= term.typical_scales(rows, noise, spread)
        point = np.zeros(self.size)
        for one in self.scales:
            if one.site in values:
                with np.errstate(all="ignore"):  # its prior may rule the value out
                    point[self.axes[one.site]] = one.coordinates(np.asarray(values[one.site]))
        if self.line:
            columns = self.line.columns(rows) / self._unit
            if self.line.prior.has_intercept:
                columns = np.column_stack([columns - self._centre / self._unit, np.ones(len(rows))])
            heights = np.log(noise) - self.line.offset(rows) + np.zeros(len(rows))
            point[self._line_start :] = np.linalg.lstsq(columns, heights)[0]
        return np.where(np.isfinite(point), point, 0.0)
