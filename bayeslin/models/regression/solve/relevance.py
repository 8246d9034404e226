"""Empirical Bayes for ARD, by Tipping and Faul's (2003) updates of one precision at a time.

Near the mode the likelihood is exp(b . w - w' H w / 2); for Gaussian noise, exactly so. Integrate
out all but one coefficient, and what is left is exp(q w - s w^2 / 2). The evidence is highest at

    precision = s^2 / (q^2 - s)   if q^2 > s,   and otherwise at infinity, which prunes it.

Softmax has a coefficient for each class in a column. Only their differences matter, so they share
one precision, and the column is pruned in every class or in none.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import numpyro.distributions as dist

from bayeslin._common import Array
from bayeslin.errors import ConvergenceError
from bayeslin.models.regression import predict
from bayeslin.models.regression.likelihoods.gaussian import Gaussian
from bayeslin.models.regression.likelihoods.resolved import ResolvedLikelihood
from bayeslin.models.regression.linearised import times_counted
from bayeslin.models.regression.priors.written import CoefPriors
from bayeslin.models.regression.solve.lasso import FLAT

MOST_ROUNDS, SWEEPS = 500, 3
SETTLED = 1e-7  # in posterior sds
UNSEEN = 1e-12  # a curvature, beside the column's own, that is only rounding


def best_precisions(solver: Any) -> tuple[Any, dict[str, Any]]:
    solver.require_proper()
    unit, likelihood = solver.prior.coef.unit, solver.likelihood
    fits_sigma = isinstance(likelihood.family, Gaussian) and bool(likelihood.unknown)
    fits_sigma = fits_sigma and not solver.prior.effects  # beside them it is one more scale
    if fits_sigma:  # its own prior is ignored, and its coordinate is then log sigma
        solver = solver.with_prior(likelihood=ResolvedLikelihood.of(Gaussian("flat"), 1.0))
    precision, sigma = _search(solver, fits_sigma)
    if fits_sigma:
        solver = solver.with_prior(likelihood=replace(likelihood, parameters={"sigma": sigma}))
    best = _with_precisions(solver, precision / unit**2)
    evidence = best.gaussian_fit().evidence
    numbers = {"precision": precision / unit**2, "log_evidence": evidence}
    if isinstance(likelihood.family, Gaussian) and "sigma" in best.likelihood.known:
        numbers["sigma"] = best.likelihood.known["sigma"]
    return best.problem, numbers


def _with_precisions(solver: Any, precision: Array) -> Any:
    kept = np.flatnonzero(np.isfinite(precision))
    parts = ((kept, dist.Normal(0.0, precision[kept] ** -0.5)),) if len(kept) else ()
    return solver.with_prior(coef=CoefPriors(parts, solver.prior.coef.unit))


def _search(solver: Any, fits_sigma: bool) -> tuple[Array, float]:
    """The precisions of coef in its own units, and sigma. It starts with every one pruned."""
    width = len(solver.features)
    flat = CoefPriors(((np.arange(width), FLAT),), np.ones(width))
    objective = solver.with_prior(coef=flat).objective_with_jacobian()
    density = objective.density
    vector, noise = density.level_guess(), density.at("sigma") if fits_sigma else []
    moving = np.setdiff1d(np.arange(density.size), noise)
    is_coef = density.site_of[moving] == "coef"
    classes = math.prod(solver.prior.classes)
    columns = np.flatnonzero(is_coef).reshape(classes, width).T  # each one's place in every class
    precision = np.where(is_coef, np.inf, 0.0)
    for _ in range(MOST_ROUNDS):
        hessian = objective.hessian(vector)[np.ix_(moving, moving)]
        gradient = objective.value_and_gradient(vector)[1][moving]
        scale = np.sqrt(np.abs(np.diag(hessian)) + 1e-300)  # the rest works in these units
        scale[columns] = scale[columns].mean(axis=1, keepdims=True)
        values, axes = np.linalg.eigh(hessian / scale / scale[:, None])
        H = axes * np.abs(values) @ axes.T  # far from the mode, a curvature may have the wrong sign
        b, scaled = H @ (vector[moving] * scale) - gradient / scale, precision / scale**2
        for _ in range(SWEEPS):
            _sweep(H, b, scaled, columns)
        kept, covariance = _covariance(H, scaled)
        before, precision, step = precision, scaled * scale**2, np.zeros(density.size)
        step[moving[kept]] = covariance @ b[kept] / scale[kept]
        step[moving] -= vector[moving]
        vector = vector + _safe(objective, vector, step, moving[kept], precision[kept])
        change = np.abs(step[moving] * scale).max()
        change += np.abs(1 / (1 + scaled) - 1 / (1 + before / scale**2)).max()
        if fits_sigma:
            log_sigma = _log_sigma(solver, density, vector, kept, covariance, scale)
            change += abs(log_sigma - vector[noise][0])
            vector[noise] = log_sigma
        if change < SETTLED:
            break
    else:
        raise ConvergenceError(
            "The search for the precisions with the highest evidence did not settle. With more "
            "columns than rows sigma may be falling to 0: give it a known value, or use sample()."
        )
    return precision[columns[:, 0]], float(np.exp(vector[noise]).sum())


def _covariance(H: Array, precision: Array) -> tuple[Array, Array]:
    kept = np.flatnonzero(np.isfinite(precision))
    return kept, np.linalg.inv(H[np.ix_(kept, kept)] + np.diag(precision[kept]))


def _sweep(H: Array, b: Array, precision: Array, columns: Array) -> None:
    """Update each column's precision in place, in order of how much it would explain."""
    kept, covariance = _covariance(H, precision)
    unexplained = np.linalg.norm((b - H[:, kept] @ (covariance @ b[kept]))[columns], axis=1)
    for at in columns[np.argsort(-unexplained, kind="stable")]:
        now = precision[at[0]]
        if np.isinf(now):
            shared = H[np.ix_(at, kept)]
            through = shared @ covariance
            s, q = H[np.ix_(at, at)] - through @ shared.T, b[at] - through @ b[kept]
        else:
            among_kept = np.searchsorted(kept, at)
            own = np.linalg.inv(covariance[np.ix_(among_kept, among_kept)])
            s, q = own - now * np.eye(len(at)), own @ covariance[among_kept] @ b[kept]
        if (best := _best_precision(s, q)) != now:
            precision[at] = best
            kept, covariance = _covariance(H, precision)


