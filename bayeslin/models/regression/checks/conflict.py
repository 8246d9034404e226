"""The evidence on a prior, for any regression. checks/prior.py judges it.

    misfit   = twice the log likelihood that the fit loses, beside the fit under a wide prior
    surprise = misfit + the fit's own squared standard scores under the prior

Any effects are integrated out of the likelihood. A prior that is not Gaussian has no standard
scores, and is judged by the misfit alone. closed_form.py is a shortcut for Gaussian noise.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import numpyro.distributions as dist

from bayeslin._common import Array, Parameters
from bayeslin.core.objective import Objective
from bayeslin.core.programs import row_of
from bayeslin.core.solution import Solution
from bayeslin.errors import BayeslinError, collected_warnings
from bayeslin.inference.optimizers import Curvature, lbfgs, newton
from bayeslin.models.regression.checks import prior as checks
from bayeslin.models.regression.likelihoods.resolved import ResolvedLikelihood
from bayeslin.models.regression.linearised import spread_of, times_counted
from bayeslin.models.regression.priors.gaussian import GaussianPrior
from bayeslin.models.regression.priors.hyperparameters import Hyperprior
from bayeslin.models.regression.priors.whole import RegressionPrior
from bayeslin.models.regression.priors.written import CoefPriors, InterceptPrior
from bayeslin.models.regression.solve.prior_rows import prior_rows

WIDER = 1e4
NEAR_ENOUGH, MOST_STEPS = 0.05, 50  # in sds of the mode, and of the search for it
MOST_WEIGHTS = 500  # beyond which the prior is meant to shrink


def at_learned_precision(solver: Any, solution: Solution) -> Any:
    """The solver with the precision that this answer has. None if there is none to trust."""
    if not solution.has_mode:
        return solver.at_precision(float(np.median(solution.points()["precision"])))
    try:
        mode = solution.mode()
    except BayeslinError:
        return None
    precision = float(mode["precision"])
    # A joint mode may collapse however well the prior suits the data, and has a note of its own.
    if checks.collapse(solver.curvatures(mode), precision):
        return None
    return solver.at_precision(precision)


def of_weights(solver: Any, near: Parameters | None = None) -> str | None:
    """Of the prior on the coefficients and the intercept. `near` are values at or near the mode."""
    prior: RegressionPrior = solver.prior
    if not (prior.coef is None or isinstance(prior.coef, CoefPriors)):
        return None  # the horseshoe and ARD learn a scale for each coefficient
    written = int(np.sum(~prior.flat_columns)) if prior.coef else 0
    written += isinstance(prior.intercept, InterceptPrior) and prior.intercept.proper
    rows, classes = prior_rows(prior), sum(prior.classes) or 1
    # Softmax sees only the differences between its classes.
    terms = (len(rows.b) // classes + written) * max(classes - 1, 1)
    if not terms or solver.seen_weights > MOST_WEIGHTS:
        return None
    found = _refitted(solver, solver.with_prior(**_wide_priors(solver)), near)
    if found is None:
        return None

    fitted, _, misfit = found
    scores = rows.scores(np.concatenate([np.ravel(fitted[site]) for site in prior.weight_sites]))
    if prior.gaussian.hyper.by_sigma:
        sigma = (prior.likelihood.known | prior.likelihood.completed(fitted))["sigma"]
        scores = scores / np.where(rows.is_scaled, sigma, 1.0)
    terms = min(terms, solver.seen_weights)
    spare = times_counted(solver.rows).sum() - terms
    freedom = max(spare, 1.0) if prior.likelihood.unknown else np.inf
    return checks.conflict(float(scores @ scores) + misfit, misfit, terms, freedom)


def _wide_priors(solver: Any) -> dict[str, Any]:
    prior: RegressionPrior = solver.prior
    likelihood, gaussian = prior.likelihood, prior.gaussian
    changes: dict[str, Any] = {}
    if prior.coef:
        spread = spread_of(solver.rows, likelihood.family)
        changes["coef"], gaussian = None, replace(gaussian, scale=spread.response_sd / spread.sd)
    if isinstance(prior.intercept, InterceptPrior):
        changes["intercept"] = None  # which leaves it flat
    if prior.cutpoints and prior.cutpoints.is_gaussian:
        normal = dist.Normal(prior.cutpoints.written.loc, WIDER * prior.cutpoints.written.scale)
        changes["intercept"] = replace(prior.cutpoints, written=normal)
    others = {one.name: replace(one, prior=_wider(one.prior)) for one in likelihood.predicted}
    changes["likelihood"] = replace(likelihood, parameters=likelihood.parameters | others)
    return changes | {"gaussian": _wider(gaussian)}


def _wider(prior: GaussianPrior) -> GaussianPrior:
    hyper = replace(prior.hyper, known_precision=prior.hyper.known_precision / WIDER**2)
    sd = prior.intercept_sd * (1.0 if prior.intercept == "penalized" else WIDER)
    return replace(prior, hyper=hyper, intercept_sd=sd)


def of_noise(solver: Any) -> str | None:
    """Of a prior that was written for sigma."""
    likelihood: ResolvedLikelihood = solver.likelihood
    site = "variance" if likelihood.samples_variance else "sigma"
    written = likelihood.family._written(site)
    if not (likelihood.family._is_built_in and isinstance(written, dist.Distribution)):
        return None
    scale = spread_of(solver.rows, likelihood.family).response_sd ** (1 + (site == "variance"))
    usual = likelihood.parameters | {site: Hyperprior(site, dist.Exponential(1 / scale))}
    wide = solver.with_prior(likelihood=replace(likelihood, parameters=usual))
    if (found := _refitted(solver, wide)) is None:
        return None
    held, free = (float(likelihood.completed(one)["sigma"]) for one in found[:2])
    return checks.noise_conflict(site, held, free, found[2])


def _refitted(
    solver: Any, wide: Any, near: Parameters | None = None
) -> tuple[Parameters, Parameters, float] | None:
    """The mode of each, and the misfit. None if the search fails, which the methods will report."""
    likelihood = solver.likelihood
    has_scales = likelihood.unknown or likelihood.predicted or solver.prior.effects
    try:
        with collected_warnings(), np.errstate(all="ignore"):
            objective, other = solver.objective_with_jacobian(), wide.objective_with_jacobian()
            is_plain = likelihood.family._is_log_concave and not has_scales
            fitted = near if near and is_plain else _mode(objective, objective.starts)[0]
            start = other.vector_near(fitted)
            energy, gradient = other.value_and_gradient(start)
            if is_plain:
                # Newton's first step then foresees the gain, g' H^-1 g. That needs no maximum, of
                # which separated classes have none. A scale would swell, and hide the gain from it.
                hessian = other.rough_hessian if other.prefers_lbfgs else other.hessian
                return fitted, fitted, Curvature(hessian(start)).distance(gradient) ** 2
            best, lowest = _mode(other, [start, *other.starts])
            return fitted, best, 2 * max(energy - lowest, 0.0)
    except BayeslinError:
        return None


def _mode(objective: Objective, starts: list[Array]) -> tuple[Parameters, float]:
    search = lbfgs if objective.prefers_lbfgs else newton
    paths = [search(objective, start, MOST_STEPS, NEAR_ENOUGH) for start in starts]
    best = min(paths, key=lambda path: path.objective[-1])
    return row_of(objective.parameters(best.vectors[-1:]), 0), float(best.objective[-1])
