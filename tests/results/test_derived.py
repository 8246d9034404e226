"""The posterior of a function of the parameters."""

import numpy as np
import pytest
from results import cases
from results.cases import fit_of
from scipy import stats

import bayeslin as bl


def test_an_exponential_of_a_gaussian_is_lognormal():
    mean, covariance = cases.ridge_moments()
    law = stats.lognorm(np.sqrt(covariance[0, 0]), scale=np.exp(mean[0]))
    ratio = fit_of("ridge", "exact").derive(lambda p: np.exp(p["coef[dose]"]))
    error = law.std() / np.sqrt(4000)
    assert ratio.draws.shape == (4, 1000) and not ratio.draws.flags.writeable
    found, expected = (ratio.mean, ratio.sd, ratio.median), (law.mean(), law.std(), law.median())
    np.testing.assert_allclose(found, expected, atol=5 * error)
    np.testing.assert_allclose(ratio.interval(0.5), law.interval(0.5), atol=6 * error)
    assert f"median {ratio.median:.4g}, 90% equal-tailed interval" in repr(ratio)


def test_a_condition_gives_its_probability():
    mean, covariance = cases.ridge_moments()
    chance = fit_of("ridge", "sample").derive(lambda p: p["coef"][1] > -0.5)
    expected = stats.norm(mean[1], np.sqrt(covariance[1, 1])).sf(-0.5)
    assert chance.mean == pytest.approx(expected, abs=4 * 0.5 / np.sqrt(1000))
    assert repr(chance) == f"probability {chance.mean:.4g}, from 4,000 draws"


@pytest.mark.parametrize("method", cases.SPREADS)
def test_sites_and_labels_name_the_same_draws(method):
    fit = fit_of("naive_bayes", method)
    gap = fit.derive(lambda p: p["gaussian_mean"] - p["gaussian_mean[yes, dose]"])
    means = fit.draws["gaussian_mean"]
    np.testing.assert_array_equal(gap.draws, means - means[..., 1:, :1])
    assert gap.interval().shape == (2, 2, 2) and f"{gap.mean[0, 1]:.4g}" in repr(gap)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("coef", "takes a function"),
        (lambda p: p["coef[weight]"], r"no parameter 'coef\[weight\]'.*'coef\[dose\]'"),
        (lambda p: None, "returned None"),
        (lambda p: "1.5", "real number"),
        (lambda p: 1j, "real number"),
        (lambda p: (p["coef"], p["intercept"]), "real number"),
        (lambda p: p["coef"][p["coef"] > -0.5], "same shape"),
    ],
)
def test_a_function_that_will_not_do_is_explained(function, message):
    with pytest.raises(bl.DataError, match=message):
        fit_of("ridge", "exact").derive(function)


def test_a_value_that_is_not_finite_warns():
    with pytest.warns(bl.DiagnosticWarning, match="not finite"):
        result = fit_of("ridge", "exact").derive(lambda p: np.inf if p["intercept"] > 1 else 2.0)
    assert "mean inf" in repr(result)
