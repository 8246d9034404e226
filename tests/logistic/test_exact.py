"""Quadrature, Laplace's approximation and NUTS against grids and direct computation."""

import numpy as np
import numpyro.distributions as dist
import pytest
import statsmodels.api as sm
from logistic.oracles import (
    DEATHS,
    DOSE,
    Grid,
    assert_moments_within_monte_carlo_error,
    bioassay,
    bioassay_grid,
    labelled,
    row_log_likelihoods,
    weights_of,
    with_ones,
)
from scipy import integrate, linalg, special, stats

import bayeslin as bl


@pytest.fixture(scope="module")
def exact():
    return bioassay().exact()


@pytest.fixture(scope="module")
def grid():
    return bioassay_grid()


def test_bioassay_known_values(exact):
    assert weights_of(exact.map) == pytest.approx([0.697825, 8.032231], abs=1e-6)
    assert weights_of(exact.mean) == pytest.approx([0.9690, 10.5908], abs=5e-5)
    assert weights_of(exact.sd) == pytest.approx([0.9040, 4.6429], abs=5e-5)
    assert "quadrature" in repr(exact)


def test_moments_evidence_and_predictions_match_a_grid(exact, grid):
    np.testing.assert_allclose(weights_of(exact.mean), grid.mean, rtol=1e-8)
    np.testing.assert_allclose(weights_of(exact.sd), grid.sd, rtol=1e-8)
    assert exact.log_evidence == pytest.approx(grid.log_evidence, abs=1e-8)
    doses = np.linspace(-1, 1, 7)[:, None]
    expected = grid.weights @ special.expit(grid.points @ with_ones(doses).T)
    np.testing.assert_allclose(exact.predict_proba(doses)[:, 1], expected, atol=1e-7)


@pytest.mark.parametrize("method", ["exact", "sample"])
def test_draws_match_a_grid(grid, method):
    draws = weights_of(getattr(bioassay(), method)(draws=4000).draws)
    assert_moments_within_monte_carlo_error(draws, grid.mean, grid.sd)


def test_exact_draws_are_continuous_and_follow_the_marginal(exact, grid):
    slopes = exact.draws["coef"].ravel()
    assert len(np.unique(slopes)) == len(slopes)
    mass = grid.weights.reshape(401, 401).sum(axis=0)
    below = np.cumsum(mass) - mass / 2
    assert stats.kstest(slopes, lambda x: np.interp(x, grid.axes[1], below)).pvalue > 1e-3


def test_exact_loo_is_a_ratio_of_evidences(exact, grid):
    without = [bioassay_grid(np.arange(4) != row).log_evidence for row in range(4)]
    np.testing.assert_allclose(exact.loo().pointwise, grid.log_evidence - without, atol=1e-4)


def test_flat_prior_has_moments_but_no_evidence():
    fit = bl.LogisticRegression(precision=0).condition(DOSE, DEATHS, trials=5).exact()
    grid = Grid(
        lambda w: row_log_likelihoods(w, with_ones(DOSE), DEATHS, 5).sum(1), (-8, 25), (-5, 130)
    )
    np.testing.assert_allclose(weights_of(fit.mean), grid.mean, rtol=1e-6)
    np.testing.assert_allclose(weights_of(fit.sd), grid.sd, rtol=1e-5)
    with pytest.raises(bl.ImproperPosteriorError, match="evidence"):
        _ = fit.log_evidence


def test_three_parameters_with_a_flat_intercept():
    X, y = labelled(30, 2)
    X -= X.mean(axis=0)
    fit = bl.LogisticRegression(precision=1.0).condition(X, y).exact()

    def log_joint(w):
        return stats.norm.logpdf(w[:, 1:]).sum(1) + row_log_likelihoods(w, with_ones(X), y).sum(1)

    grid = Grid(log_joint, *[(-6, 6)] * 3, count=71)
    np.testing.assert_allclose(weights_of(fit.mean), grid.mean, atol=1e-5)
    np.testing.assert_allclose(weights_of(fit.sd), grid.sd, atol=1e-5)
    assert fit.log_evidence == pytest.approx(grid.log_evidence, abs=1e-5)


def test_learned_precision_by_quadrature_and_nuts():
    X, y = labelled(30, 1)
    posterior = bl.LogisticRegression(precision=dist.Gamma(3.0, 2.0), intercept=None).condition(
        X, y
    )
    # With the precision integrated out, the prior is Student's t.
    prior = stats.t(6, scale=np.sqrt(2 / 3))
    grid = Grid(
        lambda w: prior.logpdf(w[:, 0]) + row_log_likelihoods(w, X, y).sum(1), (-9, 9), count=4001
    )
    rate = 2 + grid.points[:, 0] ** 2 / 2
    mean = {"coef": grid.mean, "precision": grid.weights @ (3.5 / rate)}
    sd = {
        "coef": grid.sd,
        "precision": np.sqrt(grid.weights @ (3.5 * 4.5 / rate**2) - mean["precision"] ** 2),
    }
    fit, sampled = posterior.exact(), posterior.sample()
    assert fit.log_evidence == pytest.approx(grid.log_evidence, abs=1e-7)
    for site in mean:
        assert fit.mean[site] == pytest.approx(mean[site], rel=1e-6)
        assert fit.sd[site] == pytest.approx(sd[site], rel=1e-6)
        assert_moments_within_monte_carlo_error(sampled.draws[site], mean[site], sd[site])


