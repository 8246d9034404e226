"""Every family, with its density, default prior and predictive written again from SciPy.

X and y are the training rows, p holds a family's parameters in order, and k is a class.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from scipy import linalg, stats

import bayeslin as bl
from bayeslin import families

CLASSES, ROWS = 3, 60


class Geometric(families.ExponentialFamily):
    name, parameters, support = "geometric", ("probs",), "a whole number, 0 or more"

    def in_support(self, x):
        return (x >= 0) & (x == np.floor(x))

    def natural(self, probs):
        return jnp.log1p(-probs)

    def log_partition(self, probs):
        return -jnp.log(probs)

    def prior(self, x, smoothing):
        return families.Beta(1 + smoothing, 1 + smoothing)

    def update(self, prior, count, total):
        return families.Beta(prior.a + count, prior.b + total)

    def likelihood(self, y, probs):
        return dist.Geometric(probs[y])


class Rayleigh(families.ExponentialFamily):
    """2 r x exp(-r x^2): a user's family with a T and an h of its own."""

    name, parameters, support = "rayleigh", ("rate",), "above 0"

    def in_support(self, x):
        return x > 0

    def sufficient(self, x):
        return x**2

    def log_base(self, x):
        return np.log(2 * x)

    def natural(self, rate):
        return -rate

    def log_partition(self, rate):
        return -jnp.log(rate)

    def prior(self, x, smoothing):
        return families.Gamma(2, 1)

    def update(self, prior, count, total):
        return families.Gamma(prior.concentration + count, prior.rate + total)

    def likelihood(self, y, rate):
        return dist.Weibull(rate[y] ** -0.5, 2.0)


class Case(NamedTuple):
    family: families.ExponentialFamily
    shapes: dict[str, tuple[int, ...]]
    generate: Callable  # (rng, y as a column) -> X
    log_density: Callable  # (x, k, *p)
    log_prior: Callable  # (X, *p)
    log_predictive: Callable  # (x, k, X, the rows seen of each class)

    def data(self, seed=0, rows=ROWS):
        rng = np.random.default_rng(seed)
        y = rng.permutation(np.resize([0, 1, 2, 0, 1, 0], rows))
        return self.generate(rng, y[:, None]).astype(float), y

    def posterior(self, **options):
        return bl.NaiveBayes(self.family, **options).condition(*self.data())

    def values(self, parameters):
        return [parameters[site] for site in self.shapes]


def correlated(rng, y):
    noise = rng.normal(size=(len(y), 2)) @ [[1.0, 12.0], [0.0, 20.0]]
    return [3.0, -100.0] + y * [1.0, 15.0] + noise * (1 + y / 3)


def normal_update(X, seen, k, shared):
    """The mean, its rows, the scatter and its rows (Murphy 2007), for the default prior."""
    scatter, count = np.diag(X.var(axis=0) / 10), 1
    for rows in seen if shared else [seen[k]]:
        if n := len(rows):
            gap, deviations = rows.mean(axis=0) - X.mean(axis=0), rows - rows.mean(axis=0)
            scatter = scatter + deviations.T @ deviations + np.outer(gap, gap) / (100 + 1 / n)
            count += n
    weight = 0.01 + len(seen[k])
    return (0.01 * X.mean(axis=0) + seen[k].sum(axis=0)) / weight, weight, scatter, count


def gaussian(shared):
    def log_density(x, k, mean, variance):
        return stats.norm.logpdf(x, mean[k], np.sqrt(variance if shared else variance[k])).sum()

    def log_prior(X, mean, variance):
        means = stats.norm.logpdf(mean, X.mean(axis=0), np.sqrt(variance / 0.01)).sum()
        return means + stats.invgamma.logpdf(variance, 0.5, scale=X.var(axis=0) / 20).sum()

    def log_predictive(x, k, X, seen):
        mean, weight, scatter, count = normal_update(X, seen, k, shared)
        scale = np.sqrt(np.diag(scatter) / count * (1 + 1 / weight))
        return stats.t.logpdf(x, count, mean, scale).sum()

    shapes = {"gaussian_mean": (3, 2), "gaussian_variance": (2,) if shared else (3, 2)}
    family = families.Gaussian(shared_variance=shared)
    return Case(family, shapes, correlated, log_density, log_prior, log_predictive)


