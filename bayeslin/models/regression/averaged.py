"""A regression as it predicts under groups="average". population.py has the integral."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from bayeslin._common import Array, Parameters
from bayeslin.core.predictive import Predictive
from bayeslin.core.programs import point_count, row_of
from bayeslin.data.grouping import Memberships
from bayeslin.data.layout import Rows
from bayeslin.models.regression import population
from bayeslin.models.regression.problem import RegressionProblem


@dataclass(frozen=True, eq=False)
class AveragedOverGroups(RegressionProblem):
    """Each row is in a group of which nothing is known. The one level's effects are 0."""

    @classmethod
    def of(cls, problem: RegressionProblem) -> Self:
        groupings = tuple(replace(one, levels=(("any",),)) for one in problem.groupings)
        layout, batches = replace(problem.layout, groups=groupings), []
        if problem.has_rows:
            batches.append((_in_levels(problem.rows, np.zeros(problem.count, dtype=int)), layout))
        return cls(layout, problem.prior, None, problem.count, tuple(batches))

    def with_levels(self, X: Any) -> tuple[Self, str]:
        return self, ""

    def _with_memberships(self, rows: Rows, X: Any) -> Rows:
        """The brackets' terms are read, and no labels."""
        Z = []
        for grouping in self.groupings:
            columns = [
                np.hstack([np.ones((len(rows), int(one.intercept))), one.encode(X).values])
                for one in grouping.brackets
            ]
            Z.append(np.hstack(columns))
        names = tuple(one.name for one in self.groupings)
        levels = (np.zeros(len(rows), dtype=int),) * len(names)
        return replace(rows, groups=Memberships(names, levels, tuple(Z)))

    @cached_property
    def _given_effects(self) -> RegressionProblem:
        return RegressionProblem(self.layout, self.prior, None, self.count, self.batches)

    def _averaged(self, measure: Any, points: Parameters, rows: Rows, link: str) -> Array:
        apart = _in_levels(rows, np.arange(len(rows)))
        nodes = population.effects_at_nodes(self.prior.factors, points, rows, link)
        return sum(weight * measure(points | effects, apart) for weight, effects in nodes)  # type: ignore[return-value]

    def expected(self, points: Parameters, rows: Rows) -> Array:
        link = self.likelihood.family._mean_link
        return self._averaged(self._given_effects.expected, points, rows, link)

    def survival(self, points: Parameters, rows: Rows, time: float) -> Array:
        return self._averaged(partial(self._given_effects.survival, time=time), points, rows, "")

    def parameter(self, name: str, points: Parameters, rows: Rows) -> Array:
        if not any(factor.parameter == name for factor in self.prior.factors):
            return super().parameter(name, points, rows)
        return self._averaged(partial(self._given_effects.parameter, name), points, rows, "")

    def new_responses(self, points: Parameters, rows: Rows, seed: int) -> Array:
        rng = np.random.default_rng([seed, 1])
        effects = population.drawn_effects(self.prior.factors, points, len(rows), rng)
        apart = _in_levels(rows, np.arange(len(rows)))
        return self._given_effects.new_responses(points | effects, apart, seed)

    def as_new_group(self, points: Parameters) -> tuple[RegressionProblem, Parameters]:
        count = point_count(points)
        points = row_of(points, np.arange(max(count, population.FEWEST_GROUPS)) % count)
        effects = population.drawn_effects(self.prior.factors, points, 1, np.random.default_rng(0))
        return self._given_effects, points | effects

    def predictive(self, points: Parameters, weights: Array | None = None) -> Predictive:
        problem, with_effects = self.as_new_group(points)
        return population.AveragedPredictive(self, points, problem.predictive(with_effects))


def _in_levels(rows: Any, levels: Array) -> Rows:
    """The rows, put in these levels of every factor."""
    return replace(rows, groups=replace(rows.groups, levels=(levels,) * len(rows.groups.factors)))
