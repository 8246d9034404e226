"""What a file keeps of `exact()` or `laplace()` when it lacks the rows to solve them again."""

from typing import Self

import numpy as np

from bayeslin._common import Parameters
from bayeslin._records import record
from bayeslin.core.solution import Analytic, Approximation, Exact, Solution
from bayeslin.errors import ImproperPosteriorError, UnavailableError
from bayeslin.inference.saved_figures import SavedFigures
from bayeslin.models.regression.gaussian.given_theta.exact import ExactGivenTheta
from bayeslin.models.regression.solve.marginal.laplace import MarginalLaplace

LEVELS = np.array([0.025, 0.05, 0.25, 0.75, 0.95, 0.975])  # any other comes from the draws


class Figures(SavedFigures):
    saved_levels = LEVELS

    @classmethod
    def of(cls, solution: Analytic) -> Self:
        try:
            mode = solution.mode()
        except ImproperPosteriorError:
            mode = None
        mean, sd = solution.moments()
        quantiles = {site: solution.quantiles(site, LEVELS) for site in mean}
        return cls(mode, mean, sd, quantiles, solution.log_evidence())

    def draw(self, count: int, rng: np.random.Generator) -> Parameters:
        if self.saved_draws is None:
            raise UnavailableError(
                "This file has neither the rows nor the draws, which were too many. Save the fit "
                "with rows=True, or with fewer draws."
            )
        return Solution.draw(self, count, rng)


@record("grouped_exact")
class ExactFigures(Figures, Exact):
    description = "quadrature over the scales, and a closed form given them"


@record("grouped_laplace")
class LaplaceFigures(Figures, Approximation):
    description = "Laplace's Gaussian approximation, with the effects drawn given the rest"


def figures_of(solution: Solution) -> Figures | None:
    """None for a solution that needs no rows."""
    if isinstance(solution, ExactGivenTheta):
        return ExactFigures.of(solution)
    return LaplaceFigures.of(solution) if isinstance(solution, MarginalLaplace) else None
