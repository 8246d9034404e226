"""p(x | p) = (n! / prod x_j!) exp(x . log p), where the row's total n is taken as given.

T(x) = x and eta = log p. Since the p sum to 1, A(eta) = n log sum exp(eta) = 0.
"""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy import sparse, special

from bayeslin._common import Array, Matrix, Numeric
from bayeslin._records import record
from bayeslin.models.conjugate.base import log_rising
from bayeslin.models.conjugate.dirichlet import Dirichlet
from bayeslin.models.families.base import ExponentialFamily
from bayeslin.models.families.cells import average_over_draws, sum_stored
from bayeslin.models.families.settings import Settings
from bayeslin.models.families.statistics import Sums, class_sums, split_missing, with_cells


@record("multinomial")
@dataclass(frozen=True, repr=False)
class Multinomial(Settings, ExponentialFamily):
    """Counts that share a total, such as the words of a document. X may be sparse.

    The prior is Dirichlet(1 + smoothing), by default with the model's smoothing. `skip_partial`
    fits without the rows in which only some of the columns are missing.
    """

    smoothing: Any = None
    skip_partial: bool = False

    name, parameters, support = "multinomial", ("probs",), "a whole number, 0 or more"
    _joint, _takes_sparse, _measure = True, True, "given the total"

    def in_support(self, x: Array) -> Array:
        return (x >= 0) & (x == np.floor(x))

    def log_base(self, x: Matrix) -> Array:
        """Of each row: the log number of orders in which its counts could have come."""
        x = sparse.csr_array(x)
        repeats, logs = x.data > 1, np.zeros(x.nnz)
        logs[repeats] = special.gammaln(x.data[repeats] + 1)
        return special.gammaln(_totals(x) + 1) - _totals(with_cells(x, logs))

    def natural(self, probs: Numeric) -> Numeric:
        return jnp.log(probs)

    def log_partition(self, probs: Numeric) -> Numeric:
        return 0 * probs[..., :1]

    def prior(self, x: Matrix, smoothing: float) -> Dirichlet:
        return Dirichlet(self._setting("smoothing", smoothing, x.shape[1]))

    def update(self, prior: Dirichlet, count: Array, total: Array) -> Dirichlet:
        return Dirichlet(prior.pseudo_counts + total)

    def likelihood(self, y: Numeric, probs: Numeric, totals: Any = 1) -> dist.Distribution:
        return dist.Multinomial(
            totals, probs[y], total_count_max=int(np.max(totals)), validate_args=False
        )

    # What differs from the general case: the columns are one vector, held sparse. A row with some
    # counts missing is scored on the others, which are multinomial given their own total.

    def _whole_rows(self, x: Matrix) -> Matrix:
        """x with its incomplete rows emptied: no counts out of 0 has probability 1."""
        counts, missing = split_missing(x)
        return (
            counts
            if missing is None
            else sparse.diags_array(1.0 * (_totals(missing) == 0)) @ counts
        )

    def _statistics(self, x: Matrix, y: Array, classes: int) -> Sums:
        x = self._whole_rows(x)
        count = np.bincount(y, minlength=classes)[:, None].astype(float)
        return Sums(count, class_sums(x, y, classes), np.bincount(y, self.log_base(x), classes))

    def _sample_rows(self, site: str, y: Numeric, x: Array, observed: bool, probs: Numeric) -> None:
        counts = self._whole_rows(x).astype(int)
        numpyro.sample(
            site, self.likelihood(y, probs, counts.sum(axis=1)), obs=counts if observed else None
        )

    def _log_density(self, x: Matrix, probs: Array) -> Array:
        counts, missing = _stored(x)
        table = probs.reshape(-1, probs.shape[-1]).T
        with np.errstate(divide="ignore", invalid="ignore"):
            scores = counts @ np.log(table, order="C") + self.log_base(counts)[:, None]
            if missing is not None:
                scores -= special.xlogy(
                    _totals(counts)[:, None], np.maximum(1 - missing @ table, 1e-300)
                )
        return scores.reshape(x.shape[0], *probs.shape[:-1])

    def _log_average(self, x: Matrix, probs: Array) -> Array:
        """Break the stick along the row's own words: each break is an independent binomial factor."""
        counts, missing = _stored(x)
        if missing is not None:  # break off the missing columns first, with no factor
            counts = sparse.hstack([with_cells(missing, -missing.data), counts], format="csr")
            counts.eliminate_zeros()

        def term(rows: Matrix) -> Array:
            p, seen = probs[..., rows.indices % probs.shape[-1]], np.maximum(rows.data, 0)
            owner = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
            taken, used = np.cumsum(p, axis=-1) - p, np.cumsum(seen)
            left = 1 - (taken - taken[..., rows.indptr[owner]])
            share = np.clip(p / np.maximum(left, 1e-300), 1e-300, 1 - 1e-16)
            later = (used[rows.indptr[owner + 1] - 1] - used) * (rows.data > 0)
            return average_over_draws(seen * np.log(share) + later * np.log1p(-share))

        totals = sum_stored(counts, term, probs[..., 0].size)
        totals[:, 0] += self.log_base(_stored(x)[0])[:, None]
        return totals

    def _log_predictive(self, x: Matrix, posterior: Dirichlet, own: Array | None = None) -> Array:
        """The Dirichlet-multinomial distribution."""
        (counts, missing), table = _stored(x), posterior.concentration
        totals = _totals(counts)[:, None]
        mass = table.sum(axis=1) - (0 * totals if missing is None else missing @ table.T)

        def scores(remove: bool) -> Array:
            def term(rows: Matrix) -> Array:
                return log_rising(table[:, rows.indices] - remove * rows.data, rows.data)

            with np.errstate(all="ignore"):  # a row cannot be taken out of the other classes
                rising = log_rising(np.maximum(mass - remove * totals, 1e-300), totals)
                return (
                    sum_stored(counts, term, 4 * len(table))
                    - rising
                    + self.log_base(counts)[:, None]
                )

        if own is None:
            return scores(False)
        counted = own if missing is None else np.where(_totals(missing) == 0, own, -1)
        return np.where(counted[:, None] == np.arange(len(table)), scores(True), scores(False))


def _totals(x: Matrix) -> Array:
    return x @ np.ones(x.shape[1])


def _stored(x: Matrix) -> tuple[Matrix, Matrix | None]:
    """The counts with no stored zeros, which would meet log 0, and where values are missing."""
    counts, missing = split_missing(sparse.csr_array(x))
    if not counts.data.all():
        counts = counts.copy()
        counts.eliminate_zeros()
    return counts, missing
