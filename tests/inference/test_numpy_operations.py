"""A traced function gives in NumPy what JAX gives."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy import linalg, special
from numpy.testing import assert_allclose

from bayeslin.core.numpy_operations import IN_NUMPY
from bayeslin.core.traced import at_each, traced

PLACES, OUTSIDE = np.array([2, 0, 0, 1]), np.array([3, -1, 7, -9])
WHOLE = np.array([[7, -7, 6], [-6, 1, 0]])


def lower(x):
    return jnp.tril(x @ x.T) + jnp.eye(3)


FUNCTIONS = {
    "arithmetic": lambda x: [-x / (2 - x) * x + x**3, abs(x) ** x, x % 0.3, jnp.square(x)],
    "logs": lambda x: [f(x) for f in (jnp.log, jnp.log1p, jnp.exp, jnp.expm1, jnp.sqrt)],
    "waves": lambda x: [f(x) for f in (jnp.sin, jnp.cos, jnp.tanh, jnp.arctanh, lax.logistic)],
    "special": lambda x: [f(x) for f in (special.erf, special.erfc, special.gammaln)],
    "far tails": lambda x: [special.log_ndtr(20 * x), special.betaln(abs(x), 30 * abs(x))],
    "rounding": lambda x: [f(5 * x) for f in (jnp.floor, jnp.round, lax.round, jnp.sign)],
    "whole numbers": lambda x: [
        lax.div(WHOLE + (x[0, 0] > 9), 2),
        lax.rem(WHOLE + (x[0, 0] > 9), 4),
        (WHOLE + (x[0, 0] > 9)) >> 1,
    ],
    "order": lambda x: [x < 0, x <= 0, x > 0, x >= 0, x == x.T[0, 0], x != 0, jnp.isfinite(1 / x)],
    "logic": lambda x: [~((x > 0) & (x < 1) | (x < -1)), (x > 0).all(0), (x > 0).any(1)],
    "limits": lambda x: [jnp.clip(x, -0.2, 0.4), lax.clamp(-0.2, x, 0.4), x.max(0), x.sum(1)],
    "choices": lambda x: [
        jnp.where(x > 0, x, jnp.nan),
        lax.select_n((x > 0) + (x > 0.5).astype(int), x, 2 * x, 3 * x),
        lax.cond(x[0, 0] > 0, lambda: x * 2.5, lambda: x - np.arange(4.0)),
    ],
    "running": lambda x: [lax.cumsum(x, 1), lax.cumsum(x, 0, reverse=True), lax.cumprod(x, 1)],
    "shapes": lambda x: [
        x.T.reshape(2, 6)[::-1],
        lax.reshape(x, (12,), (1, 0)),
        x[None, 1:, ::2].squeeze(0),
        lax.broadcast_in_dim(x, (3, 2, 4), (0, 2)) + jnp.arange(4.0),
        lax.stop_gradient(jnp.array(x, copy=True)),
    ],
    "pieces": lambda x: [
        *jnp.split(x, [1], 1),
        *jnp.unstack(x),
        jnp.stack([x, x]),
        jnp.hstack([x, x]),
    ],
    "products": lambda x: [
        x @ x.T,
        x[0] @ x.T,
        jnp.einsum("bij,bjk->bik", x.reshape(2, 2, 3), x.reshape(2, 3, 2)),
        jnp.einsum("ib,jb->bji", x, x[:2]),
    ],
    "indexing": lambda x: [
        x[PLACES],
        x[:, PLACES.reshape(2, 2)],
        x[PLACES, PLACES],
        x[(x[0, 0] > 0).astype(int)],
        jnp.take_along_axis(x, PLACES[:3, None], 1),
        jnp.diagonal(x @ x.T),
    ],
    "out of range": lambda x: [x.at[OUTSIDE].get(mode=mode) for mode in ("clip", "fill")],
    "triangles": lambda x: [
        linalg.solve_triangular(lower(x), x, lower=True),
        linalg.solve_triangular(lower(x), x, "T", lower=True, unit_diagonal=True),
        lax.linalg.triangular_solve(lower(x), x.T, lower=True),
    ],
}
POINTS = np.random.default_rng(0).standard_normal((5, 3, 4))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_operation_gives_what_jax_does_and_compiles_nothing(name, compilations):
    found = at_each(FUNCTIONS[name], POINTS)
    assert not compilations
    with jax.enable_x64(True):
        expected = jax.jit(jax.vmap(FUNCTIONS[name]))(POINTS)
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.dtype == theirs.dtype
        assert_allclose(ours, theirs, 1e-11, 1e-13)


def test_those_functions_use_every_operation_that_this_jax_has():
    used = set().union(*(traced(one, POINTS[0]).operations for one in FUNCTIONS.values()))
    # Older releases of JAX write these in other ways.
    recent = {"polynomial", "sinpi", "stack", "unstack", "bitcast_convert_type"}
    assert IN_NUMPY.keys() - used <= recent


def test_any_other_operation_is_compiled(compilations):
    assert_allclose(at_each(jnp.sort, POINTS), np.sort(POINTS))
    assert compilations
