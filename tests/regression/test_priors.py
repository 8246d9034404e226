"""Priors that are not one Gaussian: the lasso, bounds, names, the horseshoe and ARD."""

from functools import partial

import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from program.cases import edited
from regression.tables import TABLE, posterior_of
from scipy import optimize, special, stats
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Lasso

import bayeslin as bl
from bayeslin import priors

X, Y = load_diabetes(return_X_y=True, scaled=False)
RNG = np.random.default_rng(0)
WIDE = RNG.normal(size=(30, 60))
WIDE_Y = WIDE[:, :3] @ [3.0, -2.0, 1.5] + RNG.normal(size=30)


def lasso(X, y, sigma, scale):
    model = Lasso(sigma**2 / scale / len(y), tol=1e-14, max_iter=1_000_000)
    return model.fit(X, y).coef_


def assert_same_with_zeros(found, expected):
    assert_array_equal(found == 0, expected == 0)
    assert_allclose(found, expected, 1e-6, 1e-9)


@pytest.mark.parametrize(("X", "y", "sigma", "scale"), [(X, Y, 50, 0.3), (WIDE, WIDE_Y, 1.1, 1.5)])
@pytest.mark.filterwarnings("ignore:The prior and the data conflict")  # it is meant to shrink
def test_the_map_is_the_lasso(X, y, sigma, scale):
    posterior = bl.RidgeRegression(prior=dist.Laplace(0, scale), sigma=sigma).condition(X, y)
    expected = lasso(X, y, sigma, scale)
    assert 0 < np.count_nonzero(expected) < len(expected)
    assert_same_with_zeros(posterior.optimize().map["coef"], expected)
    with pytest.raises(bl.ImproperPosteriorError, match="kink"):
        posterior.laplace()


@pytest.mark.slow
def test_the_lassos_path():
    model = bl.RidgeRegression(prior=dist.Laplace(0, 0.3), sigma=50)
    path = bl.regularization_path(model.condition(X, Y))
    assert path.effective_df[-1] == 0 < path.effective_df[-2]
    for step in (20, 60, 90):
        scale = 0.3 / path.precision[step] ** 0.5
        assert_same_with_zeros(path.coef[step], lasso(X, Y, 50, scale))
    assert "MAP" in path.plot().get_ylabel()


def test_a_mode_on_a_bound():
    posterior = bl.RidgeRegression(prior=dist.Uniform(0, 5), sigma=50).condition(X, Y)
    warns = partial(pytest.warns, bl.DiagnosticWarning)
    with warns(match="on a bound"), warns(match="prior and the data conflict"):
        fit = posterior.optimize()
    expected = optimize.lsq_linear(X - X.mean(axis=0), Y - Y.mean(), (0, 5), "bvls").x
    assert fit.converged
    assert_allclose(fit.map["coef"], expected, 1e-7, 1e-12)


def test_priors_by_name():
    named = {"g": dist.Laplace(0, 2), "g[T.c]": dist.LogNormal(0, 1)}
    at_means = priors.AtMeans(dist.StudentT(3, 1, 2))
    posterior = posterior_of("poisson", prior=named, intercept=at_means)
    coef, design = np.array([0.02, -0.3, 0.4]), posterior.design().to_numpy()
    expected = (
        stats.norm.logpdf(coef[0], 0, 2.5 / TABLE.x.std(ddof=0))
        + stats.laplace.logpdf(coef[1], 0, 2)
        + stats.lognorm.logpdf(coef[2], 1)
        + stats.t.logpdf(0.1 + design.mean(axis=0) @ coef, 3, 1, 2)
        + stats.poisson.logpmf(TABLE["count"], np.exp(0.1 + design @ coef)).sum()
    )
    for one in (posterior, edited(posterior)):
        assert one.log_density({"coef": coef, "intercept": 0.1}) == pytest.approx(expected, 1e-12)


def test_normal_priors_by_name_keep_the_closed_form():
    model = bl.RidgeRegression(
        prior={"x": dist.Normal(0.05, 0.01)}, intercept=priors.AtMeans(dist.Normal(3, 0.5)), sigma=1
    )
    fit = model.condition("real ~ x", TABLE).exact()
    x, y = TABLE.x - TABLE.x.mean(), TABLE.real
    slope, height = (x @ y + 500) / (x @ x + 1e4), (y.sum() + 12) / (len(y) + 4)
    assert fit.mean["coef"][0] == pytest.approx(slope)
    assert fit.mean["intercept"] == pytest.approx(height - slope * TABLE.x.mean())


