"""The default prior is weak in every design, and a labelled prior goes by its labels."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special

import bayeslin as bl

TWO_GROUPS = pd.DataFrame(
    {"g": list("aaaaabbbbb"), "y": np.add.outer([36.8, 37.8], np.arange(5) / 10).ravel()}
)


def table(count=60):
    rng = np.random.default_rng(0)
    t, z, noise = np.linspace(-1, 1, count), *rng.standard_normal((2, count))
    g = np.resize(list("abc"), count)
    y = 500 + t + 2 * t**2 + t * z + t * (g == "b") + 0.5 * noise
    return pd.DataFrame({"year": 2000 + 15 * t, "z": 300 + z, "g": g, "y": y, "one": 1.0})


def assert_near_maximum_likelihood(fit, reference, within):
    """In standard errors of the fitted line, at each row."""
    design = reference.model.exog
    weights = fit.map["coef"]
    weights = np.append(fit.map["intercept"], weights) if "intercept" in fit.map else weights
    errors = np.linalg.norm(design @ np.linalg.cholesky(reference.cov_params()), axis=1)
    assert np.abs(design @ (weights - reference.params) / errors).max() < within


def design_of(posterior, has_intercept):
    X = posterior.design().to_numpy()
    return np.column_stack([np.ones(len(X)), X]) if has_intercept else X


def test_cell_means_are_the_groups_means():
    fit = bl.RidgeRegression().condition("y ~ 0 + g", TWO_GROUPS).exact()
    assert_allclose(fit.mean["coef"], [37, 38], atol=1e-3)
    assert 0.14 < fit.mean["sigma"] < 0.2


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ 0 + g",
        "y ~ 0 + year",
        "y ~ 0 + I(year - 2000)",
        "y ~ 0 + g + year",
        "y ~ 0 + one + year",
        "y ~ 0 + I(one / 1000) + z",
        "y ~ 0 + bs(year, df=6, include_intercept=True)",
        "y ~ bs(year, df=7)",
        "y ~ year + I(year**2)",
        "y ~ year + log(year)",
        "y ~ year * z",
        "y ~ year * g",
    ],
)
def test_ridges_default_gives_nearly_least_squares(formula):
    data = table()
    fit = bl.RidgeRegression().condition(formula, data).exact()
    reference = sm.OLS(data.y.to_numpy(), design_of(fit.posterior, "intercept" in fit.map)).fit()
    assert_near_maximum_likelihood(fit, reference, 0.3)
    assert fit.mean["sigma"] == pytest.approx(reference.scale**0.5, rel=0.05)


def test_so_does_it_on_arrays_and_with_a_penalized_intercept():
    data = table()
    X, y = np.column_stack([data.year, data.year**2]), data.y.to_numpy()
    for model, columns in (
        (bl.RidgeRegression(), X),
        (bl.RidgeRegression(intercept="penalized"), X[:, :1]),
    ):
        fit = model.condition(columns, y).exact()
        assert_near_maximum_likelihood(fit, sm.OLS(y, sm.add_constant(columns)).fit(), 0.3)


@pytest.mark.parametrize("formula", ["event ~ year + I(year**2)", "event ~ 0 + g + year"])
def test_logistic_regressions_default_gives_nearly_maximum_likelihood(formula):
    data = table(600)
    data["event"] = np.random.default_rng(1).random(600) < special.expit(data.y - 500.7)
    fit = bl.LogisticRegression().condition(formula, data).optimize()
    X = design_of(fit.posterior, "intercept" in fit.map)
    reference = sm.GLM(data.event.to_numpy(float), X, sm.families.Binomial()).fit()
    assert_near_maximum_likelihood(fit, reference, 0.3)


def test_an_ordinary_design_keeps_independent_priors():
    data = table()
    data["near"] = data.z + 0.1 * np.random.default_rng(2).standard_normal(len(data))
    X = data[["year", "z", "near"]]
    prior = bl.RidgeRegression().condition(X, data.y)._problem.prior.gaussian
    assert_allclose(prior.scale, 2.5 * data.y.std() / X.std())


def test_a_widened_prior_is_saved_as_it_is(tmp_path):
    fit = bl.RidgeRegression().condition("y ~ year * z", table()).exact(draws=5)
    fit.save(tmp_path / "fit.nc", rows=False)
    loaded = bl.load(tmp_path / "fit.nc")
    assert repr(loaded.posterior) == repr(fit.posterior) and "MultivariateNormal" in repr(
        fit.posterior
    )
    assert loaded.log_evidence == pytest.approx(fit.log_evidence)


PAIR = pd.DataFrame({"a": [1e-3, 0, -1e-3, 0], "b": [0, 1e-3, 0, -1e-3]})


def prior_map(prior, **options):
    model = bl.RidgeRegression(prior=prior, sigma=1.0, **options)
    return model.condition(PAIR, [0.0, 0, 0, 0]).exact()


@pytest.mark.parametrize("labels", [("b", "a"), ("coef[b]", "coef[a]")])
def test_a_labelled_mean_and_scale_are_matched(labels):
    loc, scale = pd.Series([5.0, -5.0], labels), pd.Series({"a": 0.001, "b": 0.002})
    for prior in (dist.Normal(loc, scale), dist.Normal(loc, scale).to_event(1)):
        fit = prior_map(prior)
        assert_allclose([fit.mean["coef"], fit.sd["coef"]], [[-5, 5], [0.001, 0.002]], rtol=1e-6)
    assert_allclose(prior_map(dist.Normal(loc, 0.001)).mean["coef"], [-5, 5], rtol=1e-6)


def test_a_penalized_intercept_has_a_label_too():
    loc = pd.Series({"b": 5.0, "intercept": 0.5, "a": -5.0})
    mean = prior_map(dist.Normal(loc, 1e-4), intercept="penalized").mean
    assert_allclose([mean["intercept"], *mean["coef"]], [0.5, -5, 5], rtol=1e-6)


@pytest.mark.parametrize(
    ("loc", "scale", "message"),
    [
        (pd.Series({"a": 1.0, "c": 2.0}), 1.0, "labelled 'a', 'c'"),
        (pd.Series({"b": 1.0}), 1.0, "one value for each of 'a', 'b'"),
        (pd.Series([1.0, 2.0], ["a", "a"]), 1.0, "one value for each"),
        (pd.Series({"b": 1.0, "a": 2.0}), np.array([1.0, 2.0]), "scale has none"),
    ],
)
def test_labels_that_do_not_match_are_refused(loc, scale, message):
    with pytest.raises(bl.DataError, match=message):
        prior_map(dist.Normal(loc, scale))


def test_a_labelled_covariance_is_never_taken_by_position():
    covariance = pd.DataFrame([[4.0, 0.1], [0.1, 1.0]], ["b", "a"], ["b", "a"])
    with pytest.raises(TypeError):  # NumPyro's own refusal
        dist.MultivariateNormal(np.zeros(2), covariance)


@pytest.mark.parametrize("noise", [{"sigma": 2.0}, {"variance": 4.0}])
def test_rows_that_agree_by_chance_leave_a_known_noise_its_error(noise):
    fit = bl.RidgeRegression(**noise).condition("y ~ 1", {"y": [5.01, 5.0, 5.02]}).exact()
    assert 0.9 < fit.sd["intercept"] / (2 / 3**0.5) < 1


def test_rows_that_agree_by_chance_do_not_rule_out_a_difference_between_groups():
    """Each group's mean has an error of 1.4, so these rows allow the groups an sd of 1."""
    rows = {"y": [5.01, 5.0, 5.02, 5.0, 5.01, 5.03], "g": list("aabbcc")}
    fit = bl.RidgeRegression(sigma=2.0).condition("y ~ 1 + (1 | g)", rows).exact()
    assert fit["sd_g"].cdf(1.0) < 0.95
