"""The predictive distribution of y at some rows, with the parameters averaged out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayeslin._common import Array
from bayeslin.errors import UnavailableError

NO_INTERVAL = (
    "A label has no interval. Use predict_proba(), or predict_interval(X, of='mean'), which "
    "bounds the probabilities."
)


class Predictive:
    """The distribution of y at encoded rows. A method that has no meaning for this y refuses."""

    has_classes = False  # whether y is one of a few classes, each with a probability
    predicts_labels = False  # whether the likeliest class, and not a mean, is the prediction

    def of_prior(self) -> "Predictive":
        """This distribution, told that its points are from the prior."""
        return self

    def mean(self, rows: Any) -> Array:
        """The expected y."""
        raise UnavailableError("A label has no mean. Use predict_proba().")

    def quantiles(self, rows: Any, levels: Array, of: str) -> Array:
        """The quantiles of a new "y" or of its "mean", as rows x levels."""
        raise UnavailableError(NO_INTERVAL)

    def rough_quantiles(self, rows: Any, levels: Array) -> Array:
        """Those of y, each to a few per cent of an interval's width, if that is much quicker."""
        return self.quantiles(rows, levels, "y")

    def means_by_point(self, rows: Any) -> Array:
        """Points x rows (x classes): the expected y under each, with no averaging."""
        raise UnavailableError("This model does not give the expected y of each draw.")

    def variances_by_point(self, rows: Any) -> Array:
        raise UnavailableError("This model does not give the variance of y.")

    def log_probabilities(self, rows: Any) -> Array:
        """The log probability of each class, as rows x classes."""
        raise UnavailableError("A regression has no classes. Use predict() or predict_interval().")

    def log_density(self, rows: Any) -> Array:
        """log p(y | x) at each row's own y."""
        return self.log_probabilities(rows)[np.arange(len(rows)), rows.y]


@dataclass(frozen=True)
class ClassProbabilities(Predictive):
    of_rows: Callable[[Any], Array]  # from rows to log probabilities

    has_classes, predicts_labels = True, True

    def log_probabilities(self, rows: Any) -> Array:
        return self.of_rows(rows)


def log_average(log_values: Array, weights: Array | None) -> Array:
    """The log of the mean over the first axis. With no weights, all count equally."""
    shares = np.full(len(log_values), 1 / len(log_values)) if weights is None else weights
    return special.logsumexp(log_values, axis=0, b=shares[:, None])
