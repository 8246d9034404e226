"""The MAP, by each optimiser, against scikit-learn, statsmodels and known values."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import assert_same_parameters
from logistic.oracles import DEATHS, DOSE, bioassay, labelled, weights_of, with_ones
from scipy import optimize, special
from sklearn import datasets, linear_model

import bayeslin as bl

METHODS = ["newton", "lbfgs", "gradient_descent"]


def scikit_learn(X, y, precision, **options):
    model = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-13, **options)
    strength = {"alpha": precision} if "alpha" in model.get_params() else {"C": 1 / precision}
    return model.set_params(**strength).fit(X, y)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("intercept", ["flat", None])
def test_map_matches_scikit_learn(method, classes, intercept):
    X, y = labelled(classes=classes)
    posterior = bl.LogisticRegression(precision=2.5, intercept=intercept).condition(X, y)
    fit, oracle = posterior.optimize(method), scikit_learn(X, y, 2.5, fit_intercept=bool(intercept))
    assert fit.converged
    np.testing.assert_allclose(fit.map["coef"], oracle.coef_.squeeze(), atol=1e-7)
    np.testing.assert_allclose(fit.predict_proba(X), oracle.predict_proba(X), atol=1e-7)
    np.testing.assert_array_equal(fit.predict(X), oracle.predict(X))
    assert np.all(np.diff(fit.history.objective) < 1e-10)


@pytest.mark.parametrize("method", METHODS[:2])
@pytest.mark.parametrize("load", [datasets.load_breast_cancer, datasets.load_wine])
def test_map_matches_scikit_learn_on_raw_measurements(method, load):
    X, y = load(return_X_y=True)
    fit = bl.LogisticRegression(precision=1.0).condition(X, y).optimize(method)
    np.testing.assert_allclose(fit.map["coef"], scikit_learn(X, y, 1.0).coef_.squeeze(), rtol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_flat_prior_gives_maximum_likelihood(method):
    X, y = labelled()
    fit = bl.LogisticRegression(precision=0).condition(X, y).optimize(method)
    expected = sm.Logit(y, with_ones(X)).fit(disp=0, tol=1e-13)
    np.testing.assert_allclose(weights_of(fit.map), expected.params, atol=1e-7)
    assert fit.history.objective[-1] == pytest.approx(-expected.llf)


@pytest.mark.parametrize("method", METHODS)
def test_flat_softmax_sums_to_zero(method):
    X, y = labelled(classes=3)
    weights = weights_of(bl.LogisticRegression(precision=0).condition(X, y).optimize(method).map)
    np.testing.assert_allclose(weights.sum(axis=0), 0, atol=1e-12)
    expected = sm.MNLogit(y, with_ones(X)).fit(disp=0, tol=1e-13).params.T
    np.testing.assert_allclose(weights[1:] - weights[0], expected, atol=1e-7)


@pytest.mark.parametrize("method", METHODS)
def test_known_values(method):
    line = bl.LogisticRegression(precision=1.0, intercept=None).condition(
        [[-2], [-1], [1], [2]], [0, 0, 1, 1]
    )
    assert line.optimize(method).map["coef"] == pytest.approx([1.0065943], abs=1e-7)
    flat = bl.LogisticRegression(precision=0).condition(DOSE, DEATHS, trials=5)
    assert weights_of(flat.optimize(method).map) == pytest.approx([0.846580, 7.748817], abs=1e-6)
    found = weights_of(bioassay().optimize(method).map)
    assert found == pytest.approx([0.697825, 8.032231], abs=1e-6)


@pytest.mark.parametrize("labels", [(-1, 1), (1, 2), (False, True), ("no", "yes")])
def test_labels_of_any_type_give_the_same_coefficients(labels):
    X, y = labelled()
    model = bl.LogisticRegression(precision=1.0)
    fit, plain = (
        model.condition(X, np.array(labels)[y]).optimize(),
        model.condition(X, y).optimize(),
    )
    assert fit.classes == labels
    assert_same_parameters(fit.map, plain.map)
    np.testing.assert_array_equal(fit.predict(X), np.array(labels)[plain.predict(X)])


MEAN, SD = np.array([0.5, -1.0, 0.0, 2.0]), np.array([3.0, 0.5, 1.0, 0.2])
COVARIANCE = np.diag(SD**2) + 0.3
SLOPES = np.diag([0.0, 1, 1, 1])
# Each way of writing a prior, with its mean and precision matrix over (intercept, coef).
PRIORS = {
    "penalized": ({"precision": 3.0, "intercept": "penalized"}, 0, 3 * np.eye(4)),
    "scalar normal": ({"prior": dist.Normal(0.5, 2.0)}, 0.5, SLOPES / 4),
    "normals": (
        {"prior": dist.Normal(MEAN[1:], SD[1:]), "intercept": dist.Normal(MEAN[0], SD[0])},
        MEAN,
        np.diag(SD**-2),
    ),
    "correlated": (
        {"prior": dist.MultivariateNormal(MEAN, COVARIANCE), "intercept": "penalized"},
        MEAN,
        np.linalg.inv(COVARIANCE),
    ),
}


def assert_stationary(weights, design, y, mean, precision):
    gradient = design.T @ (y - special.expit(design @ weights)) - precision @ (weights - mean)
    np.testing.assert_allclose(gradient, 0, atol=1e-6)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", PRIORS)
def test_the_prior_that_is_written_is_used(name, method):
    (X, y), (arguments, mean, precision) = labelled(), PRIORS[name]
    fit = bl.LogisticRegression(**arguments).condition(X, y).optimize(method)
    assert_stationary(weights_of(fit.map), with_ones(X), y, mean, precision)


@pytest.mark.parametrize("name", PRIORS)
def test_standardize_puts_the_prior_on_standard_columns(name):
    (X, y), (arguments, mean, precision) = labelled(), PRIORS[name]
    mode = bl.LogisticRegression(**arguments, standardize=True).condition(X, y).optimize().map
    weights = np.append(mode["intercept"] + X.mean(0) @ mode["coef"], mode["coef"] * X.std(0))
    assert_stationary(weights, with_ones((X - X.mean(0)) / X.std(0)), y, mean, precision)


@pytest.mark.parametrize("method", METHODS)
def test_joint_mode_with_a_learned_precision(method):
    X, y = labelled()
    model = bl.LogisticRegression(precision=dist.Gamma(3.0, 2.0))
    mode = model.condition(X, y).optimize(method).map
    assert_stationary(weights_of(mode), with_ones(X), y, 0, mode["precision"] * SLOPES)
    shape, rate = 3 + 3 / 2, 2 + mode["coef"] @ mode["coef"] / 2
    assert mode["precision"] == pytest.approx((shape - 1) / rate, rel=1e-6)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("classes", [2, 3])
def test_singular_columns_give_the_least_norm_map(method, classes):
    X, y = labelled(classes=classes)
    model = bl.LogisticRegression(precision=0)
    mixing = np.array([[1.0, 0, 0, 2, 0], [0, 1, 0, -1, 0], [0, 0, 1, 0, 0]])
    posterior = model.condition(X @ mixing + [0, 0, 0, 0, 1], y)
    with pytest.warns(bl.DiagnosticWarning, match="least norm"):
        fit = posterior.optimize(method)
    expected = model.condition(X, y).optimize().map["coef"] @ np.linalg.pinv(mixing).T
    np.testing.assert_allclose(fit.map["coef"], expected, atol=1e-7)
    for verb in (posterior.laplace, posterior.sample):
        with pytest.raises(bl.ImproperPosteriorError, match="singular"):
            verb()


@pytest.mark.parametrize("method", METHODS[:2])
@pytest.mark.parametrize("start", [5.0, -300.0])
def test_a_far_start_reaches_the_same_mode(method, start):
    for precision in (0, 1.0):
        posterior = bl.LogisticRegression(precision=precision).condition(*labelled())
        fit = posterior.optimize(method, start=np.full(3, start))
        assert_same_parameters(fit.map, posterior.optimize().map, atol=1e-8)


@pytest.mark.parametrize("method", METHODS)
def test_reaching_max_iter_warns(method):
    posterior = bl.LogisticRegression(precision=1.0).condition(*labelled())
    with pytest.warns(bl.DiagnosticWarning, match="after 1 step"):
        assert not posterior.optimize(method, max_iter=1).converged


def test_gradient_descent_that_diverges_names_a_safe_step():
    posterior = bl.LogisticRegression(precision=1.0).condition(*labelled())
    with pytest.raises(bl.ConvergenceError, match="try step_size="):
        posterior.optimize("gradient_descent", step_size=10.0)


@pytest.mark.parametrize(
    "options",
    [{"method": "adam"}, {"step_size": 0.1}, {"max_iter": 0}, {"tol": -1}, {"start": [1, 2]}],
)
def test_bad_options_are_named(options):
    posterior = bl.LogisticRegression().condition(*labelled())
    with pytest.raises(bl.DataError, match="|".join([*options, "coef"])):
        posterior.optimize(**options)


def test_frames_keep_their_names_and_are_not_modified():
    X, y = labelled()
    frame = pd.DataFrame(X.copy(), columns=["a", "b", "c"])
    assert bl.LogisticRegression().condition(frame, y).optimize().features == ("a", "b", "c")
    np.testing.assert_array_equal(frame, X)


@pytest.mark.parametrize("method", METHODS[:2])
@pytest.mark.parametrize("precision", [1e-12, 1e-6, 1.0, 1e6, 1e12])
def test_separated_map_at_any_precision(method, precision):
    x = np.array([-2.0, -1, 1, 2])
    posterior = bl.LogisticRegression(precision=precision, intercept=None).condition(
        x[:, None], x > 0
    )
    expected = optimize.brentq(
        lambda w: np.abs(x) @ special.expit(-np.abs(x) * w) - precision * w, 0, 100, xtol=1e-300
    )
    assert posterior.optimize(method).map["coef"] == pytest.approx([expected], rel=1e-7, abs=0)
