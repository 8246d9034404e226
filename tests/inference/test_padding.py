"""Small models are padded to share compilations. That changes no draw, and no diagnostic."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from inference.test_nuts import CHEAP, log_gamma
from numpy.testing import assert_allclose, assert_array_equal
from regression.tables import TABLE

import bayeslin as bl
from bayeslin.core.objective import Target
from bayeslin.inference import nuts


def pushing_the_padding(z, data):
    return log_gamma(z[:3], data) + jnp.sum(z[3:])


def test_padding_has_no_part_in_the_draws_or_their_statistics():
    plain = Target(log_gamma, (np.full(3, 5.0), np.full(3, 5**0.5)), 3, None, CHEAP)
    options = {"chains": 4, "warmup": 150, "target_accept": 0.8, "progress": False, "seed": 0}
    # Rounding grows along a chain, so only its first steps can be compared.
    options |= {"draws": 10, "keep_warmup": True}
    expected = nuts.run_chains(plain, **options)
    found = nuts.run_chains(replace(plain, potential=pushing_the_padding, padding=13), **options)
    assert_allclose(found.positions, expected.positions, atol=1e-8)
    for name, values in expected.sample_stats.items():
        assert_allclose(found.sample_stats[name], values, atol=1e-8)


@pytest.mark.parametrize("likelihood", ["gaussian", "bernoulli", "poisson"])
def test_other_rows_columns_and_priors_compile_nothing(likelihood, compilations):
    rng = np.random.default_rng(0)
    for rows, columns, precision in ((40, 1, 0.3), (1500, 10, 1.0), (333, 4, 2.0)):
        compilations.clear()
        X = rng.standard_normal((rows, columns))
        model = bl.Regression(likelihood, precision=precision)
        fit = model.condition(X, 1 * (rng.random(rows) < 0.4)).sample()
        assert fit.draws["coef"].shape == (4, 1000, columns)
    assert not compilations


@pytest.mark.parametrize("likelihood", ["gaussian", "bernoulli", "poisson"])
def test_a_comparison_compiles_nothing_that_sampling_has_not(likelihood, compilations):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((70, 3)), 1 * (rng.random(70) < 0.4)
    bl.Regression(likelihood).condition(X, y).sample()
    compilations.clear()
    assert "agree? Yes" in repr(bl.Regression(likelihood).condition(X[:61], y[:61]).compare())
    assert not compilations


def test_a_kernel_that_is_not_the_likelihoods_is_caught(monkeypatch):
    posterior = bl.Regression("poisson").condition("count ~ x + g", TABLE)
    fit = posterior.sample()
    assert_array_equal(fit.draws["coef"], posterior.sample().draws["coef"])
    assert bl.compare(fit).agrees
    monkeypatch.setattr(
        bl.likelihoods.Poisson, "distribution", lambda _, at: dist.Poisson(jnp.exp(1.01 * at))
    )
    assert "NUTS log density differs" in " ".join(repr(bl.compare(fit)).split())
