"""Running a model, or a fit, forwards."""

import numpy as np
import pytest
from results import cases
from results.cases import NEW, SIGMA, X, Y, fit_of
from scipy import stats

import bayeslin as bl

RUNS = 2000


def follows(law, values):
    return stats.kstest(law.cdf(values), "uniform").pvalue.min() > 1e-4


@pytest.mark.parametrize("method", cases.METHODS)
def test_a_regression_follows_its_predictive(method):
    run = fit_of("ridge", method).simulate(NEW, draws=RUNS)
    law = cases.ridge_predictive(NEW)
    assert run.X is NEW and run.y.shape == (RUNS, 7)
    assert follows(stats.norm(law.mean(), SIGMA) if method == "optimize" else law, run.y)
    assert follows(stats.norm(cases.line_of(run.parameters, NEW), SIGMA), run.y)


def test_the_prior_predictive_has_the_priors_spread():
    run = cases.posterior_of("ridge").model.simulate(NEW, draws=RUNS)
    variance = np.sum(cases.with_ones(NEW) ** 2, axis=1) / cases.PRECISION + SIGMA**2
    assert follows(stats.norm(0, np.sqrt(variance)), run.y)


def test_labels_come_at_the_predicted_rate():
    run = fit_of("logistic", "exact").simulate(NEW, draws=RUNS)
    counts = stats.binom(RUNS, cases.logistic_probability(NEW))
    assert np.all(np.abs((run.y == "yes").sum(axis=0) - counts.mean()) < 4 * counts.std())


def test_naive_bayes_generates_features_too():
    fit = fit_of("naive_bayes", "optimize")
    run = fit.simulate(RUNS)
    codes = 1 * (run.y == "yes")
    mean, variance = fit.map["gaussian_mean"][codes], fit.map["gaussian_variance"][codes]
    assert list(run.X) == ["dose", "age"] and follows(stats.norm(mean, np.sqrt(variance)), run.X)
    assert stats.binomtest(codes.sum(), RUNS, fit.map["class_probs"][1]).pvalue > 1e-3


@pytest.mark.parametrize("model", cases.MODELS)
@pytest.mark.slow
def test_one_run_is_seeded_and_ready_to_condition_on(model):
    fit = fit_of(model, "exact")
    run = fit.simulate()
    np.testing.assert_array_equal(run.y, fit.simulate(seed=0).y)
    assert not np.array_equal(run.y, fit.simulate(seed=2**70 + 1).y)
    assert "30 rows" in repr(fit.posterior.model.condition(run.X, run.y))
    assert "shape (30,)" in repr(run)


def test_simulated_rows_are_not_the_fits_own():
    fit = bl.RidgeRegression().condition(X.to_numpy(), Y).exact()
    fit.simulate().X[:] = 0
    np.testing.assert_array_equal(fit.simulate().X, X)


def test_a_formulas_training_rows_come_back_as_named_features():
    frame = X.assign(gain=Y, group=np.resize(["a", "b", "c"], 30))
    fit = bl.RidgeRegression().condition(formula="gain ~ scale(dose) + group", data=frame).exact()
    run = fit.simulate()
    assert tuple(run.X.columns) == fit.features
    np.testing.assert_allclose(run.X @ fit.mean["coef"] + fit.mean["intercept"], fit.predict(frame))


def test_a_flat_site_takes_a_value_or_is_named():
    model = bl.RidgeRegression(precision=1.0, sigma=1e-9)
    with pytest.raises(bl.DataError, match="'intercept' has a flat prior"):
        model.simulate(NEW)
    run = model.simulate(NEW, intercept=3.0, coef=[1, 2])
    np.testing.assert_allclose(run.y, 3 + NEW @ [1, 2], atol=1e-7)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"sigma": -1}, "sigma=-1 is outside"),
        ({"coef": [1, 2, 3]}, r"shape \(2,\)"),
        ({"slope": 1}, "no parameter 'slope'"),
        ({"draws": 0}, "draws=0"),
    ],
)
def test_bad_values_are_refused(values, message):
    with pytest.raises(bl.DataError, match=message):
        bl.RidgeRegression().simulate(NEW, **values)


@pytest.mark.parametrize(("model", "rows"), [("logistic", None), ("ridge", NEW)])
def test_trials_are_not_ignored(model, rows):
    with pytest.raises(bl.DataError, match="trials="):
        fit_of(model, "exact").simulate(rows, trials=5)
