"""Did the methods use the density of the real program?

A built-in model is solved through shortcuts: sufficient statistics, and hand-written gradients.
This check runs the generative program itself, on the rows, at a few of the points that the
methods reached. Its log density there must be the one that each method worked with. A method that
integrates the group effects out has no such figure, but its effects must be at the program's mode.
A few runs need no compilation, since `Traced` makes them in NumPy.
"""

import copy
from contextlib import suppress
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers

from bayeslin._common import EPSILON, Array, Numeric, Parameters, counted
from bayeslin.core.joint import Joint
from bayeslin.core.programs import log_terms, point_count, row_of, site_log_densities
from bayeslin.core.sites import Program
from bayeslin.core.solution import Approximation, Chains, Optimum
from bayeslin.core.traced import traced
from bayeslin.errors import ImproperPosteriorError
from bayeslin.inference.density import onto_support
from bayeslin.results.checks import Check
from bayeslin.results.fit import Fit

NAME = "the methods used the program's density"
POINTS, BATCH = 4, 4
NUDGE = 1e-3


def program_has_this_density(fits: dict[str, Fit]) -> Check:
    """`fits` are of one posterior, and are keyed by their headings."""
    problem = next((fit._problem for fit in fits.values() if fit._problem.has_rows), None)
    if problem is None:
        return Check(NAME, None, "it needs the training rows")
    claims = {title: _claims(fit) for title, fit in fits.items()}
    points = {
        site: np.concatenate([some[site] for some, _ in claims.values()])
        for site in problem.latent(problem.sites)
    }
    if not (points and point_count(points)):
        return Check(NAME, None, "no fit has a point at which the density is finite")

    subsample, fault = problem.subsample_for_check(), ""
    joint = None if problem.discrete_values else problem.solver.joint()
    joint = joint if joint and joint.is_shortcut else None
    # A quick program can stand for many rows, once it has been held to the program on some.
    is_quick = problem.has_closed_form and not (joint and subsample is problem)
    program = problem.quick_program() if is_quick else problem.checked_program()
    expected = _Expected(program, points, with_jacobian=joint is not None)
    if is_quick:
        quick = expected if subsample is problem else _Expected(subsample.quick_program(), points)
        fault = _fault_in_statistics(subsample, quick)

    ends = np.cumsum([point_count(some) for some, _ in claims.values()])
    for (title, (some, claimed)), end in zip(claims.items(), ends):
        own = slice(end - point_count(some), end)
        if claimed is not None and not fault:
            fault = expected.fault(title, claimed, own)
        if joint and not fault:
            fault = _fault_in_joint(joint, expected, own)
    checked = sum(len(claimed) for _, claimed in claims.values() if claimed is not None)
    # These keep no density of their own, but share their statistics or their terms with one above.
    if problem.has_closed_form or (joint and not problem.mode_is_joint):
        checked = point_count(points)
    for title, mode in _modes_with_effects(fits).items():
        fault, checked = fault or _fault_in_effects(problem, expected, title, mode), checked + 1
    if fault:
        return Check(NAME, False, fault)
    if not checked:
        return Check(NAME, None, "none of these fits kept a density of its own to hold to it")
    rows = "all rows" if subsample.count == problem.count else f"{subsample.count:,} of the rows"
    return Check(NAME, True, f"checked on {rows}, at {counted(checked, 'point')}")


def _claims(fit: Fit) -> tuple[Parameters, Array | None]:
    """A few points of a fit, and the log density that its method had there, if it kept that."""
    solution, claimed = fit._solution, None
    if isinstance(solution, Chains) and solution.sampled_density:
        points = row_of(solution.points(), list(solution.sampled_density))
        claimed = np.array(list(solution.sampled_density.values()))
    elif isinstance(solution, Optimum) and fit._problem.mode_is_joint:
        points, claimed = solution.points(), -solution.history.objective[-1:]
    else:
        try:
            points = solution.draw(POINTS if fit._has_spread else 1, np.random.default_rng(0))
        except ImproperPosteriorError:
            points = {name: np.empty((0, *site.shape)) for name, site in fit._problem.sites.items()}
    # On a bound, as when sigma's MAP is 0, the density is only a limit.
    positive = [name for name, site in fit._problem.sites.items() if site.positive]
    if not fit._has_spread and any(np.any(np.abs(points[name]) < 1e-100) for name in positive):
        return row_of(points, slice(0)), None
    return points, claimed


def _effects_sites(problem: Any) -> list[str]:
    return [] if problem.mode_is_joint else [name for name in problem.sites if "effects_" in name]


def _modes_with_effects(fits: dict[str, Fit]) -> dict[str, Parameters]:
    """The MAPs that have group effects. At a bound, such as an sd of 0, they have no density."""
    modes, is_optimised = {}, any(isinstance(fit._solution, Optimum) for fit in fits.values())
    for title, fit in fits.items():
        if is_optimised and isinstance(fit._solution, Approximation):
            continue  # its MAP would come from the same search again, and is not shown
        if _effects_sites(fit._problem) and fit._solution.has_mode and fit.converged:
            with suppress(ImproperPosteriorError):
                modes[title] = fit._problem.latent(fit._solution.mode())
    return {title: mode for title, mode in modes.items() if not _is_on_a_bound(fits[title], mode)}


