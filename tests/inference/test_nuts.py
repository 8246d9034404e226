"""The sampler on densities whose moments are known, with no model involved."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from bayeslin.core.objective import Target
from bayeslin.core.runtime import float64
from bayeslin.inference import leapfrog, nuts, transitions
from bayeslin.inference.diagnostics import effective_size, split_chains

CHEAP, COSTLY = 10, 10 * nuts.CHEAP_WORK


def log_gamma(z, data):
    """z / scale is the log of a Gamma(shape) over its mode: skewed, and as wide as we like."""
    shape, scale = data
    return jnp.sum(shape * (jnp.exp(z / scale) - z / scale))


def run(shape, scale, work, draws=4000, seed=0, **options):
    data = np.full(3, float(shape)), np.sqrt(shape) * np.ones(3) * scale
    target = Target(log_gamma, data, 3, None, work)
    options |= {"chains": 4, "warmup": 150, "target_accept": 0.8, "progress": False}
    return nuts.run_chains(target, draws=draws, seed=seed, **options), data


def assert_right_moments(positions, shape, scale):
    mean, variance = special.digamma(shape) - np.log(shape), special.polygamma(1, shape)
    z = (positions / scale - mean) / np.sqrt(variance)
    terms = np.concatenate([z, z**2 - 1], axis=-1)
    errors = terms.std(axis=(0, 1)) / np.sqrt(effective_size(split_chains(terms)))
    assert np.abs(terms.mean(axis=(0, 1)) / errors).max() < 4.5


@pytest.mark.parametrize("work", [CHEAP, COSTLY])
@pytest.mark.parametrize(("shape", "scale"), [(400, 1), (20, 1), (2, 1), (5, [0.3, 1, 4])])
def test_skewed_and_badly_whitened_targets_have_their_moments(shape, scale, work):
    result, data = run(shape, scale, work)
    assert_right_moments(result.positions, shape, data[1])


@float64
def test_the_statistics_hold_the_true_density_whatever_the_kick():
    result, data = run(20, 1, COSTLY, draws=20)
    energies = jax.vmap(lambda z: log_gamma(z, data))(result.positions[0])
    assert_allclose(result.sample_stats["lp"][0], -energies, rtol=1e-13)


@float64
def test_the_first_transition_knows_the_energy_and_the_gradient_at_the_start():
    """So steep a start throws the first step far off, and the chain must stay where it was."""
    start = np.full((4, 3), 60.0)
    result, data = run(20, 1, COSTLY, draws=1, start=start, keep_warmup=True, keep_gradients=True)
    energy, gradient = jax.value_and_grad(log_gamma)(start[0], data)
    assert_array_equal(result.positions[:, 0], start)
    assert result.sample_stats["diverging"].all()
    assert_allclose(result.sample_stats["lp"], -energy, rtol=1e-13)
    assert_allclose(result.gradients[0, 0], gradient, rtol=1e-13)


@pytest.mark.parametrize(("work", "steps"), [(CHEAP, 7), (COSTLY, 3)])
def test_a_standard_normal_loses_no_energy(work, steps):
    statistics = run(1e8, 1, work, draws=200)[0].sample_stats
    assert statistics["acceptance_rate"].min() > 0.99
    assert np.median(statistics["n_steps"]) == steps


@pytest.mark.parametrize("work", [CHEAP, COSTLY])
def test_every_path_is_a_whole_tree(work):
    """A path of NUTS that turns back at the end of a doubling has 2^depth - 1 steps."""
    statistics = run(1e8, 1, work, draws=200)[0].sample_stats
    assert np.mean(statistics["n_steps"] == 2 ** statistics["tree_depth"] - 1) > 0.9
    assert statistics["tree_depth"].mean() > 1.5


@pytest.mark.parametrize("angle", [0.1, 0.47, 1.09, np.pi / 2])
@float64
def test_a_step_is_a_rotation(angle):
    size, z, momentum = np.sin(angle), 0.3, -1.1
    force = jax.grad(lambda z: leapfrog.with_kick(z**2 / 2, leapfrog.kick_factor(size)))
    expected = (z + 1j * momentum) * np.exp(-1j * angle)
    momentum -= size / 2 * force(z)
    z += size * momentum
    momentum -= size / 2 * force(z)
    assert_allclose([z, momentum], [expected.real, expected.imag], rtol=1e-13)


@pytest.mark.parametrize("shape", [5, 400])
def test_the_draws_do_not_depend_on_the_cores_or_where_the_run_is_cut(shape, monkeypatch):
    whole = run(shape, 1, COSTLY, draws=100)[0]
    monkeypatch.setattr(nuts, "STRETCH_SECONDS", 0)
    monkeypatch.setattr(nuts, "cores", lambda: 1)
    assert_array_equal(run(shape, 1, COSTLY, draws=100)[0].positions, whole.positions)
    assert len(np.unique(whole.positions[:, -1, 0])) == 4
    assert not np.any(run(shape, 1, COSTLY, draws=100, seed=1)[0].positions == whole.positions)


@pytest.mark.slow
def test_batched_chains_have_the_same_moments(monkeypatch):
    monkeypatch.setattr(nuts, "placement", lambda *_: (jax.devices("cpu")[0], 2))
    result, data = run(5, 1, COSTLY, draws=2000)
    assert_right_moments(result.positions, 5, data[1])
    assert len(np.unique(result.positions[:, -1, 0])) == 4


def test_the_loop_is_not_fused_on_a_release_that_was_never_tested(monkeypatch):
    asked = []
    monkeypatch.setattr(transitions, "compiled", lambda function, *_, **__: asked.append(function))
    for release in ("0.12.1", "0.99.0"):
        monkeypatch.setattr(transitions.jaxlib, "__version__", release)
        transitions.compiled_stretch(None, True, False)
    assert asked == [transitions._advance_fused, transitions._advance]


def test_only_a_large_problem_goes_to_a_gpu(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    small, large = (Target(log_gamma, (), 3, None, work) for work in (569 * 30, 1e8))
    assert nuts.placement(small, 4) == (jax.devices("cpu")[0], 1)
    assert nuts.placement(large, 4)[1] == 4


@pytest.mark.parametrize(
    ("rows", "chains", "cores", "together"),
    [(20_000, 4, 2, 1), (200_000, 4, 2, 2), (200_000, 4, 8, 1), (200_000, 3, 2, 1)],
)
def test_chains_share_a_core_only_for_tall_data(monkeypatch, rows, chains, cores, together):
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    monkeypatch.setattr(nuts, "cores", lambda: cores)
    target = Target(log_gamma, np.empty((rows, 50)), 50, None, rows * 50)
    assert nuts.placement(target, chains)[1] == together
