"""The regularisation path, empirical Bayes and simulation."""

import numpy as np
import numpyro.distributions as dist
import pytest
from logistic.oracles import labelled, with_ones
from scipy import special, stats

import bayeslin as bl

PRECISIONS = [3.0, 0.01, 100.0]


@pytest.mark.parametrize("shape", [(60, 3, 2), (60, 3, 3), (6, 11, 2)])
def test_path_equals_separate_fits(shape):
    X, y = labelled(*shape)
    path = bl.regularization_path(bl.LogisticRegression(precision=1.0).condition(X, y), PRECISIONS)
    for at, precision in enumerate(PRECISIONS):
        fit = bl.LogisticRegression(precision=precision).condition(X, y).laplace()
        np.testing.assert_allclose(path.coef[at], fit.map["coef"], atol=1e-7)
        np.testing.assert_allclose(path.intercept[at], fit.map["intercept"], atol=1e-7)
        np.testing.assert_allclose(path.sd[at], fit.sd["coef"], rtol=1e-7)
        assert path.log_evidence[at] == pytest.approx(fit.log_evidence)


def test_effective_df_is_the_trace_of_the_hat_matrix_less_the_intercept():
    X, y = labelled()
    path = bl.regularization_path(bl.LogisticRegression(precision=1.0).condition(X, y), [5.0])
    p = special.expit(path.intercept[0] + X @ path.coef[0])
    data = with_ones(X).T * (p * (1 - p)) @ with_ones(X)
    hat = np.linalg.solve(data + np.diag([0, 5.0, 5, 5]), data)
    assert path.effective_df[0] == pytest.approx(np.trace(hat) - 1)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("arguments", [{}, {"precision": 0}, {"precision": dist.Gamma(2.0, 1.0)}])
def test_default_path_spans_no_shrinkage_to_all(arguments, classes):
    posterior = bl.LogisticRegression(**arguments).condition(*labelled(classes=classes))
    df = bl.regularization_path(posterior).effective_df
    assert np.all(np.diff(df) < 0)
    assert df[[0, -1]] == pytest.approx([3 * (classes - 1), 0], abs=0.02)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.filterwarnings("ignore:newton stopped after 1 step")
def test_path_loo_is_one_newton_step_towards_each_refit(classes):
    (X, y), model = labelled(classes=classes), bl.LogisticRegression(precision=3.0)
    start, losses = model.condition(X, y).optimize().map, []
    for kept in ~np.eye(60, dtype=bool):
        fit = model.condition(X[kept], y[kept]).optimize("newton", start=start, max_iter=1)
        losses.append(-np.log(fit.predict_proba(X[~kept])[0, y[~kept]]))
    found = bl.regularization_path(model.condition(X, y), [3.0]).loo_error[0]
    assert found == pytest.approx(np.mean(losses), rel=1e-8)


@pytest.mark.parametrize("classes", [2, 3])
def test_empirical_bayes_maximises_the_evidence(classes):
    X, y = labelled(200, 5, classes)
    best = bl.empirical_bayes(bl.LogisticRegression(precision=1.0).condition(X, y))
    lower, same, higher = (
        bl.LogisticRegression(precision=best.precision * times)
        .condition(X, y)
        .laplace()
        .log_evidence
        for times in (0.99, 1, 1.01)
    )
    assert lower < same > higher
    assert best.log_evidence == pytest.approx(same)
    assert best.posterior.laplace().log_evidence == pytest.approx(same)
    assert best.posterior.model.precision == best.precision


def test_empirical_bayes_says_when_there_is_no_signal():
    posterior = bl.LogisticRegression(precision=1.0).condition([[-1.0], [1]] * 4, [0, 0, 1, 1] * 2)
    with pytest.warns(bl.DiagnosticWarning, match="infinity"):
        bl.empirical_bayes(posterior)


def test_simulated_counts_follow_the_sigmoid():
    X, trials = np.array([[-1.0], [0], [2]]), np.array([1, 5, 20])
    run = bl.LogisticRegression(precision=0).simulate(
        X, trials=trials, coef=[0.8], intercept=-0.5, draws=4000
    )
    expected = stats.binom(trials, special.expit(0.8 * X[:, 0] - 0.5))
    assert np.all(np.abs(run.y.mean(axis=0) - expected.mean()) < 4.5 * expected.std() / 4000**0.5)


def test_simulated_labels_follow_the_softmax():
    coef, names = np.array([[1.0], [0], [-2]]), ["a", "b", "c"]
    model = bl.LogisticRegression(precision=1.0, intercept=None)
    y = model.simulate(np.ones((4000, 1)), coef=coef, classes=names).y
    counts = [np.sum(y == name) for name in names]
    assert stats.chisquare(counts, 4000 * special.softmax(coef[:, 0])).pvalue > 1e-3


def test_simulated_parameters_follow_the_prior():
    X = labelled()[0]
    run = bl.LogisticRegression(precision=4.0, intercept="penalized").simulate(X, draws=2000)
    assert run.y.shape == (2000, 60)
    assert stats.kstest(run.parameters["coef"].ravel(), stats.norm(0, 0.5).cdf).pvalue > 1e-3
    with pytest.raises(bl.DataError, match="'intercept' has a flat prior"):
        bl.LogisticRegression(precision=4.0).simulate(X)


def test_posterior_simulation_follows_the_new_rows():
    X, y = labelled()
    fit = bl.LogisticRegression().condition(X, np.array(["no", "yes"])[y]).laplace()
    run, p = fit.simulate(X[:7], draws=4000), fit.predict_proba(X[:7])[:, 1]
    assert run.y.shape == (4000, 7)
    assert np.all(np.abs(np.mean(run.y == "yes", axis=0) - p) < 4.5 * np.sqrt(p * (1 - p) / 4000))
