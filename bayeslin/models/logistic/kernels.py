"""The logistic loss with its gradient, for NUTS, which spends nearly all its time here.

One exponential serves both value and gradient. Logarithms are taken of products of many terms. A
large design is read in blocks, so that its second use finds it still in the cache.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from bayeslin._common import Array, Numeric
from bayeslin.inference.runtime import rounded_up
from bayeslin.models.logistic.likelihood import Sigmoid, Softmax

FACTORS = 32  # per logarithm; each is between 1 and the number of classes, so none overflows
BLOCK_CELLS = 131_072  # 1 MB
MOST_BLOCKS = 24  # each adds to the time to compile
CERTAIN = 1e3  # the margin of a row of padding, whose loss is then exactly 0


class SigmoidRows(NamedTuple):
    """Signed so that a row's loss is weight * log(1 + exp(-margin)). Rows are the last axis."""

    design: Array
    offset: Array
    weights: Array | None


class SoftmaxRows(NamedTuple):
    """The loss is sum over rows of log sum exp(logits), less weights . class_sums."""

    design: Array
    transposed: Array  # XLA multiplies by a stored transpose twice as fast
    real: Array  # 1 for a row of data, and 0 for padding
    class_sums: Array

    @classmethod
    def of(cls, design: Array, one_hot: Array) -> "SoftmaxRows":
        return cls(design, design.T.copy(), one_hot.sum(axis=0), one_hot @ design.T)


def _blocks(arrays: list[Array | None], fills: list[float], kind: Any) -> list[Any]:
    """Cut the rows into equal blocks, padded so that nearby counts share a compilation.

    Each block is an array of its own, because XLA would copy a slice of a larger one.
    """
    width, count = np.shape(arrays[0])  # type: ignore[arg-type]
    size = rounded_up(count, FACTORS)
    on_cpu = jax.default_backend() == "cpu"
    number = min(-(-size * width // BLOCK_CELLS), MOST_BLOCKS) if on_cpu else 1
    height = -(-size // (number * FACTORS)) * FACTORS

    def cut(array: Array | None, fill: float, start: int) -> Array | None:
        if array is None:
            return None
        block, rows = (
            np.full((*array.shape[:-1], height), fill, dtype=float),
            array[..., start : start + height],
        )
        block[..., : rows.shape[-1]] = rows
        return block

    starts = range(0, number * height, height)
    return [kind(*(cut(*pair, start) for pair in zip(arrays, fills))) for start in starts]


def pack(likelihood: Sigmoid | Softmax) -> list[SigmoidRows] | list[SoftmaxRows]:
    if isinstance(likelihood, Softmax):
        return _blocks([likelihood.design.T, likelihood.observed], [0, 0], SoftmaxRows.of)
    won, lost = likelihood.successes > 0, likelihood.failures > 0
    offset = np.concatenate([likelihood.offset[won], -likelihood.offset[lost]])
    weights = np.concatenate([likelihood.successes[won], likelihood.failures[lost]])
    arrays = [likelihood.margins().T, offset, None if np.all(weights == 1) else weights]
    return _blocks(arrays, [0, CERTAIN, 0], SigmoidRows)


def _log_product(factors: Numeric) -> Numeric:
    return jnp.log(factors.reshape(FACTORS, -1).prod(axis=0)).sum()


def _sigmoid_block(theta: Numeric, rows: SigmoidRows) -> tuple[Numeric, Numeric]:
    margin = theta[0] @ rows.design + rows.offset
    odds = jnp.exp(-jnp.abs(margin))
    miss, wrong = jnp.where(margin > 0, odds, 1.0) / (1 + odds), jnp.maximum(-margin, 0)
    if rows.weights is None:
        return _log_product(1 + odds) + wrong.sum(), -(rows.design @ miss)[None]
    return rows.weights @ (jnp.log1p(odds) + wrong), -(rows.design @ (rows.weights * miss))[None]


def _softmax_block(weights: Numeric, rows: SoftmaxRows) -> tuple[Numeric, Numeric]:
    logits = weights @ rows.design
    top = logits.max(axis=0)
    odds = jnp.exp(logits - top)
    total = odds.sum(axis=0)
    log_sums = _log_product(jnp.where(rows.real > 0, total, 1.0)) + top @ rows.real
    expected_sums = (odds * (rows.real / total)) @ rows.transposed
    return log_sums - jnp.vdot(weights, rows.class_sums), expected_sums - rows.class_sums


def loss_and_gradient(weights: Numeric, rows: Any) -> tuple[Numeric, Numeric]:
    """`weights` has a row for each class, or a single row for two classes."""
    block: Any = jax.jit(_sigmoid_block if isinstance(rows[0], SigmoidRows) else _softmax_block)
    if len(rows) == 1:
        return block(weights, rows[0])
    branches = [partial(block, weights, some) for some in rows]

    def add(index: Numeric, total: Any) -> Any:
        return jax.tree.map(jnp.add, total, lax.switch(index, branches))

    return lax.fori_loop(0, len(rows), add, (jnp.zeros(()), jnp.zeros_like(weights)))


@jax.custom_jvp
def loss(weights: Numeric, rows: Any) -> Numeric:
    return loss_and_gradient(weights, rows)[0]


@loss.defjvp
def _loss_derivative(primals: Any, tangents: Any) -> tuple[Numeric, Numeric]:
    value, gradient = loss_and_gradient(*primals)
    return value, jnp.vdot(gradient, tangents[0])
