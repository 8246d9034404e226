"""Changes to the data that must leave the answers as they are."""

import numpy as np
import pytest
from helpers import assert_same_parameters
from numpy.testing import assert_allclose
from ridge.dense import UNKNOWN_SCALES, make_data

import bayeslin as bl

seeds = pytest.mark.parametrize("seed", range(3))
shapes = pytest.mark.parametrize("shape", [(30, 4), (6, 9)])


@pytest.mark.parametrize("case", UNKNOWN_SCALES, ids=str)
def test_the_order_of_the_rows(case):
    (X, y), order = case.data, np.random.default_rng(0).permutation(case.shape[0])
    one, other = case.posterior().exact(), case.model().condition(X[order], y[order]).exact()
    for figure in ("map", "mean", "sd"):
        assert_same_parameters(getattr(one, figure), getattr(other, figure))


@seeds
@shapes
@pytest.mark.parametrize("prior", [{}, {"precision": 2}, {"penalty": 2}], ids=str)
def test_the_order_of_the_columns(prior, shape, seed):
    (X, y), order = make_data(shape, seed), np.random.default_rng(seed).permutation(shape[1])
    model = bl.RidgeRegression(**prior)
    one, other = model.condition(X, y).exact(), model.condition(X[:, order], y).exact()
    assert_allclose(one.mean["coef"][order], other.mean["coef"], rtol=1e-8)
    assert_allclose(one.sd["coef"][order], other.sd["coef"], rtol=1e-8)
    assert one.log_evidence == pytest.approx(other.log_evidence, abs=1e-8)


@seeds
@shapes
@pytest.mark.parametrize("prior", [{}, {"precision": 2, "standardize": True}], ids=str)
def test_the_units_and_origin_of_the_columns(prior, shape, seed):
    rng, (X, y) = np.random.default_rng(seed), make_data(shape, seed)
    new = rng.standard_normal((3, shape[1]))
    units, origin = 10 ** rng.uniform(-8, 8, shape[1]), rng.uniform(-1e3, 1e3, shape[1])
    model = bl.RidgeRegression(**prior)
    one, other = model.condition(X, y).exact(), model.condition((X + origin) * units, y).exact()
    assert_allclose(one.predict_interval(new), other.predict_interval((new + origin) * units), 1e-8)
    assert_allclose(one.sd["coef"], other.sd["coef"] * units, rtol=1e-8)
    assert one.log_evidence == pytest.approx(other.log_evidence, abs=1e-8)


@shapes
@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_the_units_of_y_under_the_default_prior(unit, shape):
    (X, y), model = make_data(shape), bl.RidgeRegression()
    one, other = model.condition(X, y).exact(), model.condition(X, unit * y).exact()
    assert_allclose(other.summary() / unit, one.summary(), rtol=1e-6)


@pytest.mark.parametrize("prior", [{}, {"precision": 2}, {"penalty": 2}, {"precision": 0}], ids=str)
def test_a_shift_of_y_moves_only_the_intercept(prior):
    (X, y), model = make_data((30, 4)), bl.RidgeRegression(**prior)
    one, other = model.condition(X, y).exact(), model.condition(X, y + 1000).exact()
    assert_same_parameters(other.mean, one.mean | {"intercept": one.mean["intercept"] + 1000})
    assert_same_parameters(other.sd, one.sd)


def test_the_callers_arrays_are_neither_changed_nor_relied_on():
    X, y = make_data((30, 4))
    expected = bl.RidgeRegression(precision=0).condition(X.copy(), y.copy()).exact().mean
    posterior = bl.RidgeRegression(precision=0).condition(X, y)
    assert np.array_equal(X, make_data((30, 4))[0])
    X[:], y[:] = 0, 0
    assert_same_parameters(posterior.exact().mean, expected, rtol=0)
