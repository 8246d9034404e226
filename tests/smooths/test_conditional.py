"""Effects of every kind together, and in every predictor, against the program's own Hessian."""

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from helpers import assert_same_parameters
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose
from numpyro.infer.util import log_density
from scipy import special, stats
from smooths.tables import BOTH, SPLINE, TABLE, ridge, solved

import bayeslin as bl
from bayeslin.core.programs import row_of
from bayeslin.models.regression.solve.marginal import laplace

MODELS = {
    "sigma": ("gaussian", BOTH),
    "softmax": ("categorical", "kind ~ s(x, k=4) + (1 | site)"),
    "crossed": ("poisson", "count ~ gp(x) + s(z, k=4, by=g) + (z | site) + (1 | times)"),
    "ordinal": ("ordinal", "times ~ s(x, k=5) + (1 | site)"),
    "student_t": ("student_t", ("both ~ s(x)", "sigma ~ gp(z) + offset(z)", "df ~ (1 | g)")),
    "zeros": ("zero_inflated_poisson", ("count ~ s(z, k=4)", "zero ~ s(x, k=5) + (1 | site)")),
}
SOME_SLOW = [one if one == "sigma" else pytest.param(one, marks=pytest.mark.slow) for one in MODELS]


def posterior_of(name):
    likelihood, formula = MODELS[name]
    return bl.Regression(likelihood).condition(formula, TABLE, weights=np.resize([1, 0, 2.5], 150))


def near_the_mode(posterior):
    objective = posterior._problem.solver.objective()
    whitening, _ = laplace.near_the_mode(posterior._problem.solver.density(), [None])
    return objective, whitening.vectors(np.full(objective.size, 0.2)), whitening.root


@pytest.mark.parametrize("name", SOME_SLOW)
def test_the_marginal_density_is_laplaces_integral_of_the_program(name):
    posterior = posterior_of(name)
    objective, vector, _ = near_the_mode(posterior)
    values = row_of(objective.parameters(vector[None]), 0)
    with jax.enable_x64(True):
        flat, unflatten = ravel_pytree({at: values[at] for at in values if "effects_" in at})

        def energy(effects):
            return -log_density(posterior.program, (), {}, values | unflatten(effects))[0]

        found = jax.jit(lambda at: (*jax.value_and_grad(energy)(at), jax.hessian(energy)(at)))(flat)
    height, gradient, hessian = map(np.asarray, found)
    assert gradient @ np.linalg.solve(hessian, gradient) < 1e-12
    expected = height + np.linalg.slogdet(hessian / (2 * np.pi))[1] / 2
    assert objective.value_and_gradient(vector)[0] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", MODELS)
def test_its_gradient_is_that_of_its_values(name):
    objective, vector, root = near_the_mode(posterior_of(name))
    direction = root @ np.random.default_rng(0).normal(size=len(vector))
    values = [
        objective.value_and_gradient(vector + 0.01 * at * direction)[0] for at in (-2, -1, 1, 2)
    ]
    expected = np.dot([1, -8, 8, -1], values) / 0.12
    assert objective.value_and_gradient(vector)[1] @ direction == pytest.approx(expected, abs=1e-5)


ONE_HOT = np.eye(6)[TABLE.site]


def gaussian_cases():
    """By formula: the model, the sites of theta, and given theta the design and the noise."""
    basis = ridge(SPLINE)._problem.prior.smooths[0].basis(ridge(SPLINE)._problem.rows)
    slopes, z = ONE_HOT * TABLE.z.to_numpy()[:, None], TABLE.z.to_numpy()
    known, sd = {"sigma": 0.7}, stats.expon.logpdf

    def correlated(at):
        (one, other), (r,) = at["sd_site"], at["corr_site"]
        return np.hstack([one * ONE_HOT + other * r * slopes, other * np.sqrt(1 - r**2) * slopes])

    return {
        "both ~ s(x) + (1 | site)": (
            {"sigma": dist.Exponential(1.0)},
            lambda at: (np.hstack([at["sd_s(x)"] * basis, at["sd_site"] * ONE_HOT]), at["sigma"]),
            lambda at: sd(at["sigma"]) + sd(at["sd_s(x)"]) + sd(at["sd_site"][0]),
        ),
        "both ~ x + (z | site)": (
            known,
            lambda at: (correlated(at), 0.7),
            lambda at: sd(at["sd_site"]).sum() + np.log(0.5),
        ),
        ("both ~ x + (1 | site)", "sigma ~ z"): (
            {},
            lambda at: (
                at["sd_site"] * ONE_HOT,
                np.exp(at["sigma_intercept"] + at["sigma_coef"] * z),
            ),
            lambda at: (
                sd(at["sd_site"][0])
                + stats.norm.logpdf([at["sigma_intercept"], *at["sigma_coef"]]).sum()
            ),
        ),
    }