def test_ard_prunes_where_the_evidence_is_highest():
    x, y = WIDE[:, :8], WIDE_Y
    found = bl.empirical_bayes(
        bl.RidgeRegression(prior=priors.ARD(), intercept=None).condition(x, y)
    )

    def evidence(variances, sigma):
        covariance = x * variances @ x.T + sigma**2 * np.eye(len(y))
        return stats.multivariate_normal(cov=covariance).logpdf(y)

    start = np.append(1 / found.precision, found.sigma)
    assert found.log_evidence == pytest.approx(evidence(start[:-1], start[-1]), abs=1e-8)
    bounds = [(0, 99)] * 8 + [(0.1, 9)]
    best = optimize.minimize(lambda p: -evidence(p[:-1], p[-1]), start + 0.1, bounds=bounds)
    assert found.log_evidence > -best.fun - 1e-7
    pruned = np.isinf(found.precision)
    assert pruned.any() and not pruned[:3].any()
    assert_array_equal(found.posterior.laplace().mean["coef"] == 0, pruned)


def test_with_no_column_ard_finds_only_sigma():
    model = bl.RidgeRegression(prior=priors.ARD(), intercept="flat")
    found = bl.empirical_bayes(model.condition("y ~ 1", {"y": WIDE_Y}))
    assert found.precision.size == 0 and found.sigma == pytest.approx(WIDE_Y.std(ddof=1))


def test_under_softmax_ard_finds_a_precision_for_each_column():
    """Against Laplace's evidence written by hand, for the likelihood's curvature at the answer."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(150, 2))
    y = np.argmax(x @ [[2.0, 0.0, -1.0], [0.0, 0.7, 0.0]] + rng.gumbel(size=(150, 3)), axis=1)
    x, y = np.vstack([np.column_stack([x, [side] * 150]) for side in (-1, 1)]), np.tile(y, 2)
    found = bl.empirical_bayes(
        bl.LogisticRegression(prior=priors.ARD(), intercept=None).condition(x, y)
    )
    coef = found.posterior.optimize().map["coef"]
    assert np.isinf(found.precision).tolist() == [False, False, True] and not coef[:, 2].any()

    chances = special.softmax(x @ coef.T, axis=1)
    H = sum(np.kron(np.diag(p) - np.outer(p, p), np.outer(row, row)) for p, row in zip(chances, x))
    b = H @ coef.ravel() + ((np.eye(3)[y] - chances).T @ x).ravel()

    def evidence(variances):
        covariance = np.diag(np.tile(variances, 3))
        spread = np.eye(9) + covariance @ H
        return (b @ np.linalg.solve(spread, covariance @ b) - np.linalg.slogdet(spread)[1]) / 2

    best = optimize.minimize(lambda v: -evidence(v), np.ones(3), bounds=[(0, 99)] * 3, tol=1e-14)
    assert_allclose(1 / found.precision, best.x, rtol=1e-4)


@pytest.mark.slow
def test_empirical_bayes_for_another_likelihood():
    found = bl.empirical_bayes(posterior_of("poisson", precision=1.0))
    near = bl.regularization_path(found.posterior, found.precision * np.array([0.9, 1, 1.1]))
    assert near.log_evidence.argmax() == 1
    assert near.log_evidence[1] == pytest.approx(found.log_evidence)


@pytest.mark.slow
def test_the_horseshoe():
    posterior = bl.Regression(prior=priors.Horseshoe(3)).condition(X, Y)
    with pytest.raises(bl.ImproperPosteriorError, match="no MAP"):
        posterior.optimize()
    fit = posterior.sample()
    assert fit.converged
    assert list(fit.draws) == ["coef", "intercept", "sigma", "global_scale", "local_scale", "slab"]
    # The chains moved in other coordinates. This holds their draws to the program's own density.
    assert bl.compare(fit).agrees
    point = {name: draws[0, 0] for name, draws in fit.draws.items()}
    assert edited(posterior).log_density(point) == pytest.approx(posterior.log_density(point))
