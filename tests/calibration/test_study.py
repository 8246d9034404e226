"""The study itself: it catches wrong methods, spares right ones, and reports what it found."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats

import bayeslin as bl
from bayeslin.studies.calibration import Calibration

X = np.array([[-1.0], [0.5], [1.0]])


def line(precision=1.0):
    return bl.RidgeRegression(precision=precision, sigma=1.0, intercept=None)


@pytest.mark.parametrize(("precision", "right"), [(1.0, True), (4.0, False), (0.01, False)])
def test_a_wrong_prior_scale_is_caught(precision, right):
    def method(features, y):
        return line(precision).condition(features, y).exact(draws=100, chains=1)

    result = bl.calibrate(line().condition(X / 3, [0, 0, 0]), method, simulations=300)
    assert result.calibrated is right
    assert ("NOT calibrated" in repr(result)) is not right


@pytest.mark.parametrize("jacobian", [True, False])
@pytest.mark.slow
def test_a_dropped_jacobian_is_caught(jacobian):
    """Sampling log variance with no Jacobian divides the density by the variance once more."""
    rng = np.random.default_rng(1)

    def method(features, y):
        x = np.asarray(features)[:, 0]
        precision = x @ x + 1
        mean, shape = x @ y / precision, 2 + len(y) / 2 + (not jacobian)
        variance = (1 + (y @ y - precision * mean**2) / 2) / rng.gamma(shape, size=(1, 100))
        coef = rng.normal(mean, np.sqrt(variance / precision))
        return {"coef": coef[..., None], "variance": variance, "sigma": np.sqrt(variance)}

    model = bl.RidgeRegression(penalty=1.0, variance=dist.InverseGamma(2.0, 1.0), intercept=None)
    result = bl.calibrate(model.condition(X, [0, 1, 3]), method, simulations=300)
    assert result.calibrated is jacobian


@pytest.mark.slow
def test_laplace_is_caught_on_a_skewed_posterior_where_quadrature_passes():
    posterior = bl.LogisticRegression(precision=0.01, intercept=None).condition(X, [0, 1, 1])
    assert not bl.calibrate(posterior, "laplace").calibrated
    assert bl.calibrate(posterior, "exact", simulations=100).calibrated


def test_p_values_of_uniform_ranks_are_uniform():
    ranks = pd.DataFrame(np.random.default_rng(0).random((100, 3000)))
    assert stats.kstest(Calibration(ranks).p_values, "uniform").pvalue > 1e-3


@pytest.mark.slow
def test_the_seed_fixes_the_ranks_with_or_without_the_bar():
    posterior = line().condition(pd.DataFrame(X, columns=["dose"]), [0, 0, 0])
    one, again, other = (
        bl.calibrate(posterior, simulations=10, seed=seed, progress=bar)
        for seed, bar in ((0, False), (0, True), (1, False))
    )
    assert list(one.ranks) == ["coef[dose]", "distance from the prior's centre"]
    assert one.ranks.equals(again.ranks)
    assert not one.ranks.equals(other.ranks)


def test_a_flat_prior_is_named():
    with pytest.raises(bl.DataError, match="'intercept' has a flat prior"):
        bl.calibrate(bl.LogisticRegression(precision=1.0).condition(X, [0, 1, 0]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "optimize"}, "method"),
        ({"simulations": 2}, "simulations"),
        ({"method": lambda features, y: {"slope": y}}, "must return a Fit"),
        ({"method": lambda features, y: {"coef": np.full((1, 9, 1), np.nan)}}, "finite"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(bl.DataError, match=message):
        bl.calibrate(line().condition(X, [0, 0, 0]), **options)
