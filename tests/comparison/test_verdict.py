"""The verdict fails when an answer is wrong, and is withheld when nothing was checked."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from logistic.oracles import bioassay, labelled

import bayeslin as bl
from bayeslin.models.regression.terms.groups import GroupTerm

X, LABELS = labelled()
RESPONSE = X @ [1.0, -0.5, 0.2] + np.random.default_rng(0).standard_normal(60)
RIGHT_AND_WRONG = {
    "ridge": (bl.RidgeRegression(precision=1.0), bl.RidgeRegression(precision=30.0), RESPONSE),
    "logistic": (
        bl.LogisticRegression(precision=1.0),
        bl.LogisticRegression(precision=5.0),
        LABELS,
    ),
    "bayes": (bl.NaiveBayes(), bl.NaiveBayes(bl.families.Gaussian(variance_rows=4.0)), LABELS),
}


@pytest.fixture(scope="module", params=RIGHT_AND_WRONG)
def case(request):
    right, wrong, y = RIGHT_AND_WRONG[request.param]
    return right.condition(X, y).compare(), wrong.condition(X, y), y


def failures(comparison):
    assert comparison.agrees is False
    assert "Do the methods agree? No." in repr(comparison)
    return " ".join(line for line in repr(comparison).splitlines() if "[FAILED]" in line)


def with_fit(comparison, fit):
    return bl.compare(*(comparison.fits | {fit.method: fit}).values())


def with_draws(sampled, draws):
    return replace(sampled, _solution=replace(sampled._solution, draws=draws, sampled_density={}))


def altered(sampled, change):
    """The fit with the draws of its first unconstrained site changed, given their mean and sd."""
    site = "coef" if "coef" in sampled.draws else "gaussian_mean"
    draws = change(sampled.draws[site], sampled.mean[site], sampled.sd[site])
    return with_draws(sampled, sampled.draws | {site: draws})


def test_right_answers_agree(case):
    assert case[0].agrees is True, case[0]
    assert "FAILED" not in repr(case[0])


def test_draws_from_another_posterior_fail(case):
    comparison, wrong, _ = case
    impostor = with_draws(comparison.fits["sample"], wrong.sample().draws)
    failed = failures(with_fit(comparison, impostor))
    assert "fit the model's density" in failed
    assert ("means and sds" in failed) == ("exact" in comparison.fits)


@pytest.mark.parametrize(
    "change",
    [
        lambda draws, mean, sd: draws + 0.2 * sd,
        lambda draws, mean, sd: mean + 1.25 * (draws - mean),
    ],
    ids=["shifted", "widened"],
)
def test_distorted_draws_fail_even_with_no_exact_fit(case, change):
    assert "fit the model's density" in failures(
        bl.compare(altered(case[0].fits["sample"], change))
    )


@pytest.mark.parametrize("size", [1, 100])
def test_one_shifted_chain_fails(case, size):
    def shift(draws, mean, sd):
        return np.concatenate([draws[:1] + size * sd, draws[1:]])

    assert "converged" in failures(with_fit(case[0], altered(case[0].fits["sample"], shift)))


def test_an_unconverged_optimiser_fails(case):
    with pytest.warns(bl.DiagnosticWarning):
        early = case[0].fits["sample"].posterior.optimize("gradient_descent", max_iter=2)
    assert "optimiser converged" in failures(bl.compare(early))
    assert "optimised MAP" in failures(with_fit(case[0], replace(early, converged=True)))


def test_fits_of_another_model_or_other_data_fail(case):
    comparison, wrong, y = case
    fit = comparison.fits["optimize"]
    model, nudged = fit.posterior.model, X + 1e-6 * (np.arange(60) == 5)[:, None]
    others = model.condition(nudged, y), model.condition(X, y[::-1]), model.condition(X[1:], y[1:])
    for other in (wrong, *others):
        assert "same data and model" in failures(bl.compare(fit, other.optimize()))


def test_the_same_rows_in_another_order_agree(case):
    fit = case[0].fits["optimize"]
    assert bl.compare(fit, fit.posterior.model.condition(X[::-1], case[2][::-1]).optimize()).agrees


def test_a_change_in_a_small_column_is_seen_beside_a_large_one():
    model, graded = bl.LogisticRegression(precision=1.0), X * [1e8, 1, 1e-8]
    one, other = (model.condition(graded * [1, 1, sign], LABELS).optimize() for sign in (1, -1))
    assert "same data and model" in failures(bl.compare(one, other))


def test_fits_of_different_kinds_of_model_can_still_be_shown():
    fits = [model.condition(X, y).optimize() for model, _, y in RIGHT_AND_WRONG.values()]
    assert "same data and model" in failures(bl.compare(*fits))


@pytest.mark.parametrize("method", ["optimize", "laplace"])
def test_a_lone_fit_has_no_verdict(case, method):
    comparison = bl.compare(case[0].fits[method])
    assert comparison.agrees is None
    assert "No check applies" in repr(comparison)


@pytest.mark.parametrize("method", ["exact", "laplace"])
def test_a_search_that_always_stops_early_does_not_vouch_for_itself(method, monkeypatch):
    monkeypatch.setattr("bayeslin.inference.optimizers.Curvature.goal", lambda *_: 0.3)
    posterior = bioassay()
    assert "MAP" in failures(bl.compare(getattr(posterior, method)(), posterior.optimize()))


def test_too_few_draws_fail():
    with pytest.warns(bl.DiagnosticWarning):
        comparison = bioassay().compare(draws=3)
    assert "converged" in failures(comparison)


def test_compare_takes_only_fits():
    for arguments in ((), (bioassay(),)):
        with pytest.raises(bl.DataError, match="one or more fits"):
            bl.compare(*arguments)


def test_group_effects_are_held_to_the_program_with_no_sampler(monkeypatch):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=80), "g": np.arange(80) % 8})
    table["y"] = table.x + rng.normal(size=8)[table.g] + rng.normal(size=80)

    def comparison():
        posterior = bl.RidgeRegression().condition("y ~ x + (1 | g)", table)
        return posterior.compare(["exact", "optimize"])

    assert comparison().agrees
    monkeypatch.setattr(GroupTerm, "predictor", lambda *_: 0.0)
    assert "hand-written log density differs" in failures(comparison())
    # The test of the effects finds it too, by itself.
    monkeypatch.setattr("bayeslin.results.program_check._fault_in_joint", lambda *_: "")
    assert "effects are not at the mode" in failures(comparison())


def test_a_check_with_nothing_to_test_is_not_printed_as_passed():
    posterior = bioassay()
    shown = repr(bl.compare(posterior.exact(), posterior.laplace()))
    assert "[not made] the methods used the program's density" in shown
