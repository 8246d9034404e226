"""A regression's density with derivatives in NumPy, so that a new table compiles nothing."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from bayeslin._common import Array, Matrix
from bayeslin.data.layout import Rows
from bayeslin.inference.density import WITH_JACOBIAN, Density
from bayeslin.inference.gaussian import Gaussian, lower_triangle
from bayeslin.inference.modes import Mode, Modes
from bayeslin.inference.optimizers import Curvature, newton
from bayeslin.inference.program_objective import MOST_NEWTON, ProgramObjective
from bayeslin.models.regression.priors.whole import RegressionPrior
from bayeslin.models.regression.solve.coordinates import Coordinates
from bayeslin.models.regression.solve.energy import Energy, PriorEnergy
from bayeslin.models.regression.solve.likelihood import (
    LogLikelihood,
    Predictor,
    constant,
    cutpoint_predictors,
)
from bayeslin.models.regression.solve.rows import ClassLogits, OrdinalTerms, row_terms
from bayeslin.models.regression.solve.starts import RegressionDensity

NEAR_ENOUGH, MOST_STEPS = 0.01, 50  # in sds of the mode, and of Newton's method
ALWAYS_DENSE = 64  # columns; for so few, a sparse matrix costs more than it saves


class LatentGaussianDensity(RegressionDensity, Coordinates):
    @cached_property
    def derivatives(self) -> Energy:  # type: ignore[override]
        likelihood = log_likelihood(self.prior, self.rows.counted(), self)
        return Energy(PriorEnergy(self, self.ties), likelihood, WITH_JACOBIAN)

    def _energy(self) -> Any:
        return self.derivatives.value_and_gradient

    def is_finite(self, vector: Array) -> bool:
        return bool(np.isfinite(np.append(*self.derivatives.value_and_gradient(vector))).all())

    @cached_property
    def modes(self) -> Modes:
        """If there can be only one, Newton's method is the quickest way to it."""
        if self.size <= MOST_NEWTON and not self.may_have_several_modes:
            objective = ProgramObjective(self, jacobian=True, starts=self.first_guesses)
            path = newton(objective, objective.starts[0], MOST_STEPS, NEAR_ENOUGH)
            if path.converged:
                root = Curvature(objective.hessian(path.vectors[-1])).covariance_root()
                top = Mode(Gaussian(path.vectors[-1], lower_triangle(root)), -path.objective[-1])
                return Modes((top,), self.parameters)
        return super().modes


def log_likelihood(
    prior: RegressionPrior, rows: Rows, layout: Density, intercept_column: Array | None = None
) -> LogLikelihood:
    """`layout` has the places of the sites among the weights. Effects that it lacks are 0."""
    likelihood, row_weights, at = prior.likelihood, rows.weights_or_ones, layout.at
    ones = np.ones((len(rows), 1)) if intercept_column is None else intercept_column

    def predictors(parameter: str | None, X: Matrix, sites: tuple, offset: Any) -> list[Predictor]:
        """One for each class."""
        coef, intercept = sites
        columns = {coef: X, intercept: ones}
        for term in prior.effects:
            if term.parameter == parameter and term.effects_site in layout.shapes:
                zeros = {term.effects_site: np.zeros((1, *layout.shapes[term.effects_site]))}
                columns[term.effects_site] = term.design(rows, zeros)[0]
        columns = {site: one for site, one in columns.items() if site in layout.shapes}
        design, count = _side_by_side(list(columns.values())), (prior.classes or (1,))[0]
        places = np.hstack([at(site).reshape(count, one.shape[1]) for site, one in columns.items()])
        return [Predictor(own, design, offset) for own in places]

    first = predictors(None, rows.X, ("coef", "intercept"), rows.offset_or_zeros)
    if prior.classes:
        return LogLikelihood(ClassLogits(likelihood, rows), first, row_weights)
    if prior.cutpoints:
        known = prior.cutpoints.written if prior.cutpoints.known else None
        around = cutpoint_predictors(rows.y, at("cutpoints"), known)
        return LogLikelihood(OrdinalTerms(likelihood, rows), first + around, row_weights)
    own = [constant(at(site)[0]) for site in likelihood.unknown]
    for one in likelihood.predicted:
        sites = one.coef_site, one.intercept_site
        own += predictors(one.name, one.columns(rows), sites, one.offset(rows))
    return LogLikelihood(row_terms(likelihood, rows), first + own, row_weights)


def _side_by_side(matrices: list[Matrix]) -> Matrix:
    if not any(map(sparse.issparse, matrices)):
        return np.hstack(matrices)
    whole = sparse.hstack(list(map(sparse.csr_array, matrices)), format="csr")
    return whole.toarray() if whole.shape[1] <= ALWAYS_DENSE else whole
