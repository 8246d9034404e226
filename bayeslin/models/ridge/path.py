"""Ridge regression at many strengths of the prior, all from one factorisation."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from bayeslin._common import Array
from bayeslin._limits import blocks
from bayeslin.models.ridge.closed_form import Conditional
from bayeslin.models.ridge.exact import RidgeExact
from bayeslin.models.ridge.marginal import site_components

if TYPE_CHECKING:
    from bayeslin.models.ridge.problem import RidgeProblem

NODES = np.linspace(-7.2, 7.2, 17)  # in sds; at this spacing a Gaussian's error is 5e-11
MANY_ROWS = 300  # with fewer to spare, sigma's posterior is too skewed for those nodes


def ridge_path(problem: "RidgeProblem", strengths: Array) -> dict[str, Array]:
    """`problem` has a proper prior of known strength, so its factorisation serves every other."""
    points, log_weights = _shared_quadrature(problem, strengths)
    settled = np.isfinite(log_weights).all(axis=0)
    groups = [(np.flatnonzero(settled), points[:, settled], log_weights[:, settled])]
    for index in np.flatnonzero(~settled):
        grid = RidgeExact(problem.at_strength(strengths[index])).grid
        groups.append(
            (np.array([index]), grid.nodes[:, None], (grid.log_weights + grid.log_mass)[:, None])
        )
    parts = [
        _average(problem, strengths[where][some], nodes[:, some], weights[:, some])
        for where, nodes, weights in groups
        if len(where)
        for some in blocks(len(where), len(nodes) * len(problem.space.origin))
    ]
    order = np.argsort(np.concatenate([where for where, _, _ in groups]))
    path = {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}
    variance = path.pop("variance")
    if problem.batches:
        path["loo_error"] = _leave_one_out_error(problem, _given(problem, strengths, variance))
    return path


def _given(problem: "RidgeProblem", strengths: Array, variance: Array) -> Conditional:
    precision = strengths / variance if problem.scales.by_sigma else strengths + 0 * variance
    return Conditional(problem.spectrum, variance, precision)


def _shared_quadrature(problem: "RidgeProblem", strengths: Array) -> tuple[Array, Array]:
    """Nodes x strengths of sigma's coordinate, and unnormalised log weights; NaN where unsure."""
    scales, data, noise = problem.scales, problem.spectrum, problem.scales.noise

    def log_density(points: Array) -> Array:
        evidence = _given(problem, strengths, scales.variance(points)).log_evidence()
        return evidence + scales.log_prior(points, jacobian=True)

    if noise is None:
        points = np.zeros((1, len(strengths), 0))
        return points, log_density(points)
    if data.count - len(data.singular) < MANY_ROWS or not data.residual:
        return np.zeros((1, len(strengths), 1)), np.full((1, len(strengths)), np.nan)
    # sigma^2 <- sigma^2 misfit / n climbs to the nearest mode. Start from no shrinkage and from total.
    extremes = data.residual + np.array(
        [0.0, data.projected @ data.projected + data.count * data.gap**2]
    )
    variance = np.outer(extremes / data.count, np.ones(len(strengths)))
    for _ in range(4):
        given = _given(problem, strengths, variance)
        in_prior = 0.0 if scales.by_sigma else 1.0
        shrunk = (given.penalty[..., 0] ** 2) * (given.inverse**2 @ data.projected**2)
        squares = in_prior * (data.residual + shrunk) + (1 - in_prior) * given.misfit * variance
        variance = squares / (data.count - in_prior * given.effective_parameters())
    sd = (2 if noise.site == "variance" else 1) / np.sqrt(2 * data.count)
    centre = np.array([scales.point(sigma, 1.0) for sigma in np.sqrt(variance[0])])
    points = centre + sd * NODES[:, None, None]
    values = log_density(points)
    one_mode = np.abs(np.log(variance[1] / variance[0])) < sd
    contained = np.maximum(values[0], values[-1]) < values.max(axis=0) - 17
    resolved = np.abs(np.diff(values, 2, axis=0)).max(axis=0) < 1.3
    return points, np.where(
        one_mode & contained & resolved, values + np.log(sd * (NODES[1] - NODES[0])), np.nan
    )


def _average(
    problem: "RidgeProblem", strengths: Array, points: Array, log_weights: Array
) -> dict[str, Array]:
    evidence = special.logsumexp(log_weights, axis=0)
    weights, variance = np.exp(log_weights - evidence), problem.scales.variance(points)
    given = _given(problem, np.tile(strengths, len(points)), variance.ravel())

    def average(values: Array) -> Array:
        return np.einsum(
            "gl,gl...->l...", weights, values.reshape(*weights.shape, *values.shape[1:])
        )

    means, variances = site_components(given, problem.space, "coef")
    coef = average(means)
    path = {
        "coef": coef,
        "sd": np.sqrt(average(variances + (means - np.tile(coef, (len(points), 1))) ** 2)),
        "effective_df": average(given.effective_parameters()),
        "log_evidence": evidence,
        "variance": average(given.variance),
    }
    if problem.prior.has_intercept:
        path["intercept"] = average(site_components(given, problem.space, "intercept")[0])
    return path


def _leave_one_out_error(problem: "RidgeProblem", given: Conditional) -> Array:
    """The mean of (r_i / (1 - h_i))^2, at each sigma^2 and lambda."""
    rows, space, total = problem.rows, problem.space, np.zeros(len(given.variance))
    for some in blocks(len(rows), 8 * len(total)):
        design, offset = space.design(rows.X[some])
        means, variances = given.line(design[:, space.first :], 1.0)
        with np.errstate(divide="ignore"):
            errors = (rows.y[some] - offset - means) / (given.variance[:, None] - variances)
        total += np.einsum("ij,ij->i", errors, errors)
    return total * given.variance**2 / len(rows)
