"""The MAP, Laplace's approximation and the exact answer, against dense matrices and SciPy."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from groups.tables import (
    FLAT,
    INTERCEPTS,
    LIKELIHOODS,
    SCHOOL,
    SLOPES,
    TABLE,
    assert_is_a_peak,
    dense_effects,
    laplace_by_level,
    regression,
    slow_unless,
    solved,
)
from helpers import assert_same_parameters
from numpy.testing import assert_allclose
from scipy import linalg, special, stats

import bayeslin as bl
from bayeslin.models.regression.solve.marginal import elimination

ONE, BOTH = ["intercept"], ["intercept", "x"]
BRACKETS = {
    "(1 + x | school)": {"school": BOTH},
    "(x || school)": {"school": BOTH},
    "(0 + x | school)": {"school": ["x"]},
    "(1 | school/room)": {"school": ONE, "school:room": ONE},
    "(1 | rater) + (1 + x | school) + (1 | school:room)": {
        "rater": ONE,
        "school": BOTH,
        "school:room": ONE,
    },
}


def scales_and_line(fit):
    return [site for site in fit.map if not site.startswith("effects")]


@pytest.mark.parametrize(
    "brackets", slow_unless(["(1 + x | school)", "(1 | school/room)"], BRACKETS)
)
def test_the_gaussian_map_maximises_the_dense_likelihood(brackets, monkeypatch):
    monkeypatch.setattr(elimination, "ALWAYS_DENSE", 0)  # so that nested factors come in blocks
    fit = (
        bl.RidgeRegression(sigma="flat", **FLAT).condition(f"y ~ x + {brackets}", TABLE).optimize()
    )

    def parts(at):
        Z, G = dense_effects(BRACKETS[brackets], at)
        residuals = TABLE.y.to_numpy() - at["intercept"] - at["coef"] * TABLE.x.to_numpy()
        return residuals, Z @ G @ Z.T + at["sigma"] ** 2 * np.eye(len(Z)), G @ Z.T

    def log_likelihood(at):
        residuals, covariance, _ = parts(at)
        return stats.multivariate_normal(cov=covariance).logpdf(residuals)

    assert fit.converged and ("corr_school" in fit.map) == ("1 + x" in brackets)
    assert_is_a_peak(log_likelihood, fit.map, scales_and_line(fit), step=3e-4)
    residuals, covariance, cross = parts(fit.map)
    effects = np.concatenate([fit.map[f"effects_{name}"].ravel() for name in BRACKETS[brackets]])
    assert_allclose(effects, cross @ np.linalg.solve(covariance, residuals), atol=1e-9)


@pytest.mark.parametrize("name", slow_unless(["binomial"], LIKELIHOODS))
def test_every_other_map_maximises_the_prior_times_laplaces_integral(name):
    posterior = regression(name)
    fit, (response, log_density) = posterior.optimize(), LIKELIHOODS[name]

    def log_posterior(at):
        """The joint density with every effect at 0, less those terms, is the prior."""
        line = at.get("intercept", 0.0) + at["coef"] * TABLE.x.to_numpy()
        prior = posterior.log_density(at | {"effects_school": np.zeros((10, 1))})
        prior -= log_density(TABLE[response].to_numpy(), line, at).sum()
        return (
            prior - 10 * stats.norm.logpdf(0, 0, *at["sd_school"]) + laplace_by_level(name, at)[0]
        )

    assert fit.converged and "by Laplace's method" in " ".join(repr(fit).split())
    assert -fit.history.objective[-1] == pytest.approx(log_posterior(fit.map), abs=1e-4)
    assert_is_a_peak(log_posterior, fit.map, scales_and_line(fit))
    assert_allclose(fit.map["effects_school"][:, 0], laplace_by_level(name, fit.map)[1], atol=1e-6)


def test_the_exact_answer_is_a_dense_gaussian_averaged_over_a_grid():
    model = bl.RidgeRegression(
        precision=0.25, intercept="penalized", sigma=1.5, group_sd=dist.Exponential(0.5)
    )
    fit, y = model.condition(INTERCEPTS, TABLE).exact(), TABLE.y.to_numpy()
    design = np.column_stack([TABLE.x, np.ones(len(y)), np.eye(10)[SCHOOL]])
    sds, logs, means, variances = np.exp(np.arange(-2, 4, 0.1)), [], [], []
    for sd in sds:
        prior = np.diag([4.0, 4.0, *[sd**2] * 10])
        covariance = design @ prior @ design.T + 1.5**2 * np.eye(len(y))
        gain = np.linalg.solve(covariance, design @ prior).T
        logs.append(
            stats.expon.logpdf(sd, scale=2) - np.linalg.slogdet(2 * np.pi * covariance)[1] / 2
        )
        logs[-1] -= y @ np.linalg.solve(covariance, y) / 2
        means.append([*gain @ y, sd])
        variances.append([*np.diag(prior - gain @ design @ prior), 0])
    weights = special.softmax(logs + np.log(sds))
    mean = weights @ means
    sd = np.sqrt(weights @ (variances + (means - mean) ** 2))
    sites = ("coef", "intercept", "effects_school", "sd_school")
    for found, expected in (fit.mean, mean), (fit.sd, sd):
        assert_allclose(np.concatenate([np.ravel(found[site]) for site in sites]), expected, 1e-5)
    assert fit.log_evidence == pytest.approx(special.logsumexp(logs, b=0.1 * sds), abs=1e-5)


@pytest.mark.parametrize("brackets", ["(1 | school) + (1 | rater)", "(1 | school/room)"])
def test_so_it_is_for_two_factors(brackets):
    model = bl.RidgeRegression(
        precision=0.25, intercept="penalized", sigma=1.5, group_sd=dist.Exponential(0.5)
    )
    posterior, y = model.condition(f"y ~ x + {brackets}", TABLE), TABLE.y.to_numpy()
    fit, line = posterior.exact(), np.column_stack([TABLE.x, np.ones(len(y))])
    other = TABLE.rater.to_numpy() if "rater" in brackets else 3 * SCHOOL + TABLE.room.to_numpy()
    same_school, same_other = (1.0 * (codes == codes[:, None]) for codes in (SCHOOL, other))
    fixed, sds = 4 * line @ line.T + 1.5**2 * np.eye(len(y)), np.exp(np.arange(-12, 3, 0.25))
    logs, slopes, residuals = np.zeros((3, len(sds), len(sds)))
    for at, sd in enumerate(sds):  # one decomposition serves every sd of the other factor
        values, axes = linalg.eigh(same_other, base := fixed + sd**2 * same_school)
        variances = 1 + np.outer(sds**2, values)
        logs[at] = -np.sum(np.log(variances) + (y @ axes) ** 2 / variances, axis=1) / 2
        logs[at] -= np.linalg.slogdet(2 * np.pi * base)[1] / 2
        solved = (y @ axes / variances) @ axes.T
        slopes[at], residuals[at] = 4 * solved @ line[:, 0], 1.5**2 * solved[:, 0]
    of_prior = stats.expon.logpdf(sds, scale=2) + np.log(0.25 * sds)
    logs += of_prior + of_prior[:, None]
    weights = special.softmax(logs)
    assert fit.log_evidence == pytest.approx(special.logsumexp(logs), abs=1e-3)
    assert fit.mean["coef"][0] == pytest.approx(np.sum(weights * slopes), abs=1e-4)
    assert fit.mean["sd_school"][0] == pytest.approx(weights.sum(axis=1) @ sds, abs=1e-3)
    assert fit.predict()[0] == pytest.approx(y[0] - np.sum(weights * residuals), abs=1e-4)


@pytest.mark.parametrize("noise", [1e-6, 1e-9])
def test_almost_no_noise_leaves_the_levels_own_lines(noise):
    rng = np.random.default_rng(0)
    g, x, effects = np.repeat(np.arange(20), 10), rng.normal(size=200), rng.normal(size=20)
    table = {"g": g, "x": x, "y": 2 * x + effects[g] + noise * rng.normal(size=200)}
    model = bl.RidgeRegression(precision=0, group_sd="flat")
    posterior = model.condition("y ~ x + (1 | g)", table)
    fit = posterior.exact()
    assert fit.map["sd_g"][0] == pytest.approx(effects.std(), rel=1e-4)
    if noise == 1e-6:
        assert_same_parameters(posterior.optimize().map, fit.map, 1e-5)
    assert fit.map["coef"][0] == pytest.approx(2, abs=noise)
    assert fit.mean["sigma"] == pytest.approx(noise, rel=0.2)  # four standard errors


def test_the_exact_map_is_the_optimisers_and_laplaces():
    for method in ("optimize", "laplace"):
        assert_same_parameters(solved(method).map, solved("exact").map, 1e-6, 1e-8)
    with pytest.raises(bl.NoExactSolutionError, match="limited to 3 numbers"):
        solved("exact", SLOPES)


@pytest.mark.slow
def test_laplace_draws_the_effects_from_their_gaussian_given_the_rest():
    brackets = list(BRACKETS)[-1]
    draws = bl.RidgeRegression().condition(f"y ~ x + {brackets}", TABLE).laplace(draws=50).draws
    white = []
    for index in np.ndindex(4, 50):
        at = {site: values[index] for site, values in draws.items()}
        Z, G = dense_effects(BRACKETS[brackets], at)
        precision = np.linalg.inv(G) + Z.T @ Z / at["sigma"] ** 2
        pull = Z.T @ (TABLE.y - at["intercept"] - at["coef"] * TABLE.x) / at["sigma"] ** 2
        effects = np.concatenate([at[f"effects_{name}"].ravel() for name in BRACKETS[brackets]])
        white.append((effects - np.linalg.solve(precision, pull)) @ np.linalg.cholesky(precision))
    assert stats.kstest(np.ravel(white), "norm").pvalue > 1e-3


def without_any_effect():
    """Every school has the same rows."""
    return pd.concat([TABLE[:12].assign(school=name) for name in "abcdefghij"], ignore_index=True)


def test_a_mode_at_sd_0_is_found_exactly_and_is_called_singular():
    posterior = bl.RidgeRegression().condition(INTERCEPTS, without_any_effect())
    with pytest.warns(bl.DiagnosticWarning, match="singular fit.*sd_school is 0"):
        fit = posterior.optimize()
    assert fit.converged and not fit.map["sd_school"].any() and not fit.map["effects_school"].any()
    plain = bl.RidgeRegression().condition("y ~ x", without_any_effect()).optimize().map
    assert_same_parameters({site: fit.map[site] for site in plain}, plain, 1e-7)
    assert_same_parameters(posterior.exact().map, fit.map, 1e-6)
    assert "singular fit" in repr(posterior.exact()) and posterior.exact().mean["sd_school"] > 0


def test_a_mode_at_correlation_1_is_called_singular():
    rows = without_any_effect()
    rows["y"] += np.repeat(np.linspace(-3, 3, 10), 12) * (1 + rows.x)
    with pytest.warns(bl.DiagnosticWarning, match="singular fit.*correlation of -1 or 1"):
        assert bl.RidgeRegression().condition(SLOPES, rows).optimize().map["corr_school"] == 1


def test_the_search_escapes_the_local_mode_at_sd_0():
    fit = solved("optimize").posterior.optimize(start={"sd_school": [1e-9]})
    assert_same_parameters(fit.map, solved("optimize").map, 1e-6, 1e-8)


@pytest.mark.parametrize("likelihood", ["gaussian", "poisson"])
def test_whole_weights_are_repeated_rows(likelihood):
    model, formula = bl.Regression(likelihood), "count ~ x + (1 | school)"
    rows = TABLE.assign(times=np.maximum(TABLE.times, TABLE.index < 10))  # each school keeps a row
    weighted = model.condition(formula, rows, weights="times")
    repeated = model.condition(formula, rows.loc[rows.index.repeat(rows.times)])
    method = "exact" if likelihood == "gaussian" else "laplace"
    one, other = (getattr(posterior, method)() for posterior in (weighted, repeated))
    assert_same_parameters(one.map, other.map, 1e-6, 1e-7)
    assert one.log_evidence == pytest.approx(other.log_evidence, abs=1e-5)


@pytest.mark.parametrize("method", ["exact", "optimize"])
def test_a_gaussian_offset_is_taken_from_y(method):
    moved = TABLE.assign(y=TABLE.y + TABLE["shift"])
    fit = getattr(bl.RidgeRegression().condition(f"{INTERCEPTS} + offset(shift)", moved), method)()
    assert_same_parameters(fit.map, solved(method).map, 1e-6, 1e-8)
    assert_allclose(fit.predict(TABLE) - TABLE["shift"], solved(method).predict(TABLE), 1e-6)


def test_a_poisson_offset_along_a_column_moves_only_its_coefficient():
    model = bl.Regression("poisson", **FLAT)
    plain, moved = (
        model.condition("count ~ x + (1 | school)", TABLE, offset=slope * TABLE.x).optimize().map
        for slope in (0, 0.3)
    )
    assert_same_parameters(moved, plain | {"coef": plain["coef"] - 0.3}, 1e-6, 1e-8)
