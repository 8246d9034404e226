"""The conjugate posterior of naive Bayes, and Laplace's approximation to it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from bayeslin._common import Array, Matrix, Parameters
from bayeslin.errors import warn
from bayeslin.inference.optimizers import minimise
from bayeslin.models.naive_bayes.scalars import Scalars
from bayeslin.results.problem import Solution

if TYPE_CHECKING:
    from bayeslin.models.naive_bayes.problem import NaiveBayesProblem

STRATA = 4_000


@dataclass(frozen=True, eq=False)
class NaiveBayesExact(Solution):
    problem: "NaiveBayesProblem"

    description = "closed form"

    def _by_site(self, values: Callable[[Any], Any]) -> dict[str, Any]:
        return {
            site: value
            for sites, part in self.problem.parts
            for site, value in zip(sites, values(part))
        }

    def mode(self) -> Parameters:
        self.problem.require_mode()
        return self._by_site(lambda part: part.mode())

    def moments(self) -> tuple[Parameters, Parameters]:
        self.problem.require_proper()
        return self._by_site(lambda part: part.moments()[0]), self._by_site(
            lambda part: part.moments()[1]
        )

    def draw(self, count: int, rng: np.random.Generator) -> Parameters:
        self.problem.require_proper()
        return self._by_site(lambda part: part.assemble(*part.factors().draw(count, rng)))

    @cached_property
    def _marginals(self) -> dict[str, Any]:
        return self._by_site(lambda part: part.marginals())

    def quantiles(self, site: str, levels: Array) -> Array | None:
        marginal = self._marginals[site]
        return marginal and np.array([marginal.ppf(level) for level in levels])

    def density(self, site: str, index: tuple[int, ...], grid: Array) -> Array | None:
        marginal, shape = self._marginals[site], self.problem.sites[site].shape
        if marginal is None:
            return None
        arguments = [np.broadcast_to(value, shape)[index] for value in marginal.args]
        keywords = {
            name: np.broadcast_to(value, shape)[index] for name, value in marginal.kwds.items()
        }
        return marginal.dist.pdf(grid, *arguments, **keywords)

    def log_evidence(self) -> float:
        """log p(X, y) = log Z(posterior) - log Z(prior) + sum log h(x)."""
        problem = self.problem
        priors = [problem.priors.classes, *(group.prior for group in problem.priors.groups)]
        total = sum(
            np.sum(part.log_normaliser() - prior.log_normaliser())
            for prior, (_, part) in zip(priors, problem.parts)
        )
        groups = zip(problem.priors.groups, problem.statistics.groups)
        return float(
            total + sum(group.family._total_log_base(statistics) for group, statistics in groups)
        )

    def _log_joint(self, X: Matrix, own: Array | None = None) -> Array:
        """log p(x, y = k | the data), by the closed-form predictive of each factor."""
        (_, classes), *parts = self.problem.parts
        removed = 0 if own is None else own[:, None] == np.arange(len(classes.concentration))
        scores = np.log(classes.concentration - removed) + np.zeros((X.shape[0], 1))
        for (group, x), (_, posterior) in zip(self.problem.informative_columns(X), parts):
            scores += group.family._log_predictive(x, posterior, own)
        return scores

    def predictive(self) -> Callable[[Matrix], Array]:
        self.problem.require_proper()
        return lambda X: self.problem.normalised(self._log_joint(X))

    def leave_one_out(self) -> Array:
        """Each row's share of the sums is subtracted again."""
        rows = self.problem.rows
        try:
            scores = self._log_joint(rows.X, rows.y)
        except np.linalg.LinAlgError:  # a flat prior, and some row is needed for a covariance
            return np.full(len(rows), np.nan)
        with np.errstate(invalid="ignore"):
            scores = special.log_softmax(scores, axis=1)[np.arange(len(rows)), rows.y]
        return np.where(self.problem.sole_exceptions(), np.nan, scores)


@dataclass(frozen=True, eq=False)
class NaiveBayesLaplace(Solution):
    """In logits, logarithms and means the Hessian at the mode is diagonal, and known in closed form."""

    problem: "NaiveBayesProblem"

    description = "Laplace's Gaussian approximation"

    @cached_property
    def _scalars(self) -> Scalars:
        return Scalars(self.problem.parts)

    def _at(self, z: Array) -> Parameters:
        mode, width = self._scalars.peak(hold=True)
        return self._scalars.parameters(mode + width * z, hold=True)

    @cached_property
    def _mode(self) -> Parameters:
        objective = self.problem.objective()
        path = minimise(objective)
        if not path.converged:
            warn("The search for the MAP did not converge. exact() gives it in closed form.")
        return objective.parameters(path.vectors[-1])

    def mode(self) -> Parameters:
        return self._mode

    def draw(self, count: int, rng: np.random.Generator) -> Parameters:
        return self._at(rng.standard_normal((count, self._scalars.size)))

    def moments(self) -> tuple[Parameters, Parameters]:
        """Over a Latin hypercube, which is all but exact for a parameter that one scalar decides."""
        z = special.ndtri((np.arange(STRATA) + 0.5) / STRATA)
        rows = np.random.default_rng(0).permuted(
            np.tile(z / z.std(), (self._scalars.size, 1)), axis=1
        )
        values = self._at(rows.T)
        return {site: v.mean(axis=0) for site, v in values.items()}, {
            site: v.std(axis=0) for site, v in values.items()
        }

    def log_evidence(self) -> float:
        return NaiveBayesExact(self.problem).log_evidence() + self._scalars.laplace_error()
