"""NUTS with group effects: its coordinates, its draws, and the compilations that it shares."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from groups.tables import (
    CLASSIC,
    FLAT,
    SLOPES,
    TABLE,
    regression,
    ridge,
    solved,
)
from numpy.testing import assert_allclose
from regression.tables import LogNormal
from scipy import stats

import bayeslin as bl
from bayeslin.core.programs import log_joint
from bayeslin.inference.density import WITH_JACOBIAN
from bayeslin.inference.scores import score_gap
from bayeslin.models.regression.sampling.effects.padded_sampler import PaddedGroupDensity

CROSSED = "y ~ x + (1 + x | school) + (1 | rater)"
MANY = TABLE.assign(school=TABLE.index % 40)


def gaussian(formula, table=TABLE, **prior):
    return lambda: bl.RidgeRegression(**prior).condition(formula, table)


def weighted_counts(**prior):
    model = bl.Regression("poisson", **prior)
    return model.condition("count ~ x + offset(shift) + (1 | school)", MANY, weights="times")


SHARED = {
    "slopes": gaussian(SLOPES, group_corr=3),
    "weights and offsets": weighted_counts,
    "crossed": gaussian(CROSSED),
    "three terms": gaussian("y ~ x + z + (x + z | school)", **FLAT),
    "no intercept": gaussian("y ~ 0 + z + (x || school)", sigma=1.0),
    **{
        one: lambda one=one: regression(one) for one in ("student_t", "cloglog", "binomial", "beta")
    },
}
TRACED = {
    "nested": gaussian("y ~ x + (1 | rater) + (1 | school/room)", variance="jeffreys"),
    "half-normal": lambda: weighted_counts(group_sd=dist.HalfNormal(1.0)),
    "ordinal": lambda: regression("ordinal"),
    "horseshoe": gaussian("y ~ x + z + (1 | school)", prior=bl.priors.Horseshoe(1)),
}


def divergences(fit):
    return fit._solution.sample_stats["diverging"].sum()


@pytest.mark.slow
@pytest.mark.parametrize("name", SHARED | TRACED)
def test_the_sampled_density_is_the_programs_with_the_jacobian(name):
    problem = (SHARED | TRACED)[name]()._problem
    density = problem.solver.guess().density
    assert isinstance(density, PaddedGroupDensity) == (name in SHARED)
    rng = np.random.default_rng(0)
    vectors, moves = rng.standard_normal((3, density.size)), 1e-5 * np.eye(density.size)

    def flat_sites(vectors):
        return np.hstack(
            [one.reshape(len(one), -1) for one in density.parameters(vectors).values()]
        )

    def energy(vector):
        return density.value_and_gradient(vector, WITH_JACOBIAN)[0]

    slopes = [(flat_sites(one + moves) - flat_sites(one - moves)) / 2e-5 for one in vectors]
    log_volumes = np.linalg.slogdet(slopes)[1]
    logs = log_joint(problem.program(problem.rows), density.parameters(vectors))
    assert np.ptp(logs + log_volumes + [energy(one) for one in vectors]) < 1e-5
    if name in SHARED:  # its gradient and its Jacobian are written out
        assert np.ptp(density.log_jacobian(vectors) - log_volumes) < 1e-5
        expected = [(energy(vectors[0] + one) - energy(vectors[0] - one)) / 2e-5 for one in moves]
        assert_allclose(density.value_and_gradient(vectors[0])[1], expected, 1e-6, 1e-6)


def test_the_four_methods_agree():
    assert ridge().compare().agrees and not divergences(solved("sample"))
    fit, exact = solved("sample"), solved("exact")
    assert fit.log_evidence == pytest.approx(exact.log_evidence, abs=4 * fit.log_evidence_se)


@pytest.mark.filterwarnings("ignore:.*Pareto k")  # some schools have two rows, so k is near 0.7
def test_psis_gives_the_exact_leave_one_out_scores():
    fit, exact = solved("sample"), solved("exact").loo()
    found = fit.loo()
    sigma = fit.draws["sigma"].reshape(-1, 1)
    weights = 1 / stats.norm.pdf(TABLE.y.to_numpy(), fit.predict_draws(), sigma)
    errors = weights.std(axis=0) / weights.mean(axis=0) / np.sqrt(1000)  # the ESS is above that
    assert np.all((np.abs(found.pointwise - exact.pointwise) < 4 * errors)[found.pareto_k < 0.7])


@pytest.mark.parametrize(("levels", "rows", "sd"), [(8, 60, 3), (8, 60, 0), (30, 2, 3), (30, 2, 0)])
def test_no_form_need_be_chosen_for_many_rows_or_few_or_an_sd_of_0(levels, rows, sd, compilations):
    solved("sample")
    compilations.clear()
    rng, level = np.random.default_rng(0), np.repeat(np.arange(levels), rows)
    x, z, noise = rng.normal(size=(3, len(level)))
    table = {"x": x, "z": z, "g": level, "y": x + sd * rng.normal(size=levels)[level] + noise}
    posterior = bl.RidgeRegression().condition("y ~ x + z + (1 | g)", pd.DataFrame(table))
    fit = posterior.sample()
    assert not compilations  # with other rows, columns, levels and names
    assert fit.converged and not divergences(fit)
    gap, limit = CLASSIC.largest_gap(fit.draws, posterior.exact(draws=5000).draws)
    assert gap < limit


def test_like_rows_of_different_groups_stay_apart():
    rounded = TABLE.assign(y=TABLE.y.round(), x=TABLE.x.round())
    assert rounded.duplicated(["x", "y"]).sum() > 10
    posterior = bl.RidgeRegression().condition("y ~ x + (1 | school)", rounded)
    gap, limit = CLASSIC.largest_gap(posterior.sample().draws, posterior.exact(draws=5000).draws)
    assert gap < limit


def test_hundreds_of_effects_raise_no_false_alarm():
    """These draws are from N(0, I), and alternate as those of NUTS do."""
    draws = np.random.default_rng(0).normal(size=(4, 1000, 345))
    for step in range(1, 1000):
        draws[:, step] = -0.6 * draws[:, step - 1] + 0.8 * draws[:, step]
    assert np.less(*score_gap(draws, -draws))
    assert np.greater(*score_gap(1.2 * draws, -1.2 * draws))


def test_a_kernel_that_is_not_the_likelihoods_is_caught(monkeypatch):
    fit = solved("sample")
    monkeypatch.setattr(
        bl.likelihoods.Gaussian, "distribution", lambda _, at, sigma: dist.Normal(at, 1.01 * sigma)
    )
    assert "NUTS log density differs" in " ".join(repr(bl.compare(fit)).split())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Dyestuff2", "sleepstudy", "cbpp", "Pastes", "Penicillin"])
def test_nuts_converges_on_the_classic_models_to_the_right_moments(name):
    """One of each kind. The benchmark `group_effects.py accuracy` holds nine to stock NumPyro."""
    posterior = CLASSIC.CASES[name].posterior()
    fit = posterior.sample()
    assert fit.converged and not divergences(fit)
    if name == "Dyestuff2":
        expected = posterior.exact(draws=5000).draws
    elif name in ("sleepstudy", "cbpp"):
        expected = CLASSIC.reference_draws(name)
    else:
        assert bl.compare(fit).agrees
        return
    gap, limit = CLASSIC.largest_gap(fit.draws, expected)
    assert gap < limit


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ordinal", "own"])
def test_the_methods_agree_where_no_compilation_is_shared(name):
    own = bl.Regression(LogNormal()).condition("amount ~ x + (1 | school)", TABLE)
    assert (own if name == "own" else regression(name)).compare().agrees


@pytest.mark.slow
def test_calibration_passes():
    assert bl.calibrate(ridge(), simulations=60).calibrated


@pytest.mark.slow
def test_the_methods_agree_when_the_noise_is_a_millionth_of_the_effects():
    rng, g = np.random.default_rng(0), np.repeat(range(12), 8)
    x = rng.normal(size=len(g))
    table = {"g": g, "x": x, "y": 2 * x + rng.normal(size=12)[g] + 1e-6 * rng.normal(size=len(g))}
    assert bl.RidgeRegression().condition("y ~ x + (1 | g)", table).compare().agrees
