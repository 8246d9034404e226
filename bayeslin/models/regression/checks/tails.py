"""How fast the likelihood falls as a group sd grows, which decides if a flat prior can serve.

Each level whose effect the rows pin down gives a factor 1 / sd. Each flat coefficient that the
effects could stand for takes one back. With r left, the posterior's tail under a flat prior is
sd^-r, which has a finite mass only if r is 2 or more, and then has r - 2 finite moments.
"""

from typing import Any, NamedTuple

import numpy as np

from bayeslin._common import Array
from bayeslin.data.layout import Rows
from bayeslin.models.regression.likelihoods.base import OfClasses
from bayeslin.models.regression.likelihoods.bernoulli import outcomes
from bayeslin.models.regression.linearised import times_counted
from bayeslin.models.regression.priors.whole import RegressionPrior
from bayeslin.models.regression.solve.marginal.elimination import level_sums
from bayeslin.models.regression.terms.groups import FactorPrior


class Tail(NamedTuple):
    levels: int  # those that pin their effect down
    mimicked: int  # flat coefficients

    @property
    def power(self) -> int:
        return self.levels - self.mimicked


def tails(prior: RegressionPrior, factor: FactorPrior, rows: Any) -> list[Tail]:
    """For each of the factor's terms."""
    rows = rows[times_counted(rows) > 0]
    (levels, Z), (falls_below, falls_above) = rows.groups.of(factor.name), _falling(prior, rows)
    count, flat = levels.max() + 1, rows.X[:, prior.flat_columns]
    has_flat_intercept = prior.has_flat_intercept
    if factor.parameter:  # a row's likelihood is taken to fall as that goes to either end
        line: Any = prior.likelihood.parameters[factor.parameter]
        falls_below = falls_above = np.ones(len(rows), dtype=bool)
        flat = line.columns(rows)[:, np.full(len(line.features), line.is_flat)]
        has_flat_intercept = line.prior.intercept_kind == "flat"
    if has_flat_intercept:
        flat = np.column_stack([flat - flat.mean(axis=0), np.ones(len(rows))])
    basis = np.linalg.qr(flat)[0]
    found = []
    for z in Z.T:
        down, up = (
            np.bincount(levels, (z > 0) & one | (z < 0) & other, count) > 0
            for one, other in ((falls_below, falls_above), (falls_above, falls_below))
        )
        lengths = np.sqrt(np.bincount(levels, z**2, count))
        unit = z / np.where(lengths > 0, lengths, 1.0)[levels]
        # A flat direction that lies wholly among the levels' columns keeps its length there.
        projected = level_sums(levels, unit[:, None] * basis, count)
        kept = np.linalg.eigvalsh(projected.T @ projected)
        found.append(Tail(int(np.sum(down & up)), int(np.sum(kept > 1 - 1e-9))))
    return found


def _falling(prior: RegressionPrior, rows: Rows) -> tuple[Array, Array]:
    """The rows whose likelihood goes to 0 as their predictor falls, and as it grows."""
    family = prior.likelihood.family
    if not isinstance(family, OfClasses):
        ends = family._rising_ends(rows.y, **rows.details)
        return ends >= 0, ends <= 0
    return rows.y > 0, rows.y < prior.cutpoints.count if prior.cutpoints else outcomes(rows)[1] > 0
