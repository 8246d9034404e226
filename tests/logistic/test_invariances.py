"""Ways of presenting the same data that must give the same posterior."""

import numpy as np
import numpyro.distributions as dist
import pytest
from helpers import assert_same_parameters
from logistic.oracles import labelled, weights_of

import bayeslin as bl

MODELS = {
    "default": bl.LogisticRegression(),
    "precision": bl.LogisticRegression(precision=0.7),
    "standardized": bl.LogisticRegression(precision=0.7, standardize=True, intercept="penalized"),
    "learned": bl.LogisticRegression(precision=dist.Gamma(3.0, 2.0)),
}
every_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
every_seed = pytest.mark.parametrize("seed", range(3))


def assert_same_fit(one, other):
    assert_same_parameters(one.map, other.map, atol=1e-7)
    assert_same_parameters(one.sd, other.sd, rtol=1e-6)


@every_model
@every_seed
@pytest.mark.parametrize("classes", [2, 3])
def test_order_of_rows_columns_and_classes(model, seed, classes):
    X, y = labelled(classes=classes, seed=seed)
    rng = np.random.default_rng(seed)
    rows, columns, names = rng.permutation(60), rng.permutation(3), np.roll(np.arange(classes), 1)
    one = model.condition(X, y).laplace()
    other = model.condition(X[rows][:, columns], names[y[rows]]).laplace()
    for kind, sign in (("map", -1), ("sd", 1)):
        expected = weights_of(getattr(one, kind))[..., [0, *(columns + 1)]]
        found = weights_of(getattr(other, kind))
        np.testing.assert_allclose(sign * found if classes == 2 else found[names], expected, 1e-6)
    assert other.log_evidence == pytest.approx(one.log_evidence)


@every_seed
@pytest.mark.parametrize("name", ["default", "standardized"])
def test_rescaling_a_column_changes_no_prediction(name, seed):
    X, y = labelled(seed=seed)
    rng = np.random.default_rng(seed)
    moved = (X + rng.normal(0, 100, 3)) * 10 ** rng.uniform(-8, 8, 3)
    one, other = (MODELS[name].condition(columns, y).laplace() for columns in (X, moved))
    np.testing.assert_allclose(other.predict_proba(moved), one.predict_proba(X), atol=1e-9)
    assert other.log_evidence == pytest.approx(one.log_evidence)


@every_model
@every_seed
def test_binomial_counts_equal_repeated_rows(model, seed):
    rng, X = np.random.default_rng(seed), labelled(20, seed=seed)[0]
    trials = rng.integers(0, 6, 20)
    successes = rng.binomial(trials, 0.4)
    y = np.concatenate([np.arange(count) < won for count, won in zip(trials, successes)])
    repeated = model.condition(np.repeat(X, trials, axis=0), y)
    assert_same_fit(model.condition(X, successes, trials=trials).laplace(), repeated.laplace())


@every_model
@pytest.mark.parametrize("classes", [2, 3])
def test_batches_equal_one_fit_under_the_frozen_prior(model, classes):
    X, y = labelled(classes=classes)
    posterior = model.condition(X[:20], y[:20])
    whole, rest = posterior.model.condition(X, y), np.arange(21, 60)
    for batch in (rest[y[rest] == 0], [20], rest[y[rest] != 0]):
        posterior = posterior.update(X[batch], y[batch])
    assert_same_fit(posterior.laplace(), whole.laplace())
    assert posterior.laplace().log_evidence == pytest.approx(whole.laplace().log_evidence)
    assert bl.compare(posterior.optimize(), whole.optimize("lbfgs")).agrees


def test_batches_of_counts_equal_one_exact_fit():
    X, y = labelled(12, 1)
    model = bl.LogisticRegression(precision=1.0)
    updated = model.condition(X[5:], y[5:], trials=3).update(X[:5], y[:5], trials=3).exact()
    whole = model.condition(X, y, trials=3).exact()
    assert_same_parameters(updated.mean, whole.mean, atol=1e-8)
    assert updated.log_evidence == pytest.approx(whole.log_evidence, abs=1e-8)