def multivariate(shared):
    def log_density(x, k, mean, covariance):
        return stats.multivariate_normal.logpdf(x, mean[k], covariance if shared else covariance[k])

    def log_prior(X, mean, covariance):
        matrices, scale = [covariance] if shared else covariance, np.diag(X.var(axis=0) / 10)
        joined = linalg.block_diag(*np.broadcast_to(covariance, (3, 2, 2))) / 0.01
        means = stats.multivariate_normal.logpdf(np.ravel(mean - X.mean(axis=0)), cov=joined)
        return means + sum(stats.invwishart.logpdf(one, 2, scale) for one in matrices)

    def log_predictive(x, k, X, seen):
        mean, weight, scatter, count = normal_update(X, seen, k, shared)
        return stats.multivariate_t.logpdf(x, mean, scatter / count * (1 + 1 / weight), df=count)

    shapes = {
        "multivariate_mean": (3, 2),
        "multivariate_covariance": (2, 2) if shared else (3, 2, 2),
    }
    family = families.MultivariateGaussian(shared_covariance=shared)
    return Case(family, shapes, correlated, log_density, log_prior, log_predictive)


def dirichlet_prior(X, probs):
    return sum(stats.dirichlet.logpdf(row, np.full(len(row), 2.0)) for row in probs)


def beta_prior(X, probs):
    return stats.beta.logpdf(probs, 2, 2).sum()


def poisson_predictive(x, k, X, seen):
    rate = 1 / X.mean(axis=0) + len(seen[k])
    return stats.nbinom.logpmf(x, 2 + seen[k].sum(axis=0), rate / (1 + rate)).sum()


def rayleigh_predictive(x, k, X, seen):
    scale = np.sqrt(1 + np.sum(seen[k] ** 2, axis=0))
    return stats.burr12.logpdf(x, 2, 2 + len(seen[k]), scale=scale).sum()


CASES = {
    "gaussian": gaussian(False),
    "gaussian, shared": gaussian(True),
    "qda": multivariate(False),
    "lda": multivariate(True),
    "bernoulli": Case(
        families.Bernoulli(),
        {"bernoulli_probs": (3, 2)},
        lambda rng, y: rng.random((len(y), 2)) < [0.2, 0.7] + y * [0.25, -0.2],
        lambda x, k, probs: stats.bernoulli.logpmf(x, probs[k]).sum(),
        beta_prior,
        lambda x, k, X, seen: stats.betabinom.logpmf(
            x, 1, 2 + seen[k].sum(axis=0), 2 + (1 - seen[k]).sum(axis=0)
        ).sum(),
    ),
    "categorical": Case(
        families.Categorical(),
        {"categorical_probs_x0": (3, 3)},
        lambda rng, y: rng.binomial(2, 0.3 + 0.2 * y),
        lambda x, k, probs: np.log(probs[k, int(x[0])]),
        dirichlet_prior,
        lambda x, k, X, seen: np.log((2 + np.sum(seen[k] == x)) / (6 + len(seen[k]))),
    ),
    "multinomial": Case(
        families.Multinomial(),
        {"multinomial_probs": (3, 3)},
        lambda rng, y: rng.poisson([1.0, 2.0, 0.5] + y * [0.7, -0.6, 0.2]),
        lambda x, k, probs: stats.multinomial.logpmf(x, x.sum(), probs[k]),
        dirichlet_prior,
        lambda x, k, X, seen: stats.dirichlet_multinomial.logpmf(
            x, 2 + seen[k].sum(axis=0), x.sum()
        ),
    ),
    "poisson": Case(
        families.Poisson(),
        {"poisson_rate": (3, 2)},
        lambda rng, y: rng.poisson([0.7, 20.0] + y * [1.0, 3.0]),
        lambda x, k, rate: stats.poisson.logpmf(x, rate[k]).sum(),
        lambda X, rate: stats.gamma.logpdf(rate, 2, scale=X.mean(axis=0)).sum(),
        poisson_predictive,
    ),
    "exponential": Case(
        families.Exponential(),
        {"exponential_rate": (3, 2)},
        lambda rng, y: rng.exponential((1 + y) * [0.01, 300.0]),
        lambda x, k, rate: stats.expon.logpdf(x, scale=1 / rate[k]).sum(),
        lambda X, rate: stats.gamma.logpdf(rate, 1.1, scale=10 / X.mean(axis=0)).sum(),
        lambda x, k, X, seen: stats.lomax.logpdf(
            x, 1.1 + len(seen[k]), scale=X.mean(axis=0) / 10 + seen[k].sum(axis=0)
        ).sum(),
    ),
    "geometric": Case(
        Geometric(),
        {"geometric_probs": (3, 2)},
        lambda rng, y: rng.geometric([0.2, 0.7] + y * [0.2, -0.2]) - 1,
        lambda x, k, probs: stats.geom.logpmf(x + 1, probs[k]).sum(),
        beta_prior,
        lambda x, k, X, seen: stats.betanbinom.logpmf(
            x, 1, 2 + len(seen[k]), 2 + seen[k].sum(axis=0)
        ).sum(),
    ),
    "rayleigh": Case(
        Rayleigh(),
        {"rayleigh_rate": (3, 2)},
        lambda rng, y: rng.rayleigh((1 + y / 2) * [0.5, 2.0]),
        lambda x, k, rate: stats.rayleigh.logpdf(x, scale=(2 * rate[k]) ** -0.5).sum(),
        lambda X, rate: stats.gamma.logpdf(rate, 2).sum(),
        rayleigh_predictive,
    ),
}


