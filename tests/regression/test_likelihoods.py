"""Each likelihood's densities against SciPy's, and its verbs against one another."""

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from helpers import assert_same_parameters
from numpy.testing import assert_allclose
from program.cases import edited
from regression.tables import CASES, TABLE, LogNormal, posterior_of
from scipy import integrate, sparse, special, stats

import bayeslin as bl
from bayeslin.core.problem import Problem
from bayeslin.core.programs import row_of
from bayeslin.models.regression.likelihoods.special import log_rising

BUILT_IN = [name for name in CASES if name != "own"]


def some_points(problem, size=1.0):
    rng = np.random.default_rng(1)
    points = {name: rng.uniform(1.5, 3, (5, *site.shape)) for name, site in problem.sites.items()}
    points["coef"] = size * rng.normal(0, [0.01, 0.3, 0.3], (5, 3))
    if "cutpoints" in points:
        points["cutpoints"] = np.cumsum(points["cutpoints"] - 1.4, axis=1)
    if "intercept" in points:
        points["intercept"] -= 2.5
    return points


@pytest.mark.parametrize("name", BUILT_IN)
def test_large_predictors_overflow_nothing(name):
    problem = posterior_of(name)._problem
    points, rows = some_points(problem, size=3e3), problem.rows[:5]
    assert np.isfinite(Problem.log_likelihood(problem, points, problem.rows)).all()
    predictive = problem.predictive(points)
    found = predictive.log_probabilities(rows) if problem.classes else predictive.mean(rows)
    assert np.isfinite(found).all()


def test_log_rising_keeps_its_digits():
    for c in (0.1, 42.9, 49.0, 51.0, 1e3, 1e12):
        assert log_rising(c, 7.0) == pytest.approx(np.log1p(np.arange(7) / c).sum(), abs=1e-11)


@pytest.mark.parametrize("name", ["student_t", "poisson", "negative_binomial", "gamma", "beta"])
def test_quantiles_invert_the_mixtures_cdf(name):
    problem = posterior_of(name)._problem
    points, rows, levels = some_points(problem), problem.rows[:6], np.array([0.05, 0.95])
    mean = points["intercept"][:, None] + points["coef"] @ rows.X.T
    c = points.get("concentration", points.get("df", np.ones(5)))[:, None]
    cdf = {
        "student_t": lambda y: stats.t.cdf(y, c, mean, points["sigma"][:, None]),
        "poisson": lambda y: stats.poisson.cdf(y, np.exp(mean)),
        "negative_binomial": lambda y: stats.nbinom.cdf(y, c, c / (c + np.exp(mean))),
        "gamma": lambda y: special.gammainc(c, y * c / np.exp(mean)),
        "beta": lambda y: special.betainc(c * special.expit(mean), c * special.expit(-mean), y),
    }[name]
    for level, y in zip(levels, problem.predictive(points).quantiles(rows, levels, "y").T):
        if name in ("poisson", "negative_binomial"):
            assert np.all(cdf(y - 1).mean(axis=0) < level) and np.all(cdf(y).mean(axis=0) >= level)
        else:
            assert_allclose(cdf(y).mean(axis=0), level, atol=1e-7)


@pytest.mark.parametrize("name", ["poisson", "negative_binomial", "gamma"])
def test_a_quantile_past_the_largest_number_is_infinite(name):
    problem = posterior_of(name)._problem
    points = some_points(problem)
    points["intercept"] += 2_000
    found = problem.predictive(points).quantiles(problem.rows[:2], np.array([0.05, 0.95]), "y")
    assert np.all(found == np.inf)


def test_the_default_cutpoints_are_sorted_gaussians_about_the_line():
    problem = posterior_of("ordinal")._problem
    point, sd = row_of(some_points(problem), 0), problem.prior.cutpoints.written.scale
    cuts = point["cutpoints"] - point["coef"] @ problem.rows.X.mean(axis=0)
    expected = np.log(6) + stats.norm.logpdf(cuts, 0, sd).sum()
    expected += stats.norm.logpdf(point["coef"], 0, 2.5 / problem.rows.X.std(axis=0)).sum()
    expected += problem.log_likelihood(some_points(problem), problem.rows)[0].sum()
    assert posterior_of("ordinal").log_density(point) == pytest.approx(expected, rel=1e-10)


