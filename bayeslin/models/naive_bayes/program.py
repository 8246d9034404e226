"""Naive Bayes as a generative program.

    y ~ Categorical(pi),    x_j | y = k  ~  h(x_j) exp(eta_kj . T(x_j) - A(eta_kj)),  independently

Every prior is conjugate, so the posterior is the prior with sums of T(x) added. For two classes,
Bayes' rule gives P(y = 1 | x) = sigmoid(w . T(x) + b), where

    w = eta_1 - eta_0,    b = A(eta_0) - A(eta_1) + log(pi_1 / pi_0).
"""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from bayeslin._common import Numeric
from bayeslin.data.layout import Rows
from bayeslin.models.naive_bayes.groups import Priors, Tally


def naive_bayes(priors: Priors, rows: Rows, observed: bool = True) -> None:
    class_probs, parameters = sample_parameters(priors)
    with numpyro.plate("row", len(rows)):
        y = numpyro.sample("y", dist.Categorical(class_probs), obs=rows.y if observed else None)
        for group, values in zip(priors.groups, parameters):
            x = group.of(rows.X)
            group.family._sample_rows(f"x_{group.label}", y, x, observed, *values)


def naive_bayes_on_summary(priors: Priors, tally: Tally) -> None:
    """The same density from the sums of T(x), at a cost that does not grow with the rows."""
    class_probs, parameters = sample_parameters(priors)
    numpyro.factor("y", jnp.sum(tally.classes * jnp.log(class_probs)))
    for group, statistics, values in zip(priors.groups, tally.groups, parameters):
        numpyro.factor(f"x_{group.label}", group.family._log_likelihood(statistics, *values))


def sample_parameters(priors: Priors) -> tuple[Numeric, list[tuple[Numeric, ...]]]:
    (class_probs,) = priors.classes.sample("class_probs")
    return class_probs, [group.prior.sample(*group.sites) for group in priors.groups]
