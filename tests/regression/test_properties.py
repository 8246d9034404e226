"""What every regression must do, whatever its likelihood, its prior and its solver."""

from dataclasses import replace

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from helpers import assert_same_parameters
from numpy.testing import assert_allclose
from regression.models import IN_NUMPY, MODELS, NORMAL, ROWS, Case, each_model, models_where
from regression.tables import CASES, TABLE, LogNormal

import bayeslin as bl
from bayeslin.errors import collected_warnings
from bayeslin.models.regression import program
from bayeslin.results.program_check import program_has_this_density

USUAL = models_where(lambda case: case.shape == "usual")
WITH_X = [name for name in USUAL if "~ x" in str(MODELS[name].formula)] + ["curve"]
# One model of each likelihood, under the default prior.
ONE_PREDICTOR = [name for name in CASES if name != "own"] + ["ridge", "logistic"]
ONE_PREDICTOR += ["weibull", "zero_inflated", "beta_binomial"]
DEFAULTS = [*ONE_PREDICTOR, "softmax"]


def assert_same_fit(one, other):
    """By Laplace's approximation, so that the curvature counts too. A lasso has only a MAP."""
    if isinstance(getattr(one.model, "prior", None), dist.Laplace):
        assert_same_parameters(one.optimize().map, other.optimize().map, 1e-6, 1e-8)
        return
    one, other = one.laplace(), other.laplace()
    assert_same_parameters(one.map, other.map, 1e-4, 1e-6)
    for site in ("coef", "intercept", "sigma"):
        assert_allclose(one.sd.get(site, 0), other.sd.get(site, 0), 1e-4)
    assert one._solution.evidence == pytest.approx(other._solution.evidence, abs=1e-4)


@each_model(*IN_NUMPY, among=USUAL)
def test_weights_are_repeated_rows(name):
    case = MODELS[name].unweighted
    repeated = case.condition(ROWS.loc[ROWS.index.repeat(ROWS.times)])
    assert_same_fit(case.condition(weights="times"), repeated)


# A Gaussian process's basis is sized again at each batch. tests/smooths compares its curves.
@each_model(*IN_NUMPY, among=[name for name in USUAL if name != "gaussian process"])
def test_batches_in_any_order_equal_one_fit_under_the_frozen_prior(name):
    case = MODELS[name].unweighted
    first = case.condition(ROWS[:60])
    updated = first.update(data=ROWS[61:][::-1]).update(data=ROWS[60:61])
    assert_same_fit(updated, first.model.condition(data=ROWS))


@each_model(*IN_NUMPY, among=WITH_X)
@pytest.mark.filterwarnings("ignore:This is a singular fit")
def test_units_and_the_order_of_the_rows_and_columns_do_not_matter(name):
    case, other = MODELS[name], ROWS.assign(x=ROWS.x + 100 if name == "curve" else 1e3 * ROWS.x)
    swapped = (
        replace(case, formula=case.formula.replace("x + g", "g + x"))
        if isinstance(case.formula, str)
        else case
    )
    found = swapped.condition(other[::-1]).optimize().predict_draws(other, of="link")
    expected = case.condition().optimize().predict_draws(ROWS, of="link")
    # With effects integrated out, the search rests on differences of the rows' scores.
    is_rough = name in ("curve", "groups", "slopes by group", "sigma, any terms")
    assert_allclose(found, expected, *[1e-3 if is_rough else 1e-6] * 2)


FILED = ["ordinal", "sigma", "ridge, penalty", "poisson", "shape ~ x", "zero ~ g", "known errors"]


@each_model(
    *FILED, among=[*FILED, "logistic, flat", "softmax", "student_t", "own", "lasso", "groups"]
)
def test_a_file_keeps_the_model_with_its_rows_or_without(name, tmp_path):
    fit = MODELS[name].unweighted.condition().optimize()
    for rows in (False, True):
        fit.save(tmp_path / "fit.nc", rows=rows)
        loaded = bl.load(tmp_path / "fit.nc", families=[LogNormal()])
        assert repr(loaded.posterior) == repr(fit.posterior)
        assert loaded.risk(ROWS, loss="log").mean == fit.risk(ROWS, loss="log").mean
    twice = loaded.posterior.update(data=ROWS).optimize()
    expected = fit.posterior.model.condition(data=ROWS, weights=np.full(len(ROWS), 2)).optimize()
    assert_same_parameters(twice.map, expected.map, 1e-5, 1e-7)


