"""What a regression says of y at any rows, given values of its parameters.

A built-in likelihood answers in NumPy. A user's has only its program, and so takes the defaults.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayeslin._common import Array, Parameters
from bayeslin.core.predictive import ClassProbabilities, Predictive
from bayeslin.core.programs import point_count, simulate
from bayeslin.core.simulated_predictive import SimulatedPredictive
from bayeslin.core.sites import Program
from bayeslin.data.grouping import Grouping
from bayeslin.data.layout import Layout, Rows
from bayeslin.data.parameter_formulas import parameter_width
from bayeslin.data.problem import TableProblem
from bayeslin.data.trials import trials_if_present
from bayeslin.models.regression import levels, new_levels, predict
from bayeslin.models.regression.likelihoods.base import OfClasses
from bayeslin.models.regression.likelihoods.resolved import ResolvedLikelihood
from bayeslin.models.regression.likelihoods.support import has_cdf
from bayeslin.models.regression.likelihoods.tails import LogTails
from bayeslin.models.regression.predictive import (
    ClassMixture,
    MedianForNewLevels,
    NumberMixture,
    ShareMixture,
)
from bayeslin.models.regression.priors.whole import RegressionPrior
from bayeslin.models.regression.solve.rotated.averaged_sigmoid import with_steep_rows_smoothed


@dataclass(frozen=True, eq=False)
class PredictingProblem(TableProblem):
    prior: RegressionPrior
    # The layout of the training rows, if they were not kept and new rows have added levels to it.
    trained_on: Layout | None = field(default=None, kw_only=True)

    @property
    def likelihood(self) -> ResolvedLikelihood:
        return self.prior.likelihood

    @property
    def groupings(self) -> tuple[Grouping, ...]:
        return self.layout.groups or ()

    @property
    def _is_built_in(self) -> bool:
        return self.likelihood.family._innermost._is_built_in

    @property
    def _has_labels(self) -> bool:
        """Or counts of them that are binomial."""
        return isinstance(self.likelihood.family, OfClasses)

    def predicting(self, rows: Rows) -> Program:
        return self.program(rows.without_bounds(), observed=False)

    def _simulated(self, points: Parameters, weights: Array | None = None) -> SimulatedPredictive:
        """The default looks at one row to learn what kind of y this is, and none may be kept."""
        return SimulatedPredictive(self.on_rows(self._blank_row()), points, weights)

    def predictive(self, points: Parameters, weights: Array | None = None) -> Predictive:
        prior = self.prior
        if self.classes and not self._has_labels:
            return ShareMixture(prior, points, weights, self.expected)
        if self.classes:
            mixture = ClassMixture(prior, points, weights)
            is_sigmoid = self.likelihood.is_logit and prior.is_one_gaussian and not prior.classes
            if weights is None or not is_sigmoid:
                return mixture
            return ClassProbabilities(
                lambda rows: with_steep_rows_smoothed(
                    mixture.log_probabilities(rows), points, weights, rows
                )
            )
        if not self._is_built_in:
            return self._simulated(points, weights)
        if self.likelihood.family.link == "log" and self._unseen.any and len(points["coef"]) > 1:
            return MedianForNewLevels(prior, points, weights, self._unseen.log_means)
        return NumberMixture(prior, points, weights)

    @cached_property
    def _unseen(self) -> new_levels.Unseen:
        if self.has_rows:
            return new_levels.Unseen.in_rows(self.prior, self.layout, self.rows)
        return new_levels.Unseen.since(self.prior, self.layout, self.trained_on or self.layout)

    def _blank_row(self) -> Rows:
        others = np.zeros((1, parameter_width(self.layout)))
        for smooth in self.prior.smooths:
            others[0, smooth.start : smooth.start + len(smooth.inputs)] = smooth.middle
        groups = levels.blank_memberships(self.groupings)
        return Rows(
            np.zeros((1, len(self.features))),
            np.zeros(1),
            trials=np.ones(1) if self.layout.binomial else None,
            groups=groups,
            parameter_X=others,
        )

    def with_needed_trials(self, rows: Rows, X: Any) -> Rows:
        if rows.trials is not None or not self.likelihood.family._share_needs_trials:
            return rows
        if X is None:
            return replace(rows, trials=self.rows.trials)
        return replace(rows, trials=trials_if_present(self.layout, X, len(rows)))

    def link(self, points: Parameters, rows: Rows) -> Array:
        return predict.linear_predictor(self.prior, points, rows)

    @property
    def likelihood_parameters(self) -> list[str]:
        return [name for name in self.likelihood.arguments if name != "cutpoints"]

    def parameter(self, name: str, points: Parameters, rows: Rows) -> Array:
        """Points x rows: one of the likelihood's own parameters."""
        value = predict.own_parameters(self.prior, points, rows)[name]
        return np.broadcast_to(value, (len(points["coef"]), len(rows)))

    def log_tails(self, points: Parameters, rows: Rows, x: Array) -> LogTails | None:
        """Points x rows: the logs of P(y <= x) and P(y > x). None if the likelihood has no cdf."""
        return predict.log_tails(self.prior, points, rows, x) if self.has_cdf else None

    @cached_property
    def has_cdf(self) -> bool:
        return (self.layout.binomial or not self.classes) and has_cdf(self.likelihood)

    def survival(self, points: Parameters, rows: Rows, time: float) -> Array:
        """Points x rows: P(y > time), with no regard to any truncation."""
        times = np.full(len(rows), time)
        return np.exp(predict.log_tails(self.prior, points, rows.without_bounds(), times).above)

    def is_mass(self, rows: Rows) -> Array:
        return super().is_mass(rows) | (self.likelihood.family._adds_zeros & (rows.y == 0))

    def new_responses(self, points: Parameters, rows: Rows, seed: int) -> Array:
        """Within any truncation that the rows have, and uncensored. NumPy compiles nothing."""
        if not self._is_built_in:
            program, count = self.program(rows, observed=False), point_count(points)
            return simulate(program, self.latent(points), count, seed, ["y"])["y"]
        rng = np.random.default_rng(seed)

        def drawn(some: Rows) -> Array:
            if some.trials is not None or not self.classes:
                return self.likelihood.family._draw(
                    rng, **predict.arguments(self.prior, points, some)
                )
            chances = predict.class_probabilities(self.prior, points, some)
            uniform = rng.random((*chances.shape[:-1], 1))
            return np.sum(uniform > np.cumsum(chances[..., :-1], axis=-1), axis=-1)

        tiles = self.tiles(point_count(points), len(rows))
        with np.errstate(all="ignore"):  # a vague prior may overflow
            return np.concatenate([drawn(rows[some]) for _, some in tiles], axis=1)

    def replicates(self, points: Parameters, seed: int) -> Parameters:
        y, rows = self.new_responses(points, self.rows, seed), self.rows
        return {"y": y if rows.limits is None else self.user_responses(rows, y)}

    def class_logits(self, points: Parameters, rows: Rows) -> Array:
        return np.swapaxes(predict.class_log_probabilities(self.prior, points, rows), 1, 2)

    def expected(self, points: Parameters, rows: Rows) -> Array:
        if self._has_labels and not self._is_built_in:
            return super().expected(points, rows)
        if not self._is_built_in:
            rows, trials = self._with_a_trial(rows)
            return self._simulated(points).means_by_point(rows) / trials
        if len(self.classes or ()) > 2:
            return predict.class_probabilities(self.prior, points, rows)
        if self.likelihood.is_ordinal:
            return predict.class_probabilities(self.prior, points, rows)[..., 1]
        return predict.expected(self.prior, points, rows)

    def variances(self, points: Parameters, rows: Rows) -> Array:
        if self._has_labels:
            return super().variances(points, rows)
        if not self._is_built_in:
            rows, trials = self._with_a_trial(rows)
            return self._simulated(points).variances_by_point(rows) / trials**2
        return predict.variances(self.prior, points, rows)

    def _with_a_trial(self, rows: Rows) -> tuple[Rows, Array | float]:
        """Rows in which a share of successes has a meaning, and what it is a share of."""
        if not self.layout.binomial:
            return rows, 1.0
        trials = np.ones(len(rows)) if rows.trials is None else np.maximum(rows.trials, 1)
        return replace(rows, trials=trials), trials

    def expected_sums(self, points: Parameters, terms: list[tuple[Rows, Any]]) -> Array | None:
        if self.likelihood.family._mean_link != "identity":
            return None
        return predict.sum_of_predictors(self.prior, points, terms)

    def log_likelihood(self, points: Parameters, rows: Rows) -> Array:
        if not self.likelihood.family._is_built_in:
            return super().log_likelihood(points, rows)
        logs = predict.log_densities(self.prior, points, rows)
        return logs if rows.weights is None else np.where(rows.weights > 0, logs, 0) * rows.weights
