"""Empirical risk, against scikit-learn's metrics and SciPy's densities."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import datasets, metrics

import bayeslin as bl


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("averaged", [False, True])
def test_the_losses_of_a_classifier(classes, averaged):
    X, y = datasets.load_iris(return_X_y=True)
    X, y = X[:, :2], np.array(["a", "b", "c"])[np.maximum(y, 3 - classes)]
    fit = bl.NaiveBayes().condition(X[::2], y[::2]).exact()
    fit, X, y = fit if averaged else fit.at_map(), X[1::2], y[1::2]
    probabilities, wrong = fit.predict_proba(X), fit.predict(X) != y
    risk = fit.risk(X, y)
    assert (risk.loss, risk.count) == ("zero_one", 75)
    assert_allclose([float(risk), risk.se], [wrong.mean(), stats.sem(wrong)])
    assert_allclose(fit.risk(X, y, "log").mean, metrics.log_loss(y, probabilities))
    errors = (probabilities - (y[:, None] == fit.classes)) ** 2
    brier = errors[:, 1] if classes == 2 else errors.sum(axis=1)
    squared = fit.risk(X, y, "squared")
    assert_allclose([squared.mean, squared.se], [brier.mean(), stats.sem(brier)])


def test_the_losses_of_a_regression():
    """coef has mean 14/15 and variance 1/15."""
    fit = bl.RidgeRegression(precision=1, sigma=1, intercept=None).condition([1, 2, 3], [1, 2, 3])
    fit, x, y = fit.exact(), np.array([0.0, 4.0, 6.0]), np.array([1.0, 3.0, 8.0])
    squares = (y - 14 / 15 * x) ** 2
    assert_allclose([fit.risk(x, y).mean, fit.risk(x, y).se], [squares.mean(), stats.sem(squares)])
    for one, sd in [(fit, np.sqrt(1 + x**2 / 15)), (fit.at_map(), 1)]:
        assert_allclose(one.risk(x, y, "log").mean, -stats.norm.logpdf(y, 14 / 15 * x, sd).mean())
    with pytest.raises(bl.DataError, match="zero_one"):
        fit.risk(x, y, "zero_one")


@pytest.mark.parametrize("loss", ["zero_one", "squared", "log"])
def test_binomial_counts_score_as_repeated_rows(loss):
    dose, deaths = np.array([-0.86, -0.30, -0.05, 0.73]), np.array([0, 1, 3, 5])
    x, y = np.repeat(dose, 5), np.ravel(np.arange(5) < deaths[:, None])
    model = bl.LogisticRegression(precision=1)
    counts = model.condition(dose, deaths, trials=5).optimize().risk(dose, deaths, loss, trials=5)
    rows = model.condition(x, y).optimize().risk(x, y, loss)
    assert_allclose([counts.mean, counts.se, counts.count], [rows.mean, rows.se, 20], rtol=1e-8)


def test_a_confident_mistake_keeps_its_log_loss_and_an_impossible_one_is_infinite():
    fit = bl.NaiveBayes(smoothing=0).condition([-1, 1, 99, 101], [0, 0, 1, 1]).exact().at_map()
    assert_allclose(fit.risk([0], [1], "log").mean, 100**2 / 2)
    fit = bl.NaiveBayes(smoothing=0).condition([True, False], [0, 1]).exact().at_map()
    risk = fit.risk([True, True], [0, 1], "log")
    assert (risk.mean, risk.se) == (np.inf, np.inf)


def test_an_unknown_label_is_refused():
    fit = bl.NaiveBayes().condition([0.0, 1, 2, 3], list("aabb")).exact()
    with pytest.raises(bl.DataError, match="'c'"):
        fit.risk([0.0, 1], list("ac"))
