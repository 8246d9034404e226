"""What rows of parameters predict for rows of data. In NumPy and SciPy, which compile nothing.

Every array has a first axis over the points, which are the rows of parameters.
"""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from scipy import sparse

from bayeslin._common import Array, Numeric, Parameters
from bayeslin._limits import blocks
from bayeslin.core.traced import at_each
from bayeslin.data.layout import Rows
from bayeslin.data.matrices import dense, row_products
from bayeslin.models.regression.likelihoods.distribution_tails import log_tails_of
from bayeslin.models.regression.likelihoods.links import LINKS
from bayeslin.models.regression.likelihoods.tails import LogTails
from bayeslin.models.regression.priors.whole import RegressionPrior


def line(points: Parameters, rows: Rows) -> Array:
    """Points x rows, and x classes for softmax: offset + intercept + x . coef."""
    total = _products(points["coef"], rows.X)
    if rows.offset is not None:
        total += rows.offset
    if "intercept" in points:
        total += points["intercept"][..., None]
    return np.moveaxis(total, -1, 1)


def _products(weights: Array, matrix: Any) -> Array:
    """With an axis for the matrix's rows in place of the weights' last."""
    (*leading, width), count = weights.shape, matrix.shape[0]
    return row_products(weights.reshape(math.prod(leading), width), matrix).reshape(*leading, count)


def linear_predictor(prior: RegressionPrior, points: Parameters, rows: Rows) -> Array:
    """The line, with any group effects and smooths."""
    return _with_effects(line(points, rows), prior, None, points, rows)


def _with_effects(
    total: Array, prior: RegressionPrior, parameter: str | None, points: Parameters, rows: Rows
) -> Array:
    for term in prior.effects:
        if term.parameter == parameter:
            matrix, weights = term.design(rows, points)
            total += np.moveaxis(_products(weights, matrix), -1, 1)
    return total


def mean_predictor(prior: RegressionPrior, points: Parameters, shares: Array, rows: Rows) -> Array:
    """The predictor is linear in the weights, so they can be averaged first."""
    sites = [site for site in ("coef", "intercept") if site in points]
    total = line({site: np.tensordot(shares, points[site], 1)[None] for site in sites}, rows)[0]
    for term in prior.effects:
        if term.parameter is None:
            for some in blocks(len(rows), 100):  # a basis has many columns
                matrix, weights = term.design(rows[some], points)
                total[some] += matrix @ (shares @ weights)
    return total


def _parameter(prior: RegressionPrior, one: Any, points: Parameters, rows: Rows) -> Array:
    """Points x rows, for one that has a formula."""
    total = points[one.coef_site] @ one.columns(rows).T + one.offset(rows)
    if one.intercept_site in points:
        total += points[one.intercept_site][:, None]
    return one.inverse_link(_with_effects(total, prior, one.name, points, rows))


def own_parameters(prior: RegressionPrior, points: Parameters, rows: Rows) -> dict[str, Any]:
    """The likelihood's parameters, with an axis for the rows."""
    known = dict(prior.likelihood.known)
    if prior.cutpoints and prior.cutpoints.known:
        known["cutpoints"] = prior.cutpoints.written
    points = prior.likelihood.completed(points)
    known |= {one.name: _parameter(prior, one, points, rows) for one in prior.likelihood.predicted}
    return {
        name: known[name] if name in known else points[name][:, None]
        for name in prior.likelihood.arguments
    }


def arguments(prior: RegressionPrior, points: Parameters, rows: Rows) -> dict[str, Any]:
    """All that the likelihood's methods take, for points x rows."""
    own = own_parameters(prior, points, rows)
    return {"predictor": linear_predictor(prior, points, rows)} | own | rows.details


def expected(prior: RegressionPrior, points: Parameters, rows: Rows) -> Array:
    """Points x rows: the mean of y or of its share of the trials; for Student's t, its centre."""
    return prior.likelihood.family._mean(**arguments(prior, points, rows))


def variances(prior: RegressionPrior, points: Parameters, rows: Rows) -> Array:
    """Points x rows, of y or of its share. That of Student's t is infinite unless df > 2."""
    family, shape = prior.likelihood.family, (len(points["coef"]), len(rows))
    if family._mean_link == "identity":  # then the variance does not depend on the predictor
        own = own_parameters(prior, points, rows) | rows.details
        return np.broadcast_to(family._variance(np.zeros((1, 1)), **own), shape)
    trials: Any = 1.0 if rows.trials is None else np.maximum(rows.trials, 1)
    own = arguments(prior, points, rows) | ({"trials": trials} if family._takes_trials else {})
    with np.errstate(over="ignore"):
        return np.broadcast_to(family._variance(**own) / trials**2, shape)


