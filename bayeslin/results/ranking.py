"""Ranking models by leave-one-out score and by evidence."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from bayeslin.errors import DataError, ImproperPosteriorError, UnavailableError
from bayeslin.results.fit import Fit
from bayeslin.results.loo import total_se

if TYPE_CHECKING:
    import pandas as pd


def rank(fits: Mapping[Any, Fit], *, refit: bool = False) -> "pd.DataFrame":
    """Rank named fits of the same responses, the best leave-one-out score first.

    The columns are `elpd_loo` and its `se`; `elpd_diff` from the best, and that difference's
    `se_diff`; `log_evidence`, and `log_bayes_factor` against the most evident. Evidences are given
    only if all are densities of the same thing; `evidence_of` says what each is of, or why there
    is none. `refit` is passed to `Fit.loo`.
    """
    import pandas as pd

    if not (
        isinstance(fits, Mapping) and fits and all(isinstance(one, Fit) for one in fits.values())
    ):
        raise DataError(
            "rank() takes a dict from names to fits, as rank({'line': posterior.exact()})."
        )
    (first_name, first), *others = fits.items()
    for name, other in others:
        if not _same_responses(first, other):
            raise DataError(
                f"{first_name!r} and {name!r} were fitted to different responses, so their scores "
                "cannot be compared. Fit every model to the same y, with the rows in one order."
            )
    pointwise = np.array([fit.loo(refit=refit).pointwise for fit in fits.values()])
    differences = pointwise - pointwise[pointwise.sum(axis=1).argmax()]
    evidences, scopes = map(np.array, zip(*(_evidence(fit, first) for fit in fits.values())))
    if len(set(scopes)) > 1:
        evidences = np.full(len(fits), np.nan)
    columns = {
        "elpd_loo": pointwise.sum(axis=1),
        "se": list(map(total_se, pointwise)),
        "elpd_diff": differences.sum(axis=1),
        "se_diff": list(map(total_se, differences)),
        "log_evidence": evidences,
        "log_bayes_factor": evidences - evidences.max(),
        "evidence_of": scopes,
    }
    return pd.DataFrame(columns, index=list(fits)).sort_values(
        "elpd_loo", ascending=False, kind="stable"
    )


def _same_responses(one: Fit, other: Fit) -> bool:
    a, b = one._problem.rows, other._problem.rows
    return (
        one.classes == other.classes
        and np.array_equal(a.y, b.y)
        and np.array_equal(a.trials, b.trials)
    )  # type: ignore[arg-type]


def _evidence(fit: Fit, first: Fit) -> tuple[float, str]:
    try:
        evidence, scope = fit.log_evidence, fit._problem.evidence_terms()
    except ImproperPosteriorError:
        return np.nan, "none: a flat prior"
    except UnavailableError:
        return np.nan, "none: use exact() or laplace()"
    if fit._problem.generative and first._problem.generative and not _same_observations(fit, first):
        scope += ", for another x"
    return evidence, scope


def _same_observations(one: Fit, other: Fit) -> bool:
    """Whether two generative models give densities of the same x, in the same measure."""
    a, b = (sparse.csr_array(fit._problem.rows.X) for fit in (one, other))
    same_cells = a.shape == b.shape and np.array_equal(a.indices, b.indices)
    same_values = same_cells and np.array_equal(a.data, b.data, equal_nan=True)
    return bool(same_values and one._problem.measure() == other._problem.measure())
