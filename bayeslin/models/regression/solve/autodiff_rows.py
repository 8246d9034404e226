"""The rows' log likelihoods and their first two derivatives, by JAX, for a table of any length.

The code is compiled once for each likelihood, for a block of so many rows, and run on each block in
turn. So a likelihood need not write out its derivatives, and a new table compiles nothing.
"""

import jax
import jax.numpy as jnp
import numpy as np

from bayeslin._common import Array, Numeric
from bayeslin.core.runtime import compiled, float64
from bayeslin.models.regression.likelihoods.base import Likelihood
from bayeslin.models.regression.priors.hyperparameters import Hyperprior

BLOCK_ROWS, BLOCK_OF_MANY_POINTS = 512, 4_096

Range = tuple[str, float, float | None]  # a parameter's name and bounds


def _of_block(
    family: Likelihood,
    ranges: tuple[Range, ...],
    names: tuple[str, ...],
    with_curvatures: bool,
    arguments: Numeric,
    data: Numeric,
) -> Numeric:
    """With a column for each row: its log, its K scores, and then its K x K curvatures."""

    def total(arguments: Numeric) -> tuple[Numeric, Numeric]:
        own = {
            name: Hyperprior(name, low=low, high=high).value(coordinate)
            for (name, low, high), coordinate in zip(ranges, arguments[1:])
        }
        if "variance" in own:
            own["sigma"] = jnp.sqrt(own.pop("variance"))
        logs = family._log_density(predictor=arguments[0], **own, **dict(zip(names, data)))
        return logs.sum(), logs

    if not with_curvatures:
        scores, logs = jax.grad(total, has_aux=True)(arguments)
        return jnp.vstack([logs, scores])

    # A row's term depends on its own arguments alone, so one direction serves for all the rows.
    scores, along, logs = jax.linearize(jax.grad(total, has_aux=True), arguments, has_aux=True)
    directions = np.eye(len(arguments))[:, :, None] * np.ones(BLOCK_ROWS)
    return jnp.vstack([logs, scores, -jax.vmap(along)(directions).reshape(-1, BLOCK_ROWS)])


class RowDerivatives:
    def __init__(self, family: Likelihood, ranges: list[Hyperprior], data: dict[str, Numeric]):
        """`data` has y, the rows' details and any known parameter."""
        bounds = tuple((one.site, one.low, one.high) for one in ranges)
        self._static = family._without_priors(), bounds, tuple(data)
        self._data = np.array(np.broadcast_arrays(*data.values()), dtype=float)
        self._latest = np.empty(0), np.empty(0)  # a search asks several times at one point

    def __call__(self, arguments: list[Array]) -> tuple[Array, ...]:
        """The logs, the scores and the curvatures; with an axis over points, the first two."""
        stacked = np.array(np.broadcast_arrays(*arguments, self._data[0])[:-1], dtype=float)
        count, (before, found) = len(stacked), self._latest
        if stacked.ndim > 2:
            found = self._in_blocks(stacked.reshape(count, -1), with_curvatures=False)
            found = found.reshape(-1, *stacked.shape[1:])
            return found[0], found[1:]
        if not np.array_equal(stacked, before):
            found = self._in_blocks(stacked, with_curvatures=True)
            self._latest = stacked, found
        return found[0], found[1 : count + 1], found[count + 1 :].reshape(count, *stacked.shape)

    @float64
    def _in_blocks(self, arguments: Array, with_curvatures: bool) -> Array:
        count, length = arguments.shape
        height = BLOCK_ROWS if with_curvatures else BLOCK_OF_MANY_POINTS
        examples = np.empty((count, height)), np.empty((len(self._data), height))
        of_block, found = compiled(_of_block, (*self._static, with_curvatures), *examples), []
        for start in range(0, max(length, 1), height):
            chosen = np.arange(start, start + height) % max(length, 1)  # the last one starts over
            data = self._data.take(chosen % self._data.shape[1], axis=1)
            found.append(of_block(arguments.take(chosen, axis=1), data))
        return np.hstack(found)[:, :length]
