"""Predictions and their intervals, averaged and plugged in."""

import numpy as np
import pytest
from results import cases
from results.cases import METHODS, NEW, SIGMA, SPREADS, X, Y, fit_of
from scipy import special, stats

import bayeslin as bl

FEWEST_EFFECTIVE = 1000  # of 4,000 draws


def quantile_error(prob):
    """Four standard errors of a normal quantile found from draws, in sds."""
    tail = (1 - prob) / 2
    return 4 * np.sqrt(tail * (1 - tail) / FEWEST_EFFECTIVE) / stats.norm.pdf(stats.norm.ppf(tail))


@pytest.mark.parametrize("method", SPREADS)
@pytest.mark.parametrize("of", ["y", "mean"])
def test_ridge_matches_the_textbook_predictive(method, of):
    fit, line = fit_of("ridge", method), cases.ridge_predictive(NEW, noise=0)
    law = cases.ridge_predictive(NEW) if of == "y" else line
    allowed = line.std() * (quantile_error(0.8) if method == "sample" else 1e-8)
    assert np.all(np.abs(fit.predict(NEW) - law.mean()) < allowed)
    assert np.all(np.abs(fit.predict_interval(NEW, 0.8, of).T - law.interval(0.8)) < allowed)


def test_an_unknown_sigma_gives_students_t():
    fit = bl.RidgeRegression(precision=0, sigma="jeffreys").condition(X[:8], Y[:8]).exact()
    design, new = cases.with_ones(X[:8]), cases.with_ones(NEW)
    weights, (squares,), *_ = np.linalg.lstsq(design, Y[:8])
    leverage = np.sum(new @ np.linalg.inv(design.T @ design) * new, axis=1)
    law = stats.t(5, new @ weights, np.sqrt(squares / 5 * (1 + leverage)))
    np.testing.assert_allclose(fit.predict_interval(NEW).T, law.interval(0.9), atol=1e-5)


@pytest.mark.parametrize("method", METHODS)
def test_the_plug_in_regression_has_only_the_noise(method):
    ends = fit_of("ridge", method).at_map().predict_interval(NEW)
    expected = stats.norm(cases.ridge_predictive(NEW).mean(), SIGMA).interval(0.9)
    np.testing.assert_allclose(ends.T, expected, atol=1e-8)


@pytest.mark.parametrize("method", METHODS)
def test_plug_in_classifiers_use_the_map(method):
    logits = cases.line_of(fit_of("logistic", "exact").map, NEW)
    joint = cases.joint_log_densities(fit_of("naive_bayes", "exact").map, NEW)
    for model, scores in (
        ("logistic", np.column_stack([0 * logits, logits])),
        ("naive_bayes", joint),
    ):
        plug_in = fit_of(model, method).at_map()
        np.testing.assert_allclose(plug_in.predict_proba(NEW), special.softmax(scores, 1), 1e-6)
        assert list(plug_in.predict(NEW)) == [("no", "yes")[k] for k in scores.argmax(axis=1)]


@pytest.mark.parametrize(
    ("method", "allowed"), [("exact", 1e-4), ("sample", 4 * 0.2 / FEWEST_EFFECTIVE**0.5)]
)
def test_logistic_probabilities_match_a_grid(method, allowed):
    found = fit_of("logistic", method).predict_proba(NEW)
    expected = cases.logistic_probability(NEW)
    np.testing.assert_allclose(found.T, [1 - expected, expected], atol=allowed)


def test_laplace_probabilities_average_its_gaussian():
    fit = cases.posterior_of("logistic").laplace(draws=25_000)
    each = special.expit(cases.line_of(fit.draws, NEW)).reshape(-1, len(NEW))
    gap = fit.predict_proba(NEW)[:, 1] - each.mean(axis=0)
    assert np.all(np.abs(gap) < 4 * stats.sem(each))


@pytest.mark.parametrize("method", ["exact", "sample"])
def test_naive_bayes_takes_the_ratio_of_averages(method):
    draws = cases.posterior_of("naive_bayes").exact(draws=25_000).draws
    averages = np.exp(cases.joint_log_densities(draws, NEW)).mean(axis=(0, 1))
    count = 100_000 if method == "exact" else FEWEST_EFFECTIVE
    found = fit_of("naive_bayes", method).predict_proba(NEW)
    np.testing.assert_allclose(found, averages / averages.sum(1)[:, None], atol=1 / count**0.5)


@pytest.mark.parametrize("method", SPREADS)
def test_a_probabilitys_interval_is_that_of_the_draws(method):
    logistic, naive = fit_of("logistic", method), fit_of("naive_bayes", method)
    each = {
        logistic: special.expit(cases.line_of(logistic.draws, NEW)),
        naive: special.softmax(cases.joint_log_densities(naive.draws, NEW), axis=-1)[..., 1],
    }
    for fit, probabilities in each.items():
        expected = np.quantile(probabilities, [0.25, 0.75], axis=(0, 1))
        np.testing.assert_allclose(fit.predict_interval(NEW, 0.5, "mean").T, expected)


@pytest.mark.parametrize("model", cases.MODELS)
@pytest.mark.parametrize("method", METHODS)
def test_a_rows_prediction_does_not_depend_on_the_others(model, method):
    fit = fit_of(model, method)
    predict = fit.predict_interval if model == "ridge" else fit.predict_proba
    assert fit.predict(NEW[:1]).shape == (1,) and predict(NEW).shape == (7, 2)
    np.testing.assert_allclose(predict(NEW[3:4]), predict(NEW)[3:4], rtol=1e-9)


@pytest.mark.parametrize(
    ("model", "method", "call", "remedy"),
    [
        ("ridge", "exact", lambda fit: fit.predict_proba(NEW), r"Use predict\(\)"),
        ("ridge", "exact", lambda fit: fit.predict_interval(NEW, of="line"), "'y', 'mean'"),
        ("ridge", "exact", lambda fit: fit.to_logistic(), "NaiveBayes"),
        ("ridge", "optimize", lambda fit: fit.predict_interval(NEW, of="mean"), "laplace"),
        ("logistic", "laplace", lambda fit: fit.predict_interval(NEW), "of='mean'"),
    ],
)
def test_what_does_not_apply_says_what_does(model, method, call, remedy):
    with pytest.raises(bl.BayeslinError, match=remedy):
        call(fit_of(model, method))
