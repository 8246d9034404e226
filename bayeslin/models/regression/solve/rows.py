"""Each row's log likelihood, as a function of a few real numbers of its own: its arguments.

The first is usually the linear predictor. The others stand for the likelihood's parameters, such
as log sigma. The slopes in them are the rows' scores.
"""

from abc import ABC, abstractmethod
from functools import cache, cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import biject_to, constraints
from scipy import linalg, special

from bayeslin._common import Array, Numeric
from bayeslin.core.runtime import float64
from bayeslin.core.traced import Traced, traced
from bayeslin.data.layout import Rows
from bayeslin.models.regression.likelihoods.bernoulli import log_ways, outcomes
from bayeslin.models.regression.likelihoods.links import LINKS, log_between
from bayeslin.models.regression.likelihoods.resolved import ResolvedLikelihood
from bayeslin.models.regression.likelihoods.special import sigmoid
from bayeslin.models.regression.priors.hyperparameters import Hyperprior
from bayeslin.models.regression.solve.autodiff_rows import RowDerivatives

SPACING = 1e-5  # of a difference of scores, in units over which they change
SUPPORTS = {  # of a parameter that has a formula, by its link
    "log": constraints.positive,
    "logit": constraints.unit_interval,
    "identity": constraints.real,
}


class RowTerms(ABC):
    """An argument has an entry for each row, or else one entry that they all share."""

    def __init__(self, likelihood: ResolvedLikelihood, rows: Rows) -> None:
        self.likelihood, self.family, self.y = likelihood, likelihood.family, rows.y
        self.details = rows.details

    @abstractmethod
    def logs(self, arguments: list[Array]) -> Array:
        """log p(y | arguments) for each row."""

    @abstractmethod
    def scores(self, arguments: list[Array]) -> list[Array]:
        """For each argument, the derivative of each row's term."""

    def logs_and_scores(self, arguments: list[Array]) -> tuple[Array, list[Array]]:
        return self.logs(arguments), self.scores(arguments)

    def unit(self, arguments: list[Array], which: int) -> Array | float:
        """The change in an argument over which the scores bend."""
        return 1.0

    def curvatures(self, arguments: list[Array], which: int) -> list[Array]:
        """Minus the derivative of each score in one argument, by central differences."""
        at = arguments[which]
        step = np.maximum(SPACING * self.unit(arguments, which), 64 * np.spacing(np.abs(at)))
        up, down = at + step, at - step
        above = self.scores([*arguments[:which], up, *arguments[which + 1 :]])
        below = self.scores([*arguments[:which], down, *arguments[which + 1 :]])
        return [(low - high) / (up - down) for low, high in zip(below, above)]


class BuiltInTerms(RowTerms):
    """The arguments are the predictor, and then the coordinate of each unknown parameter.

    One with a formula comes after the others, and its coordinate is its own linear predictor.
    """

    @cached_property
    def _ranges(self) -> list[Hyperprior]:
        return self.likelihood.ranges + [
            Hyperprior(one.name, high=1.0 if one.link == "logit" else None)
            for one in self.likelihood.predicted
        ]

    def _parameters(self, arguments: list[Array]) -> dict[str, Any]:
        """And the rows' details."""
        pairs = zip(self._ranges, arguments[1:])
        own = self.likelihood.completed({one.site: one.value(at) for one, at in pairs})
        own |= self.likelihood.known
        return {name: own[name] for name in self.likelihood.arguments} | self.details

    def logs(self, arguments: list[Array]) -> Array:
        return self.family._log_density(self.y, arguments[0], **self._parameters(arguments))

    def scores(self, arguments: list[Array]) -> list[Array]:
        own = self._parameters(arguments)
        found = self.family._scores(self.y, arguments[0], **own)
        if self.likelihood.samples_variance:
            found["variance"] = found["sigma"] / (2 * own["sigma"])
        pairs = zip(self._ranges, arguments[1:])
        chained = [found[one.site] * np.exp(one.log_jacobian(at)) for one, at in pairs]
        return [found["predictor"], *chained]

    def unit(self, arguments: list[Array], which: int) -> Array | float:
        return self.family._unit(**self._parameters(arguments)) if which == 0 else 1.0


