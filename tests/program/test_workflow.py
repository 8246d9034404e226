"""A program's fit: predictions, scores, simulation, ArviZ, plots and files."""

import functools
import pickle

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from jax.scipy.special import logit
from numpy.testing import assert_allclose, assert_array_equal
from program import cases
from program.cases import BUILT_IN, HEIGHT, NOISE, WEIGHT, edited
from scipy import special, stats

import bayeslin as bl

GRID = np.array([30.0, 45.0, 70.0])
PEOPLE = pd.DataFrame({"weight": WEIGHT, "height": HEIGHT})


def predictive(weight, rows=slice(None)):
    """Of a new height under `gaussian_line`, given some of the training rows."""
    mean, covariance = cases.gaussian_answer(WEIGHT[rows], HEIGHT[rows])
    design = np.column_stack([np.ones(len(weight)), weight])
    return stats.norm(design @ mean, np.sqrt(np.sum(design @ covariance * design, 1) + NOISE**2))


@pytest.fixture(scope="module")
def exact():
    return bl.Program(cases.gaussian_line).condition(WEIGHT, HEIGHT).exact()


@pytest.fixture(scope="module")
def sampled():
    return bl.Program(cases.line).condition(WEIGHT, height=HEIGHT).sample()


def test_predictions_match_the_closed_form(exact):
    expected = predictive(GRID)
    for new in (
        {"weight": GRID},
        {"weight": list(GRID)},
        pd.DataFrame({"weight": GRID, "id": "x"}),
    ):
        assert_allclose(exact.predict(new), expected.mean(), rtol=1e-8)
    # The 5% quantile of 4,000 draws has a standard error of 0.033 sds.
    errors = (exact.predict_interval({"weight": GRID}).T - expected.interval(0.9)) / expected.std()
    assert np.abs(errors).max() < 4.5 * 0.033
    assert exact.predict({"weight": 45.0})[0] == pytest.approx(expected.mean()[1])


def test_observed_sites_are_drawn_afresh_whatever_obs_holds(exact):
    with_heights = exact.predict_interval({"weight": GRID, "height": np.zeros(3)})
    assert_array_equal(with_heights, exact.predict_interval({"weight": GRID}))
    simulated = exact.simulate(draws=500)
    assert simulated.y.shape == (500, 40)
    means = simulated.parameters["a"][:, None] + np.outer(simulated.parameters["b"], WEIGHT)
    assert stats.kstest((simulated.y - means).ravel() / NOISE, "norm").pvalue > 1e-3


def test_risk_scores_new_rows(exact):
    new = pd.DataFrame({"weight": GRID, "height": [140.0, 150.0, 190.0]})
    expected = predictive(GRID)
    assert exact.risk(new).mean == pytest.approx(np.mean((new.height - expected.mean()) ** 2))
    score = exact.risk({"weight": GRID}, new.height, loss="log").mean
    assert score == pytest.approx(-expected.logpdf(new.height).mean(), rel=1e-6)
    with pytest.raises(bl.DataError, match="no values for 'height'"):
        exact.risk({"weight": GRID})


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"height": GRID}, "no 'weight', which the program reads"),
        ({"wieght": GRID}, "no argument 'wieght'.*'weight'"),
        ({"weight": GRID, "height": GRID[:2]}, "differ in length"),
        ({"weight": GRID[:, None]}, r"shape \(3, 1\)"),
        (GRID, "a mapping or a frame"),
    ],
)
def test_bad_new_rows_are_refused(exact, new, message):
    with pytest.raises(bl.DataError, match=message):
        exact.predict(new)


def test_a_function_of_a_frame_predicts_from_a_frame():
    program = bl.Program(lambda data: cases.gaussian_line(data["weight"], data["height"]))
    fit, new = program.condition(PEOPLE).optimize(), pd.DataFrame({"weight": GRID})
    for rows in (new, {"data": new}, {"weight": GRID}):
        assert_allclose(fit.predict(rows), predictive(GRID).mean(), rtol=1e-8)


def test_a_site_with_a_value_for_each_row_cannot_predict_other_rows():
    def schools(error, y):
        effect = numpyro.sample("effect", dist.Normal().expand([len(error)]))
        numpyro.sample("y", dist.Normal(effect, error), obs=y)

    with pytest.raises(bl.DataError, match=r"'effect' was fitted with shape \(3,\)"):
        bl.Program(schools).condition(np.ones(3), GRID).optimize().predict({"error": [1.0]})


