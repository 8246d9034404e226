"""No pooling: each level's effects from its own rows alone, with every other parameter held."""

from typing import Any

import numpy as np

from bayeslin._common import Array, Parameters
from bayeslin.core.programs import one_row
from bayeslin.errors import UnavailableError
from bayeslin.models.regression.solve.marginal.density import MarginalDensity
from bayeslin.models.regression.solve.marginal.design import Predictor
from bayeslin.models.regression.solve.marginal.elimination import level_sums, outer_rows

MOST_STEPS, SETTLED = 100, 1e-6  # of Newton's method; and a step, as a share of the longest allowed
LONGEST_STEP = 1.0  # in the predictor; under the identity link, in sds of y


def unpooled_effects(density: MarginalDensity, values: Parameters, factor: int) -> Array:
    """Levels x terms, by maximum likelihood. NaN where there is no single maximum."""
    rows: Any = density.rows
    term, likelihood = density.prior.factors[factor], density.without_effects
    if term.classes:
        raise UnavailableError(
            "Under softmax a level's own rows decide only the differences between its classes' "
            "effects, so there is no unpooled estimate of each. Use plots.group_effects()."
        )
    (levels, Z), count, site = rows.groups.of(term.name), density.counts[factor], term.effects_site
    arguments = _arguments(density, values | {site: 0 * values[site]})
    at = density.argument_of(Predictor(term.parameter, ()))
    rest, longest = arguments[at], LONGEST_STEP * (1.0 if at else density.spread.response_sd)
    sizes = np.sqrt(np.mean(Z**2, axis=0))
    Z, effects = Z / sizes, values[site] * sizes

    for _ in range(MOST_STEPS):
        arguments[at] = line = rest + np.sum(Z * effects[levels], axis=1)
        scores = likelihood.row_weights * likelihood.terms.scores(arguments)[at]
        curvatures = likelihood.row_weights * likelihood.terms.curvatures(arguments, at)[at]
        if np.any(curvatures < 0):  # Student's t: no row's curvature exceeds this
            curvatures = np.full(len(line), np.max(curvatures))
        hessians = level_sums(levels, outer_rows(Z * curvatures[:, None], Z), count)
        gradients = level_sums(levels, Z * scores[:, None], count)
        steps = np.einsum("jik,jk->ji", np.linalg.pinv(hessians, hermitian=True), gradients)
        moves = np.zeros(count)
        np.maximum.at(moves, levels, np.abs(np.sum(Z * steps[levels], axis=1)) / longest)
        effects = effects + steps / np.maximum(moves, 1.0)[:, None]
        if moves.max() < SETTLED:
            break
    # A maximum at infinity shows as steps that go on, or as a curvature that has worn away.
    is_pinned = np.linalg.eigvalsh(hessians)[:, 0] * longest**2 > 1e-8
    is_pinned &= np.linalg.matrix_rank(hessians, hermitian=True) == Z.shape[1]
    return np.where((is_pinned & (moves < 1e-3))[:, None], effects / sizes, np.nan)


def _arguments(density: MarginalDensity, values: Parameters) -> list[Array]:
    """Those of the rows' terms, at these values of every site."""
    arguments = density.without_effects.arguments(
        density.weights(density.vectors_near([values])[0])
    )
    for term in density.prior.effects:
        at = density.argument_of(Predictor(term.parameter, ()))
        matrix, weights = term.design(density.rows, one_row(values))
        arguments[at] = arguments[at] + matrix @ weights[0]
    return arguments