# At their MAP these two have an sd of 0, and no density. Their draws are from the program itself.
ON_A_BOUND = ["gaussian process", "sigma, any terms"]


@each_model(*IN_NUMPY, "groups", among=[name for name in USUAL if name not in ON_A_BOUND])
@pytest.mark.filterwarnings("ignore::bayeslin.DiagnosticWarning")
def test_a_corrupted_program_fails_the_comparison(name, monkeypatch):
    def shifted(terms, likelihood, rows, y):
        program.regression(terms, likelihood, replace(rows, X=1.01 * rows.X), y)

    posterior = MODELS[name].condition()
    fit = posterior.laplace() if posterior._problem.prior.effects else posterior.optimize()
    assert program_has_this_density({"fit": fit}).passed
    monkeypatch.setattr("bayeslin.models.regression.problem.regression", shifted)
    assert bl.compare(fit).agrees is False


def with_terms(name, terms, **prior):
    case = MODELS[name]
    return Case(case.likelihood, f"{case.formula.split(' ~ ')[0]} ~ {terms}", prior)


CONFLICT = "prior and the data conflict"


@pytest.mark.parametrize("name", ONE_PREDICTOR)
def test_a_tight_prior_in_the_wrong_place_is_reported(name):
    with pytest.warns(bl.DiagnosticWarning, match=CONFLICT):
        with_terms(name, "z", prior=dist.Normal(-1.0, 0.01)).condition().optimize()
    with_terms(name, "z", prior=dist.Normal(0.0, 1.0)).condition().optimize()


STRONG = ROWS.assign(
    real=ROWS.real + 9 * ROWS.z,
    count=np.round(np.exp(1 + ROWS.z)),
    grade=pd.cut(ROWS.z + ROWS.site % 3 / 3, [-9, 0, 1, 9], labels=list("abc")),
    event=ROWS.z + ROWS.site % 3 / 3 > 0,
)


@pytest.mark.parametrize("terms", ["z", "z + (1 | site)"])
@pytest.mark.parametrize("name", ["ridge", "poisson", "softmax", "ordinal"])
def test_so_is_too_much_shrinkage_with_groups_or_without(name, terms):
    def warned(precision):
        case = with_terms(name, terms, precision=precision, intercept="auto")
        with collected_warnings() as messages:
            case.condition(STRONG).laplace()
        return any(CONFLICT in message for message in messages)

    assert warned(1e4)
    assert not warned(0.01)


@pytest.mark.parametrize("name", ["ridge", "logistic", "poisson", "student_t"])
def test_so_is_a_learned_precision_that_its_own_prior_holds_too_high(name):
    def judge(precision):
        posterior = with_terms(name, "z", precision=precision).condition(STRONG)
        draws = posterior._problem.solver.laplace().draws
        return posterior._problem.prior_warnings(posterior.from_draws(draws)._solution)

    assert CONFLICT in "".join(judge(dist.Gamma(1e3, 0.1)))
    assert not judge(dist.Gamma(1.0, 1.0))


@pytest.mark.parametrize("name", ["ridge", "logistic", "poisson", "student_t"])
def test_so_is_a_default_prior_that_was_scaled_to_rows_in_other_units(name):
    first = with_terms(name, "z").condition(STRONG.assign(z=1e3 * np.roll(STRONG.z, 1)))
    first.optimize()
    with pytest.warns(bl.DiagnosticWarning, match=CONFLICT):
        first.model.condition(data=STRONG).optimize()


@pytest.mark.parametrize("argument", ["prior", pytest.param("intercept", marks=pytest.mark.slow)])
def test_so_is_one_that_is_not_gaussian(argument):
    with pytest.warns(bl.DiagnosticWarning, match="prior and the data conflict"):
        with_terms("poisson", "z", **{argument: dist.Laplace(-1.0, 0.001)}).condition().optimize()
    with_terms("poisson", "z", **{argument: dist.Laplace(0.0, 1.0)}).condition().optimize()