def test_rows_tells_a_per_row_argument_from_one_of_the_same_length():
    def function(x, scales, y):
        numpyro.sample(
            "y", dist.Normal(numpyro.sample("b", dist.Normal()) * x, scales.sum()), obs=y
        )

    fits = [
        bl.Program(function, rows=rows).condition(GRID, GRID, GRID).optimize()
        for rows in (None, ["x", "y"])
    ]
    with pytest.raises(bl.DataError, match=r"no 'scales'.*rows="):
        fits[0].predict({"x": [1.0]})
    assert fits[1].predict({"x": [1.0]})[0] == pytest.approx(fits[1].map["b"])


def test_a_classifier_gives_probabilities():
    x = np.linspace(-2, 2, 12)
    fit = bl.Program(cases.logit).condition(x, (x > 0.5).astype(int)).optimize()
    chance = special.expit(fit.map["slope"] * GRID / 50)
    assert_allclose(fit.predict_proba({"x": GRID / 50}), np.column_stack([1 - chance, chance]))
    assert fit.risk({"x": [1.0, -1.0], "y": [1, 1]}).mean == 0.5


def test_site_chooses_among_several():
    def two(x, y, k):
        b = numpyro.sample("b", dist.Normal())
        numpyro.sample("y", dist.Normal(b * x), obs=y)
        numpyro.sample("k", dist.Poisson(np.e ** (b * x)), obs=k)

    x = np.linspace(0, 1, 9)
    fit = bl.Program(two).condition(x, x, np.arange(9) // 3).exact()
    with pytest.raises(bl.DataError, match=r"'y', 'k'. Choose with site="):
        fit.predict({"x": [1.0]})
    assert fit.predict({"x": [1.0]}, site="y")[0] == pytest.approx(fit.mean["b"])
    assert fit.simulate(site="k").y.dtype.kind == "i"
    assert fit.loo().elpd < min(fit.loo(site=site).elpd for site in "yk")
    assert set(fit.to_arviz(log_likelihood=True).log_likelihood.data_vars) == {"y", "k"}


def test_loo_matches_refitting_in_closed_form(exact):
    expected = [
        predictive(WEIGHT[[row]], np.arange(40) != row).logpdf(HEIGHT[row])[0] for row in range(40)
    ]
    assert_allclose(exact.loo().pointwise, expected, atol=1e-6)
    assert_allclose(exact.loo(psis=True).pointwise, expected, atol=0.05)


def test_a_row_that_sways_the_fit_is_refitted():
    height = HEIGHT + 90 * (np.arange(40) == WEIGHT.argmax())
    fit, row = bl.Program(cases.gaussian_line).condition(WEIGHT, height).exact(), WEIGHT.argmax()
    expected = predictive(WEIGHT[[row]], np.arange(40) != row).logpdf(height[row])[0]
    assert fit.loo().pointwise[row] == pytest.approx(expected, rel=1e-2)


def test_a_program_is_ranked_beside_a_built_in_model():
    posterior = BUILT_IN["logistic"]()
    table = bl.rank({"built in": posterior.exact(), "program": edited(posterior).exact()})
    assert_allclose(table[["elpd_diff", "log_bayes_factor"]], 0, atol=1e-5)


def test_deterministic_sites_are_in_the_draws_alone(sampled):
    assert list(sampled.mean) == list(sampled.summary().index) == ["a", "b", "sigma"]
    draws = sampled.draws
    assert_allclose(draws["mean"], draws["a"][..., None] + draws["b"][..., None] * (WEIGHT - 45))
    assert_array_equal(sampled.derive(lambda draw: draw["mean[3]"]).draws, draws["mean"][..., 3])


def test_arviz_gets_every_group(sampled):
    data = sampled.to_arviz(log_likelihood=True, predictive=True, prior=True)
    draws = sampled.draws
    expected = stats.norm(draws["mean"], draws["sigma"][..., None]).logpdf(HEIGHT)
    assert_allclose(data.log_likelihood["height"], expected)
    assert_array_equal(data.observed_data["height"], HEIGHT)
    assert_allclose(data.log_prior["a"], stats.norm(178, 20).logpdf(draws["a"]))
    for group in (data.posterior_predictive, data.prior_predictive):
        assert group["height"].dims == data.log_likelihood["height"].dims
    assert "mean" in data.posterior


def test_the_plots_that_apply_are_drawn_and_the_others_say_why_not(sampled):
    optimized = sampled.posterior.optimize()
    assert bl.plots.contours(sampled, optimized).get_xlabel() == "a"
    assert len(bl.compare(sampled, optimized).plot()) == 3
    assert bl.plots.convergence(optimized) is not None
    assert bl.plots.regression(sampled).get_xlabel() == "weight"
    with pytest.raises(bl.DataError, match="built-in model"):
        bl.plots.decision_boundary(sampled)


@pytest.mark.slow
def test_calibration_passes_and_can_fail():
    posterior = bl.Program(cases.gaussian_line).condition(WEIGHT, HEIGHT)
    assert bl.calibrate(posterior, simulations=50).calibrated

    def too_sure(arguments, height):
        mean, covariance = cases.gaussian_answer(arguments["weight"], height)
        draws = np.random.default_rng(0).multivariate_normal(mean, covariance / 4, (1, 100))
        return {"a": draws[..., 0], "b": draws[..., 1]}

    assert not bl.calibrate(posterior, too_sure, simulations=100).calibrated


def test_calibration_refuses_a_program_that_reads_its_observations():
    def lagged(y):
        numpyro.sample("y", dist.Normal(numpyro.sample("b", dist.Normal()) * np.roll(y, 1)), obs=y)

    with pytest.raises(bl.DataError, match="reads 'y' as well as observing it"):
        bl.calibrate(bl.Program(lagged).condition(HEIGHT))


@pytest.mark.parametrize("method", ["exact", "optimize", "laplace", "sample", "prior"])
def test_a_file_holds_the_results_and_the_function_gives_the_rest(method, sampled, tmp_path):
    fit = sampled if method == "sample" else getattr(sampled.posterior, method)()
    fit.save(tmp_path / "fit.nc")
    alone, whole = bl.load(tmp_path / "fit.nc"), bl.load(tmp_path / "fit.nc", program=cases.line)
    for loaded in (alone, whole):
        pd.testing.assert_frame_equal(loaded.summary(), fit.summary())
        assert repr(loaded) == repr(fit)
        assert repr(loaded.posterior) == repr(fit.posterior)
    if method != "optimize":
        assert_array_equal(alone.draws["mean"], fit.draws["mean"])
        assert_array_equal(alone.to_arviz().observed_data["height"], HEIGHT)
    assert_allclose(whole.predict({"weight": GRID}), fit.predict({"weight": GRID}))
    for needs_code in (lambda: alone.predict({"weight": GRID}), alone.posterior.sample):
        with pytest.raises(bl.UnavailableError, match="program="):
            needs_code()


def test_a_fit_can_be_pickled(exact):
    restored = pickle.loads(pickle.dumps(exact))
    assert_array_equal(restored.draws["a"], exact.draws["a"])


def test_another_function_is_refused_and_rows_can_be_left_out(sampled, tmp_path):
    path = tmp_path / "fit.nc"
    sampled.save(path)
    for other in (cases.gaussian_line, lambda weight, height: cases.line(weight + 0.01, height)):
        with pytest.raises(bl.DataError, match="not the function that was saved"):
            bl.load(path, program=other)
    sampled.save(path, rows=False)
    assert repr(HEIGHT[7].item()).encode() not in path.read_bytes()
    assert_array_equal(bl.load(path).draws["b"], sampled.draws["b"])


def test_an_argument_that_is_code_is_not_saved(tmp_path):
    def function(link):
        numpyro.sample("x", dist.Normal(link(1.0)))

    with pytest.raises(bl.DataError, match=r"'link'.*functools.partial"):
        bl.Program(function).condition(np.exp).prior().save(tmp_path / "fit.nc")
    bl.Program(functools.partial(function, np.exp)).condition().prior().save(tmp_path / "fit.nc")


@pytest.mark.parametrize(
    ("counts", "truth"),
    [
        (lambda p, n: dist.Binomial(n, p), lambda p, n: stats.binom(n, p)),
        (lambda p, n: dist.Binomial(n, logits=logit(p)), lambda p, n: stats.binom(n, p)),
        (lambda p, n: dist.Poisson(n * p).mask(n > 0), lambda p, n: stats.poisson(n * p)),
    ],
)
def test_new_counts_follow_each_draw_and_each_row(counts, truth):
    def tally(n, y=None):
        numpyro.sample("y", counts(numpyro.sample("p", dist.Beta(2, 2)), n), obs=y)

    p, n = np.random.default_rng(0).uniform(0.1, 0.9, 4000), np.array([5, 40, 300])
    fit = bl.Program(tally).condition([4, 9], [1, 5]).from_draws({"p": p})
    found, expected = fit.predict_draws({"n": n}, of="y"), truth(p[:, None], n)
    z = (found - expected.mean()) / expected.std()
    assert np.all(found == found.round()) and np.all(np.abs(z.mean(axis=0)) < 4.5 / np.sqrt(4000))
    assert np.all(np.abs(z.var(axis=0) - 1) < 4.5 * np.sqrt(3 / 4000))
