"""`compare()` neither raises nor gives a false alarm where the posterior is merely awkward."""

import numpy as np
import numpyro.distributions as dist
import pytest
from logistic.oracles import bioassay, labelled

import bayeslin as bl
from bayeslin import families

X, LABELS = labelled()
RNG = np.random.default_rng(0)
Y, COUNTS = X @ [1.0, -0.5, 0.2] + RNG.standard_normal(60), RNG.poisson(2, (60, 3))
WIDE, TINY = labelled(6, 11)[0], np.where(np.arange(60) < 2, 1, 0)
Ridge, Logistic, Bayes = bl.RidgeRegression, bl.LogisticRegression, bl.NaiveBayes

POSTERIORS = {
    "wide ridge": (Ridge(precision=1.0), WIDE, Y[:6]),
    "least squares": (Ridge(precision=0, sigma="flat"), X, Y),
    "ridge with offsets": (Ridge(), X * [1e-8, 1, 1e8] + [0, 1e6, 0], Y + 1e6),
    "learned logistic": (Logistic(precision=dist.Gamma(2.0, 1.0)), X, LABELS),
    "flat softmax": (Logistic(precision=0), *labelled(classes=3)),
    "a class of two rows": (Bayes(), X, TINY),
    "conjugate ridge": (Ridge(penalty=1.0, variance=dist.InverseGamma(2.0, 1.0)), X, Y),
    "wide learned ridge": (Ridge(precision=dist.Gamma(2.0, 1.0)), WIDE, Y[:6]),
    "bounded sigma": (Ridge(sigma=dist.Uniform(0.0, 5.0)), X, Y),
    "few rows": (Ridge(precision=0, sigma="jeffreys"), X[:8], Y[:8]),
    "wide logistic": (Logistic(precision=1.0), WIDE, LABELS[:6]),
    "heavy-tailed precision": (Logistic(precision=dist.HalfCauchy(1.0)), X, LABELS),
    "bounded precision": (Logistic(precision=dist.Uniform(0.5, 2.0)), X, LABELS),
    "separated": (Logistic(), X, X[:, 0] > X[:, 0].mean()),
    "a class of one row": (Bayes(), X, np.arange(60) == 0),
    "constant column": (Bayes(), X * [1, 1, 0], LABELS),
    "no smoothing": (Bayes(smoothing=0), COUNTS > 4, LABELS),
    "multinomial": (Bayes(families.Multinomial()), COUNTS, LABELS),
    "quadratic": (Bayes(families.MultivariateGaussian()), X, LABELS),
}


@pytest.mark.parametrize("name", POSTERIORS)
@pytest.mark.slow
def test_the_methods_agree(name):
    model, features, y = POSTERIORS[name]
    comparison = model.condition(features, y).compare()
    assert comparison.agrees is True, comparison
    assert "nan" not in repr(comparison).split()
    assert "Do the methods agree? Yes." in comparison._repr_html_()


def test_singular_least_squares_compares_the_maps_alone():
    with pytest.warns(bl.DiagnosticWarning, match="singular"):
        comparison = Ridge(precision=0).condition(X[:, [0, 1, 1]], Y).compare()
    assert list(comparison.fits) == ["exact", "optimize"]
    assert comparison.agrees is True
    assert "[left out] sample(): X is singular" in repr(comparison)


def test_singular_logistic_regression_has_no_verdict():
    with pytest.warns(bl.DiagnosticWarning, match="singular"):
        assert Logistic(precision=0).condition(X[:, [0, 1, 1]], LABELS).compare().agrees is None


@pytest.mark.parametrize(("model", "y"), [(Ridge(), Y), (Bayes(), LABELS)])
@pytest.mark.slow
def test_rows_need_not_be_kept(model, y):
    comparison = model.condition(X, y, keep_rows=False).compare()
    assert comparison.agrees is True, comparison
    assert "the rows were not kept" in repr(comparison)


@pytest.mark.slow
@pytest.mark.parametrize("posterior", [bioassay, lambda: Ridge().condition(X, Y)])
def test_no_seed_gives_a_false_alarm(posterior):
    exact = posterior().exact()
    for seed in range(15):
        comparison = bl.compare(exact, exact.posterior.sample(seed=seed))
        assert comparison.agrees is True, comparison
