"""Ridge regression at many precisions of the prior, all from one factorisation.

An unknown sigma is integrated out at each precision. With many rows its posterior is narrow and
nearly Gaussian, so a short rule serves most precisions at once. Where the prior starts to fight the
data sigma may have two modes, and a longer rule spans both. Any precision at which that too fails
its checks gets the adaptive quadrature of `exact()`.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bayeslin._common import Array
from bayeslin._limits import blocks
from bayeslin.errors import warn
from bayeslin.models.regression.gaussian.closed_form import Conditional
from bayeslin.models.regression.gaussian.exact import GaussianExact
from bayeslin.models.regression.gaussian.factorised import Factorised
from bayeslin.models.regression.gaussian.leave_one_out import mean_squared_error
from bayeslin.models.regression.gaussian.marginal import site_components

SPACING = 0.9  # of the nodes, in sds; a Gaussian's error is then 5e-11
MARGIN = 8  # nodes on each side of the modes
LONGEST_RULE = 2_000
MANY_ROWS = 300  # with fewer to spare, sigma's posterior is too skewed for those nodes
END_DROP = 17.0  # the log density at both end nodes must be this far below the peak
SHARPEST_BEND = 1.3  # its largest second difference; that of a Gaussian is 0.81


class Rule(NamedTuple):
    """A quadrature over sigma's coordinate for some of the precisions."""

    where: Array  # which precisions
    points: Array  # nodes x precisions x unknown hyperparameters
    log_weights: Array  # nodes x precisions; for each, they sum to the evidence


def ridge_path(solver: Factorised, precisions: Array) -> dict[str, Any]:
    """`solver` has a proper prior of known precision, so its factorisation serves every other."""
    rules = _shared_rules(solver, precisions)
    served = {index for rule in rules for index in rule.where}
    rules += [
        _own_rule(solver, precisions, index)
        for index in range(len(precisions))
        if index not in served
    ]
    parts = [
        _average(solver, precisions[where][some], points[:, some], log_weights[:, some])
        for where, points, log_weights in rules
        if len(where)
        for some in blocks(len(where), 8 * len(points) * len(solver.space.origin))
    ]
    order = np.argsort(np.concatenate([rule.where for rule in rules]))
    path: dict[str, Any] = {
        name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]
    }
    variance = path.pop("variance")
    path["others"] = {"sigma": np.sqrt(variance)}
    if solver.has_rows and solver.counted_rows > 1:
        path["loo_error"] = mean_squared_error(solver, _given(solver, precisions, variance))
    if not all(prior.proper for prior in solver.hyper.unknown):
        path["log_evidence"] = None
    if len(served) < len(precisions):
        _mark_heavy_tails(solver, path)
    return path


def least_squares_step(solver: Factorised) -> dict[str, Any]:
    """The same figures under a flat prior."""
    flat = solver.with_hyper(solver.hyper.flattened())
    flat.require_proper()
    exact = GaussianExact(flat.refined)
    (mean, sd), variance = exact.moments(), exact.grid.weights @ exact.conditional.variance
    has_sd = flat.finite_moments().get("coef", np.inf) >= 2
    step = mean | {"sd": np.where(has_sd, sd["coef"], np.inf), "effective_df": len(flat.features)}
    if flat.has_rows and flat.counted_rows > 1:
        given = Conditional(flat.spectrum, np.array([variance]), np.zeros(1))
        with np.errstate(all="ignore"):  # NaN, if some row alone decides a coefficient
            step["loo_error"] = mean_squared_error(flat, given)[0]
    return step | {"others": {"sigma": np.sqrt(variance)}}


def _given(solver: Factorised, precisions: Array, variance: Array) -> Conditional:
    precision = precisions / variance if solver.hyper.by_sigma else precisions + 0 * variance
    return Conditional(solver.spectrum, variance, precision)


def _log_joint(solver: Factorised, precisions: Array, points: Array) -> Array:
    """log p(y, sigma's coordinate), as nodes x precisions."""
    evidence = _given(solver, precisions, solver.hyper.variance(points)).log_evidence()
    return evidence + solver.hyper.log_prior(points, jacobian=True)


