"""Leave-one-out cross-validation of y given x."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from bayeslin._common import Array, listing
from bayeslin._limits import blocks
from bayeslin._progress import progress_bar
from bayeslin.errors import ImproperPosteriorError, warn
from bayeslin.results import arviz_versions
from bayeslin.results.prediction import log_scores

if TYPE_CHECKING:
    from bayeslin.results.fit import Fit

HIGH_K = 0.7


@dataclass(frozen=True, eq=False)
class Loo:
    """The result of `Fit.loo()`.

    Attributes
    ----------
    pointwise
        log p(y_i | x_i, the other rows) for each row.
    method
        `"exact"` or `"psis"`.
    pareto_k
        For PSIS, each row's k; above 0.7 its estimate is unreliable. 0 for a row that was refitted.
    """

    pointwise: Array
    method: str
    pareto_k: Array | None = None

    @property
    def elpd(self) -> float:
        """The sum of `pointwise`; higher is better."""
        return float(self.pointwise.sum())

    @property
    def se(self) -> float:
        """The standard error of `elpd`."""
        return total_se(self.pointwise)

    def __repr__(self) -> str:
        largest = "" if self.pareto_k is None else f", largest Pareto k {self.pareto_k.max():.2f}"
        return f"elpd_loo {self.elpd:.2f} +/- {self.se:.2f} ({self.method}, {len(self.pointwise):,} rows{largest})"


def total_se(pointwise: Array) -> float:
    return float(np.sqrt(len(pointwise) * pointwise.var()))


def leave_one_out(fit: "Fit", refit: bool, psis: bool) -> Loo:
    fit._require_spread("leave-one-out score")
    problem = fit._problem
    if len(problem.rows) < 2:
        raise ImproperPosteriorError("With one row there is nothing to leave out. Add rows.")
    problem.require_proper()
    closed = problem.exact() if problem.statistics is not None or fit.method == "exact" else None
    if closed is not None and not psis:
        scores = closed.leave_one_out()
        for row in np.flatnonzero(~np.isfinite(scores)):
            scores[row] = _refitted(fit, row, "exact")
        return Loo(scores, "exact")

    scores, shapes = _importance_sampled(fit)
    high = np.flatnonzero(shapes > HIGH_K)
    if refit:
        with progress_bar(len(high), "Refitting", None) as bar:
            for row in high:
                scores[row], shapes[row] = _refitted(fit, row, fit.method), 0.0
                bar.update()
    elif len(high):
        warn(
            f"Pareto k is above {HIGH_K} for {len(high):,} row(s) ({listing(high)}): they sway the "
            "fit too much for importance sampling to leave them out. Use loo(refit=True)."
        )
    return Loo(scores, "psis", shapes)


def _importance_sampled(fit: "Fit") -> tuple[Array, Array]:
    """Weight each draw by 1 / the row's likelihood. Then p(y | x) = E p(x, y) / E p(x)."""
    problem, points = fit._problem, fit._points
    rows, count = problem.rows, len(next(iter(points.values())))
    scores, shapes = np.empty(len(rows)), np.empty(len(rows))
    for some in blocks(len(rows), count):
        joint = problem.log_likelihood(points, rows[some])
        log_weights, shapes[some] = arviz_versions.smoothed_weights(-joint.T)
        covariates = log_weights.T + problem.log_covariates(points, rows[some])
        scores[some] = special.logsumexp(log_weights.T + joint, 0) - special.logsumexp(
            covariates, 0
        )
    return scores, shapes


def _refitted(fit: "Fit", row: int, method: str) -> float:
    problem, (chains, draws, seed) = fit._problem, fit._require_spread("draws")
    rest = replace(
        fit.posterior, _problem=problem.on_rows(problem.rows[np.arange(problem.count) != row])
    )
    try:
        other = getattr(rest, method)(draws=draws, chains=chains, seed=seed)
        return float(log_scores(other, problem.rows[row : row + 1])[0])
    except ImproperPosteriorError as error:
        raise ImproperPosteriorError(f"Row {row} cannot be left out. Without it: {error}") from None