def test_cutpoints_stand_for_an_intercept_that_the_formula_removes():
    with_zero, plain = (posterior_of("ordinal", terms).optimize() for terms in ("0 + g", "g"))
    assert_same_parameters(with_zero.map, plain.map)


def test_each_row_may_have_its_own_df():
    df, y = np.array([1.5, 4.0, 30.0]), np.array([3.0, -2.0, 0.5])
    with jax.enable_x64(True):
        found = bl.likelihoods.StudentT().distribution(np.zeros(3), df, 2.0).log_prob(y)
    assert_allclose(found, stats.t.logpdf(y, df, 0, 2), 1e-12)


@pytest.mark.parametrize("concentration", [1e8, 1e12])
def test_data_with_almost_no_noise_has_a_mode(concentration):
    rng, c = np.random.default_rng(0), concentration
    x = rng.normal(size=200)
    tables = {
        "gamma": rng.gamma(c, np.exp(x) / c),
        "beta": rng.beta(c * special.expit(x), c * special.expit(-x)),
        "poisson": rng.poisson(c * np.exp(x)),
        "negative_binomial": rng.poisson(c * np.exp(x)),
    }
    for name, y in tables.items():
        fit = bl.Regression(name).condition(x, y).laplace()
        assert fit.converged and abs(fit.map["coef"][0] - 1) < 4 * fit.sd["coef"][0] < c**-0.5
        if name in ("gamma", "beta"):  # its log has an sd of sqrt(2 / 200)
            assert abs(np.log(fit.map["concentration"] / c)) < 0.4


def test_the_default_prior_of_df():
    prior = posterior_of("student_t")._problem.likelihood.priors()["df"]
    whole = stats.gamma(2, scale=10)
    with jax.enable_x64(True):
        draws = np.asarray(prior.sample(jax.random.key(0), (4000,)))
        assert prior.log_prob(3.0) == pytest.approx(whole.logpdf(3) - whole.logsf(1))
    assert stats.kstest(draws, lambda x: 1 - whole.sf(x) / whole.sf(1)).pvalue > 1e-3


@pytest.mark.slow
def test_sparse_rows_give_the_same_map():
    X, model = np.maximum(TABLE[["real", "exposure"]].to_numpy() - 1, 0), bl.Regression("poisson")
    fits = [model.condition(one, TABLE["count"]).optimize() for one in (X, sparse.csr_array(X))]
    assert_allclose(fits[0].predict(X), fits[1].predict(sparse.csr_array(X)), 1e-8)


@pytest.mark.slow
def test_quadrature_and_nuts_against_scipys_integral():
    model = bl.Regression("poisson", prior=dist.Laplace(0, 0.2), intercept=None)
    x, y = TABLE.exposure[:10], TABLE["count"][:10]
    comparison = model.condition(x.to_frame(), y).compare()

    def weight(b, power):
        return b**power * np.exp(stats.poisson.logpmf(y, np.exp(b * x)).sum() - abs(b) / 0.2) / 0.4

    mass, first = (integrate.quad(weight, -2, 3, (k,), points=[0], epsabs=0)[0] for k in (0, 1))
    assert comparison.agrees
    assert comparison.fits["exact"].mean["coef"][0] == pytest.approx(first / mass, abs=1e-4)
    assert comparison.fits["exact"].log_evidence == pytest.approx(np.log(mass), abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["student_t", "own"])
def test_every_verb(name, tmp_path):
    posterior = posterior_of(name)
    comparison = posterior.compare()
    assert comparison.agrees
    fit, mode = comparison.fits["sample"], comparison.fits["optimize"].map
    assert edited(posterior).log_density(mode) == pytest.approx(posterior.log_density(mode))
    assert -fit.loo().elpd / len(TABLE) > fit.risk(TABLE, loss="log").mean
    assert fit.simulate(draws=3).y.shape == (3, len(TABLE))
    assert fit.to_arviz(log_likelihood=True).log_likelihood["y"].shape == (4, 1000, len(TABLE))
    assert "160 rows" in repr(posterior.update(data=TABLE))
    for one in (fit, comparison.fits["laplace"]):
        one.save(tmp_path / "fit.nc", rows=False)
        loaded = bl.load(tmp_path / "fit.nc", families=[LogNormal()])
        assert_allclose(loaded.predict(TABLE), one.predict(TABLE))
