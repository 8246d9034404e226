"""Columns that are constant or collinear, so that the data cannot tell their coefficients apart.

Under a proper prior there is still a posterior, in which that prior gives the answer. Under a flat
one there is none, and of the many MAPs every regression gives the one of least norm.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from bayeslin._common import Array, listing
from bayeslin.data.layout import Rows
from bayeslin.data.matrices import dense
from bayeslin.errors import ImproperPosteriorError, warn
from bayeslin.models.regression.linearised import summary_of_columns, thinned, times_counted
from bayeslin.models.regression.priors.whole import RegressionPrior
from bayeslin.models.regression.solve.rotated.basis import Factorisation, factorise

MOST_COLUMNS = 500  # beyond this, a model under a proper prior is not worth factorising


class Dependence(NamedTuple):
    names: list[str]  # of the columns that take part
    rank: int
    width: int
    has_intercept: bool

    @classmethod
    def of(cls, found: Factorisation, names: list[str], has_intercept: bool) -> "Dependence":
        return cls([names[at] for at in found.dependent], found.rank, len(names), has_intercept)

    @property
    def _fault(self) -> str:
        beside = " beside the intercept" if self.has_intercept else ""
        return (
            f"X is singular: its rank{beside} is {self.rank:,}, not {self.width:,}. "
            f"Constant or collinear: {listing(self.names)}"
        )

    def warn_of_least_norm(self) -> None:
        warn(
            f"{self._fault}. Many coefficients fit equally well, and this MAP is the one of least "
            "norm. Drop a column, or give a precision above 0."
        )

    def improper(self) -> ImproperPosteriorError:
        return ImproperPosteriorError(
            f"{self._fault}. With a flat prior the posterior is then improper: it has a MAP, but "
            "no moments or draws. Drop a column, or give a precision above 0."
        )

    @property
    def only_the_prior(self) -> str:
        is_one = len(self.names) == 1
        return (
            f"Only the prior informs {'the coefficient' if is_one else 'some combination'} of "
            f"{listing(self.names)}: the data cannot, because "
            f"{'that column is constant' if is_one else 'those columns are collinear'}, as when a "
            "term is repeated or a cell is empty. Predictions for rows like the training rows are "
            "sound. To read the coefficients, drop a column or merge levels."
        )


class Singular(NamedTuple):
    dependence: Dependence
    undecided: Array  # rows of changes to coef that neither the data nor the prior can see


def among_flat_columns(
    prior: RegressionPrior, features: tuple[str, ...], rows: Rows
) -> Singular | None:
    flat = np.flatnonzero(prior.flat_columns)
    if not len(flat):
        return None
    X = rows.X[:, flat]
    if prior.can_shift and not prior.has_flat_intercept:  # its prior holds the predictor there
        X = dense(X) - prior.centre[flat]
    if (found := factorised_if_singular(replace(rows, X=X), prior.has_flat_intercept)) is None:
        return None
    undecided = np.zeros((len(flat) - found.rank, len(features)))
    undecided[:, flat] = null_directions(found)
    names = [features[at] for at in flat]
    return Singular(Dependence.of(found, names, prior.can_shift), undecided)


def factorised_if_singular(rows: Rows, has_intercept: bool) -> Factorisation | None:
    """A few of the rows are tried first: if they have full rank, so have they all."""
    width, few = rows.X.shape[1], thinned(rows, rows.X.shape[1])
    for some in [rows] if len(few) == len(rows) or not times_counted(few).any() else [few, rows]:
        summary = summary_of_columns(some)
        root = (summary.centred if has_intercept else summary.uncentred)[:, :-1]
        norms = np.linalg.norm(summary.uncentred[:, :-1], axis=0)
        found = factorise(root, norms, len(some), None, None)
        if found.rank == width:
            return None
    return found


def null_directions(found: Factorisation) -> Array:
    """Orthogonal rows of changes to coef that move no predictor, each as long as its columns."""
    axes = found.basis.axes
    directions = linalg.null_space(np.transpose(axes)).T * found.basis.scale  # type: ignore[arg-type]
    directions[:, np.setdiff1d(np.arange(directions.shape[1]), found.dependent)] = 0
    orthonormal = np.linalg.qr(directions.T)[0].T
    return orthonormal / np.linalg.norm(orthonormal * found.basis.scale, axis=1, keepdims=True)
