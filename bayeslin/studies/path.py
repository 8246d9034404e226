"""Choosing the prior's precision: the regularisation path, and empirical Bayes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from bayeslin._common import Array, Parameters, numbers_text
from bayeslin.core.boundary import public
from bayeslin.core.programs import row_of
from bayeslin.core.runtime import single_threaded_blas
from bayeslin.core.solution import Point
from bayeslin.core.solved import Solved
from bayeslin.data.arguments import check_positive
from bayeslin.data.threads import using_pandas
from bayeslin.errors import DataError, UnavailableError
from bayeslin.models.regression.problem import RegressionProblem
from bayeslin.results.posterior import Posterior
from bayeslin.results.risk import choose_loss, empirical_risk
from bayeslin.results.summaries import interval_levels

if TYPE_CHECKING:
    import pandas as pd


@public
@dataclass(frozen=True, eq=False, repr=False)
class RegularizationPath:
    """The result of `regularization_path`. Each array has a first axis over `precision`.

    Attributes
    ----------
    precision, argument
        The values tried, and the argument that they stand for: `"precision"` or `"penalty"`.
    coef, sd, intercept
        Posterior means and sds; except for ridge, Laplace's. `intercept` may be None.
    lower, upper
        A band of mass `prob` about `coef`: the mean, less and plus a normal quantile of sds.
    effective_df
        The effective degrees of freedom: how many coefficients the data, not the prior, decides.
    log_evidence
        As `Fit.log_evidence`; None if sigma's prior is improper, and NaN at precision 0.
    loo_error
        For Gaussian noise, the mean squared leave-one-out error, with sigma held fixed. Otherwise,
        the mean log loss one Newton step from each row. None without the rows.
    risk, risk_se, loss
        The mean `loss` on the `held_out` rows, with `coef` plugged in, and its standard error.
    """

    features: tuple[str, ...]
    classes: tuple[Any, ...] | None
    prob: float
    precision: Array
    coef: Array
    sd: Array
    lower: Array
    upper: Array
    effective_df: Array
    log_evidence: Array | None
    loo_error: Array | None = None
    intercept: Array | None = None
    argument: str = "precision"
    risk: Array | None = None
    risk_se: Array | None = None
    loss: str | None = None
    _column_sds: Array | None = None

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each precision, with the figures that are one number."""

        names = ("effective_df", "log_evidence", "loo_error", "risk", "risk_se")
        figures = {name: getattr(self, name) for name in names}
        present = {name: values for name, values in figures.items() if values is not None}
        with using_pandas() as pd:
            return pd.DataFrame({self.argument: self.precision} | present)

    def plot(
        self,
        against: str = "precision",
        *,
        of: str = "coef",
        standardize: bool = False,
        ax: Any = None,
    ) -> Any:
        """The coefficients with their bands, or the errors.

        Parameters
        ----------
        against
            `"precision"`, for the values tried, whichever `argument` they stand for; or
            `"effective_df"`.
        of
            `"coef"`, or `"risk"` for the held-out risk and the leave-one-out error.
        standardize
            Multiply each coefficient by its column's sd, so that their sizes can be compared.
        """
        from bayeslin.plots.paths import plot_path

        return plot_path(self, against, of, standardize, ax)

    def __repr__(self) -> str:
        with using_pandas():
            return f"Regularisation path\n{self.table!r}"

    def _repr_html_(self) -> str:
        with using_pandas():
            return self.table._repr_html_()


def problem_of(posterior: Any) -> Any:
    if not isinstance(posterior, Posterior):
        raise DataError(
            f"Expected a posterior, not a {type(posterior).__name__}. Pass model.condition(X, y)."
        )
    return posterior._problem


