"""Predictions for rows that are already encoded."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from bayeslin._common import Array, Matrix
from bayeslin._limits import by_blocks
from bayeslin.data.arguments import check_choice
from bayeslin.data.layout import Rows
from bayeslin.errors import UnavailableError
from bayeslin.results.summaries import interval_levels

if TYPE_CHECKING:
    from bayeslin.results.fit import Fit


def predict(fit: "Fit", X: Matrix) -> Array:
    if fit.classes is None:
        return fit._predictive().mean(X)
    return fit._problem.layout.labels(fit._predictive()(X).argmax(axis=1))


def probabilities(fit: "Fit", X: Matrix) -> Array:
    if fit.classes is None:
        raise UnavailableError("A regression has no classes. Use predict() or predict_interval().")
    return np.exp(fit._predictive()(X))


def interval(fit: "Fit", X: Matrix, prob: float, of: str) -> Array:
    check_choice("of", of, ("y", "mean"))
    levels = interval_levels(prob)
    if of == "mean":
        fit._require_spread("interval for the mean")
    if fit.classes is None:
        return fit._predictive().quantiles(X, levels, of)
    if of == "y" or len(fit.classes) > 2:
        raise UnavailableError(
            "A label has no interval. Use predict_proba() or, for two classes, "
            "predict_interval(X, of='mean'), which bounds the probability."
        )
    points = fit._points

    def block(rows: Matrix) -> Array:
        logits = fit._problem.class_logits(points, rows)
        return np.quantile(special.expit(logits[:, 1] - logits[:, 0]), levels, axis=0).T

    return by_blocks(block, X, 2 * fit._point_count)


def log_scores(fit: "Fit", rows: Rows) -> Array:
    """log p(y | x) for each row."""
    if fit.classes is None:
        return fit._predictive().log_density(rows.X, rows.y)
    if rows.trials is None:
        return fit._predictive()(rows.X)[np.arange(len(rows)), rows.y]
    # A row's trials share one probability, so their joint likelihood is what is averaged.
    nodes = fit._solution.nodes() if fit._solution else None
    points, weights = nodes or (fit._points, np.full(fit._point_count, 1 / fit._point_count))
    return special.logsumexp(fit._problem.log_likelihood(points, rows), 0, weights[:, None])