@pytest.mark.parametrize("name", ["ridge", "logistic", "probit", "ordinal", "poisson", "student_t"])
def test_collinear_columns_are_named_and_share_the_map_of_least_norm(name):
    rows = ROWS.assign(double=2 * ROWS.x)
    with pytest.warns(bl.DiagnosticWarning, match="Only the prior informs .* 'x', 'double'"):
        with_terms(name, "x + double").condition(rows).optimize()
    flat = with_terms(name, "x + double + g", precision=0).condition(rows)
    with pytest.warns(bl.DiagnosticWarning, match="least norm"):
        found = flat.optimize().map["coef"]
    slope, *others = with_terms(name, "x + g", precision=0).condition().optimize().map["coef"]
    assert_allclose(found, [slope / 5, 2 * slope / 5, *others], 1e-3 if name == "ordinal" else 1e-7)
    with pytest.raises(bl.ImproperPosteriorError, match="singular"):
        flat.laplace().draws  # noqa: B018


@pytest.mark.parametrize("name", ONE_PREDICTOR)
def test_a_declared_level_is_predicted_from_the_prior_and_learned_by_an_update(name):
    case = with_terms(name, "x + g", precision=4.0)
    posterior = case.condition(ROWS.assign(g=pd.Categorical(ROWS.g, list("abcd"))))
    new = ROWS[:2].assign(x=50.0, g=["a", "d"])
    assert_allclose(*posterior.optimize().predict_draws(new, of="link")[0])
    known, unseen = posterior.laplace().predict_draws(new, of="link").T
    assert np.std(unseen - known) == pytest.approx(0.5, rel=0.05)  # 4.5 Monte Carlo errors
    both = case.condition(pd.concat([ROWS, new])).optimize()
    updated = posterior.update(data=new).optimize()
    assert_allclose(updated.map["coef"], both.map["coef"], atol=0.01)  # the priors' scales moved


@pytest.mark.parametrize("name", DEFAULTS)
def test_a_table_of_a_new_shape_compiles_nothing(name, compilations):
    with_terms(name, "x + g").condition().laplace()
    compilations.clear()
    posterior = with_terms(name, "x + exposure + g").condition(ROWS[:61])
    posterior.optimize().predict(ROWS)
    posterior.laplace(draws=10).slope("x")
    assert not compilations


@pytest.mark.parametrize("name", ["ridge", "logistic", "softmax", "poisson", "ordinal", "gamma"])
def test_a_path_is_the_fits_at_its_precisions_and_empirical_bayes_the_best(name):
    posterior = with_terms(name, "z", precision=1.0).condition()
    best = bl.empirical_bayes(posterior)
    path = bl.regularization_path(best.posterior, best.precision * np.array([0.9, 1, 1.1]))
    fit = best.posterior.laplace()
    assert path.log_evidence.argmax() == 1
    assert_allclose([path.log_evidence[1], fit.log_evidence], best.log_evidence, 1e-8)
    assert_allclose(path.coef[1], fit.mean["coef"], 1e-6, 1e-8)
    assert_allclose(path.sd[1], fit.sd["coef"], 1e-6)


@pytest.mark.parametrize(
    ("likelihood", "formula"),
    [
        ("poisson", "count ~ x + g"),
        pytest.param("gaussian", "real ~ x + (1 | g)", marks=pytest.mark.slow),
    ],
)
def test_a_paths_leave_one_out_error_is_that_of_refits(likelihood, formula):
    table, model = TABLE[:24], bl.Regression(likelihood, precision=30.0)
    posterior = model.condition(formula, table)
    path, fitted = bl.regularization_path(posterior, [0.0, 30.0]), posterior.laplace()
    assert_allclose(path.coef[1], fitted.mean["coef"], 1e-3)
    assert path.effective_df[1] < path.effective_df[0] == len(fitted.features)
    losses = []
    for row in range(24):
        rest = posterior.model.condition(data=table, weights=np.arange(24) != row)
        fit, loss = (
            (rest.optimize(), "log") if likelihood == "poisson" else (rest.exact(), "squared")
        )
        losses.append(fit.risk(table[row : row + 1], loss=loss).mean)
    assert path.loo_error[1] == pytest.approx(np.mean(losses), rel=0.05)


