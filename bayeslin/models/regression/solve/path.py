"""A Gaussian prior at many precisions: the regularisation path, and the search for the best."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from bayeslin._common import Array, Parameters
from bayeslin.core.programs import row_of
from bayeslin.errors import ImproperPosteriorError, warn
from bayeslin.inference.laplace import AtMode
from bayeslin.models.regression.priors.whole import RegressionPrior
from bayeslin.models.regression.solve.leave_one_out import held_out_loss

Path = dict[str, Any]  # arrays with a first axis over the precisions, dicts of such, or None
SCANNED = 14  # precisions, between the best of which the evidence is then maximised


def spanning(curvatures: Array, count: int, below: float = 1e3) -> Array:
    """From where the prior hardly acts on any direction to where it flattens them all."""
    curvatures = curvatures[curvatures > 0]
    low, high = (curvatures.min(), curvatures.max()) if len(curvatures) else (1.0, 1.0)
    return np.geomspace(low / below, high * 1e3, count)


def beside_coefficients(prior: RegressionPrior, sites: Parameters) -> Parameters:
    """The other parameters that a prediction needs."""
    sites = prior.likelihood.completed(sites)
    return {name: one for name, one in sites.items() if name not in ("coef", "intercept")}


def laplace_path(solver: Any, precisions: Array) -> Path:
    """By Laplace's approximation. From the largest down, each fit may start from the last."""
    steps, fit = {}, None
    for index in np.argsort(-precisions):
        step = solver.at_precision(precisions[index])
        fit = step.gaussian_fit(fit)
        steps[index] = step.path_step(fit)
    path = jax.tree.map(lambda *values: np.array(values), *(steps[at] for at in sorted(steps)))
    return path | {"log_evidence": None} if solver.prior.improper_sites else path


def laplace_step(solver: Any, fit: AtMode) -> Path:
    """The path's figures at one precision, from the Gaussian that was fitted there."""
    objective, prior = solver.objective_with_jacobian(), solver.prior
    sites, density = row_of(objective.parameters(fit.centre[None]), 0), objective.density
    gaussian, coef = prior.gaussian, density.at("coef")
    if len(coef) == sites["coef"].size:
        loadings = fit.root[coef].reshape(*sites["coef"].shape, density.size)
    else:  # under a flat prior, softmax has a coordinate for each class but one
        moved = density.parameters(fit.centre + fit.root.T)["coef"]
        loadings = np.moveaxis(moved - sites["coef"], 0, -1)
    # Each direction counts by the share of its curvature that comes from the data.
    from_prior = gaussian.hyper.known_precision * np.sum(
        np.linalg.solve(gaussian.root, loadings) ** 2
    )
    if gaussian.hyper.by_sigma:
        from_prior /= (prior.likelihood.known | prior.likelihood.completed(sites))["sigma"] ** 2
    return {name: sites[name] for name in ("coef", "intercept") if name in sites} | {
        "sd": np.linalg.norm(loadings, axis=-1),
        "effective_df": len(coef) - (0.0 if gaussian.hyper.flat else from_prior),
        "log_evidence": fit.evidence,
        "loo_error": held_out_loss(solver.problem, objective, fit.centre, fit.root),
        "others": beside_coefficients(prior, sites),
    }


def best_precision(solver: Any) -> tuple[float, float]:
    """The precision that maximises Laplace's evidence, and that evidence."""
    from scipy.optimize import minimize_scalar

    fit = None

    def cost(log_precision: float) -> float:
        nonlocal fit
        fit = solver.at_precision(np.exp(log_precision)).gaussian_fit(fit)
        return -fit.evidence

    low, high = np.log(solver.default_precisions()[[0, -1]])
    logs = np.linspace(high, low - 8, SCANNED)
    costs = [cost(value) for value in logs]
    best = int(np.argmin(costs))
    if best in (0, len(logs) - 1):
        warn_of_limit("precision", upwards=best == 0)
        return float(np.exp(logs[best])), -float(costs[best])
    found = minimize_scalar(cost, bounds=logs[[best + 1, best - 1]], options={"xatol": 1e-6})
    return float(np.exp(found.x)), -float(found.fun)


def warn_of_limit(site: str, upwards: bool) -> None:
    warn(
        f"The evidence keeps rising as {site} goes to {'infinity' if upwards else 0}, so the value "
        "found only stands for that limit. Give it a prior distribution instead."
    )


def including_zero(
    precisions: Array, path: Callable[[Array], Path], flat_step: Callable[[], Path]
) -> Path:
    """`flat_step` gives the same figures as `path`, for the flat prior and with no first axis."""
    is_zero = precisions == 0
    if not is_zero.any():
        return path(precisions)
    try:
        step = flat_step() | {"log_evidence": np.nan}  # a flat prior has none
    except ImproperPosteriorError as error:
        raise ImproperPosteriorError(f"The path cannot include 0. {error}") from None

    def joined(rest: Any, at_zero: Any) -> Any:
        if isinstance(rest, dict):
            return {name: joined(values, at_zero[name]) for name, values in rest.items()}
        if rest is None:
            return None
        values = np.empty((len(precisions), *rest.shape[1:]))
        values[is_zero], values[~is_zero] = at_zero, rest[: np.sum(~is_zero)]
        return values

    # With nothing but 0, any other precision shows which figures there are.
    return joined(path(np.ones(1) if is_zero.all() else precisions[~is_zero]), step)
