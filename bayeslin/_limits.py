"""Memory: refuse what cannot fit, and work through the rest in blocks."""

import os
from collections.abc import Callable, Iterator

import numpy as np

from bayeslin._common import Array, Matrix
from bayeslin.errors import DataError

LIMIT_VARIABLE = "BAYESLIN_MEMORY_GB"
DEFAULT_LIMIT_GB = 4.0
BLOCK_VALUES = 500_000  # 4 MB: a block's temporaries stay in the processor's cache


class TooLargeError(DataError):
    """A request is past a stated limit."""


def require_memory(values: float, what: str, remedy: str) -> None:
    """Refuse a request for `values` float64 numbers that is over the limit."""
    size, limit = 8 * values / 1e9, float(os.environ.get(LIMIT_VARIABLE, DEFAULT_LIMIT_GB))
    if size > limit:
        raise TooLargeError(
            f"{what} would take {size:,.3g} GB; the limit for one result is {limit:g} GB. "
            f"{remedy} With memory to spare, raise the limit by setting {LIMIT_VARIABLE}."
        )


def blocks(count: int, values_each: float) -> Iterator[slice]:
    """Slices that cover `count` items, each of which needs `values_each` numbers of room."""
    size = max(1, int(BLOCK_VALUES // max(values_each, 1)))
    for start in range(0, max(count, 1), size):
        yield slice(start, min(start + size, count))


def by_blocks(function: Callable[[Matrix], Array], X: Matrix, values_each: float) -> Array:
    """Apply `function` to blocks of X's rows, and join the results."""
    return np.concatenate([function(X[rows]) for rows in blocks(X.shape[0], values_each)])
