"""Quick fits, made before the prior is settled, to see what a default prior would do.

They leave out any group effects, and give the likelihood's own parameters a vague prior. No method
takes its answer from them.
"""

import itertools
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from bayeslin._common import Array, Parameters
from bayeslin.core.objective import Objective
from bayeslin.data.layout import Rows
from bayeslin.data.matrices import dense
from bayeslin.inference.optimizers import Curvature, minimise
from bayeslin.models.regression.likelihoods.gaussian import Gaussian
from bayeslin.models.regression.likelihoods.links import LINKS
from bayeslin.models.regression.likelihoods.resolved import ResolvedLikelihood
from bayeslin.models.regression.priors.gaussian import GaussianPrior, Spread
from bayeslin.models.regression.solve.likelihood import (
    LogLikelihood,
    Predictor,
    constant,
    cutpoint_predictors,
)
from bayeslin.models.regression.solve.prior_rows import gaussian_rows
from bayeslin.models.regression.solve.rows import (
    BuiltInTerms,
    OrdinalTerms,
    RowTerms,
    SoftmaxTerms,
    row_terms,
)
from bayeslin.models.regression.solve.trimmed import trimmed_lines

ALL_BUT_FLAT = 1e5  # times as wide as the prior. A flat one would leave no mode under separation
RUNNING_OFF = 20.0  # a standard error of so many prior sds
VAGUE = 10.0  # the sd of the coordinate of a likelihood's own parameter, such as log sigma
NEAR_ENOUGH, MOST_STEPS = 1e-2, 60  # in standard errors, and of Newton's method
MOST_CELLS = 20_000_000  # of X; beyond that, evenly spaced rows stand for the rest


class Estimate(NamedTuple):
    """A fit, as the figures that a user reads: coefficients, and intercepts.

    For softmax they are those of the difference between each pair of classes.
    """

    weights: Array  # in the pilot's own coordinates
    values: Array
    errors: Array
    prior_means: Array
    prior_sds: Array
    columns: Array  # of X, for each coefficient, and -1 for an intercept
    is_intercept: Array  # at the x where the intercept's prior holds; the others are at x = 0

    @property
    def is_finite(self) -> Array:
        """False where only the prior of an all but flat fit keeps the estimate from running off."""
        return self.errors < ALL_BUT_FLAT / 100 * self.prior_sds

    @property
    def is_determined(self) -> Array:
        return self.is_finite & (np.abs(self.values) > self.errors)

    @property
    def has_maximum(self) -> bool:
        """False if some estimate is so uncertain that it must be running off."""
        return bool(np.all(self.errors < RUNNING_OFF * self.prior_sds))

    def largest_by_column(self, sizes: Array) -> Array:
        """For each column of X, the largest of these numbers that goes with its coefficient."""
        largest = np.zeros(self.columns.max() + 2)
        np.maximum.at(largest, self.columns, sizes)
        return largest[:-1]


class _Penalised(Objective):
    """|A w - b|^2 / 2 - log p(y | w)."""

    def __init__(self, pilot: "Pilot", A: Array, b: Array, starts: list[Array]) -> None:
        self.likelihood, self.own, self.A, self.b = pilot.likelihood, pilot.own, A, b
        self.starts, self.size = starts, A.shape[1]

    def value_and_gradient(self, vector: Array) -> tuple[float, Array]:
        value, gradient = self.likelihood.value_and_gradient(vector)
        scores = self.A @ vector - self.b
        return scores @ scores / 2 - value, scores @ self.A - gradient

    def hessian(self, vector: Array) -> Array:
        return np.nan_to_num(self.likelihood.information(vector)) + self.A.T @ self.A

    rough_hessian = hessian

    def shortened(self, step: Array) -> Array:
        return step / max(1.0, np.abs(step[self.own]).max(initial=0) / 2)

    def parameters(self, vectors: Array) -> Parameters:
        return {"weights": vectors}

    def vector(self, parameters: Parameters) -> Array:
        return parameters["weights"]


