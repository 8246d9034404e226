"""NIST's certified regressions, at default settings and on the columns as given."""

import numpy as np
import pytest

import bayeslin as bl

PROBLEMS = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
PROBLEMS += [f"Wampler{number}" for number in range(1, 6)]


@pytest.fixture(scope="module")
def problems(accuracy, reference_data):
    problems = accuracy.nist_problems(reference_data)
    assert list(problems) == PROBLEMS
    return problems


def wanted(name):
    return 7.0 if name == "Filip" else 12.5


@pytest.mark.parametrize("name", PROBLEMS)
def test_coefficients_and_sds_have_the_certified_digits(accuracy, problems, name):
    X, y, entry = problems[name]
    coef, sd, residual_sd = accuracy.least_squares(X, y, entry["intercept"])
    assert accuracy.digits(coef, entry["coefficients"]) >= wanted(name)
    assert accuracy.digits(sd, entry["coefficient_sd"]) >= wanted(name)
    assert accuracy.digits(residual_sd, entry["residual_sd"]) >= wanted(name)


@pytest.mark.filterwarnings("ignore:The line fits y perfectly")
@pytest.mark.parametrize("keep_rows", [True, False])
@pytest.mark.parametrize("name", PROBLEMS)
def test_the_digits_survive_the_default_sigma_and_any_row_order(
    accuracy, problems, name, keep_rows
):
    X, y, entry = problems[name]
    order = np.random.default_rng(0).permutation(len(y))
    model = bl.RidgeRegression(precision=0, intercept="flat" if entry["intercept"] else None)
    mode = model.condition(X[order], y[order], keep_rows=keep_rows).exact().map
    assert accuracy.digits(accuracy.weights(mode), entry["coefficients"]) >= wanted(name)


@pytest.mark.parametrize("name", ["Norris", "Pontius", "Longley", "Filip", "Wampler4"])
def test_jeffreys_posterior_is_students_t_on_the_certified_errors(accuracy, problems, name):
    X, y, entry = problems[name]
    fit = bl.RidgeRegression(precision=0, sigma="jeffreys").condition(X, y).exact()
    freedom = entry["residual_df"]
    errors = accuracy.weights(fit.sd) * np.sqrt((freedom - 2) / freedom)
    assert accuracy.digits(accuracy.weights(fit.mean), entry["coefficients"]) >= wanted(name)
    assert accuracy.digits(errors, entry["coefficient_sd"]) >= min(wanted(name), 10)
