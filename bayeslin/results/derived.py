"""The posterior of a function of the parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslin._common import Array, listing, numbers_text
from bayeslin.errors import DataError, warn
from bayeslin.results.summaries import interval_levels

if TYPE_CHECKING:
    from bayeslin.results.fit import Fit


@dataclass(frozen=True, eq=False)
class Derived:
    """The result of `Fit.derive()`: `draws` of (chain, draw, ...), and what they come to.

    The mean of a true-or-false function is its posterior probability.
    """

    draws: Array

    @property
    def mean(self) -> Array:
        return self.draws.mean(axis=(0, 1))

    @property
    def sd(self) -> Array:
        return self.draws.std(axis=(0, 1))

    @property
    def median(self) -> Array:
        return np.median(self.draws, axis=(0, 1))

    def interval(self, prob: float = 0.9) -> Array:
        """The equal-tailed interval's lower and upper ends."""
        return np.quantile(self.draws, interval_levels(prob), axis=(0, 1))

    def __repr__(self) -> str:
        count = self.draws.shape[0] * self.draws.shape[1]
        if np.isin(self.draws, (0, 1)).all():
            return f"probability {numbers_text(self.mean)}, from {count:,} draws"
        mean, sd, median, low, high = (
            numbers_text(value, digits=4)
            for value in (self.mean, self.sd, self.median, *self.interval())
        )
        return f"mean {mean}, sd {sd}, median {median}, 90% equal-tailed interval {low} to {high}"


class _Draw(dict):
    """One draw, keyed by site, which also answers to the labels of single entries."""

    entries: dict[str, tuple[str, tuple[int, ...]]]

    def __missing__(self, label: str) -> Any:
        if label not in self.entries:
            raise DataError(
                f"There is no parameter {label!r}. Use one of {listing(dict(self) | self.entries, 12)}."
            )
        site, index = self.entries[label]
        return self[site][index]


def derive(fit: "Fit", function: Callable[[dict[str, Any]], Any]) -> Derived:
    chains, length, _ = fit._require_spread("draws")
    points, values = fit._points, []
    entries = {label: (site, index) for label, site, index in fit._problem.entries()}
    for row in range(chains * length):
        draw = _Draw({name: rows[row] for name, rows in points.items()})
        draw.entries = entries
        values.append(function(draw))
    draws = np.array(values, dtype=float)
    if not np.isfinite(draws).all():
        warn(
            "The function is not finite at some draws, so neither are its summaries. Look at .draws."
        )
    return Derived(draws.reshape(chains, length, *draws.shape[1:]))