def test_softmax_by_quadrature():
    X, y = labelled(30, 1, 3)
    fit = bl.LogisticRegression(precision=1.0, intercept=None).condition(X, y).exact()

    def log_joint(w):
        logs = special.log_softmax(w[:, None] * X, axis=2)
        return stats.norm.logpdf(w).sum(1) + logs[:, np.arange(30), y].sum(1)

    grid = Grid(log_joint, *[(-4.5, 4.5)] * 3, count=55)
    np.testing.assert_allclose(fit.mean["coef"][:, 0], grid.mean, atol=1e-3)
    np.testing.assert_allclose(fit.sd["coef"][:, 0], grid.sd, atol=1e-3)
    assert fit.log_evidence == pytest.approx(grid.log_evidence, abs=1e-3)


def test_more_than_three_parameters_have_no_exact_solution():
    with pytest.raises(bl.NoExactSolutionError, match=r"has 4\. Use sample\(\)"):
        bl.LogisticRegression().condition(*labelled()).exact()


@pytest.mark.parametrize("shape", [(60, 3), (6, 11)])
def test_laplace_matches_direct_computation(shape):
    X, y = labelled(*shape)
    fit = bl.LogisticRegression(precision=2.0).condition(X, y).laplace()
    mode, design = weights_of(fit.map), with_ones(X)
    p = special.expit(design @ mode)
    hessian = design.T * (p * (1 - p)) @ design + np.diag([0] + [2.0] * shape[1])
    covariance = np.linalg.inv(hessian)
    np.testing.assert_allclose(weights_of(fit.mean), mode)
    np.testing.assert_allclose(weights_of(fit.sd), np.diag(covariance) ** 0.5)
    assert_moments_within_monte_carlo_error(weights_of(fit.draws), mode, np.diag(covariance) ** 0.5)
    peak = (
        row_log_likelihoods(mode, design, y).sum() + stats.norm.logpdf(mode[1:], 0, 0.5**0.5).sum()
    )
    volume = np.linalg.slogdet(2 * np.pi * covariance)[1] / 2
    assert fit.log_evidence == pytest.approx(peak + volume)

    new = labelled(4, shape[1], seed=1)[0] * [[0.1], [1], [3], [30]]
    for row, found in zip(with_ones(new), fit.predict_proba(new)[:, 1]):
        logit = stats.norm(row @ mode, np.sqrt(row @ covariance @ row))
        # sigmoid is the distribution function of a logistic variable.
        expected = integrate.quad(lambda t, at=logit: stats.logistic.pdf(t) * at.sf(t), -40, 40)[0]
        assert found == pytest.approx(expected, abs=1e-7)


def test_flat_laplace_gives_the_classical_standard_errors():
    X, y = labelled()
    fit = bl.LogisticRegression(precision=0).condition(X, y).laplace()
    np.testing.assert_allclose(weights_of(fit.sd), sm.Logit(y, with_ones(X)).fit(disp=0).bse)


def test_softmax_laplace_matches_direct_computation():
    X, y = labelled(classes=3)
    fit = bl.LogisticRegression(precision=2.0, intercept="penalized").condition(X, y).laplace()
    mode, design = weights_of(fit.map), with_ones(X)
    p = special.softmax(design @ mode.T, axis=1)
    hessian = 2 * np.eye(12) + sum(
        np.kron(np.diag(q) - np.outer(q, q), np.outer(x, x)) for q, x in zip(p, design)
    )
    covariance = linalg.inv(hessian)
    sd = np.diag(covariance).reshape(3, 4) ** 0.5
    np.testing.assert_allclose(weights_of(fit.sd), sd)
    assert_moments_within_monte_carlo_error(weights_of(fit.draws), mode, sd)
    peak = np.log(p[np.arange(60), y]).sum() + stats.norm.logpdf(mode, 0, 0.5**0.5).sum()
    assert fit.log_evidence == pytest.approx(
        peak + np.linalg.slogdet(2 * np.pi * covariance)[1] / 2
    )
    draws = np.random.default_rng(0).multivariate_normal(mode.ravel(), covariance, 20_000)
    averaged = special.softmax(draws.reshape(-1, 3, 4) @ design[:5].T, axis=1)
    error = averaged.std(axis=0).T * np.sqrt(1 / 4000 + 1 / 20_000)
    assert np.all(np.abs(fit.predict_proba(X[:5]) - averaged.mean(axis=0).T) < 5 * error)


def test_laplace_with_a_learned_precision_sits_at_the_mode_with_the_jacobian():
    X, y = labelled()
    posterior = bl.LogisticRegression(precision=dist.Gamma(3.0, 2.0), intercept=None).condition(
        X, y
    )
    fit = posterior.laplace()
    w = fit.mean["coef"]
    precision, p = 4.5 / (2 + w @ w / 2), special.expit(X @ w)
    np.testing.assert_allclose(X.T @ (y - p), precision * w, atol=1e-7)
    corner, side = X.T * (p * (1 - p)) @ X + precision * np.eye(3), precision * w[:, None]
    covariance = np.linalg.inv(np.block([[corner, side], [side.T, 4.5]]))
    np.testing.assert_allclose(fit.sd["coef"], np.diag(covariance)[:3] ** 0.5, rtol=1e-6)
    assert fit.mean["precision"] == pytest.approx(precision * np.exp(covariance[3, 3] / 2))
    assert fit.map["precision"] == pytest.approx(posterior.optimize().map["precision"])


def test_a_heavy_tailed_precision_has_draws_but_no_mode():
    posterior = bl.LogisticRegression(precision=dist.HalfCauchy(1.0)).condition(*labelled(60, 6))
    with pytest.raises(bl.ImproperPosteriorError, match="no MAP"):
        posterior.optimize()
    assert np.isfinite(posterior.sample().draws["coef"]).all()