@public
def regularization_path(
    posterior: Posterior,
    precisions: Any = None,
    *,
    prob: float = 0.9,
    held_out: Any = None,
    loss: str | None = None,
) -> RegularizationPath:
    """How the coefficients shrink as the prior tightens: the posterior at many precisions.

    Each value takes the place of the model's `precision` or `penalty`, or else multiplies the
    precision of its prior. By default they run from almost no shrinkage to almost total.

    Under a Laplace prior this is the lasso's path. Each value divides the prior's scale by its
    square root, `coef` is the MAP, `effective_df` counts its nonzeros, and there is no band.

    Parameters
    ----------
    precisions
        They may include 0, a flat prior: least squares, or maximum likelihood.
    prob
        The mass of the band.
    held_out, loss
        Rows to score at each precision, as a pair (X, y) or, with a formula, a frame; and the loss,
        as for `Fit.risk`.
    """
    problem, z = problem_of(posterior), special.ndtri(interval_levels(prob)[1])
    if precisions is not None:
        precisions = np.array(
            [
                check_positive("precisions", value, or_zero=True)
                for value in np.ravel(precisions).tolist()
            ]
        )
        if not len(precisions):
            raise DataError("precisions is empty. Give at least one number, 0 or more.")
    solver = _regression(problem, "A regularisation path").solver
    rows = _held_out_rows(posterior, problem, held_out, loss)
    with single_threaded_blas(problem.is_small):
        path = solver.regularization_path(precisions)
        others = path.pop("others", {})
        if rows is not None:
            path |= _risks(posterior, path, others, rows, choose_loss(loss, bool(problem.classes)))
    band = {"lower": path["coef"] - z * path["sd"], "upper": path["coef"] + z * path["sd"]}
    return RegularizationPath(
        problem.features, problem.classes, prob, **path, **band, _column_sds=problem.column_sds()
    )


def _regression(problem: Any, what: str) -> RegressionProblem:
    if not isinstance(problem, RegressionProblem):
        raise UnavailableError(f"{what} applies only to a regression, and this model is not one.")
    return problem


def _held_out_rows(
    posterior: Posterior, problem: RegressionProblem, held_out: Any, loss: Any
) -> Any:
    if held_out is None:
        if loss is not None:
            raise DataError("loss= needs rows to score. Pass them as held_out=(X, y).")
        return None
    choose_loss(loss, bool(problem.classes))
    is_pair = isinstance(held_out, tuple | list) and len(held_out) == 2
    if not (is_pair or problem.layout.formula):
        raise DataError(
            "held_out= must be a pair, (X, y). A frame alone needs a model with a formula."
        )
    X, y = held_out if is_pair else (held_out, None)
    return posterior.model._rows_to_score(problem, X, y)


def _risks(
    posterior: Posterior, path: dict[str, Any], others: Parameters, rows: Any, loss: str
) -> dict[str, Any]:
    line = {name: path[name] for name in ("coef", "intercept") if path.get(name) is not None}
    risks = np.full((len(path["coef"]), 2), np.nan)
    for step, coef in enumerate(path["coef"]):
        if np.isfinite(coef).all():  # a lasso's path may have stopped short
            plug_in = Solved(posterior, "map", True, Point(row_of(line | others, step)))
            risk = empirical_risk(plug_in, rows, loss)
            risks[step] = risk.mean, risk.se
    return {"risk": risks[:, 0], "risk_se": risks[:, 1], "loss": loss}


@dataclass(frozen=True, eq=False)
class EmpiricalBayes:
    """The result of `empirical_bayes`.

    Attributes
    ----------
    posterior
        The posterior with these numbers fixed.
    precision, sigma
        The values that maximise the evidence; `sigma` is None for logistic regression. The
        matching `penalty` is precision * sigma^2. For `ARD` there is a precision for each
        column, which the classes of softmax share, and `inf` prunes it to exactly 0.
    log_evidence
        Its maximum.
    """

    posterior: Posterior
    precision: Any
    log_evidence: float
    sigma: float | None = None

    def __repr__(self) -> str:
        sigma = "" if self.sigma is None else f", sigma {self.sigma:.6g}"
        found = (
            f"precision {numbers_text(self.precision)}{sigma}, log evidence {self.log_evidence:.6g}"
        )
        return f"Empirical Bayes: {found}"


@public
def empirical_bayes(posterior: Posterior) -> EmpiricalBayes:
    """Let the data choose the prior: find the precision that maximises the evidence p(y | X).

    An unknown sigma is chosen with it, and the priors of both are ignored. Unless the likelihood is
    Gaussian, the evidence is Laplace's. Under the default prior or `prior=`, the precision found
    multiplies that prior's.
    """
    problem = problem_of(posterior)
    with single_threaded_blas(problem.is_small):
        best, numbers = _regression(problem, "Empirical Bayes").solver.maximise_evidence()
    model = posterior.model._with_numbers(numbers)._frozen_as(best)
    return EmpiricalBayes(Posterior(model, best, posterior._dropped, posterior._origin), **numbers)
