"""Whether a flat prior leaves a maximum, and a posterior.

There is none if the parameters can move for ever in some direction d that lowers no row's
likelihood. Each row asks that some "margins" m . d be 0 or more, or else exactly 0. A linear
programme then looks for a d with a positive margin, as it does for separated classes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg

from bayeslin._common import Array, Parameters, counted, listing
from bayeslin._limits import require_memory
from bayeslin.core.objective import Objective, Path
from bayeslin.data.layout import Layout, Rows
from bayeslin.data.matrices import dense
from bayeslin.errors import ImproperPosteriorError
from bayeslin.inference.maximum import judged
from bayeslin.inference.program_objective import ProgramObjective
from bayeslin.models.regression import predict
from bayeslin.models.regression.likelihoods.base import OfClasses
from bayeslin.models.regression.likelihoods.bernoulli import outcomes
from bayeslin.models.regression.likelihoods.support import is_hurdle
from bayeslin.models.regression.linearised import times_counted
from bayeslin.models.regression.priors.whole import RegressionPrior

REMEDY = "Give it a proper prior, as the default is"
AS_IF_INFINITE, AS_IF_ZERO = 1e12, 1e-7
ROUNDING = 1e-9  # of a margin, on columns of unit size


def why_no_maximum(
    prior: RegressionPrior,
    layout: Layout,
    rows: Rows,
    is_certain: Callable[[], bool] = lambda: False,
) -> str:
    """Empty if there is one. `is_certain` may offer a cheaper proof of that."""
    if reason := _why_no_best_zero(prior, layout, rows):
        return reason
    if not (prior.flat_columns.any() or prior.has_flat_intercept):
        return ""
    rows, has_classes = (
        rows[times_counted(rows) > 0],
        isinstance(prior.likelihood.family, OfClasses),
    )
    if has_classes and prior.has_flat_intercept and (absent := _absent_classes(layout, rows)):
        site = "cutpoints have" if prior.is_ordinal else "intercept has"
        return (
            f"No row has class {listing(absent)}, so the flat {site} no best value. Add such rows, "
            "or give a proper prior."
        )
    ends = prior.likelihood.family._rising_ends(rows.y, **rows.details)
    rows, ends = rows[~np.isnan(ends)], ends[~np.isnan(ends)]
    if prior.has_flat_intercept and not has_classes and np.all(ends < 0):
        value = (
            "censored" if rows.is_censored.all() else "as low as it can be" if rows.y.any() else 0
        )
        return (
            f"{layout.response!r} is {value} in every row, so the flat 'intercept' runs off to "
            f"minus infinity. {REMEDY}."
        )
    if (has_classes and not prior.flat_columns.any()) or is_certain():
        return ""
    design, names = _flat_design(prior, layout, rows)
    if has_classes:
        margins, names = _class_margins(prior, design, names, rows, len(layout.classes or ()))
        fault = "The classes are separated, completely or in part,"
        reason = "no row lies on the wrong side"
        allowed = np.eye(margins.shape[1])
    else:
        margins, allowed = (ends[:, None] * design)[ends != 0], _null_space(design[ends == 0])
        fault = f"Rows in which {layout.response!r} is 0 are separated from the rest"
        reason = "their mean can fall to 0 at no cost, as when a level's counts are all zero"
        if rows.is_censored.any():
            fault = f"Rows in which {layout.response!r} is censored are separated from the rest"
            reason = "nothing bounds their y, as when all of a level's rows are censored"
        elif rows.y[ends != 0].any():
            fault = (
                f"Rows with {layout.response!r} at an end of its range are separated from the rest"
            )
            reason = "their mean can move to that end at no cost"
    if used := _involved(allowed @ _rising_direction(margins @ allowed), names):
        return (
            f"{fault} by a combination of {listing(used)}: {reason}. The likelihood keeps rising "
            "as the coefficients grow, so with a flat prior there is no MAP and no posterior. Use "
            "the default prior, or give a precision above 0."
        )
    return ""


def _why_no_best_zero(prior: RegressionPrior, layout: Layout, rows: Rows) -> str:
    """A 0 is always the likelier for a greater chance of zeros, and any other y for a smaller."""
    zero = prior.likelihood.parameters.get("zero")
    if not (prior.likelihood.family._adds_zeros and getattr(zero, "is_flat", False)):
        return ""
    rows = rows[(times_counted(rows) > 0) & ~rows.is_censored | (rows.censoring[0] >= 0)]
    design, names = zero.columns(rows), list(zero.features)  # type: ignore[union-attr]
    if zero.intercept_site in zero.sites:  # type: ignore[union-attr]
        design, names = (
            np.column_stack([design - design[0], np.ones(len(rows))]),
            [*names, "intercept"],
        )
    sides = np.where((rows.y == 0) & ~rows.is_censored, 1.0, -1.0)
    if used := _involved(_rising_direction(sides[:, None] * _of_unit_size(design)), names):
        return (
            f"The zeros of {layout.response!r} are separated from its other values by a "
            f"combination of {listing(used)}, as when a level has no zero. So 'zero' goes to 0 or "
            f"1 there, and with a flat prior there is no MAP and no posterior. {REMEDY}."
        )
    return ""


def why_no_posterior(prior: RegressionPrior, rows: Rows) -> str:
    """For a model that may well have a MAP. Empty if nothing is known to be wrong."""
    flat = prior.improper_sites
    for site, limit in _flat_with_a_limit(prior):
        return (
            f"With a flat prior on {site!r} the posterior is improper: as it grows, the "
            f"likelihood levels off at the {limit!r} one. {REMEDY}; optimize() needs none."
        )
    family = prior.likelihood.family
    if "zero_intercept" in flat and family._adds_zeros and not is_hurdle(prior.likelihood):
        return (
            "With a flat prior on 'zero_intercept' the posterior is improper: as 'zero' goes to 0, "
            f"the likelihood levels off at its base's. {REMEDY}; optimize() needs none."
        )
    spare = times_counted(rows).sum() - prior.flat_columns.sum() - prior.has_flat_intercept
    if spare <= 1 and (own := [site for site in flat if site in prior.likelihood.unknown]):
        return f"There are too few rows to decide {own[0]!r} under a flat prior. {REMEDY}."
    return ""


def _flat_with_a_limit(prior: RegressionPrior) -> list[tuple[str, str]]:
    """The flat site, if any, at whose infinite value the likelihood becomes a simpler one."""
    family, flat = prior.likelihood.family, prior.improper_sites
    return [(site, limit) for site, limit in family._limits.items() if site in flat]


class RegressionObjective(ProgramObjective):
    """It names a flat parameter that has run to an end of its range."""

    def __init__(self, density: Any, jacobian: bool = False, starts: Array | None = None) -> None:
        super().__init__(density, jacobian, density.first_guesses if starts is None else starts)

    def vector_near(self, values: Parameters) -> Array:
        return self.density.vectors_near([values])[0]

    def best_of(self, paths: list[Path]) -> Path:
        best = Objective.best_of(self, paths)
        self._refuse_ends(best, has_failed=not best.converged)
        try:
            return judged(self, self.density, paths, probe=not self._is_a_plain_peak(best))
        except ImproperPosteriorError:
            self._refuse_ends(best, has_failed=True)
            raise

    def _is_a_plain_peak(self, path: Path) -> bool:
        """Under Gaussian and default priors the density falls away, so it need only bend."""
        density: Any = self.density
        prior, likelihood = density.prior, density.prior.likelihood
        is_written = any(
            likelihood.family._written(name) is not None for name in likelihood.unknown
        )
        is_plain = prior.is_fixed_gaussian and likelihood.family._is_built_in and not is_written
        if not is_plain or prior.improper_sites or prior.effects or prior.is_ordinal:
            return False
        is_quick = path.converged and not self.prefers_lbfgs
        return is_quick and bool(np.linalg.eigvalsh(self.hessian(path.vectors[-1]))[0] > 0)

    def _refuse_ends(self, path: Path, has_failed: bool) -> None:
        density: Any = self.density
        point = self.parameters(path.vectors[-1:])
        if reason := why_at_an_end(density.prior, density.rows, point, has_failed):
            raise ImproperPosteriorError(reason) from None


def why_at_an_end(prior: RegressionPrior, rows: Rows, point: Parameters, has_failed: bool) -> str:
    """Towards some limits the density is so level that a search passes for converged.

    A parameter with a formula may rightly be extreme in a few rows, so it is blamed only if the
    search failed.
    """
    likelihood, family = prior.likelihood, prior.likelihood.family
    for site, limit in _flat_with_a_limit(prior):
        if point[site][0] > AS_IF_INFINITE:
            return (
                f"There is no MAP: the likelihood keeps rising as {site!r} goes to infinity, "
                f"where it is the {limit!r} likelihood. Use that, or give it a proper prior."
            )
    is_flat = family._adds_zeros and family._written("zero") == "flat"
    if is_flat and "zero" in point and point["zero"][0] < AS_IF_ZERO:
        return (
            "There is no MAP: the likelihood keeps rising as 'zero' goes to 0, since the base "
            "accounts for every zero. Use the base alone, or leave zero= out for its default."
        )
    if not (has_failed and any(one.is_flat for one in likelihood.predicted)):
        return ""
    rows = rows.counted()
    own = predict.own_parameters(prior, point, rows)
    for one in likelihood.predicted:
        values = np.ravel(own[one.name])
        unit = {"logit": 1.0}.get(one.link, np.median(values) if one.name == "sigma" else 1.0)
        for end, is_there in (
            (0, values < AS_IF_ZERO * unit),
            ("infinity", values > unit / AS_IF_ZERO),
        ):
            if one.is_flat and one.link != "identity" and is_there.any():
                return (
                    f"There is no MAP: the likelihood keeps rising as {one.name!r} goes to {end} "
                    f"in {counted(int(is_there.sum()), 'row')}, the first at position "
                    f"{is_there.argmax()}. That happens when a level has too few rows to decide "
                    f"it. {REMEDY}."
                )
    return ""


def _absent_classes(layout: Layout, rows: Rows) -> list:
    classes = layout.classes or ()
    if layout.binomial:
        counts = np.sum(outcomes(rows), axis=1)[::-1]
    else:
        counts = np.bincount(rows.y, minlength=len(classes))
    return [label for label, count in zip(classes, counts) if not count]


def _flat_design(prior: RegressionPrior, layout: Layout, rows: Rows) -> tuple[Array, list[str]]:
    """What each flat parameter adds to the predictor, in columns of unit size."""
    columns = np.flatnonzero(prior.flat_columns)
    what, remedy = "Testing whether there is a maximum", "Give a precision above 0."
    require_memory(4 * len(rows) * len(columns) * len(layout.classes or "y") ** 2, what, remedy)
    design, names = dense(rows.X[:, columns]), [layout.features.names[at] for at in columns]
    if prior.has_flat_intercept:
        design = design - design[0]  # which makes a constant column exactly 0
        design, names = np.column_stack([design, np.ones(len(rows))]), [*names, "intercept"]
    elif prior.has_intercept or prior.is_ordinal:  # its prior holds the line's height there
        design = design - prior.centre[columns]
    return _of_unit_size(design), names


def _of_unit_size(design: Array) -> Array:
    size = np.sqrt(np.mean(design**2, axis=0))
    return design / np.where(size > 0, size, 1.0)


def _null_space(matrix: Array) -> Array:
    if not matrix.size:
        return np.eye(matrix.shape[1])
    return linalg.null_space(np.linalg.qr(matrix, "r"), rcond=1e-12)


def _involved(directions: Array, names: list[str]) -> list[str]:
    sizes = np.abs(directions).reshape(len(names), directions.size // max(len(names), 1))
    sizes = sizes.max(axis=1, initial=0)
    order = [at for at in np.argsort(-sizes) if sizes[at] > 1e-6 * sizes.max()]
    used = list(dict.fromkeys(names[at] for at in order))
    return [name for name in used if name != "intercept"] or used


def _class_margins(
    prior: RegressionPrior, design: Array, names: list[str], rows: Rows, count: int
) -> tuple[Array, list[str]]:
    y = rows.y
    if prior.classes:  # a row's own class must gain on each of the others
        gains = np.eye(count)[y][:, None] - np.eye(count)
        margins = gains[..., None] * design[:, None, None]
        return margins[..., 1:, :].reshape(len(y) * count, -1), names * (count - 1)
    if not prior.is_ordinal:
        successes, failures = outcomes(rows)
        return np.vstack([design[successes > 0], -design[failures > 0]]), names
    # The cutpoint below a row must not gain on its predictor, and the one above must not lose.
    cuts = np.eye(count - 1)[:, : count - 1 if prior.has_flat_intercept else 0]
    below = np.hstack([design[y > 0], -cuts[y[y > 0] - 1]])
    above = np.hstack([-design[y < count - 1], cuts[y[y < count - 1]]])
    return np.vstack([below, above]), names + ["intercept"] * cuts.shape[1]


def _rising_direction(margins: Array) -> Array:
    """A direction with no negative margin and some positive one; zeros if there is none."""
    from scipy.optimize import linprog

    if not margins.size:
        return np.zeros(margins.shape[1])
    # Few rows bind, so each round adds only those that the last answer broke most.
    total, active = margins.sum(axis=0), np.empty(0, dtype=int)
    while True:
        options = {"primal_feasibility_tolerance": ROUNDING / 10}
        direction = linprog(
            -total, -margins[active], np.zeros(len(active)), bounds=(-1, 1), options=options
        ).x
        if direction is None:  # then the optimiser's own test for a peak has the last word
            return np.zeros(margins.shape[1])
        found = margins @ direction
        broken = np.setdiff1d(np.flatnonzero(found < -ROUNDING), active)
        if not len(broken):
            return direction if found.max() > 1e-5 else 0 * direction
        active = np.append(active, broken[np.argsort(found[broken])[: 4 * len(total) + 100]])
