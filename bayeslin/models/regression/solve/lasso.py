"""The lasso's path: the MAP at many scales of a Laplace prior."""

from typing import Any

import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints

from bayeslin._common import Array
from bayeslin.core.sites import innermost
from bayeslin.errors import UnavailableError, warn
from bayeslin.inference.autodiff import Derivatives
from bayeslin.inference.optimizers import MAX_ITERATIONS, TOLERANCE, Curvature, newton
from bayeslin.models.regression.priors.written import CoefPriors
from bayeslin.models.regression.solve.leave_one_out import held_out_loss
from bayeslin.models.regression.solve.path import beside_coefficients

LASSO_STEPS = 100
FLAT = dist.ImproperUniform(constraints.real, (), ())


class _WithPenalty(Derivatives):
    """A smooth energy, plus the sum of rates |vector - kinks|."""

    def __init__(self, smooth: Derivatives, kinks: Array, rates: Array) -> None:
        self.smooth, self.size = smooth, len(rates)
        self.centres, self.rates = np.nan_to_num(kinks), rates

    def value_and_gradient(self, vector: Array) -> tuple[float, Array]:
        (value, gradient), offsets = self.smooth.value_and_gradient(vector), vector - self.centres
        return value + self.rates @ np.abs(offsets), gradient + self.rates * np.sign(offsets)

    def times_hessian(self, vector: Array, direction: Array) -> Array:
        return self.smooth.times_hessian(vector, direction)

    def __getattr__(self, name: str) -> Any:
        """What it says of any effects, which the penalty does not change."""
        return getattr(self.smooth, name)


def _is_laplace(distribution: dist.Distribution) -> bool:
    return isinstance(innermost(distribution), dist.Laplace)


def lasso_path(solver: Any, precisions: Array | None) -> dict[str, Any]:
    """The MAP with each Laplace prior's scale divided by sqrt(precision), from the sparsest on."""
    prior = solver.prior.coef
    if not solver.prior.columns_with(_is_laplace).any():
        raise UnavailableError(
            "A regularisation path needs a Gaussian or a Laplace prior, whose precision it can "
            "vary. Use one of those, or compare a few fits with rank()."
        )
    solver.require_mode()
    # The model without those priors is compiled once, and their penalty is added to it.
    parts = tuple((at, FLAT if _is_laplace(one) else one) for at, one in prior.parts)
    objective = solver.with_prior(coef=CoefPriors(parts, prior.unit)).objective_on_density()
    density = objective.density
    centres, scales = np.full((2, len(prior.unit)), np.nan)
    for at, one in prior.parts:
        if _is_laplace(one):
            centres[at], scales[at] = innermost(one).loc, innermost(one).scale
    rates, coef = np.zeros(density.size), density.at("coef")
    objective.kinks[coef] = np.resize(centres / prior.unit, len(coef))
    rates[coef] = np.resize(np.nan_to_num(prior.unit / scales), len(coef))
    smooth, penalised = objective.derivatives, rates > 0

    def search(precision: float, start: Array) -> Any:
        objective.derivatives = _WithPenalty(smooth, objective.kinks, rates * precision**0.5)
        return newton(objective, start, MAX_ITERATIONS["newton"], TOLERANCE)

    # Under a penalty this large, every one of them stays at its kink.
    vector = search(1e60, np.where(penalised, objective.kinks, objective.starts[-1])).vectors[-1]
    if precisions is None:
        pull = np.abs(smooth.value_and_gradient(vector)[1][penalised]) / rates[penalised]
        reach = 1e-6 if penalised.sum() < solver.count else 1e-4
        precisions = (1.001 * pull.max() or 1.0) ** 2 * np.geomspace(reach, 1, LASSO_STEPS)
    vectors = np.full((len(precisions), density.size), np.nan)
    errors = np.full(len(precisions), np.nan)
    for step in np.argsort(-precisions):
        found = search(precisions[step], vector)
        if not found.converged:
            warn(
                f"No MAP was found at precision {precisions[step]:.3g}, so the path is NaN from "
                "there down. If the line can pass through every row, give sigma a known value."
            )
            break
        vector = vectors[step] = found.vectors[-1]
        # Without one row, the coefficients that are 0 are taken to stay so.
        root = Curvature(objective.hessian(vector)).covariance_root()[:, vector != objective.kinks]
        errors[step] = held_out_loss(solver.problem, objective, vector, root)
    solved = np.isfinite(vectors.sum(axis=1))
    sites = objective.parameters(np.where(solved[:, None], vectors, vector))
    for values in sites.values():
        values[~solved] = np.nan
    free = np.sum(vectors[:, coef] != objective.kinks[coef], axis=1)
    return {
        "precision": precisions,
        "coef": sites["coef"],
        "intercept": sites.get("intercept"),
        "sd": np.full_like(sites["coef"], np.nan),
        "effective_df": np.where(solved, free, np.nan),
        "log_evidence": None,
        "loo_error": errors,
        "others": beside_coefficients(solver.prior, sites),
    }