def predictive_joint(case, x, X, y, used):
    """log p(x, y = k | the rows `used`) for each k, under the prior that all of X scales."""
    seen = [X[used][y[used] == k] for k in range(CLASSES)]
    shares = np.array([1 + len(rows) for rows in seen]) / (CLASSES + len(y[used]))
    return np.log(shares) + [case.log_predictive(x, k, X, seen) for k in range(CLASSES)]


def mixed_table(seed=0, rows=90, classes=3, missing=0.0):
    """A frame with a column or block of every family, its labels, and the mapping that it needs."""
    import pandas as pd

    rng = np.random.default_rng(seed)
    y = rng.permutation(np.resize([*range(classes), 0], rows))
    columns = {
        "height": rng.normal(170 + 4 * y, 8 + y),
        "colour": np.array(["blue", "green", "red"])[rng.binomial(2, 0.3 + 0.1 * y)],
        "smokes": rng.random(rows) < 0.3 + 0.1 * y,
        "visits": rng.poisson(2 + y),
        "wait": rng.exponential(1 + y),
        "tries": rng.geometric(0.3 + 0.1 * y) - 1,
        "weight": rng.normal(70 + 3 * y, 10),
        "size": pd.Categorical.from_codes(rng.binomial(1, 0.4 + 0.1 * y), ["small", "large"]),
    }
    columns |= dict(zip("uv", correlated(rng, y[:, None]).T))
    columns |= dict(zip("abc", rng.poisson([1.0, 2.0, 3.0] + y[:, None] * [0.5, 0, 0]).T))
    frame = pd.DataFrame(columns).astype({"smokes": "boolean"})
    if missing:
        for block in [*([name] for name in frame.columns[:8]), ["u", "v"], ["a", "b", "c"]]:
            gone = pd.Series(rng.random(rows) < missing)
            frame[block] = frame[block].mask(gone, axis=0)
    chosen = {
        "visits": families.Poisson(),
        "wait": families.Exponential(),
        "tries": Geometric(),
        "weight": families.Gaussian(shared_variance=True),
        ("u", "v"): families.MultivariateGaussian(),
        ("a", "b", "c"): families.Multinomial(),
    }
    return frame, np.array(list("pqrst"))[y], chosen