def _shared_rules(solver: Factorised, precisions: Array) -> list[Rule]:
    """The rules, if any, that serve many precisions at once."""
    hyper, data = solver.hyper, solver.spectrum
    if hyper.noise is None:
        points = np.zeros((1, len(precisions), 0))
        return [Rule(np.arange(len(precisions)), points, _log_joint(solver, precisions, points))]
    if data.count - len(data.singular) < MANY_ROWS or not data.residual:
        return []

    # log sigma has a posterior sd of about 1 / sqrt(2 n), and log sigma^2 twice that.
    sd = (2 if hyper.noise.site == "variance" else 1) / np.sqrt(2 * data.count)
    sigmas = np.sqrt(_likeliest_variances(solver, precisions))
    below, above = np.array([[hyper.point(sigma, 1.0)[0] for sigma in row] for row in sigmas])

    def rule(where: Array, reach: int) -> Rule:
        steps = SPACING * sd * np.arange(-reach, reach + 1)
        points = ((below + above)[where] / 2 + steps[:, None])[..., None]
        values = np.empty(points.shape[:2])
        for some in blocks(len(where), 8 * len(steps) * len(data.singular)):
            values[:, some] = _log_joint(solver, precisions[where][some], points[:, some])
        matters = values > values.max(axis=0) - END_DROP
        bent = matters[1:-1] & ~(np.abs(np.diff(values, 2, axis=0)) < SHARPEST_BEND)
        good = matters.any(axis=0) & ~(matters[0] | matters[-1] | bent.any(axis=0))
        points, values = points[:, good], values[:, good] + np.log(SPACING * sd)
        # A long rule has few nodes with any weight.
        count = np.sum(values > values.max(axis=0) - 2 * END_DROP, axis=0).max(initial=1)
        best = np.argsort(-values, axis=0)[:count], np.arange(good.sum())
        return Rule(where[good], points[best], values[best])

    apart = np.abs(above - below) / (SPACING * sd)
    short = rule(np.flatnonzero(apart < 1), MARGIN)
    others = np.setdiff1d(np.flatnonzero(apart < LONGEST_RULE), short.where)
    return [short, rule(others, 3 * MARGIN + int(apart[others].max(initial=0) / 2))]


def _likeliest_variances(solver: Factorised, precisions: Array) -> Array:
    """Two rows of sigma^2 near a mode of the evidence, reached from below and from above.

    One starts from the residual of least squares and one from all of y. They meet unless there
    are two modes. Under `penalty` the mode is (RSS + a |w|^2) / n. Under `precision`, MacKay's
    iteration sigma^2 <- RSS / (n - effective parameters) climbs to it.
    """
    data = solver.spectrum
    explained = data.projected @ data.projected + data.count * data.prior_residual**2
    extremes = np.array([data.residual, data.residual + explained]) / data.count
    variance = np.outer(extremes, np.ones(len(precisions)))
    for _ in range(4):
        given = _given(solver, precisions, variance)
        if solver.hyper.by_sigma:
            variance = variance * given.misfit / data.count
        else:
            squares = data.residual + (given.penalty * given.inverse) ** 2 @ data.projected**2
            variance = squares / (data.count - given.effective_parameters())
    return variance


def _own_rule(solver: Factorised, precisions: Array, index: int) -> Rule:
    grid = GaussianExact(solver.at_precision(precisions[index])).grid
    return Rule(np.array([index]), grid.nodes[:, None], (grid.log_weights + grid.log_mass)[:, None])


def _mark_heavy_tails(solver: Factorised, path: dict[str, Any]) -> None:
    """Which moments exist depends on the rows and on sigma's prior, but not on the precision."""
    lacking = solver.finite_moments().get("coef", np.array(2)) < 2
    if lacking.any():
        path["sd"] = np.where(lacking, np.inf, path["sd"])
        warn(
            "The posterior of 'coef' has no finite sd: with so few rows its tails are too heavy, "
            "so the bands are infinite. Add rows, or give sigma a stronger prior."
        )


def _average(
    solver: Factorised, precisions: Array, points: Array, log_weights: Array
) -> dict[str, Array]:
    evidence = special.logsumexp(log_weights, axis=0)
    weights, variance = np.exp(log_weights - evidence), solver.hyper.variance(points)
    given = _given(solver, np.tile(precisions, len(points)), variance.ravel())

    def average(values: Array) -> Array:
        return np.einsum(
            "gl,gl...->l...", weights, values.reshape(*weights.shape, *values.shape[1:])
        )

    means, variances = site_components(given, solver.space, "coef")
    gaps = means.reshape(*weights.shape, means.shape[1]) - average(means)
    return solver.space.parameters(average(given.theta())) | {
        "sd": np.sqrt(average(variances + gaps.reshape(means.shape) ** 2)),
        "effective_df": average(given.effective_parameters()),
        "log_evidence": evidence,
        "variance": average(given.variance),
    }
