"""Predictions that are averaged over the population of groups.

Given the parameters, an unknown group adds to a row's predictor an effect u ~ N(0, v), with

    v = the sum over factors of z' (the effects' covariance) z.

Unless the link is the identity, the average of E[y | u] is not E[y | u = 0]. However many terms and
factors there are, it is an integral over that one number; or over one for each predictor, if
classes or a parameter's formula have group effects too.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayeslin._common import Array, Parameters
from bayeslin.core.predictive import Predictive
from bayeslin.core.programs import point_count
from bayeslin.data.layout import Rows
from bayeslin.models.regression.terms.groups import FactorPrior

REACH = 6.5  # of the nodes, in sds of the effect
MOST_NODES, SOBOL_NODES = 401, 256
FEWEST_GROUPS = 4_000  # that are drawn, to stand for the population in the distribution of y


def effects_at_nodes(
    factors: Sequence[FactorPrior], points: Parameters, rows: Any, link: str
) -> Iterator[tuple[float, Parameters]]:
    """Each node's weight, and effects of points x rows x terms that add its u to each row."""
    covariances, sds = {}, dict[Any, Any]()  # of each factor's effects with u; and by parameter
    for factor in factors:
        root, Z = factor.root(points), rows.groups.of(factor.name)[1]
        covariances[factor] = Z @ (root @ root.mT)
        variance = np.sum(covariances[factor] * Z, axis=-1, keepdims=True)
        sds[factor.parameter] = np.sqrt(sds.get(factor.parameter, 0.0) ** 2 + variance)
    if link == "log" and list(sds) == [None]:  # E exp(u) = exp(v / 2)
        yield 1.0, {one.effects_site: covariance / 2 for one, covariance in covariances.items()}
        return
    classes, largest = factors[0].classes, max(sd.max() for sd in sds.values())
    for weight, node in zip(*_nodes(classes[0] if classes else len(sds), largest)):
        effects = {}
        for factor, covariance in covariances.items():
            sd = sds[factor.parameter]
            unit = covariance / np.where(sd > 0, sd, 1.0)
            effects[factor.effects_site] = (
                node[:, None, None] * unit[:, None]
                if classes
                else node[list(sds).index(factor.parameter)] * unit
            )
        yield weight, effects


def _nodes(size: int, sd: float) -> tuple[Array, Array]:
    """Weights, and rows of numbers that stand for so many independent standard normals."""
    if size > 2:
        from scipy.stats import qmc

        nodes = special.ndtri(qmc.Sobol(size, seed=0).random(SOBOL_NODES // 2))
        nodes = np.vstack([nodes, -nodes])
        return np.full(len(nodes), 1 / len(nodes)), nodes @ np.linalg.inv(
            np.linalg.cholesky(nodes.T @ nodes / len(nodes))
        ).T
    # The trapezoid rule, with steps of u that are short beside the bend of a sigmoid.
    count = int(np.clip(2 * REACH * sd / 0.7, 17, MOST_NODES if size == 1 else 41))
    nodes = np.array(list(itertools.product(np.linspace(-REACH, REACH, count), repeat=size)))
    nodes = nodes[np.sum(nodes**2, axis=1) <= REACH**2]
    return special.softmax(-np.sum(nodes**2, axis=1) / 2), nodes


def drawn_effects(
    factors: Sequence[FactorPrior], points: Parameters, levels: int, rng: np.random.Generator
) -> Parameters:
    """Points x levels x terms, from each factor's population."""
    return {
        factor.effects_site: np.einsum(
            "pij,p...j->p...i",
            factor.root(points),
            rng.standard_normal((point_count(points), *factor.classes, levels, factor.width)),
        )
        for factor in factors
    }


@dataclass(frozen=True)
class AveragedPredictive(Predictive):
    """Expected values are by quadrature. The distribution of y itself is that of a new group."""

    problem: Any
    points: Parameters
    new_group: Predictive

    @property
    def has_classes(self) -> bool:  # type: ignore[override]
        return self.new_group.has_classes

    @property
    def predicts_labels(self) -> bool:  # type: ignore[override]
        return self.new_group.predicts_labels

    def _summarised(self, summary: Any, rows: Rows) -> Array:
        tiles = self.problem.tiles(point_count(self.points), len(rows))
        parts = (self.problem.expected(self.points, rows[some]) for _, some in tiles)
        return np.concatenate([summary(part, axis=0) for part in parts])

    def mean(self, rows: Rows) -> Array:
        """As for a new level, exp(v / 2) has no posterior mean, and its median stands in."""
        is_log = self.problem.likelihood.family._mean_link == "log"
        return self._summarised(np.median if is_log else np.mean, rows)

    def log_probabilities(self, rows: Rows) -> Array:
        if not self.has_classes:
            return super().log_probabilities(rows)
        chances = self._summarised(np.mean, rows)
        chances = chances if chances.ndim > 1 else np.column_stack([1 - chances, chances])
        return np.log(np.maximum(chances, 1e-300))

    def quantiles(self, rows: Rows, levels: Array, of: str) -> Array:
        if of == "y":
            return self.new_group.quantiles(rows, levels, of)
        return self._summarised(lambda means, axis: np.quantile(means, levels, axis).T, rows)

    def log_density(self, rows: Rows) -> Array:
        return super().log_density(rows) if self.has_classes else self.new_group.log_density(rows)
