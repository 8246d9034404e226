"""Under matching settings the MAP is scikit-learn's classifier."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special, stats
from sklearn import datasets, naive_bayes
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis

import bayeslin as bl
from bayeslin import families

WINE, DIGITS = datasets.load_wine(return_X_y=True), datasets.load_digits(return_X_y=True)


def assert_same_classifier(model, estimator, X, y):
    fit = model.condition(X, y).exact().at_map()
    assert_allclose(fit.predict_proba(X), estimator.fit(X, y).predict_proba(X), 1e-8, 1e-200)
    assert np.array_equal(fit.predict(X), estimator.predict(X))
    return fit.map


def test_gaussian():
    estimator = naive_bayes.GaussianNB(var_smoothing=0)
    found = assert_same_classifier(bl.NaiveBayes(smoothing=0), estimator, *WINE)
    assert_allclose(found["gaussian_mean"], estimator.theta_, rtol=1e-12)
    assert_allclose(found["gaussian_variance"], estimator.var_, rtol=1e-12)


@pytest.mark.parametrize("alpha", [1e-10, 0.3, 1.0])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_multinomial(alpha, form):
    model = bl.NaiveBayes(families.Multinomial(), smoothing=alpha)
    estimator = naive_bayes.MultinomialNB(alpha=alpha)
    assert_same_classifier(model, estimator, form(DIGITS[0]), DIGITS[1])


@pytest.mark.parametrize("alpha", [0.3, 1.0])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_bernoulli(alpha, form):
    model = bl.NaiveBayes(families.Bernoulli(), smoothing=alpha)
    estimator = naive_bayes.BernoulliNB(alpha=alpha)
    assert_same_classifier(model, estimator, form(DIGITS[0] > 7), DIGITS[1])


@pytest.mark.parametrize("alpha", [0.3, 1.0])
def test_categorical(alpha):
    # scikit-learn counts every code up to the largest as a level, so none may be skipped.
    X = np.column_stack([np.unique(x // 4, return_inverse=True)[1] for x in DIGITS[0].T])
    model = bl.NaiveBayes(families.Categorical(), smoothing=alpha)
    assert_same_classifier(model, naive_bayes.CategoricalNB(alpha=alpha), X, DIGITS[1])


def test_linear_discriminant_analysis():
    model = bl.NaiveBayes(families.MultivariateGaussian(shared_covariance=True), smoothing=0)
    estimator = LinearDiscriminantAnalysis(solver="lsqr")
    found = assert_same_classifier(model, estimator, *WINE)
    assert_allclose(found["multivariate_covariance"], estimator.covariance_, rtol=1e-9)


def test_quadratic_discriminant_analysis():
    """scikit-learn's divisor is n or n - 1, by version, so it is read from its covariances."""
    (X, y), model = WINE, bl.NaiveBayes(families.MultivariateGaussian(), smoothing=0)
    estimator = QuadraticDiscriminantAnalysis(store_covariance=True, tol=1e-12).fit(X, y)
    found, counts = model.condition(X, y).exact().map, np.bincount(y)
    if np.isclose(estimator.covariance_[0][0, 0], X[y == 0, 0].var()):
        assert_same_classifier(model, estimator, X, y)
    else:
        unbiased = found["multivariate_covariance"] * (counts / (counts - 1))[:, None, None]
        laws = map(stats.multivariate_normal, found["multivariate_mean"], unbiased)
        scores = np.array([law.logpdf(X) for law in laws]).T + np.log(found["class_probs"])
        assert_allclose(special.softmax(scores, axis=1), estimator.predict_proba(X), atol=1e-8)


def test_class_smoothing_is_add_s_on_the_labels():
    (X, y), shares = DIGITS, (np.bincount(DIGITS[1]) + 50) / (len(DIGITS[1]) + 500)
    model = bl.NaiveBayes(families.Multinomial(), class_smoothing=50)
    assert_same_classifier(model, naive_bayes.MultinomialNB(class_prior=shares), X, y)
