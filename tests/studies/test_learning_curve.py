"""Learning curves: the same splits for all models, honest refits, and nothing compiled."""

import logging

import jax
import numpy as np
import pandas as pd
import pytest
from naive_bayes.family_table import mixed_table
from numpy.testing import assert_allclose
from scipy import sparse, stats

import bayeslin as bl
from bayeslin.studies.learning_curve import _split


def two_clouds(rows=80):
    y = np.arange(rows) % 2
    return np.random.default_rng(0).normal(y[:, None], [1, 2], size=(rows, 2)), y


@pytest.mark.parametrize("frozen", [False, True])
def test_each_risk_is_that_of_an_ordinary_fit_on_the_shared_split(frozen):
    (X, y), bayes, logistic = two_clouds(), bl.NaiveBayes(), bl.LogisticRegression()
    if frozen:
        bayes, logistic = (one.condition(3 * X[:9], y[:9]).model for one in (bayes, logistic))
    models = {"a": bayes, "b": (bayes, "averaged"), "c": logistic, "d": (logistic, "averaged")}
    curve = bl.learning_curve(models, X, y, [4, 20], splits=2, loss="log", test_size=30, seed=5)
    expected, rng = [], np.random.default_rng(5)
    for size in (4, 4, 20, 20):
        train, test = _split(y, True, size, 30, rng)
        assert (len(train), len(test), len({*train, *test})) == (size, 30, size + 30)
        exact = bayes.condition(X[train], y[train]).exact()
        laplace = logistic.condition(X[train], y[train]).laplace()
        fits = [exact.at_map(), exact, laplace.at_map(), laplace]
        expected += [fit.risk(X[test], y[test], "log").mean for fit in fits]
    assert list(curve.splits) == ["model", "size", "split", "risk"]
    assert_allclose(curve.splits["risk"], expected, rtol=1e-8)
    row = curve.table.set_index(["model", "size"]).loc["b", 20]
    assert_allclose(row, [np.mean(expected[9::4]), stats.sem(expected[9::4])], rtol=1e-6)


def test_least_squares_follows_its_known_curve():
    """With d normal columns and unit noise, the expected test error is 1 + d / (n - d - 1)."""
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(20_000, 3)), rng.normal(size=20_000)
    model = bl.RidgeRegression(precision=0, sigma=1, intercept=None)
    y = X.sum(axis=1) + noise / noise.std()
    table = bl.learning_curve({"least squares": model}, X, y, [12, 40], splits=100).table
    assert np.all(np.abs(table["risk"] - 1 - 3 / (table["size"] - 4)) < 4 * table["se"])


def test_new_sizes_and_splits_compile_nothing(caplog):
    X, y, chosen = mixed_table(classes=2)
    bayes, logistic = bl.NaiveBayes(chosen), bl.LogisticRegression()
    models = {"a": bayes, "b": (bayes, "averaged"), "c": logistic, "d": (logistic, "averaged")}
    bl.learning_curve(models, X, y, [5], splits=2)
    with jax.log_compiles(), caplog.at_level(logging.WARNING, "jax"):
        bl.learning_curve(models, X, y, [2, 17, 70], splits=3, seed=1)
        assert not caplog.records
        jax.jit(lambda x: x + 1)(0.0)
        assert caplog.records  # so a compilation would have been seen


def test_a_rare_class_is_in_every_training_set():
    y, rng = np.repeat([0, 1, 2], [50, 45, 2]), np.random.default_rng(0)
    assert all(set(y[_split(y, True, 4, 10, rng)[0]]) == {0, 1, 2} for _ in range(30))


def test_sparse_counts_and_the_plot():
    X, y = two_clouds()
    counts = sparse.csr_array(np.floor(np.abs(X)))
    curve = bl.learning_curve({"words": bl.NaiveBayes()}, counts, y, [4, 30], splits=3)
    model = bl.NaiveBayes(bl.families.Multinomial())
    dense = bl.learning_curve({"words": model}, counts.toarray(), y, [4, 30], splits=3)
    pd.testing.assert_frame_equal(curve.splits, dense.splits)
    assert_allclose(curve.plot().lines[0].get_ydata(), curve.table["risk"])
    assert "words" in repr(curve)


def test_warnings_are_gathered_into_one():
    X, y = two_clouds()
    model = bl.RidgeRegression(precision=0, sigma=1)
    with pytest.warns(bl.DiagnosticWarning, match="The fits gave") as caught:
        bl.learning_curve({"singular": model}, X[:, [0, 0]], y, [10], splits=4)
    assert len(caught) == 1


def test_a_failure_names_the_model_and_the_size():
    with pytest.raises(bl.ImproperPosteriorError, match="'flat' failed on a training set of 2"):
        bl.learning_curve({"flat": bl.NaiveBayes(smoothing=0)}, *two_clouds(), [2])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"models": [bl.NaiveBayes()]}, "must map names"),
        ({"models": {}}, "at least one"),
        ({"models": {"a": (bl.NaiveBayes(), "nuts")}}, "nuts"),
        ({"models": {"a": bl.NaiveBayes(), "b": bl.RidgeRegression()}}, "all classifiers"),
        ({"models": {"a": bl.NaiveBayes(bl.families.Poisson())}}, "whole number"),
        ({"sizes": 10}, "not a list"),
        ({"sizes": [1]}, "sizes"),
        ({"sizes": [80]}, "below the 80 rows"),
        ({"loss": "hinge"}, "hinge"),
    ],
)
def test_bad_arguments_are_refused(change, message):
    X, y = two_clouds()
    with pytest.raises(bl.DataError, match=message):
        bl.learning_curve(
            **{"models": {"a": bl.NaiveBayes()}, "X": X, "y": y, "sizes": [9]} | change
        )