def _is_on_a_bound(fit: Fit, values: Parameters) -> bool:
    sites = fit._problem.sites
    scales = [value for name, value in values.items() if sites[name].positive]
    correlations = [value for name, value in values.items() if "corr_" in name]
    is_zero = any(np.any(np.abs(value) < 1e-30) for value in scales)
    return is_zero or any(np.any(np.abs(value) > 1 - 1e-6) for value in correlations)


def _fault_in_effects(problem: Any, expected: "_Expected", title: str, mode: Parameters) -> str:
    """At a mode the density falls if the effects are all scaled a little, or all shifted."""
    points = {name: np.array([value] * 5) for name, value in mode.items()}
    for name in _effects_sites(problem):
        effects = mode[name]
        points[name][1:] += NUDGE * np.array([effects, -effects, abs(effects), -abs(effects)])
    around = expected.at(points)
    here, *nearby = around.totals
    if around.is_within_rounding(np.nan_to_num(np.maximum(np.subtract(nearby, here), 0))):
        return ""
    return f"the {title} effects are not at the mode of the program's density"


def _fault_in_joint(joint: Joint, expected: "_Expected", own: slice) -> str:
    """It tests the draws, and shares its statistics, likelihood and prior with the methods."""
    rows = np.arange(len(expected.totals))[own]
    rows = rows[np.isfinite(expected.log_jacobian[rows])]  # on a bound there are no coordinates
    if not len(rows):
        return ""
    by_hand = joint.log_densities(joint.vectors(row_of(expected.points, rows)))
    return expected.fault("hand-written", by_hand - expected.log_jacobian[rows], rows)


def _fault_in_statistics(problem: Any, quick: "_Expected") -> str:
    """The program on the rows against the program on their statistics, site by site."""
    real = site_log_densities(problem.checked_program(), quick.points, BATCH)
    for site in sorted(real.keys() | quick.terms.keys()):
        ours, theirs = (terms.get(site, 0 * quick.totals) for terms in (real, quick.terms))
        with np.errstate(invalid="ignore"):
            errors = np.where(ours == theirs, 0, np.abs(ours - theirs))
        if not quick.is_within_rounding(errors):
            at = np.nan_to_num(errors, nan=np.inf).argmax()
            return (
                f"the program gives {problem.site_text(site)} a log density of {ours[at]:.8g}, but "
                f"the sufficient statistics give {theirs[at]:.8g}"
            )
    return ""


class _Expected:
    """What a program gives at some points. It is traced once."""

    def __init__(self, program: Program, points: Parameters, with_jacobian: bool = False) -> None:
        self._traced = traced(partial(_by_site, program, with_jacobian), row_of(points, 0))
        self._evaluate(points)

    def _evaluate(self, points: Parameters) -> None:
        self.terms, self.log_jacobian = self._traced.at_each(points, batch=BATCH)
        self.points, self.totals = points, np.sum(list(self.terms.values()), axis=0)

    def at(self, points: Parameters) -> "_Expected":
        other = copy.copy(self)
        other._evaluate(points)
        return other

    def is_within_rounding(self, errors: Array) -> bool:
        """That is many times what a change in the last digits of the parameters makes."""
        allowed = 1e-6 + 1e-10 * np.abs(self.totals[np.isfinite(self.totals)]).max(initial=0)
        if np.all(errors <= allowed):
            return True
        rng = np.random.default_rng(0)
        nudged = {
            site: rows * (1 + 4 * EPSILON * rng.standard_normal(rows.shape))
            for site, rows in self.points.items()
        }
        with np.errstate(invalid="ignore"):
            change = np.abs(self.at(nudged).totals - self.totals)
        return bool(np.all(errors <= allowed + 100 * change[np.isfinite(change)].max(initial=0)))

    def fault(self, title: str, claimed: Array, own: slice | Array) -> str:
        with np.errstate(invalid="ignore"):
            errors = claimed - self.totals[own]
            if len(errors) > 1:  # a sampler needs its density only up to a constant
                errors = errors - errors[0]
        if self.is_within_rounding(np.abs(errors)):
            return ""
        return f"the {title} log density differs from the program's by {np.abs(errors).max():.3g}"


def _by_site(
    program: Program, with_jacobian: bool, values: Parameters
) -> tuple[Parameters, Numeric]:
    """Each site's log density; and log |d sites / d vector|, in NumPyro's coordinates."""
    with handlers.trace() as messages:
        terms = log_terms(program, values)
    log_jacobian = 0.0
    for name, value in values.items() if with_jacobian else ():
        to_site = onto_support(messages[name])
        log_jacobian += jnp.sum(to_site.log_abs_det_jacobian(to_site.inv(value), value))
    return jax.tree.map(jnp.sum, terms), log_jacobian
