"""A sparse X gives the answers of the dense one, and is not made dense."""

import tracemalloc

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from helpers import assert_same_parameters
from numpy.testing import assert_allclose
from scipy import sparse

import bayeslin as bl
from bayeslin.data.matrices import column_moments
from bayeslin.models.regression.gaussian import sparse as sparse_ridge
from bayeslin.models.regression.solve.rotated import solver as rotated

RNG, ROWS = np.random.default_rng(0), 120
DENSE = RNG.poisson(0.3, (ROWS, 6)).astype(float)
DENSE[:, 0] = RNG.normal(2000, 1, ROWS)
X, SIGNAL = sparse.csr_array(DENSE), DENSE[:, 1] - DENSE[:, 2]
WEIGHTS, OFFSET = np.resize([1, 0, 2.5], ROWS), RNG.normal(size=ROWS)
Y, NOISY = SIGNAL + OFFSET + RNG.normal(size=ROWS), SIGNAL + RNG.logistic(size=ROWS)
CASES = {
    "ridge": (bl.RidgeRegression(), Y, OFFSET),
    "penalty": (bl.RidgeRegression(penalty=1.0), Y, None),
    "least squares": (bl.RidgeRegression(precision=0), Y, None),
    "logistic": (bl.LogisticRegression(), NOISY > 0, OFFSET),
    "prior mean": (bl.LogisticRegression(prior=dist.Normal(0.001, 1)), NOISY > 0, None),
    "learned": (bl.LogisticRegression(precision=dist.Gamma(3.0, 1.0)), NOISY > 0, None),
    "flat": (bl.LogisticRegression(precision=0), NOISY > 0, None),
    "softmax": (bl.LogisticRegression(precision=1.0), np.digitize(NOISY, [-1, 1]), None),
}


@pytest.fixture(params=["as small", "as large"])
def route(request, monkeypatch):
    """A small X is sent the way of a large one too, where the dense answer is cheap to check."""
    if request.param == "as large":
        monkeypatch.setattr(sparse_ridge, "FACTORISING_WORK", 0)
        monkeypatch.setattr(rotated, "SMALL_SPARSE", 0)


def pair(name):
    model, y, offset = CASES[name]
    return [model.condition(one, y, weights=WEIGHTS, offset=offset) for one in (X, DENSE)]


@pytest.mark.parametrize("name", CASES)
def test_sparse_and_dense_agree(name, route):
    ours, theirs = pair(name)
    expected, new = theirs.laplace(), {"offset": CASES[name][2]}
    for method in ("newton", "lbfgs"):
        assert_same_parameters(ours.optimize(method).map, expected.map, 1e-6, 1e-7)
    found = ours.laplace()
    assert_same_parameters(found.sd, expected.sd, 1e-6)
    if name != "softmax":  # whose probabilities are averaged over draws
        predict = bl.Fit.predict_proba if found.classes else bl.Fit.predict_interval
        for fit in (found, expected):
            assert_allclose(predict(fit, X, **new), predict(expected, DENSE, **new), 1e-6, 1e-7)
    if not found.classes:
        assert_allclose(ours.exact().loo().pointwise, theirs.exact().loo().pointwise, 1e-6)
    paths = [bl.regularization_path(one, [1.0]) for one in (ours, theirs)]
    assert_allclose(paths[0].loo_error, paths[1].loo_error, 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("route", ["as large"], indirect=True)
@pytest.mark.parametrize("name", ["ridge", "learned", "softmax"])
def test_nuts_on_sparse_rows_has_the_dense_posterior(name, route):
    ours, theirs = pair(name)
    fit = ours.sample()
    assert bl.compare(fit, ours.optimize()).agrees
    expected = theirs.exact() if name == "ridge" else theirs.sample()
    # Each mean has an error of at most 0.05 sd, at the least ESS that passes.
    assert np.abs((fit.mean["coef"] - expected.mean["coef"]) / expected.sd["coef"]).max() < 0.2
    assert_allclose(fit.sd["coef"], expected.sd["coef"], 0.15)


@pytest.mark.parametrize("route", ["as large"], indirect=True)
def test_a_wide_x_that_fits_perfectly_has_no_map(route):
    with pytest.raises(bl.ImproperPosteriorError, match="can fit y perfectly"):
        bl.RidgeRegression(precision=1.0).condition(X.T[1:], Y[:5]).optimize()


@pytest.mark.parametrize("model", [bl.RidgeRegression(penalty=1.0), bl.LogisticRegression()])
def test_a_large_x_is_never_made_dense(model):
    large = sparse.random_array((4_000, 5_000), density=0.001, rng=np.random.default_rng(0))
    y = np.arange(4_000) % 2
    tracemalloc.start()
    fit = model.condition(large, y).optimize(tol=1e-3)
    fit.predict(large)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.converged and peak < 8 * 4_000 * 5_000 / 2


def test_column_moments_of_constants_are_exact():
    table = np.column_stack([DENSE, np.full(ROWS, 0.1), np.zeros(ROWS)])
    mean, sd = column_moments(sparse.csr_array(table), WEIGHTS)
    assert_allclose(mean, np.average(table, axis=0, weights=WEIGHTS))
    assert_allclose(sd[:6] ** 2, np.average((DENSE - mean[:6]) ** 2, axis=0, weights=WEIGHTS))
    assert not sd[6:].any()


def test_columns_take_names(tmp_path):
    names, model = list("abcdef"), bl.RidgeRegression()
    frame = pd.DataFrame(DENSE, columns=names).astype(pd.SparseDtype(float, 0))
    for posterior in (model.condition(X, Y, features=names), model.condition(frame, Y)):
        posterior.exact().save(tmp_path / "fit.nc")
        fit = bl.load(tmp_path / "fit.nc")
        assert fit.features == tuple(names) and sparse.issparse(fit._problem.rows.X)
        assert_allclose(fit.predict(frame[names[::-1]]), fit.predict(X))
        assert sparse.issparse(fit.simulate().X)
    assert bl.NaiveBayes().condition(X, Y > 0, features=names).exact().features == tuple(names)
    for features, message in [(names[1:], "5 name"), (["a"] * 6, "more than once"), ("a", "str")]:
        with pytest.raises(bl.DataError, match=message):
            model.condition(X, Y, features=features)
    with pytest.raises(bl.DataError, match="named already"):
        model.condition(frame, Y, features=list("uvwxyz"))
