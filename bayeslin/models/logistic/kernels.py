"""The logistic loss with its gradient, for NUTS, which spends nearly all its time here.

One exponential serves both value and gradient. Logarithms are taken of products of many terms. A
large design is read in blocks, so that its second use finds it still in the cache.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from bayeslin._common import Array, Numeric
from bayeslin.inference.runtime import rounded_up
from bayeslin.models.logistic.likelihood import Sigmoid, Softmax

FACTORS = 32  # per logarithm; each is between 1 and the number of classes, so none overflows
BLOCK_CELLS = 32_768  # 256 kB
CERTAIN = 1e3  # the margin of a row of padding, whose loss is then exactly 0


class SigmoidRows(NamedTuple):
    """Signed so that a row's loss is weight * log(1 + exp(-margin)). Rows are the last axis."""

    design: Array
    offset: Array
    weights: Array | None


class SoftmaxRows(NamedTuple):
    design: Array
    observed: Array  # one-hot; all zero for padding


def _blocked(array: Array, width: int, whole: bool, fill: float = 0.0) -> Array:
    """Pad the last axis and cut it into blocks, on a new first axis."""
    count = array.shape[-1]
    height = rounded_up(count, FACTORS)
    number = 1
    if count * width > 2 * BLOCK_CELLS and not whole:
        height = max(4, BLOCK_CELLS // width // FACTORS) * FACTORS
        number = rounded_up(-(-count // height), 1)
    padded = np.full((*array.shape[:-1], number * height), fill)
    padded[..., :count] = array
    return np.ascontiguousarray(
        np.moveaxis(padded.reshape(*array.shape[:-1], number, height), -2, 0)
    )


def pack(likelihood: Sigmoid | Softmax) -> SigmoidRows | SoftmaxRows:
    width, whole = likelihood.design.shape[1], jax.default_backend() != "cpu"
    if isinstance(likelihood, Softmax):
        arrays = likelihood.design.T, likelihood.observed
        return SoftmaxRows(*(_blocked(array, width, whole) for array in arrays))
    won, lost = likelihood.successes > 0, likelihood.failures > 0
    offset = np.concatenate([likelihood.offset[won], -likelihood.offset[lost]])
    weights = np.concatenate([likelihood.successes[won], likelihood.failures[lost]])
    return SigmoidRows(
        _blocked(likelihood.margins().T, width, whole),
        _blocked(offset, width, whole, CERTAIN),
        None if np.all(weights == 1) else _blocked(weights, width, whole),
    )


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
    logits -= logits.max(axis=0)
    odds, real = jnp.exp(logits), rows.observed.sum(axis=0)
    total = odds.sum(axis=0)
    value = _log_product(jnp.where(real > 0, total, 1.0)) - jnp.sum(rows.observed * logits)
    return value, (odds * (real / total) - rows.observed) @ rows.design.T


def loss_and_gradient(weights: Numeric, rows: Any) -> tuple[Numeric, Numeric]:
    """`weights` has a row for each class, or a single row for two classes."""
    block: Callable[..., Any] = _sigmoid_block if isinstance(rows, SigmoidRows) else _softmax_block
    if len(rows.design) == 1:
        return block(weights, jax.tree.map(lambda array: array[0], rows))

    def add(total: Any, some: Any) -> Any:
        return jax.tree.map(jnp.add, total, block(weights, some)), None

    return lax.scan(add, (jnp.zeros(()), jnp.zeros_like(weights)), rows)[0]


@jax.custom_jvp
def loss(weights: Numeric, rows: Any) -> Numeric:
    return loss_and_gradient(weights, rows)[0]


@loss.defjvp
def _loss_derivative(primals: Any, tangents: Any) -> tuple[Numeric, Numeric]:
    value, gradient = loss_and_gradient(*primals)
    return value, jnp.vdot(gradient, tangents[0])
