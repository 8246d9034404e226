"""A Gaussian prior, as rows of data that were never observed.

    -log p(w) = |A w - b|^2 / 2 + constant

Each entry of A w - b is standard normal under the prior. A coefficient's prior is one row, and so
is an intercept's or a cutpoint's. A flat prior has none.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from bayeslin._common import LOG_2PI, Array, Matrix
from bayeslin.models.regression.priors.cutpoints import CutpointPrior
from bayeslin.models.regression.priors.gaussian import GaussianPrior
from bayeslin.models.regression.priors.whole import RegressionPrior

MOST_DENSE = 300  # weights


class PriorRows(NamedTuple):
    """A learned precision counts here as 1, and so does sigma under `penalty=`."""

    A: Matrix
    b: Array
    is_scaled: Array  # whether that precision, or 1 / sigma^2, multiplies the row's square
    constant: float

    def scores(self, weights: Array) -> Array:
        """For one vector of weights, or for rows of them."""
        return weights @ self.A.T - self.b


def prior_rows(prior: RegressionPrior) -> PriorRows:
    """Over the prior's `weight_sites`, end to end. Any part that is not Gaussian counts as flat."""
    parts = [
        predictor_rows(one.prior, one.coef, one.intercept) for one in prior.likelihood.predicted
    ]
    parts = [part._replace(is_scaled=np.zeros(len(part.b), dtype=bool)) for part in parts]
    first = predictor_rows(prior.gaussian, prior.coef, prior.intercept)
    rows = _side_by_side(parts + [first] * math.prod(prior.classes))
    if not (prior.classes and prior.has_intercept):
        return rows
    # Each class has its coefficients and then its intercept, but the sites have all of one first.
    places = np.arange(rows.A.shape[1]).reshape(*prior.classes, -1)
    return rows._replace(A=rows.A[:, np.append(places[:, :-1], places[:, -1])])


def predictor_rows(gaussian: GaussianPrior, coef: Any = None, intercept: Any = None) -> PriorRows:
    """Over one predictor's coefficients, and then its intercept or cutpoints.

    `coef` and `intercept` are any priors that take the Gaussian's place.
    """
    if coef is not None:
        gaussian = replace(gaussian, hyper=gaussian.hyper.flattened())
    if not isinstance(intercept, CutpointPrior):
        return gaussian_rows(gaussian if intercept is None else replace(gaussian, intercept="flat"))
    if not intercept.is_gaussian:
        return gaussian_rows(gaussian, 0 if intercept.known else intercept.count)
    each = replace(
        gaussian,
        intercept="normal",
        centre=-intercept.centre,
        intercept_mean=float(intercept.written.loc),
        intercept_sd=float(intercept.written.scale),
    )
    rows, orders = gaussian_rows(each, intercept.count), math.lgamma(intercept.count + 1)
    return rows._replace(constant=rows.constant - orders)  # they are sorted


def gaussian_rows(prior: GaussianPrior, intercepts: int | None = None) -> PriorRows:
    """Over the coefficients, and then so many intercepts, which each have the same prior."""
    intercepts = int(prior.has_intercept) if intercepts is None else intercepts
    width, hyper = len(prior.loc), prior.hyper
    root_precision = 1.0 if hyper.learned else hyper.known_precision**0.5
    shape = (0 if hyper.flat else width, width + intercepts)

    A: Matrix = np.zeros((0, shape[1]))
    log_sds = 0.0
    if shape[0] > MOST_DENSE and prior.scale.ndim == 1:
        A = sparse.diags_array(root_precision / prior.scale, shape=shape, format="csr")
    elif shape[0]:
        A = root_precision * prior.standardised(np.eye(*shape))
    if shape[0]:
        log_sds = -np.log(A.diagonal()).sum()
    b, is_scaled = A @ np.append(prior.loc, np.zeros(intercepts)), np.ones(shape[0], dtype=bool)

    if prior.proper_intercept:
        is_penalized = prior.intercept == "penalized"
        sd = prior.intercept_sd / (root_precision if is_penalized else 1.0)
        rows = np.hstack([np.tile(prior.centre, (intercepts, 1)), np.eye(intercepts)]) / sd
        A = sparse.vstack([A, rows], format="csr") if sparse.issparse(A) else np.vstack([A, rows])
        b = np.append(b, np.full(intercepts, prior.intercept_mean / sd))
        is_scaled = np.append(is_scaled, np.full(intercepts, is_penalized))
        log_sds += intercepts * np.log(sd)
    return PriorRows(A, b, is_scaled, float(log_sds + len(b) * LOG_2PI / 2))


def _side_by_side(parts: list[PriorRows]) -> PriorRows:
    """The prior of independent sets of weights."""
    if len(parts) == 1:
        return parts[0]
    matrices, means, is_scaled, constants = zip(*parts)
    if sum(one.shape[1] for one in matrices) > MOST_DENSE:
        A = sparse.block_diag(list(map(sparse.csr_array, matrices)), format="csr")
    else:
        A = linalg.block_diag(*matrices)
    return PriorRows(A, np.concatenate(means), np.concatenate(is_scaled), sum(constants))
