"""Which solver a regression gets. The special ones are quicker, or keep more digits."""

from scipy import sparse

from bayeslin.data.problem import TableProblem
from bayeslin.models.regression.gaussian.solver import GaussianSolver
from bayeslin.models.regression.likelihoods.gaussian import Gaussian
from bayeslin.models.regression.priors.whole import RegressionPrior
from bayeslin.models.regression.solve.rotated.solver import RotatedSolver
from bayeslin.models.regression.solve.solver import RegressionSolver


def has_closed_form(prior: RegressionPrior) -> bool:
    return prior.is_one_gaussian and type(prior.likelihood.family) is Gaussian


def choose_solver(problem: TableProblem) -> RegressionSolver:
    prior, likelihood = problem.prior, problem.prior.likelihood
    if has_closed_form(prior):
        # There are no statistics of a large sparse X, nor of rows whose groups have been set aside.
        is_sparse = any(sparse.issparse(rows.X) for rows, _ in problem.batches)
        if problem.statistics is not None or is_sparse:
            return GaussianSolver(problem)
    is_concave = likelihood.family._is_built_in and likelihood.family._is_log_concave
    if prior.is_one_gaussian and is_concave and not likelihood.parameters:
        rotated = RotatedSolver(problem)
        if not (problem.has_rows and rotated.drops_what_the_intercept_decides):
            return rotated
    return RegressionSolver(problem)
