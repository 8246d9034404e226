"""Where NUTS begins: a rough Laplace approximation, from which its coordinates are made."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayeslin._common import Parameters
from bayeslin.core.runtime import padded
from bayeslin.data.layout import Rows
from bayeslin.inference.density import Density
from bayeslin.inference.warmup import Guess, Whitening
from bayeslin.models.regression.priors.horseshoe import HorseshoePrior
from bayeslin.models.regression.sampling.effects.coordinates import GroupCoordinates
from bayeslin.models.regression.sampling.effects.padded_prior import groups_fit_padding
from bayeslin.models.regression.sampling.effects.padded_sampler import PaddedGroupDensity
from bayeslin.models.regression.sampling.horseshoe import HorseshoeCoordinates
from bayeslin.models.regression.solve.marginal.density import MarginalDensity
from bayeslin.models.regression.solve.marginal.laplace import near_the_mode

SHARED_HEIGHTS = (256, 768, 2_048)


def guess_with_effects(problem: Any, marginal: MarginalDensity, near: Parameters | None) -> Guess:
    prior, rows = marginal.prior, marginal.rows
    program = problem.program(problem.rows if prior.factors else _padded(problem.rows))
    whitening, expansion = near_the_mode(marginal, [near])
    density: Density
    if groups_fit_padding(prior, rows, marginal.counts):
        density = PaddedGroupDensity(program, whitening, expansion)
    elif isinstance(prior.coef, HorseshoePrior):
        outer, placed = HorseshoeCoordinates(prior.program, prior, rows), expansion.density
        centre, scale = outer.rough_gaussian()
        for site in placed.shapes.keys() - {"coef", "intercept"}:
            centre[outer.at(site)] = whitening.centre[placed.at(site)]
            scale[outer.at(site)] = np.linalg.norm(whitening.root[placed.at(site)], axis=1)
        density = GroupCoordinates(program, outer, Whitening(centre, np.diag(scale)), expansion)
    else:
        density = GroupCoordinates(program, marginal, whitening, expansion)
    return Guess(density, Whitening(np.zeros(density.size), np.ones(density.size)))


def _padded(rows: Rows) -> Rows:
    """With more rows, of weight 0, so that tables of other lengths share a compilation."""
    height = next((height for height in SHARED_HEIGHTS if len(rows) < height), None)
    if height is None:
        return rows
    longer = rows[padded(np.arange(len(rows)), height)]  # the first row's density is finite
    return replace(longer, weights=padded(rows.weights_or_ones, height))
