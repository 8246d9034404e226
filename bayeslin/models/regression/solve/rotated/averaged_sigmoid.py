"""Logistic probabilities with no draws: averaged over a quadrature, or Laplace's Gaussian."""

import functools

import numpy as np
from scipy import special

from bayeslin._common import Array, Parameters
from bayeslin._limits import blocks
from bayeslin.data.layout import Rows
from bayeslin.models.regression import predict
from bayeslin.models.regression.likelihoods.special import log_sigmoid

STEEP = 3.0  # logits between nodes, beyond which the lattice cannot follow the sigmoid


def _smoothed_logits(logits: Array, mean: Array, sd: Array, spacing: float) -> Array:
    """Probits for rows so far out that the sigmoid is a step between two nodes.

    Each node is spread into a Gaussian that reaches its neighbours, and drawn inwards so that the
    logit keeps its variance. The sigmoid itself is one more spread, of variance pi^2 / 3.
    """
    share = (0.6 * spacing) ** 2
    return (mean + np.sqrt(1 - share) * (logits - mean)) / np.sqrt(np.pi**2 / 3 + share * sd**2)


def with_steep_rows_smoothed(logs: Array, nodes: Parameters, weights: Array, rows: Rows) -> Array:
    # The lattice's spacing in sds, from a Gaussian's sum of squared weights.
    size = sum(rows[0].size for rows in nodes.values())
    spacing = min(2 * np.sqrt(np.pi) * np.sum(weights**2) ** (1 / max(size, 1)), 1.0)
    for some in blocks(len(rows), 4 * len(weights)):
        logits = predict.line(nodes, rows[some])
        mean = weights @ logits
        sd = np.sqrt(weights @ (logits - mean) ** 2)
        steep = (sd * spacing > STEEP) & (logs[some].min(axis=1) > np.log(1e-6))
        smooth = _smoothed_logits(logits[:, steep], mean[steep], sd[steep], spacing)
        second = weights @ special.ndtr(smooth)
        logs[some][steep] = np.column_stack([np.log1p(-second), np.log(second)])
    return logs


@functools.cache
def _probit_mixture() -> tuple[Array, Array]:
    """sigmoid(x) = E Phi(x / 2K), for K with Kolmogorov's distribution (Andrews, Mallows 1974).

    The nodes are even in log K, where the density dies so fast that they give 10 digits.
    """
    nodes, terms = np.exp(np.arange(-1.44, 1.5, 0.12)), np.arange(1, 40)[:, None]
    density = np.sum((-1.0) ** (terms - 1) * terms**2 * np.exp(-2 * (terms * nodes) ** 2), axis=0)
    weights = np.maximum(density, 0) * nodes**2
    return 4 * nodes**2, weights / weights.sum()


def averaged_sigmoid(mean: Array, variance: Array) -> Array:
    """Rows x 2 log probabilities, for logits that are N(mean, variance).

    E Phi(logit / s) = Phi(mean / sqrt(s^2 + variance)), at each s of the mixture.
    """
    squares, weights = _probit_mixture()
    less = special.ndtr(-np.abs(mean[:, None]) / np.sqrt(squares + variance[:, None])) @ weights
    # Averaging only raises the lesser probability, and this bound outlasts the mixture's tail.
    log_less = np.maximum(np.log(less + 1e-320), log_sigmoid(-np.abs(mean)))
    pair = np.column_stack([log_less, np.log1p(-less)])
    return np.where(mean[:, None] > 0, pair, pair[:, ::-1])
