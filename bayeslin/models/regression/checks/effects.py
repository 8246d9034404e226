"""What can go wrong with group effects and smooths: a flat prior on an sd, or too few digits."""

from typing import Any

import numpy as np
import numpyro.distributions as dist

from bayeslin.core.problem import ALL_MOMENTS
from bayeslin.data.layout import Layout, Rows
from bayeslin.data.matrices import column_moments
from bayeslin.errors import DataError, ImproperPosteriorError
from bayeslin.models.regression.checks.tails import Tail
from bayeslin.models.regression.priors.whole import RegressionPrior
from bayeslin.models.regression.terms.groups import FactorPrior

FARTHEST_MEAN = 3e7  # of a column, in its sds: the square is near 1 / float64's rounding


def require_digits(prior: RegressionPrior, layout: Layout, rows: Rows) -> None:
    """A column far from 0 is so like the intercept's that the Hessian is lost to rounding."""
    tables = [(layout.features.names, rows.X)]
    tables += [(one.features, one.columns(rows)) for one in prior.likelihood.predicted]
    for names, X in tables if prior.effects else ():
        mean, sd = column_moments(X, rows.weights_or_ones)
        for at in np.flatnonzero((sd > 0) & (np.abs(mean) > FARTHEST_MEAN * sd)):
            raise DataError(
                f"{names[at]!r} has the mean {mean[at]:.10g} and an sd of only {sd[at]:.3g}. "
                "Beside group effects or smooths, that leaves too few digits to find the "
                "mode. Subtract a number near its mean from the column."
            )


def require_proper(prior: RegressionPrior, tails: dict[FactorPrior, list[Tail]]) -> None:
    """`tails` are those of the factors whose sds have a flat prior."""
    for smooth in prior.smooths:
        if smooth.sd is None and smooth.shape[-1] < 2:
            raise ImproperPosteriorError(
                f"With a flat prior on {smooth.sd_site!r} the posterior is improper: that "
                "takes 4 knots or more. Give group_sd= a proper prior; optimize() needs none."
            )
    for factor, by_term in tails.items():
        worst = min(by_term, key=lambda tail: tail.power)
        if worst.power < 2:
            raise ImproperPosteriorError(
                f"With a flat prior on {factor.sd_site!r} the posterior is improper: that "
                f"takes {worst.mimicked + 2} levels whose rows pin their effect down, and "
                f"{factor.name!r} has {worst.levels}. Give group_sd= a proper prior, as the "
                "default is; optimize() needs none."
            )


def finite_moments(
    prior: RegressionPrior, layout: Layout, tails: dict[FactorPrior, list[Tail]]
) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for smooth in prior.smooths:  # each of its weights gives the tail a factor 1 / sd
        if smooth.sd is None or isinstance(smooth.sd, dist.HalfCauchy):
            found[smooth.sd_site] = min(smooth.shape[-1] - 2 * (smooth.sd is None), ALL_MOMENTS)
    features, groupings = layout.features.names, dict(zip(prior.factors, layout.groups or ()))
    for factor, by_term in tails.items():
        orders = np.array([tail.power - 2 for tail in by_term])
        found[factor.sd_site] = orders
        # The data knows only the sum of the effects and a coefficient that they mimic.
        mimics = np.array([tail.mimicked > 0 for tail in by_term])
        found[factor.effects_site] = np.where(mimics, orders, ALL_MOMENTS)
        if factor.parameter:  # its coefficients are not those below
            continue
        for term, order in zip(groupings[factor].terms, found[factor.effects_site]):
            if term == "intercept" and prior.has_intercept:
                found["intercept"] = min(order, found.get("intercept", order))
            elif term in features:
                own = np.where(np.array(features) == term, order, ALL_MOMENTS)
                found["coef"] = np.minimum(own, found.get("coef", own))
    return found
