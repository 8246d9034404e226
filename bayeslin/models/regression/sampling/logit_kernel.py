"""The logistic loss with its gradient, for NUTS, which spends nearly all its time here.

One exponential serves both value and gradient. Logarithms are taken of products of many terms. A
large design is read in blocks, so that its second use finds it still in the cache.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from scipy import sparse

from bayeslin._common import Array, Numeric
from bayeslin.core.runtime import padded, rounded_up
from bayeslin.data.matrices import Cells
from bayeslin.inference.nuts import CACHED_CELLS
from bayeslin.models.regression.likelihoods.bernoulli import log_ways, outcomes
from bayeslin.models.regression.solve.rotated.loss import RowLoss

FACTORS = 32  # per logarithm; each is between 1 and the number of classes, so none overflows
BLOCK_CELLS = 65_536  # half a megabyte, which fits a core's own cache
# XLA copies each block, which only a design too large for the shared cache repays. With the arrays
# beside it, a design takes up to three times its own room.
UNCUT_CELLS = CACHED_CELLS / 3
SMALL_ROWS, SMALL_BLOCK = 2_048, 128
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
    weights: Array | None

    @classmethod
    def of(cls, design: Array, one_hot: Array, weights: Array | None) -> "SoftmaxRows":
        counts = one_hot if weights is None else one_hot * weights[..., None, :]
        return cls(design, design.mT.copy(), one_hot.sum(axis=-2), counts @ design.mT, weights)


class SparseRows(NamedTuple):
    """The loss is minus the sum of counts * log softmax(logits)."""

    design: Cells
    offset: Array | None  # None for softmax. Two classes have the logits 0 and offset + z . theta
    counts: Array  # rows x classes: how many times each outcome was seen


class Blocks(NamedTuple):
    rows: Any  # with a first axis over the blocks
    used: Array | None  # the blocks after these are only padding; None if there is just one


def _blocks(
    arrays: list[Array | None], fills: list[float], kind: Any, least: int, small: bool = False
) -> Blocks:
    """Cut the rows into equal blocks, padded so that nearby counts share a compilation."""
    width, count = np.shape(arrays[0])  # type: ignore[arg-type]
    size = rounded_up(max(count, least), FACTORS)
    whole = size * width <= UNCUT_CELLS or jax.default_backend() != "cpu"
    height = size if whole else max(BLOCK_CELLS // (width * FACTORS), 1) * FACTORS
    if small:  # all have room for the same blocks, and the loop stops after those that are used
        size, height, whole = SMALL_ROWS, SMALL_BLOCK, False
    number = -(-size // height)

    def cut(array: Array | None, fill: float) -> Array | None:
        if array is None:
            return None
        stack = np.full((number, *array.shape[:-1], height), fill, dtype=float)
        for block, start in zip(stack, range(0, count, height)):
            block[..., : min(height, count - start)] = array[..., start : start + height]
        return stack

    return Blocks(kind(*map(cut, arrays, fills)), None if whole else np.array(-(-count // height)))


def constant(loss: RowLoss) -> float:
    """What the kernels leave out of the loss: the binomial coefficients."""
    if not loss.rows.details:
        return 0.0
    successes, failures = outcomes(loss.rows)
    return -float(loss.rows.weights_or_ones @ log_ways(successes, successes + failures))


def _counts(loss: RowLoss) -> Array:
    """Classes x rows: how many times each outcome was seen."""
    rows = loss.rows
    seen = rows.y == np.arange(loss.classes)[:, None] if loss.classes else outcomes(rows)[::-1]
    return rows.weights_or_ones * np.array(seen)


def _sparse_rows(loss: RowLoss) -> SparseRows:
    offset = None if loss.classes else loss.rows.offset
    return SparseRows(Cells.of(loss.design), offset, _counts(loss).T)


def is_small(loss: RowLoss) -> bool:
    """Whether it can be padded to a shape that it shares with other models of two classes."""
    if loss.likelihood.is_softmax or sparse.issparse(loss.design):
        return False
    return bool(np.count_nonzero(_counts(loss)) <= SMALL_ROWS)


def pack(loss: RowLoss, least: int = 0, columns: int | None = None) -> Blocks:
    """With room for at `least` so many outcomes.

    A loss that `is_small` may be given a number of columns to be padded to.
    """
    if sparse.issparse(loss.design):
        return Blocks(_sparse_rows(loss), None)
    if loss.likelihood.is_softmax:
        unequal = None if np.all(loss.rows.weights_or_ones == 1) else loss.rows.weights
        return _blocks(
            [loss.design.T, _counts(loss) > 0, unequal], [0, 0, 0], SoftmaxRows.of, least
        )
    # A row for each outcome that was seen, signed so that its margin favours that outcome.
    (failures, successes), shift = _counts(loss), loss.rows.offset_or_zeros
    won, lost = successes > 0, failures > 0
    offset = np.concatenate([shift[won], -shift[lost]])
    weights = np.concatenate([successes[won], failures[lost]])
    design = np.concatenate([loss.design[won], -loss.design[lost]]).T
    design = design if columns is None else padded(design, columns, len(offset))
    arrays = [design, offset, None if np.all(weights == 1) else weights]
    return _blocks(arrays, [0, CERTAIN, 0], SigmoidRows, least, small=columns is not None)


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
    if rows.weights is None:
        log_sums = _log_product(jnp.where(rows.real > 0, total, 1.0)) + top @ rows.real
        shares = rows.real / total
    else:
        log_sums, shares = (jnp.log(total) + top) @ rows.weights, rows.weights / total
    expected_sums = (odds * shares) @ rows.transposed
    return log_sums - jnp.vdot(weights, rows.class_sums), expected_sums - rows.class_sums


def _sparse_loss(weights: Numeric, rows: SparseRows) -> Numeric:
    count = len(rows.counts)
    if rows.offset is None:
        return -jnp.vdot(rows.counts, jax.nn.log_softmax(rows.design.times(weights, count)))
    logits = rows.offset + rows.design.times(weights[0], count)
    return rows.counts.sum(axis=1) @ jax.nn.softplus(logits) - rows.counts[:, 1] @ logits


def loss_and_gradient(weights: Numeric, blocks: Blocks) -> tuple[Numeric, Numeric]:
    """`weights` has a row for each class, or a single row for two classes."""
    if isinstance(blocks.rows, SparseRows):
        return jax.value_and_grad(_sparse_loss)(weights, blocks.rows)
    two_classes = isinstance(blocks.rows, SigmoidRows)
    kernel: Any = jax.jit(_sigmoid_block if two_classes else _softmax_block)

    def block(index: Numeric) -> tuple[Numeric, Numeric]:
        return kernel(weights, jax.tree.map(lambda stack: jnp.asarray(stack)[index], blocks.rows))

    def add(index: Numeric, total: Any) -> Any:
        return jax.tree.map(jnp.add, total, block(index))

    if blocks.used is None:
        return block(0)
    return lax.fori_loop(0, blocks.used, add, (jnp.zeros(()), jnp.zeros_like(weights)))


@jax.custom_jvp
def loss(weights: Numeric, blocks: Blocks) -> Numeric:
    return loss_and_gradient(weights, blocks)[0]


@loss.defjvp
def _loss_derivative(primals: Any, tangents: Any) -> tuple[Numeric, Numeric]:
    value, gradient = loss_and_gradient(*primals)
    return value, jnp.vdot(gradient, tangents[0])
