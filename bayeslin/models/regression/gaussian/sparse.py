"""Ridge regression on the rows of a large sparse X, whose R factor would be dense.

`optimize()` and `sample()` need only products with X. The other methods factorise it when asked.
"""

import numpy as np
from scipy import sparse

from bayeslin._common import Array
from bayeslin.data.layout import Rows
from bayeslin.data.matrices import column_squares
from bayeslin.models.regression.gaussian.closed_form import Spectrum
from bayeslin.models.regression.gaussian.loss import SquaredError
from bayeslin.models.regression.gaussian.marginal import Marginal
from bayeslin.models.regression.likelihoods.resolved import ResolvedLikelihood
from bayeslin.models.regression.priors.hyperparameters import Hyperparameters
from bayeslin.models.regression.solve.rotated.space import WeightSpace

FACTORISING_WORK = 1e9  # multiplications, below which the closed form is the quicker for all
MOST_LSQR_STEPS = 20_000


def stays_sparse(rows: Rows, hyper: Hyperparameters, likelihood: ResolvedLikelihood) -> bool:
    """Under an improper prior, only the factorisation can tell whether there is a posterior."""
    count, width = rows.X.shape
    large = sparse.issparse(rows.X) and count * width * min(count, width) > FACTORISING_WORK
    return large and not hyper.flat and all(prior.proper for prior in likelihood.unknown.values())


def marginal_with_same_tails(
    loss: SquaredError, rows: Rows, hyper: Hyperparameters, space: WeightSpace
) -> Marginal:
    """A marginal with the tails of the real one, which tell if there is a mode and a posterior.

    They depend on X only through its rank, and through whether it can fit y. The rank is taken to
    be as high as the distinct rows allow, so whatever this refuses is rightly refused.
    """
    total, squares = float(loss.target @ loss.target), column_squares(loss.design, 1.0)
    signatures = loss.design @ np.random.default_rng(0).uniform(1, 2, len(squares))
    signatures /= np.sqrt(rows.weights_or_ones)
    rank = max(min(len(np.unique(signatures)), int(np.count_nonzero(squares))), 1)
    sigma_can_vanish = hyper.noise and not hyper.by_sigma and _fits_perfectly(loss, squares)
    spectrum = Spectrum(
        count=loss.noisy_rows,
        singular=np.full(rank, np.sqrt(squares.sum() / rank or 1.0)),
        projected=np.full(rank, np.sqrt(total / rank)),
        residual=0.0 if sigma_can_vanish else total,
        mean_y=0.0,
        prior_row=np.zeros(rank),
        prior_residual=0.0,
        intercept_variance=1.0,
        intercept="none",
        flat=False,
    )
    return Marginal(spectrum, hyper, space)


def _fits_perfectly(loss: SquaredError, squares: Array) -> bool:
    from scipy.sparse.linalg import lsqr

    unit_columns = loss.design @ sparse.diags_array(np.where(squares > 0, squares, 1.0) ** -0.5)
    residual = lsqr(unit_columns, loss.target, 0, 1e-13, 1e-9, 0, MOST_LSQR_STEPS)[3]
    return bool(residual <= 1e-8 * np.linalg.norm(loss.target))