class AutodiffTerms(BuiltInTerms):
    """A built-in likelihood that does not write out its scores."""

    @cached_property
    def _derivatives(self) -> RowDerivatives:
        data = {"y": self.y} | self.details | self.likelihood.known
        return RowDerivatives(self.family, self._ranges, data)

    def logs_and_scores(self, arguments: list[Array]) -> tuple[Array, list[Array]]:
        logs, scores, *_ = self._derivatives(arguments)
        return logs, list(scores)

    def scores(self, arguments: list[Array]) -> list[Array]:
        return self.logs_and_scores(arguments)[1]

    def curvatures(self, arguments: list[Array], which: int) -> list[Array]:
        return list(self._derivatives(arguments)[2][which])


class ProgramTerms(RowTerms):
    """A user's likelihood, with the arguments of `BuiltInTerms`. JAX differentiates it."""

    def __init__(self, likelihood: ResolvedLikelihood, rows: Rows) -> None:
        super().__init__(likelihood, rows)
        self.details = rows.details_for_numpyro

    @cached_property
    @float64
    def _traced(self) -> Traced:
        likelihood = self.likelihood
        supports = {name: prior.support for name, prior in likelihood.priors().items()}
        supports |= {one.name: SUPPORTS[one.link] for one in likelihood.predicted}

        def total(arguments: list[Numeric], y: Numeric, details: Any) -> tuple[Numeric, Numeric]:
            own = {
                name: biject_to(one)(at) for (name, one), at in zip(supports.items(), arguments[1:])
            }
            predictor = jnp.atleast_1d(arguments[0])
            logs = self.family.distribution(
                predictor, **own, **likelihood.known, **details
            ).log_prob(y)
            return logs.sum(), logs.reshape(jnp.shape(y))

        # Row by row, each parameter is one number, as a user may expect. But trials must be known.
        of_rows = jax.grad(total, has_aux=True)
        of_rows = of_rows if "trials" in self.details else jax.vmap(of_rows)
        examples = [np.zeros(len(self.y))] * (1 + len(supports))
        return traced(lambda arguments, y: of_rows(arguments, y, self.details), examples, self.y)

    def logs_and_scores(self, arguments: list[Array]) -> tuple[Array, list[Array]]:
        scores, logs = self._traced([one + np.zeros(len(self.y)) for one in arguments], self.y)
        return logs, scores

    def logs(self, arguments: list[Array]) -> Array:
        return self.logs_and_scores(arguments)[0]

    def scores(self, arguments: list[Array]) -> list[Array]:
        return self.logs_and_scores(arguments)[1]

    def unit(self, arguments: list[Array], which: int) -> float:
        return (which == 0 and self.family.link == "identity" and float(np.std(self.y))) or 1.0


class OrdinalTerms(RowTerms):
    """The arguments are the predictor, the cutpoint below the row's class, and the one above."""

    def logs(self, arguments: list[Array]) -> Array:
        predictor, below, above = arguments
        return log_between(LINKS[self.family.link], below - predictor, above - predictor)

    def scores(self, arguments: list[Array]) -> list[Array]:
        return self.logs_and_scores(arguments)[1]

    def logs_and_scores(self, arguments: list[Array]) -> tuple[Array, list[Array]]:
        (predictor, below, above), logs = arguments, self.logs(arguments)
        log_density = LINKS[self.family.link].log_density
        in_below = -np.exp(log_density(below - predictor) - logs)
        in_above = np.exp(log_density(above - predictor) - logs)
        return logs, [-in_below - in_above, in_below, in_above]