@dataclass(frozen=True, eq=False)
class Pilot:
    """The weights are each predictor's, then any cutpoints, then the likelihood's own parameters.

    A predictor's (coef, intercept at `origin`) = whitening @ its weights.
    """

    likelihood: LogLikelihood
    whitening: Array
    origin: Array
    starts: list[Array]
    classes: int = 0  # K for softmax, which has K - 1 predictors
    cutpoints: int = 0

    @classmethod
    def of(
        cls, prior: GaussianPrior, likelihood: ResolvedLikelihood, rows: Rows, spread: Spread
    ) -> Self:
        rows = rows.counted()
        every = -(-len(rows) * len(prior.loc) // MOST_CELLS) or 1
        rows, origin = rows[::every], spread.mean * prior.has_intercept
        design = dense(rows.X) - origin
        if prior.has_intercept and not likelihood.is_ordinal:
            design = np.column_stack([design, np.ones(len(rows))])
        whitening = _whitening(design / spread.response_sd, prior)
        linear = Predictor(np.arange(len(whitening)), design @ whitening, rows.offset_or_zeros)
        if likelihood.is_softmax:
            parts = _softmax(likelihood, rows, linear)
        elif likelihood.is_ordinal:
            parts = _ordinal(likelihood, rows, linear, is_known=not prior.has_intercept)
        else:
            parts = _one_predictor(likelihood, rows, linear, spread)
        terms, predictors, starts = parts
        found = LogLikelihood(terms, predictors, every * rows.weights_or_ones)
        classes = len(predictors) + 1 if likelihood.is_softmax else 0
        cutpoints = len(predictors[1].at) if likelihood.is_ordinal else 0
        return cls(found, whitening, origin, starts, classes, cutpoints)

    @classmethod
    def of_least_squares(cls, prior: GaussianPrior, spread: Spread) -> Self | None:
        """On the R factor of the rows. None if they leave no residual by which to judge."""
        summary, origin = spread.summary, spread.mean * prior.has_intercept
        ones, columns = summary.root[:, :1], summary.root[:, 1:]
        design = columns[:, :-1] + ones * (summary.shift[:-1] - origin)
        design = np.hstack([design, ones]) if prior.has_intercept else design
        y = columns[:, -1] + ones[:, 0] * summary.shift[-1]
        whitening = _whitening(design / spread.response_sd, prior)
        linear = Predictor(np.arange(len(whitening)), design @ whitening)
        start, _, rank, _ = np.linalg.lstsq(linear.design, y, rcond=1e-10)
        freedom, left_over = summary.count - rank, np.linalg.norm(y - linear.design @ start)
        if freedom < max(rank, 1) or left_over < 1e-12 * np.linalg.norm(y) or len(y) < 2:
            return None
        noise = ResolvedLikelihood(Gaussian(), {"sigma": float(left_over / freedom**0.5)})
        terms = BuiltInTerms(noise, Rows(design, y))
        return cls(LogLikelihood(terms, [linear], np.ones(len(y))), whitening, origin, [start])

    @property
    def _predictors(self) -> int:
        return max(self.classes - 1, 1)

    @property
    def own(self) -> slice:
        return slice(self._predictors * len(self.whitening) + self.cutpoints, None)

    def _intercepts(self, x: Array) -> Array:
        """The rows that give the predictor at x, or each cutpoint less that."""
        width = len(self.origin)
        shift = (x - self.origin) @ self.whitening[:width]
        if self.cutpoints:
            return np.hstack([np.tile(-shift, (self.cutpoints, 1)), np.eye(self.cutpoints)])
        return shift + self.whitening[width:]

    @property
    def _coefficients(self) -> Array:
        return np.pad(self.whitening[: len(self.origin)], ((0, 0), (0, self.cutpoints)))

    def _prior_rows(self, prior: GaussianPrior) -> tuple[Array, Array]:
        """A and b, for the predictors and cutpoints."""
        # About the origin nothing cancels. A cutpoint is minus an intercept.
        centre = (prior.centre - self.origin) * (-1 if self.cutpoints else 1)
        intercepts = self._intercepts(self.origin)
        A, b, *_ = gaussian_rows(replace(prior, centre=centre), len(intercepts))
        A = A @ np.vstack([self._coefficients, intercepts])
        return np.kron(np.eye(self._predictors), A), np.tile(b, self._predictors)

    def strain(self, prior: GaussianPrior) -> tuple[float, float]:
        """How far the fit is from the middle of the prior, and from maximum likelihood.

        The first is in the prior's sds. The second is in standard errors, by one Newton step.
        """
        (A, b), linear = self._prior_rows(prior), slice(self.own.start)
        weights = self._mode(prior, 1.0, self.starts)[1]
        scores, gradient = A @ weights[linear] - b, np.zeros(len(weights))
        gradient[linear] = scores @ A
        information = Curvature(np.nan_to_num(self.likelihood.information(weights)))
        return float(np.abs(scores).max(initial=0)), information.distance(gradient)

    def fit(self, prior: GaussianPrior) -> Estimate:
        return self._estimate(prior, 1.0, self.starts)

    def maximum_likelihood(self, prior: GaussianPrior, fitted: Estimate) -> Estimate:
        return self._estimate(prior, ALL_BUT_FLAT, [fitted.weights, *self.starts[1:]])

    def _mode(
        self, prior: GaussianPrior, wider: float, starts: list[Array]
    ) -> tuple[_Penalised, Array]:
        (A, b), usual = self._prior_rows(prior), self.starts[0][self.own]
        A = linalg.block_diag(A / wider, np.eye(len(usual)) / VAGUE)
        objective = _Penalised(self, A, np.append(b / wider, usual / VAGUE), starts)
        return objective, minimise(objective, "newton", None, MOST_STEPS, NEAR_ENOUGH).vectors[-1]

    def _estimate(self, prior: GaussianPrior, wider: float, starts: list[Array]) -> Estimate:
        objective, weights = self._mode(prior, wider, starts)
        root = Curvature(objective.hessian(weights)).covariance_root()

        figures, about = self._figures(prior)
        errors = np.linalg.norm(figures @ root[: self.own.start], axis=1)
        return Estimate(weights, figures @ weights[: self.own.start], errors, *about)

    def _figures(self, prior: GaussianPrior) -> tuple[Array, list[Array]]:
        """The rows that give an estimate's values from the weights, and its last four fields."""
        parts = [
            self._coefficients,
            self._intercepts(prior.centre),
            self._intercepts(0 * self.origin),
        ]
        counts = [len(part) for part in parts]
        kinds = np.repeat([0, 1, 2], counts)
        columns = np.where(kinds == 0, np.arange(len(kinds)), -1)
        intercept_sd = prior.intercept_sd if prior.proper_intercept else np.inf
        at_zero = np.hypot(intercept_sd, np.linalg.norm(prior.centre @ prior.root))
        sds = np.append(prior.coef_sds, np.repeat([intercept_sd, at_zero], counts[1:]))

        pairs = np.ones((1, 1))
        if self.classes:
            contrasts = linalg.helmert(self.classes).T
            pairs = np.array([one - other for one, other in itertools.combinations(contrasts, 2)])
        sds = sds * np.linalg.norm(pairs[0])
        about = [prior.intercept_mean * (kinds > 0), sds, columns, kinds == 1]
        return np.kron(pairs, np.vstack(parts)), [np.tile(one, len(pairs)) for one in about]


Parts = tuple[RowTerms, list[Predictor], list[Array]]  # the last are starting points


def _whitening(design: Array, prior: GaussianPrior) -> Array:
    """Coordinates in which the design's columns are orthonormal, if the prior lets them be."""
    width, size = len(prior.loc), design.shape[1]
    if not size:
        return np.empty((0, 0))
    of_prior = prior.standardised(np.eye(width, size))
    triangle = np.linalg.qr(np.vstack([design, of_prior]), mode="r")
    return linalg.solve_triangular(triangle, np.eye(size))


def _softmax(likelihood: ResolvedLikelihood, rows: Rows, linear: Predictor) -> Parts:
    seen, y = np.unique(rows.y, return_inverse=True)
    size, count = len(linear.at), len(seen) - 1
    predictors = [linear._replace(at=linear.at + size * number) for number in range(count)]
    return SoftmaxTerms(likelihood, replace(rows, y=y)), predictors, [np.zeros(size * count)]


def _ordinal(
    likelihood: ResolvedLikelihood, rows: Rows, linear: Predictor, is_known: bool
) -> Parts:
    terms, level = OrdinalTerms(likelihood, rows), np.zeros(len(linear.at))
    if is_known:
        known = np.ravel(vars(terms.family)["cutpoints"]).astype(float)
        return terms, [linear, *cutpoint_predictors(rows.y, np.arange(0), known)], [level]
    y = np.unique(rows.y, return_inverse=True)[1]  # a class with no row has no width
    shares = np.cumsum(np.bincount(y, rows.weights_or_ones))
    cutpoints = LINKS[terms.family.link].quantile(shares[:-1] / shares[-1]) + np.mean(linear.offset)
    around = cutpoint_predictors(y, len(level) + np.arange(len(cutpoints)))
    return terms, [linear, *around], [np.append(level, cutpoints)]


def _one_predictor(
    likelihood: ResolvedLikelihood, rows: Rows, linear: Predictor, spread: Spread
) -> Parts:
    link, own = (
        likelihood.family.link,
        [len(linear.at) + at for at in range(len(likelihood.unknown))],
    )

    def start(predictor: Array, sigma: float) -> Array:
        weights = np.linalg.lstsq(linear.design, predictor, rcond=1e-8)[0]
        return np.append(weights, likelihood.typical_coordinates(sigma, spread.response_mean))

    intercept = spread.response_mean if link in ("identity", "log") else -np.mean(linear.offset)
    starts = [start(np.full(len(rows), intercept), spread.response_sd)]
    if link == "identity":  # heavy tails can ignore far rows or follow them: a mode for each
        X, y = dense(rows.X), rows.y - linear.offset
        for slopes, intercept, sd in trimmed_lines(X, y, rows.weights_or_ones)[:1]:
            starts.append(start(X @ slopes + intercept, max(sd, 1e-8 * spread.response_sd)))
    return row_terms(likelihood, rows), [linear, *map(constant, own)], starts
