"""Ridge regression at many strengths of the prior, all from one factorisation.

An unknown sigma is integrated out at each strength. With many rows its posterior is narrow and
nearly Gaussian, so a short rule serves all strengths at once. Any strength at which that rule
fails its checks gets the adaptive quadrature of `exact()`.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import special

from bayeslin._common import Array
from bayeslin._limits import blocks
from bayeslin.errors import warn
from bayeslin.models.ridge.closed_form import Conditional
from bayeslin.models.ridge.exact import RidgeExact
from bayeslin.models.ridge.marginal import site_components

if TYPE_CHECKING:
    from bayeslin.models.ridge.problem import RidgeProblem

NODES = np.linspace(-7.2, 7.2, 17)  # in sds; at this spacing a Gaussian's error is 5e-11
MANY_ROWS = 300  # with fewer to spare, sigma's posterior is too skewed for those nodes
END_DROP = 17.0  # the log density at both end nodes must be this far below the peak
SHARPEST_BEND = 1.3  # its largest second difference; that of a Gaussian is 0.81


class Rule(NamedTuple):
    """A quadrature over sigma's coordinate for some of the strengths."""

    where: Array  # which strengths
    points: Array  # nodes x strengths x unknown scales
    log_weights: Array  # nodes x strengths; for each, they sum to the evidence


def ridge_path(problem: "RidgeProblem", strengths: Array) -> dict[str, Any]:
    """`problem` has a proper prior of known strength, so its factorisation serves every other."""
    rules = _shared_rules(problem, strengths)
    served = {index for rule in rules for index in rule.where}
    rules += [
        _own_rule(problem, strengths, index)
        for index in range(len(strengths))
        if index not in served
    ]
    parts = [
        _average(problem, strengths[where][some], points[:, some], log_weights[:, some])
        for where, points, log_weights in rules
        if len(where)
        for some in blocks(len(where), len(points) * len(problem.space.origin))
    ]
    order = np.argsort(np.concatenate([rule.where for rule in rules]))
    path: dict[str, Any] = {
        name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]
    }
    variance = path.pop("variance")
    if problem.batches and problem.count > 1:
        path["loo_error"] = _leave_one_out_error(problem, _given(problem, strengths, variance))
    if not all(prior.proper for prior in problem.scales.unknown):
        path["log_evidence"] = None
    if len(served) < len(strengths):
        _mark_heavy_tails(problem, path)
    return path


def _given(problem: "RidgeProblem", strengths: Array, variance: Array) -> Conditional:
    precision = strengths / variance if problem.scales.by_sigma else strengths + 0 * variance
    return Conditional(problem.spectrum, variance, precision)


def _log_joint(problem: "RidgeProblem", strengths: Array, points: Array) -> Array:
    """log p(y, sigma's coordinate), as nodes x strengths."""
    evidence = _given(problem, strengths, problem.scales.variance(points)).log_evidence()
    return evidence + problem.scales.log_prior(points, jacobian=True)


def _shared_rules(problem: "RidgeProblem", strengths: Array) -> list[Rule]:
    """The one rule, if any, that serves many strengths at once."""
    scales, data = problem.scales, problem.spectrum
    if scales.noise is None:
        points = np.zeros((1, len(strengths), 0))
        return [Rule(np.arange(len(strengths)), points, _log_joint(problem, strengths, points))]
    if data.count - len(data.singular) < MANY_ROWS or not data.residual:
        return []

    # log sigma has a posterior sd of about 1 / sqrt(2 n), and log sigma^2 twice that.
    sd = (2 if scales.noise.site == "variance" else 1) / np.sqrt(2 * data.count)
    from_below, from_above = _likeliest_variances(problem, strengths)
    centres = np.array([scales.point(sigma, 1.0) for sigma in np.sqrt(from_below)])
    points = centres + sd * NODES[:, None, None]
    values = _log_joint(problem, strengths, points)

    one_mode = np.abs(np.log(from_above / from_below)) < sd
    contained = np.maximum(values[0], values[-1]) < values.max(axis=0) - END_DROP
    resolved = np.abs(np.diff(values, 2, axis=0)).max(axis=0) < SHARPEST_BEND
    where = np.flatnonzero(one_mode & contained & resolved)
    return [Rule(where, points[:, where], values[:, where] + np.log(sd * (NODES[1] - NODES[0])))]


def _likeliest_variances(problem: "RidgeProblem", strengths: Array) -> Array:
    """Two rows of sigma^2 near a mode of the evidence, reached from below and from above.

    One starts from the residual of least squares and one from all of y. They meet unless there
    are two modes. Under `penalty` the mode is (RSS + a |w|^2) / n. Under `precision`, MacKay's
    iteration sigma^2 <- RSS / (n - effective parameters) climbs to it.
    """
    data = problem.spectrum
    explained = data.projected @ data.projected + data.count * data.gap**2
    extremes = np.array([data.residual, data.residual + explained]) / data.count
    variance = np.outer(extremes, np.ones(len(strengths)))
    for _ in range(4):
        given = _given(problem, strengths, variance)
        if problem.scales.by_sigma:
            variance = variance * given.misfit / data.count
        else:
            squares = data.residual + (given.penalty * given.inverse) ** 2 @ data.projected**2
            variance = squares / (data.count - given.effective_parameters())
    return variance


def _own_rule(problem: "RidgeProblem", strengths: Array, index: int) -> Rule:
    grid = RidgeExact(problem.at_strength(strengths[index])).grid
    return Rule(np.array([index]), grid.nodes[:, None], (grid.log_weights + grid.log_mass)[:, None])


def _mark_heavy_tails(problem: "RidgeProblem", path: dict[str, Any]) -> None:
    """Which moments exist depends on the rows and on sigma's prior, but not on the strength."""
    lacking = problem.finite_moments().get("coef", np.array(2)) < 2
    if lacking.any():
        path["sd"] = np.where(lacking, np.inf, path["sd"])
        warn(
            "The posterior of 'coef' has no finite sd: with so few rows its tails are too heavy, "
            "so the bands are infinite. Add rows, or give sigma a stronger prior."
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
