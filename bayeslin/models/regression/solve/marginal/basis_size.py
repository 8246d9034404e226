"""A basis for each Gaussian process that is large enough for the length scales that the rows allow.

A quick fit gives those. If the basis cannot serve them, it is enlarged and the fit made again. A
basis that is far too coarse sees no curve at all, and so asks for nothing. But it leaves neighbours
with like residuals, which is looked for too. No method takes its answer from these fits.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from bayeslin._common import Array, Parameters
from bayeslin._limits import require_memory
from bayeslin.core.programs import row_of
from bayeslin.core.runtime import single_threaded_blas
from bayeslin.core.solution import Distribution, Solution
from bayeslin.errors import ConvergenceError, DataError
from bayeslin.models.regression.priors.smooths import splines_covering
from bayeslin.models.regression.solve.marginal.expansion import Expansion
from bayeslin.models.regression.solve.marginal.laplace import near_the_mode
from bayeslin.models.regression.terms.gaussian_process import (
    ROUGHLY,
    SIZES,
    GaussianProcess,
    span,
)

LOST_TO_WAVES = 0.01  # of the posterior's variance of the curve
LOST_TO_WALLS = 0.01  # of the prior's, in a row that is as far out as any may be
ROOMY, MOST_FUNCTIONS = 64, 1_200  # below the first, a basis is never made smaller
ALIKE = 4.0  # standard errors, of the correlation between neighbours' residuals
MOST_ROUNDS, DRAWS = 20, 400


def with_bases_sized(problem: Any) -> Any:
    """The same regression, with the same priors, and with bases that suit its rows."""
    if not (problem.has_rows and problem.prior.smooths):
        return problem
    splines = splines_covering(problem.prior.smooths, problem.layout, problem.rows)
    if any(new is not old for old, new in splines.items()):
        problem = _with_terms(problem, splines)
    if not _processes(problem.prior):
        return problem
    problem = _with_terms(
        problem, {one: _around(one, problem.rows) for one in _processes(problem.prior)}
    )
    starts: list[Parameters | None] = [None]
    searching = {term.name for term in _processes(problem.prior)}  # for finer detail
    for _ in range(MOST_ROUNDS):
        try:
            with single_threaded_blas(problem.is_small):
                whitening, expansion = near_the_mode(problem.solver.density(), starts)
        except (ConvergenceError, np.linalg.LinAlgError):  # the methods will say what is wrong
            return problem
        density = expansion.density
        points = density.parameters(whitening.vectors(_normals(len(whitening.centre))))
        starts, terms = [expansion.values], {}
        for term in _processes(problem.prior):
            new, least = _suited(term, points, expansion)
            if _is_same_basis(new, term) and term.name in searching:
                if _has_finer_detail(term, expansion):
                    new, site = _finer(new), term.lengthscale_site
                    usual = row_of(density.parameters(density.first_guesses), 0)
                    starts.append(usual | {site: np.reshape(2 / new.highest, usual[site].shape)})
                else:
                    searching.remove(term.name)
                    new = least if new.rough_size > max(ROOMY, 1.3 * least.rough_size) else new
            _require_room(new, len(problem.rows))
            terms[term] = new
        problem = _with_terms(problem, terms)
        if all(_is_same_basis(*pair) for pair in terms.items()):
            return problem
    raise _too_fine(next(old for old, new in terms.items() if not _is_same_basis(old, new)))


def _normals(size: int) -> Array:
    half = np.random.default_rng(0).standard_normal((DRAWS // 2, size))
    return np.vstack([half, -half])


def _processes(prior: Any) -> list[GaussianProcess]:
    return [term for term in prior.smooths if isinstance(term, GaussianProcess)]


def _with_terms(problem: Any, new: dict[Any, Any]) -> Any:
    smooths = tuple(new.get(term, term) for term in problem.prior.smooths)
    return replace(problem, prior=replace(problem.prior, smooths=smooths))


def _is_same_basis(one: GaussianProcess, other: GaussianProcess) -> bool:
    return np.array_equal([one.waves, one.half_width], [other.waves, other.half_width])


def _around(term: GaussianProcess, rows: Any) -> GaussianProcess:
    """With its box widened, if later rows lie outside it."""
    x = term.columns(rows)
    if np.all(np.abs(x - term.centre) <= term.limit):
        return term
    ends = term.centre + np.outer([-0.5, 0.5], term.ranges)
    centre, limit = span(np.vstack([x, ends]), term.reach)
    wider = replace(term, centre=centre, limit=limit)
    return wider.with_basis(term.half_width - term.limit, term.highest)


def _allowed_shares(
    term: GaussianProcess, points: Parameters, expansion: Expansion
) -> tuple[Array, float]:
    """Of the prior's variance: what each point may lose to higher frequencies; and at the walls.

    The better the rows pin the curve down, the less of it may be lost.
    """
    at = [one.parameter for one in expansion.design.predictors].index(term.parameter)
    information = np.maximum(expansion.row_curvatures[:, at, at], 1e-300).sum()
    df = expansion.effective_df()[term].sum(axis=-1).mean()
    variance = (1 + df) / information  # of the curve, given the rows
    sd = expansion.values[term.sd_site]
    sds = np.minimum(points[term.sd_site], sd)  # a Gaussian in log sd overstates its upper tail
    of_waves = np.minimum(LOST_TO_WAVES * variance / sds**2, ROUGHLY)
    return of_waves, min(LOST_TO_WALLS, variance**0.5 / sd / 10)


def _suited(
    term: GaussianProcess, points: Parameters, expansion: Expansion
) -> tuple[GaussianProcess, GaussianProcess]:
    """The term with a basis that serves these points; and with the smallest that would."""
    mode, allowed = term.lengthscales(expansion.values), _allowed_shares(term, points, expansion)
    term = replace(
        term, typical=SIZES[np.searchsorted(SIZES[:-1], mode / term.ranges)] * term.ranges
    )
    # The Gaussian's tails are only a guess, which `shortfalls` checks, and no reason to refuse.
    for tails in (0.8, 0.4):
        to_wall, highest = term.needs(mode * (term.lengthscales(points) / mode) ** tails, *allowed)
        least = term.with_basis(to_wall, highest)
        if least.rough_size <= MOST_FUNCTIONS / 2:
            break
    has = term.half_width - term.limit, term.highest
    # Each fit asks for a little more or less than the last, which must not start another round.
    if np.all(to_wall < 1.1 * has[0]) and np.all(highest < 1.1 * has[1]):
        return term, least
    # A fit on too coarse a basis may ask for far too much, so it grows by at most a step.
    highest = np.minimum(highest, 3 * has[1])
    larger = term.with_basis(np.maximum(to_wall, has[0]), np.maximum(highest, has[1]))
    return larger if larger.rough_size <= ROOMY else term.with_basis(to_wall, highest), least


def _has_finer_detail(term: GaussianProcess, expansion: Expansion) -> bool:
    """Whether nearest neighbours have like residuals, at a distance that the basis cannot see."""
    from scipy.spatial import KDTree

    x, places = np.unique(term.columns(expansion.density.rows), axis=0, return_inverse=True)
    distances, nearest = KDTree(x / term.ranges).query(x / term.ranges, k=[2])
    if np.median(distances) * np.min(term.highest * term.ranges) > np.pi:
        return False
    pairs = np.unique(np.sort(np.column_stack([np.arange(len(x)), nearest])), axis=0)
    for at, predictor in enumerate(expansion.design.predictors):
        of_rows = expansion.row_scores[:, at], np.maximum(expansion.row_curvatures[:, at, at], 0)
        products, variances = (np.bincount(places.ravel(), one)[pairs].prod(1) for one in of_rows)
        # Residuals that are far smaller than a known noise hide nothing, however alike they are.
        error = max(np.linalg.norm(products), np.sqrt(variances.sum()) / 4)
        if predictor.parameter == term.parameter and products.sum() > ALIKE * error:
            return True
    return False


def _finer(term: GaussianProcess) -> GaussianProcess:
    """With twice the functions; or, if those are too many, with as many as there may be."""
    growth = min(2, MOST_FUNCTIONS / term.rough_size) ** (1 / len(term.waves))
    if growth < 1.1:
        raise _too_fine(term)
    return replace(term, waves=(growth * term.waves).astype(int))


def _require_room(term: GaussianProcess, rows: int) -> None:
    if term.rough_size > MOST_FUNCTIONS:
        raise _too_fine(term)
    what = f"The {term.size:,} basis functions of {term.name} on {rows:,} rows"
    require_memory(8 * rows * term.size, what, "Use s(x), or fewer rows.")


def _too_fine(term: GaussianProcess) -> DataError:
    return DataError(
        f"{term.name} would need over {MOST_FUNCTIONS:,} basis functions: the rows vary over "
        "distances that are very short beside their range. For the broad trend alone use s(x). "
        "Otherwise add a term for the quick variation, such as a season, or fit a narrower range."
    )


def shortfalls(prior: Any, solution: Solution) -> list[str]:
    """Warnings, if a fit has reached length scales that the quick fits did not foresee."""
    found = []
    for term in _processes(prior):
        site = term.lengthscale_site
        if isinstance(solution, Distribution):
            points = {site: solution.quantiles(site, (np.arange(20) + 0.5) / 20)}
        else:
            points = solution.points()
        if np.maximum(*term.errors(points)).mean(axis=0).max() > 2 * ROUGHLY:
            found.append(
                f"The basis of {term.name} does not suit the length scales that this fit has "
                "reached, so its curve is not that of the Gaussian process. Give a narrower prior, "
                f"as in prior={{{site!r}: dist.LogNormal(0, 0.3)}}, or use s(x)."
            )
    return found