class LogitTerms(RowTerms):
    """score = y - n p, and curvature = n p (1 - p), where p = sigmoid(predictor).

    For the searches, each is written in the odds of the less likely outcome, so that nothing
    cancels when a row is nearly certain.
    """

    def __init__(self, likelihood: ResolvedLikelihood, rows: Rows) -> None:
        super().__init__(likelihood, rows)
        self.successes, self.failures = (counts.astype(float) for counts in outcomes(rows))
        self.total = self.successes + self.failures
        self.log_ways = log_ways(self.successes, self.total) if rows.details else 0.0

    def logs_and_scores(self, arguments: list[Array]) -> tuple[Array, list[Array]]:
        """The work is done in place, which takes a third off the time."""
        below = np.minimum(arguments[0], 0)
        minus_above = below - arguments[0]
        p, q = np.exp(below), np.exp(minus_above)  # p and 1 - p, each times 1 + odds
        odds = p * q
        # log p(y) = successes * below + failures * minus_above - n log(1 + odds) + log_ways
        logs = np.multiply(below, self.successes, out=below)
        logs += np.multiply(minus_above, self.failures, out=minus_above)
        logs -= self.total * np.log1p(odds)
        logs += self.log_ways
        scores = np.multiply(q, self.successes, out=q)
        scores -= np.multiply(p, self.failures, out=p)
        scores /= np.add(odds, 1, out=odds)
        return logs, [scores]

    def logs(self, arguments: list[Array]) -> Array:
        return self.logs_and_scores(arguments)[0]

    def scores(self, arguments: list[Array]) -> list[Array]:
        """Alone they take a third of the work, in the textbook's form."""
        return [self.successes - self.total * sigmoid(arguments[0])]

    def curvatures(self, arguments: list[Array], which: int) -> list[Array]:
        odds = np.exp(-np.abs(arguments[0]))
        return [self.total * odds / (1 + odds) ** 2]


class ClassLogits(RowTerms):
    """Softmax, with an argument for each class: score = [y is that class] - p."""

    def _log_probabilities(self, arguments: list[Array]) -> Array:
        """With a first axis over the classes."""
        return special.log_softmax(arguments, axis=0)

    def logs_and_scores(self, arguments: list[Array]) -> tuple[Array, list[Array]]:
        logs = self._log_probabilities(arguments)
        is_seen = self.y == np.arange(len(logs)).reshape(-1, *[1] * (logs.ndim - 1))
        # A row's own 1 - p is the sum of the other probabilities, in which nothing cancels.
        others = np.exp(logs) * ~is_seen
        return np.sum(logs * is_seen, axis=0), list(is_seen * others.sum(axis=0) - others)

    def logs(self, arguments: list[Array]) -> Array:
        return self.logs_and_scores(arguments)[0]

    def scores(self, arguments: list[Array]) -> list[Array]:
        return self.logs_and_scores(arguments)[1]

    def curvatures(self, arguments: list[Array], which: int) -> list[Array]:
        """p_k (1 - p_k) on the diagonal, and -p_j p_k off it."""
        p = np.exp(self._log_probabilities(arguments))
        found = -p * p[which]
        found[which] = p[which] * np.delete(p, which, axis=0).sum(axis=0)
        return list(found)


class SoftmaxTerms(ClassLogits):
    """Only differences of the K logits matter, so these arguments are K - 1 contrasts of them."""

    def _log_probabilities(self, arguments: list[Array]) -> Array:
        logits = np.tensordot(contrasts(len(arguments) + 1), arguments, 1)
        return special.log_softmax(logits, axis=0)

    def logs_and_scores(self, arguments: list[Array]) -> tuple[Array, list[Array]]:
        logs, scores = super().logs_and_scores(arguments)
        return logs, list(np.tensordot(contrasts(len(scores)).T, scores, 1))

    def curvatures(self, arguments: list[Array], which: int) -> list[Array]:
        """The covariances of the contrasts, under the class probabilities."""
        p, of_class = np.exp(self._log_probabilities(arguments)), contrasts(len(arguments) + 1)
        means = of_class.T @ p
        deviations = p * (of_class[:, [which]] - means[which])
        return list(of_class.T @ deviations - means * deviations.sum(axis=0))


@cache
def contrasts(classes: int) -> Array:
    """Classes x (classes - 1): orthonormal columns, each of which sums to 0."""
    return linalg.helmert(classes).T


def row_terms(likelihood: ResolvedLikelihood, rows: Rows) -> RowTerms:
    if likelihood.is_ordinal:
        return OrdinalTerms(likelihood, rows)
    if likelihood.is_logit:
        return (SoftmaxTerms if likelihood.is_softmax else LogitTerms)(likelihood, rows)
    if not likelihood.family._is_built_in:
        return ProgramTerms(likelihood, rows)
    return (BuiltInTerms if likelihood.family._has_scores else AutodiffTerms)(likelihood, rows)
