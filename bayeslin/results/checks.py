"""The tests behind a comparison's first question: did the methods agree?"""

from typing import NamedTuple, cast

import numpy as np

from bayeslin._common import Array, Parameters
from bayeslin.core.problem import ALL_MOMENTS, Problem
from bayeslin.core.programs import point_count, row_of
from bayeslin.core.runtime import single_threaded_blas
from bayeslin.core.solution import Chains
from bayeslin.errors import ImproperPosteriorError, collected_warnings
from bayeslin.inference import methods
from bayeslin.inference.diagnostics import FEWEST_DRAWS
from bayeslin.inference.scores import score_gap, score_limit, standard_scores
from bayeslin.results import summaries
from bayeslin.results.convergence import sampling_trouble
from bayeslin.results.fit import Fit

MAP_RELATIVE, MAP_IN_SDS = 1e-6, 1e-5


class Check(NamedTuple):
    """`passed` is None for a check that could not be made."""

    name: str
    passed: bool | None
    detail: str


def _label(problem: Problem, figures: Array) -> str:
    return problem.entries()[int(np.argmax(figures))].label


def maps_agree(name: str, reference: Fit, other: Fit, sds: Parameters | None) -> Check:
    """Two MAPs a and b agree if each |a - b| <= MAP_RELATIVE max(|a|, |b|) + MAP_IN_SDS sd.

    The second term is for an entry near 0, whose relative difference means nothing.
    """
    problem = reference._problem
    a, b = problem.flatten(reference.map), problem.flatten(problem.completed(other.map))
    # With no sd to go by, an entry is judged against the largest of its site.
    largest = {site: 1e-3 * np.abs(value).max(initial=0) for site, value in reference.map.items()}
    sd = problem.flatten(largest | (sds or {}))
    size = np.maximum(np.abs(a), np.abs(b))
    floor = MAP_IN_SDS / MAP_RELATIVE * np.where(np.isfinite(sd), sd, size)
    allowed = MAP_RELATIVE * (size + floor) + 1e-14 * size.max()  # the last is for rounding
    excess = np.abs(a - b) / (allowed + 1e-300)
    if excess.max() <= 1:
        relative = np.max(np.abs(a - b) / (size + floor / 10 + 1e-300))
        return Check(name, True, f"relative difference {max(relative, 1e-16):.0e}")
    worst = excess.argmax()
    return Check(
        name, False, f"{_label(problem, excess)} is {b[worst]:.8g}, against {a[worst]:.8g}"
    )


def map_is_found_again(optimized: Fit, laplace: Fit, sd: Parameters | None) -> Check:
    """Laplace's MAP comes from the same search as the optimiser's, so it proves nothing.

    A search from one of Laplace's draws takes another path.
    """
    draw = laplace._solution.draw(1, np.random.default_rng(0))
    with collected_warnings():  # the first search has given them
        again = laplace.posterior.optimize(start=row_of(draw, 0))
    name = "optimised MAP is found again from a random start"
    check = maps_agree(name, optimized, again, sd)
    ours, theirs = (fit.history.objective[-1] for fit in (optimized, again))
    is_no_higher = again.converged and theirs > ours - 1e-6
    if not check.passed and is_no_higher and len(methods.modes(laplace._problem)) > 1:
        return Check(name, None, "that start is in another mode, which is no higher")
    return check


def chains_converged(name: str, sampled: Fit) -> Check:
    """Judged on the draws that the fit holds, whatever it says of itself."""
    chains = cast(Chains, sampled._solution)
    trouble = sampling_trouble(sampled._problem, chains)
    tests = "R-hat, ESS and divergences" if "diverging" in chains.sample_stats else "R-hat and ESS"
    if not (trouble or sampled.converged):
        trouble = "it gave a warning when it was run"
    return Check(name, not trouble, trouble or f"judged by {tests}")


def moments_agree(name: str, exact: Fit, sampled: Fit) -> Check:
    """Means, and variances about the exact mean, for the parameters that have enough moments."""
    problem, shape = exact._problem, sampled._distribution().plan[:2]
    try:
        mean, sd = (problem.flatten(summaries.moment(exact, order, quiet=True)) for order in (1, 2))
    except ImproperPosteriorError as error:
        return Check(name, False, str(error))
    orders = problem.flatten(summaries.moment_orders(exact))
    testable = np.flatnonzero((orders >= ALL_MOMENTS) & (sd > 0))
    if not len(testable) or shape[1] < FEWEST_DRAWS:
        return Check(name, None, "the tails are too heavy, or the draws too few, to compare them")
    # If the draws are right, z has mean 0 and z^2 has mean 1.
    z = problem.flatten(problem.completed(sampled._draws), shape)[..., testable]
    z = (z - mean[testable]) / sd[testable]
    in_mean, ess_of_means = standard_scores(z, np.zeros(()), 1.0)
    # A mean of squares is skewed. Its cube root is nearly normal (Wilson and Hilferty).
    z **= 2
    ratio = z.mean(axis=(0, 1))
    sd_of_squares = _sd_of_squares(exact, mean, sd)[testable]
    in_variance, ess_of_squares = standard_scores(z, np.ones(()), sd_of_squares)
    in_variance *= 3 * np.abs(np.cbrt(ratio) - 1) / (np.abs(ratio - 1) + 1e-300)
    limit = score_limit(2 * len(testable), min(ess_of_means, ess_of_squares))
    gaps = np.zeros(problem.size)
    gaps[testable] = np.maximum(in_mean, in_variance)
    worst = _label(problem, gaps)
    detail = f"off by {gaps.max():.1f} Monte Carlo errors ({worst}), limit {limit:.1f}"
    skipped = int(np.sum(orders < ALL_MOMENTS))
    if skipped:
        detail += f"; {skipped} too heavy-tailed to test"
    return Check(name, bool(gaps.max() <= limit), detail)


def _sd_of_squares(exact: Fit, mean: Array, sd: Array) -> Array:
    """From the exact fit. A chain that has missed a long tail understates its own error."""
    with np.errstate(all="ignore"):
        points, weights = exact._solution.weighted_points()
        z = (exact._problem.flatten(points, (point_count(points),)) - mean) / sd
        return np.fmax(np.sqrt(np.average((z**2 - 1) ** 2, axis=0, weights=weights)), np.sqrt(2))


def draws_fit_density(name: str, sampled: Fit) -> Check:
    """The gradients are not the sampler's. program_check.py holds their density to the program."""
    problem, (chains, length, _) = sampled._problem, sampled._distribution().plan
    if length < FEWEST_DRAWS or not (problem.has_rows or problem.has_closed_form):
        return Check(name, None, "it needs the training rows, and more draws")
    if not problem.without_discrete().sites:
        return Check(name, None, "it needs a continuous unknown")
    with single_threaded_blas(problem.is_small):
        points, gradients = methods.joint(problem.without_discrete()).scores(sampled._points)
    if not (np.isfinite(gradients).all() and np.isfinite(points).all()):
        return Check(name, False, "some draws lie where the program has no density")
    gap, limit = score_gap(*(rows.reshape(chains, length, -1) for rows in (points, gradients)))
    return Check(name, gap <= limit, f"off by {gap:.1f} Monte Carlo errors, limit {limit:.1f}")
