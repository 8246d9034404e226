"""What a reader should know of a regression's MAP, and of its smooths."""

import contextlib
from typing import Any

import numpy as np

from bayeslin.core.solution import Distribution, Solution
from bayeslin.errors import ImproperPosteriorError
from bayeslin.models.regression.checks.prior import collapse
from bayeslin.models.regression.priors.whole import RegressionPrior
from bayeslin.models.regression.solve.marginal.expansion import Expansion
from bayeslin.models.regression.solve.marginal.search import singularity
from bayeslin.models.regression.terms.base import NO_SD
from bayeslin.models.regression.terms.groups import NEARLY_1


def notes_on_mode(solver: Any, solution: Solution) -> list[str]:
    prior, notes = solver.prior, [_effective_df(solver, solution)]
    if solution.has_mode and (prior.effects or prior.learns_precision):
        notes.append(_integrated_out(prior))
        with contextlib.suppress(ImproperPosteriorError):  # there may be no mode
            mode = solution.mode()
            notes.append(singularity(prior, mode))
            if prior.learns_precision:
                notes.append(collapse(solver.curvatures(mode), float(mode["precision"])) or "")
    return [note for note in notes if note]


def _integrated_out(prior: RegressionPrior) -> str:
    if not prior.effects:
        return ""
    is_exact = prior.likelihood.is_gaussian and not any(one.parameter for one in prior.effects)
    kinds = ["group effects"] * bool(prior.factors) + ["smooths' weights"] * bool(prior.smooths)
    how = "" if is_exact else " by Laplace's method"
    return (
        f"The MAP is the mode with the {' and the '.join(kinds)} integrated out{how}, and "
        "has them at their mode given the rest."
    )


def _effective_df(solver: Any, solution: Solution) -> str:
    prior = solver.prior
    if not (prior.smooths and solver.has_rows and solution.is_posterior):
        return ""
    density, where = solver.density(), "the posterior median"
    if isinstance(solution, Distribution):
        values = {site: solution.quantiles(site, np.array([0.5]))[0] for site in density.shapes}
    else:
        values, where = solution.mode(), "the MAP"
    # On a bound a scale has no coordinate.
    values = values | {one.sd_site: values[one.sd_site] + NO_SD for one in prior.effects}
    values |= {
        one.corr_site: NEARLY_1 * values[one.corr_site] for one in prior.factors if one.pairs
    }
    try:
        shares = Expansion(density.derivatives, density.vectors_near([values])[0]).effective_df()
    except np.linalg.LinAlgError:  # the fit's warnings say what is wrong
        return ""
    parts = [text for term, own in shares.items() for text in term.df_texts(own.sum(axis=-1))]
    if not (prior.factors or prior.classes or prior.likelihood.predicted):
        coefficients = len(solver.features) + prior.has_intercept
        parts.append(
            f"with the coefficients, {sum(map(np.sum, shares.values())) + coefficients:.1f}"
        )
    return f"Effective degrees of freedom, at {where}: {'; '.join(parts)}."