def _best_precision(s: Array, q: Array) -> float:
    """For weights with the likelihood exp(q . w - w' s w / 2), and one prior variance v.

    Along the axes of s they are independent, and twice the slope of the log evidence in v is

        sum_k (q_k^2 - s_k - s_k^2 v) / (1 + s_k v)^2.
    """
    from scipy.optimize import brentq

    s, axes = np.linalg.eigh(s)
    s, q = s[s > UNSEEN], (q @ axes)[s > UNSEEN]
    if q @ q <= s.sum() * (1 + 1e-8):
        return np.inf

    def slope(variance: float) -> float:
        return np.sum((q**2 - s - s**2 * variance) / (1 + s * variance) ** 2)

    beyond_every_peak = 2 * np.max((q**2 - s) / s**2)
    return 1 / brentq(slope, 0.0, beyond_every_peak, xtol=1e-300, rtol=1e-14)


def _safe(objective: Any, vector: Array, step: Array, kept: Array, precision: Array) -> Array:
    """Newton's step, halved while it overshoots. Pruning itself may cost a little."""

    def cost(at: Array) -> float:
        return objective.value_and_gradient(at)[0] + precision @ at[kept] ** 2 / 2

    step, now = objective.shortened(step), cost(vector)
    for _ in range(30):
        if cost(vector + step) < now + len(vector):
            break
        step = step / 2
    return step


def _log_sigma(
    solver: Any, density: Any, vector: Array, kept: Array, covariance: Array, scale: Array
) -> float:
    """MacKay's update: sigma^2 = squared residuals / (n - the parameters that the data decides)."""
    rows, weights = solver.rows, times_counted(solver.rows)
    residuals = rows.y - predict.line(density.parameters(vector[None]), rows)[0]
    # Each column of a root of the covariance is a line. Its squares sum to the rows' leverages.
    lines = np.zeros((len(kept), len(scale)))
    lines[:, kept] = np.linalg.cholesky(covariance).T / scale[kept]
    width = len(solver.features)
    heights = rows.X @ lines[:, :width].T + lines[:, width:].sum(axis=1)
    decided = weights @ np.sum(heights**2, axis=1) / np.exp(2 * vector[density.at("sigma")][0])
    variance = weights @ residuals**2 / max(weights.sum() - decided, 1e-8)
    return float(np.log(max(variance, (1e-6 * density.spread.response_sd) ** 2)) / 2)
