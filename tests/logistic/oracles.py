"""Data sets, and the logistic posterior worked out with no help from the library."""

import numpy as np
import numpyro.distributions as dist
from scipy import special, stats

import bayeslin as bl

DOSE = np.array([[-0.86], [-0.30], [-0.05], [0.73]])
DEATHS = np.array([0, 1, 3, 5])
BIOASSAY_MEAN, BIOASSAY_COVARIANCE = np.array([0.0, 10.0]), np.array([[4.0, 12.0], [12.0, 100.0]])


def bioassay():
    prior = dist.MultivariateNormal(BIOASSAY_MEAN, BIOASSAY_COVARIANCE)
    return bl.LogisticRegression(prior=prior, intercept="penalized").condition(
        DOSE, DEATHS, trials=5
    )


def labelled(rows=60, columns=3, classes=2, seed=0):
    """Columns with offsets and unequal scales, and labels that overlap."""
    rng = np.random.default_rng(seed)
    Z = rng.standard_normal((rows, columns))
    logits = Z @ rng.standard_normal((columns, classes)) / np.sqrt(columns)
    y = np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)
    y[:classes] = np.arange(classes)
    return Z * rng.uniform(0.5, 3, columns) + rng.uniform(-2, 2, columns), y


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def weights_of(parameters):
    """Intercept first, along the last axis."""
    return np.concatenate([parameters["intercept"][..., None], parameters["coef"]], axis=-1)


def row_log_likelihoods(weights, design, y, trials=1):
    logits = weights @ design.T
    ways = np.log(special.comb(trials, y))
    return ways + y * special.log_expit(logits) + (trials - y) * special.log_expit(-logits)


class Grid:
    """A posterior on an even lattice. `log_joint` takes rows of points."""

    def __init__(self, log_joint, *limits, count=401):
        self.axes = [np.linspace(low, high, count) for low, high in limits]
        mesh = np.meshgrid(*self.axes, indexing="ij")
        self.points = np.stack(mesh, axis=-1).reshape(-1, len(limits))
        values = log_joint(self.points)
        self.weights = special.softmax(values)
        cell = np.prod([axis[1] - axis[0] for axis in self.axes])
        self.log_evidence = special.logsumexp(values) + np.log(cell)
        self.mean = self.weights @ self.points
        self.sd = np.sqrt(self.weights @ (self.points - self.mean) ** 2)


def bioassay_grid(kept=slice(None)):
    def log_joint(points):
        prior = stats.multivariate_normal(BIOASSAY_MEAN, BIOASSAY_COVARIANCE).logpdf(points)
        return prior + row_log_likelihoods(points, with_ones(DOSE)[kept], DEATHS[kept], 5).sum(1)

    return Grid(log_joint, (-12, 14), (-50, 80))


def assert_moments_within_monte_carlo_error(draws, mean, sd):
    """For draws of (chain, draw, ...): the errors come from the spread of 40 batch means."""
    z = (draws - mean) / sd
    for values, expected in ((z, 0), (z**2, 1)):
        batches = values.reshape(40, -1, *values.shape[2:]).mean(axis=1)
        error = batches.std(axis=0, ddof=1) / np.sqrt(40)
        assert np.all(np.abs(batches.mean(axis=0) - expected) < 5 * error)
        assert np.all(error < 0.15)