@pytest.mark.parametrize("number", range(3))
def test_the_exact_answer_is_a_dense_gaussian_at_every_node(number):
    formula, (arguments, given, log_prior) = list(gaussian_cases().items())[number]
    prior = {"x": dist.Normal(0, 2), "intercept": dist.Normal(0, 2)}
    if isinstance(formula, tuple):
        prior["sigma"] = {"z": dist.Normal(), "intercept": dist.Normal()}
    model = bl.RidgeRegression(prior=prior, group_sd=dist.Exponential(1.0), **arguments)
    posterior, y = model.condition(formula, TABLE), TABLE.both.to_numpy()
    fit = posterior.exact()
    closed, points = fit._solution.closed, fit._solution.grid.draw(3, np.random.default_rng(0))
    line, rows = 2 * np.column_stack([TABLE.x, np.ones(len(y))]), posterior._problem.rows
    groups = rows.groups.of("site") if closed.main else None
    means, variances = closed.sums(closed.lines(points), closed.columns(rows), groups)
    jacobians = closed.theta.log_prior(points, 1) - closed.theta.log_prior(points, 0)
    if closed.theta.line:  # its coefficient is in units of sd(z)
        jacobians -= np.log(TABLE.z.std(ddof=0))
    for at, point in enumerate(points):
        values = row_of(closed.theta.values(point[None]), 0)
        design, noise = given(values)
        signal = design @ design.T + line @ line.T
        covariance = signal + np.eye(len(y)) * noise**2
        expected = stats.multivariate_normal(cov=covariance).logpdf(y) + log_prior(values)
        assert closed.log_marginal(point[None])[0] - jacobians[at] == pytest.approx(
            expected, abs=1e-7
        )
        gain = np.linalg.solve(covariance, signal).T
        assert_allclose(means[at] + closed.height, gain @ y, atol=1e-8)
        assert_allclose(variances[at], np.diag(signal - gain @ signal), atol=1e-8)

    assert_same_parameters(posterior.optimize().map, fit.map, 1e-4, 1e-6)
    for site, draws in fit.draws.items():  # 4,000 of them, which are made in another way
        scores = (draws.mean(axis=(0, 1)) - fit.mean[site]) / fit.sd[site]
        assert np.abs(scores).max() < 4.5 / np.sqrt(4000), site
        assert_allclose(draws.std(axis=(0, 1)), fit.sd[site], rtol=0.1)
        below = np.mean(draws < fit._solution.quantiles(site, np.array([0.2]))[0], axis=(0, 1))
        assert_allclose(below, 0.2, atol=4.5 * 0.4 / np.sqrt(4000))


def test_leaving_out_a_row_exactly_is_a_refit():
    rest = ridge(SPLINE).model.condition(data=TABLE[1:]).exact()
    expected = -rest.risk(TABLE[:1], loss="log").mean
    assert solved("exact", SPLINE).loo().pointwise[0] == pytest.approx(expected, abs=1e-5)


def test_laplace_draws_a_smooth_and_a_factor_from_their_gaussian_given_the_rest():
    posterior = ridge("both ~ s(x) + (1 | site)")
    points = posterior.laplace(draws=100)._solution.points()
    basis = posterior._problem.prior.smooths[0].basis(posterior._problem.rows)
    design, white = np.hstack([basis, ONE_HOT]), []
    for at in (row_of(points, number) for number in range(400)):
        sds = np.repeat([at["sd_s(x)"], *at["sd_site"]], [8, 6])
        precision = np.diag(sds**-2) + design.T @ design / at["sigma"] ** 2
        pull = design.T @ (TABLE.both - at["intercept"] - at["coef"] * TABLE.x) / at["sigma"] ** 2
        effects = np.append(at["effects_s(x)"], at["effects_site"])
        white.append((effects - np.linalg.solve(precision, pull)) @ np.linalg.cholesky(precision))
    assert stats.kstest(np.ravel(white), "norm").pvalue > 1e-3


def test_softmax_is_averaged_over_groups_in_every_class():
    fit = bl.LogisticRegression().condition("kind ~ z + (1 | site)", TABLE).optimize()
    at, new = fit.map, TABLE[:1].assign(site=99)
    effects = at["sd_site"] * np.random.default_rng(0).normal(size=(200_000, 3))
    chances = special.softmax(at["intercept"] + at["coef"][:, 0] * new.z[0] + effects, axis=1)
    assert at["effects_site"].shape == (3, 6, 1) and at["sd_site"][0] > 0.3
    assert_allclose(fit.predict_proba(new, groups="average")[0], chances.mean(axis=0), atol=0.004)
    assert_allclose(at["effects_site"].sum(axis=0), 0, atol=1e-9)  # the rows see only differences


def test_a_new_level_draws_its_effects_in_every_formula():
    fit, new = solved("laplace", BOTH), TABLE[:1].assign(site=99)
    with pytest.warns(bl.DiagnosticWarning, match="level 99 in 'site', so"):
        drawn = np.log(fit.predict_draws(new, of="sigma"))
    without = np.log(fit.predict_draws(new, of="sigma", groups=False))
    scores = (drawn - without)[:, 0] / fit.draws["sigma_sd_site"].ravel()
    assert stats.kstest(scores, "norm").pvalue > 1e-3
    at_map = fit.at_map()
    averaged = at_map.predict_draws(new, of="sigma", groups="average")
    expected = at_map.predict_draws(new, of="sigma", groups=False)
    assert_allclose(averaged, expected * np.exp(fit.map["sigma_sd_site"] ** 2 / 2), 1e-6)


def test_the_sds_of_a_parameters_formula_take_priors_by_name():
    sds = {"s(x)": dist.HalfNormal(3.0), "sigma": {"site": dist.LogNormal(-3.0, 0.01)}}
    fit = bl.RidgeRegression(group_sd=sds).condition(BOTH, TABLE).optimize()
    assert fit.map["sigma_sd_site"] == pytest.approx(np.exp(-3), rel=0.01)
    assert "sd_s(x) ~ HalfNormal" in repr(fit.posterior) and fit.map["sd_site"] > 0.2