def test_a_lassos_is_that_of_least_squares_leverages_on_the_columns_that_it_keeps():
    model = bl.Regression(bl.likelihoods.Gaussian(1.0), prior=dist.Laplace(0, 0.05))
    path = bl.regularization_path(model.condition("real ~ x + exposure + share", ROWS), [1.0])
    X, is_kept = ROWS[["x", "exposure", "share"]].to_numpy(), path.coef[0] != 0
    assert 0 < is_kept.sum() < 3
    kept = np.column_stack([X[:, is_kept], np.ones(len(X))])
    leverages = np.sum(np.linalg.qr(kept)[0] ** 2, axis=1)
    residuals = ROWS.real - X @ path.coef[0] - path.intercept[0]
    assert path.loo_error[0] == pytest.approx(np.mean((residuals / (1 - leverages)) ** 2), 1e-6)


@pytest.mark.parametrize(
    ("name", "prior"), [("softmax", dist.Normal(0, 0.5)), ("poisson", dist.Laplace(0, 0.1))]
)
@pytest.mark.filterwarnings("ignore::bayeslin.DiagnosticWarning")
def test_groups_that_hardly_vary_leave_a_path_as_it_was(name, prior):
    priors, tiny = {"prior": prior} | NORMAL, dist.LogNormal(np.log(1e-4), 0.1)
    plain = with_terms(name, "z + exposure", **priors)
    grouped = with_terms(name, "z + exposure + (1 | site)", **priors, group_sd=tiny)
    found, expected = (
        bl.regularization_path(one.condition(), [0.1, 9]) for one in (grouped, plain)
    )
    for figure in ("coef", "sd", "loo_error"):
        assert_allclose(getattr(found, figure), getattr(expected, figure), 1e-4, 1e-6)


@pytest.mark.parametrize(
    "formula", ["real ~ z + side + (1 | site)", ["real ~ z + side", "sigma ~ z"]]
)
def test_ard_prunes_a_column_that_says_nothing_whatever_else_the_model_has(formula):
    rows = pd.concat([STRONG.assign(side=-1), STRONG.assign(side=1)])
    model = bl.Regression("gaussian", prior=bl.priors.ARD())
    found = bl.empirical_bayes(model.condition(formula, rows))
    slope = found.posterior.optimize().map["coef"][0]
    # For a coefficient that the rows pin down, the best variance is its square.
    assert_allclose(found.precision, [slope**-2, np.inf], 0.01)


@pytest.mark.slow
@pytest.mark.parametrize("terms", ["x", "x + (1 | site)"])
def test_the_methods_agree_where_sigma_has_a_formula(terms):
    assert Case("gaussian", [f"real ~ {terms}", "sigma ~ x"]).condition().compare().agrees


@pytest.mark.parametrize("name", ["logistic", "poisson", "gamma"])
def test_a_proper_intercept_leaves_a_constant_column_to_the_data(name):
    rows = ROWS.assign(one=1.0)
    found = (
        with_terms(name, "one + z", precision=0, intercept=dist.Normal(2.0, 1.0))
        .condition(rows)
        .laplace()
    )
    expected = with_terms(name, "z", precision=0).condition().optimize().map
    assert found.map["intercept"] == pytest.approx(2.0)
    assert_allclose(found.map["coef"], [expected["intercept"] - 2, *expected["coef"]], 1e-6)


def test_the_closed_form_refuses_a_constant_column_beside_a_proper_intercept():
    flat = {"precision": 0, "intercept": dist.Normal(2.0, 1.0)}
    posterior = with_terms("ridge", "one + z", **flat).condition(ROWS.assign(one=1.0))
    with pytest.warns(bl.DiagnosticWarning):
        exact = posterior.exact()
    for answer in (posterior.optimize, posterior.laplace, lambda: exact.map):
        with pytest.raises(bl.ImproperPosteriorError, match="add up to a constant"):
            answer()
    repeated = with_terms("ridge", "copy + z", **flat).condition(ROWS.assign(copy=ROWS["z"]))
    with pytest.warns(bl.DiagnosticWarning):
        first, second = repeated.exact().map["coef"]
    assert first == pytest.approx(second)


def test_huge_counts_need_no_intercept():
    rows = ROWS.assign(count=1e13 * (1 + ROWS["count"]))
    fit = bl.Regression("poisson").condition("count ~ 0 + g", rows).optimize()
    assert_allclose(fit.map["coef"], np.log(rows.groupby("g")["count"].mean()), 1e-9)
