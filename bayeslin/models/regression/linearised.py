"""Any regression as a least-squares problem, roughly, from which to scale and check its prior."""

import numpy as np
from scipy import special

from bayeslin._common import LOG_2PI, Array, usable_sd
from bayeslin.data.layout import Layout, Rows
from bayeslin.data.matrices import column_moments
from bayeslin.models.regression.gaussian.summary import RowSummary, summarise_rows
from bayeslin.models.regression.likelihoods.base import Likelihood, OfClasses
from bayeslin.models.regression.likelihoods.resolved import ResolvedLikelihood
from bayeslin.models.regression.priors.gaussian import Spread

ROWS_PER_COLUMN, FEWEST_ROWS = 10, 2_000
LOGIT_NOISE = 2.0  # one trial at even odds measures a logit with this sd


def thinned(rows: Rows, width: int) -> Rows:
    """Evenly spaced rows: enough to show how the columns depend on one another."""
    return rows[:: max(1, len(rows) // max(ROWS_PER_COLUMN * width, FEWEST_ROWS))]


def times_counted(rows: Rows) -> Array:
    """Each row counts once for each trial, times its weight."""
    return rows.weights_or_ones * (1 if rows.trials is None else rows.trials)


def y_per_trial(rows: Rows) -> Array:
    return rows.y if rows.trials is None else rows.y / np.maximum(rows.trials, 1)


def spread_of(rows: Rows, family: Likelihood) -> Spread:
    """The columns' means and sds, and a centre m and a unit s for the linear predictor."""
    shares = times_counted(rows) / times_counted(rows).sum()
    offset = rows.offset_or_zeros
    mean, sd = column_moments(rows.X, shares)
    centre, unit = 0.0, 1.0
    if family.link == "identity":
        (centre,), (unit,) = column_moments((rows.y - offset)[:, None], shares)
        centre, unit = _before_censoring(centre, unit, rows, shares)
    elif family.link == "log" and np.any(shares * rows.y > 0):
        centre = special.logsumexp(-offset, b=shares * rows.y)  # log(mean(y / exp(offset)))
    unit = max(float(usable_sd(unit)), least_unit(rows, family))
    return Spread(mean, usable_sd(sd), float(centre), unit)


def least_unit(rows: Rows, family: Likelihood) -> float:
    """Under known noise a few y may agree by chance, and the predictor is no better known for that.

    So s is at least the smallest `se`, and at least sigma / sqrt(n) if sigma is known.
    """
    counts = rows.weights_or_ones
    least = 0.0 if rows.se is None else rows.se[counts > 0].min()
    if family.link == "identity" and rows.y.any():  # a simulation has no y yet
        sigma = ResolvedLikelihood.of(family, 1.0).known.get("sigma", 0.0)
        least = max(least, sigma / np.sqrt(counts.sum()))
    return float(least)


def _before_censoring(mean: float, sd: float, rows: Rows, shares: Array) -> tuple[float, float]:
    """The mean and sd of a Gaussian that has these once it is clipped as often as y is."""
    if not rows.is_censored.any():
        return mean, sd
    low, high = rows.censoring
    left, right = (shares @ (rows.is_censored & np.isinf(end)) for end in (low, high))
    if not 0 < left + right < 1 - 1e-9:
        return mean, sd
    a, b = special.ndtri(max(left, 1e-300)), -special.ndtri(max(right, 1e-300))
    at_a, at_b = np.exp(-(np.array([a, b]) ** 2 + LOG_2PI) / 2)
    first = a * left + b * right + at_a - at_b
    second = a**2 * left + b**2 * right + (1 - left - right) + a * at_a - b * at_b
    sd = sd / np.sqrt(second - first**2)
    return mean - sd * first, sd


def information(likelihood: ResolvedLikelihood, rows: Rows) -> float:
    """Roughly 1 / sigma^2 for a likelihood with no sigma: what one row says of its predictor."""
    family = likelihood.family
    if isinstance(family, OfClasses) or family.link == "logit":
        return 0.25
    if family.link == "log" and getattr(family._support, "is_discrete", False):
        mean = float(np.average(rows.y, weights=times_counted(rows))) or 1.0
        return mean / (1 + mean) if likelihood.parameters else mean
    return 1.0


def summary_of_columns(rows: Rows) -> RowSummary:
    return summarise_rows(Rows(rows.X, np.zeros(len(rows)), weights=times_counted(rows)))


def linearised(spread: Spread, rows: Rows, layout: Layout) -> Spread:
    """Add a summary of X and of the working response, as in the first step of Newton's method.

    For two classes, about the overall rate p, that is (y - p) / (p (1 - p)), with variance
    1 / (p (1 - p)). For other models, or with an offset, it is 0, so that only X is checked.
    """
    counts, y = times_counted(rows), np.zeros(len(rows))
    if not counts.any():
        return spread
    noise = LOGIT_NOISE if layout.classes else spread.response_sd
    if len(layout.classes or ()) == 2 and rows.offset is None:
        shares = y_per_trial(rows)
        rate = np.average(shares, weights=counts)
        if 0 < rate < 1:
            y, noise = (shares - rate) / (rate * (1 - rate)), (rate * (1 - rate)) ** -0.5
    summary = summarise_rows(Rows(rows.X, y, weights=counts))
    return spread._replace(summary=summary, noise_sd=noise)