def log_tails(prior: RegressionPrior, points: Parameters, rows: Rows, x: Array) -> LogTails:
    """Points x rows: the tails of y at each row's x, given any truncation that the rows have."""
    family, own = prior.likelihood.family, arguments(prior, points, rows)
    shape = own["predictor"].shape
    if family._innermost._is_built_in:
        with np.errstate(all="ignore"):
            tails = family._log_tails_anywhere(x, **own)
        return LogTails(*(np.broadcast_to(tail, shape) for tail in tails))

    def at_point(values: dict[str, Numeric]) -> list[Numeric]:
        tails = log_tails_of(family.distribution(**values, **rows.details_for_numpyro), x)
        return [jnp.broadcast_to(tail, shape[1:]) for tail in tails]

    names = own.keys() - rows.details.keys()
    return LogTails(
        *at_each(at_point, {name: own[name] + np.zeros(shape) for name in sorted(names)})
    )


def class_probabilities(prior: RegressionPrior, points: Parameters, rows: Rows) -> Array:
    """Points x rows x classes. This takes no logarithms, and so is quick."""
    predictor = linear_predictor(prior, points, rows)
    if prior.classes:  # softmax, in place, which takes half the time of SciPy's
        predictor -= predictor.max(axis=-1, keepdims=True)
        odds = np.exp(predictor, out=predictor)
        odds /= odds.sum(axis=-1, keepdims=True)
        return odds
    link = LINKS[prior.likelihood.family.link]
    if not prior.is_ordinal:
        return np.moveaxis(np.array([link.tail(predictor), link.cdf(predictor)]), 0, -1)
    # P(y = k) = F(cuts[k]) - F(cuts[k - 1]), taken from whichever tail is the smaller.
    cutpoints = own_parameters(prior, points, rows)["cutpoints"]
    cuts = np.reshape(cutpoints, (-1, np.shape(cutpoints)[-1])).T[:, :, None] - predictor
    below, above = link.cdf(cuts), link.tail(cuts)
    between = np.where(cuts[:-1] > 0, above[:-1] - above[1:], below[1:] - below[:-1])
    return np.moveaxis(np.concatenate([below[:1], between, above[-1:]]), 0, -1)


def class_log_probabilities(prior: RegressionPrior, points: Parameters, rows: Rows) -> Array:
    """Points x rows x classes, with all their digits however small the probability is."""
    family: Any = prior.likelihood.family
    own = own_parameters(prior, points, rows)
    return family._log_probabilities(linear_predictor(prior, points, rows), **own)


def log_densities(prior: RegressionPrior, points: Parameters, rows: Rows) -> Array:
    """Points x rows: log p(y | x, parameters), with no weights."""
    if prior.classes or prior.is_ordinal:
        return class_log_probabilities(prior, points, rows)[:, np.arange(len(rows)), rows.y]
    own = own_parameters(prior, points, rows)
    predictor = linear_predictor(prior, points, rows)
    with np.errstate(all="ignore"):  # a MAP may have sigma = 0
        return prior.likelihood.family._log_density(rows.y, predictor, **own, **rows.details)


def sum_of_predictors(
    prior: RegressionPrior, points: Parameters, terms: list[tuple[Rows, Any]]
) -> Array:
    """Points x groups: the sum of shares @ predictor, over pairs of rows and their shares.

    The predictor is linear in the rows, so they can be added up first, once for all the points.
    """
    X = sum(dense(shares @ rows.X) for rows, shares in terms)
    sums = points["coef"] @ np.transpose(X)
    sums += sum(shares @ rows.offset_or_zeros for rows, shares in terms)
    if "intercept" in points:
        sums += np.outer(points["intercept"], sum(shares.sum(axis=1) for _, shares in terms))
    for term in prior.effects:
        if term.parameter is None:
            matrices, weights = zip(*(term.design(rows, points) for rows, _ in terms))
            Z: Any = sum(shares @ matrix for (_, shares), matrix in zip(terms, matrices))
            # Only the levels that these rows have are read, since the draws of all may be huge.
            sums += row_products(weights[0], sparse.csr_array(Z))
    return sums
