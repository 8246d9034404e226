"""gp(x), against the Gaussian process itself, in dense matrices."""

from dataclasses import replace

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from smooths.tables import PROCESS, TABLE, ridge, solved

import bayeslin as bl
from bayeslin.models.regression.solve.marginal import basis_size


def table_of(curve, noise, count=300):
    rng = np.random.default_rng(1)
    x, z = rng.uniform(size=(2, count))
    return pd.DataFrame({"x": x, "z": 50 * z, "y": curve(x, z) + noise * rng.normal(size=count)})


def kernel(one, other, lengthscale):
    return np.exp(-np.sum(((one[:, None] - other) / lengthscale) ** 2, axis=-1) / 2)


CURVES = {
    "little noise": ("gp(x)", lambda x, z: np.sin(6 * x), 0.003),
    "a line": ("gp(x)", lambda x, z: 3 * x, 0.1),
    "too quick for the first basis to see": ("gp(x)", lambda x, z: np.sin(90 * x), 0.3),
    "a surface": ("gp(x, z)", lambda x, z: np.sin(5 * x) * np.cos(4 * z), 0.2),
}


@pytest.mark.parametrize("name", CURVES)
def test_at_the_map_the_curve_is_the_dense_processs(name):
    term, curve, noise = CURVES[name]
    table, inputs = table_of(curve, noise), ["x", "z"][: 1 + ("z" in term)]
    fit = bl.RidgeRegression().condition(f"y ~ {term}", table).optimize()
    at, X = fit.map, table[inputs].to_numpy()
    new = np.vstack([X, X.max(axis=0) + 0.24 * np.ptp(X, axis=0)])
    variance, lengthscale = at[f"sd_{term}"] ** 2, at[f"lengthscale_{term}"]
    cross = variance * kernel(new, X, lengthscale)
    gain = np.linalg.solve(cross[:-1] + at["sigma"] ** 2 * np.eye(len(X)), cross.T).T
    mean = at["intercept"] + gain @ (table.y - at["intercept"])
    sd = np.sqrt(variance - np.sum(gain * cross, axis=1))
    assert fit.converged and at["sigma"] == pytest.approx(noise, rel=0.2)
    assert np.abs((fit.predict(pd.DataFrame(new, columns=inputs)) - mean) / sd).max() < 0.02


def test_so_is_the_exact_posterior_with_its_evidence():
    model = bl.RidgeRegression(sigma=0.4, intercept=dist.Normal(0, 2), group_sd=dist.Exponential(1))
    fit, X, y = model.condition(PROCESS, TABLE).exact(), TABLE[["x"]].to_numpy(), TABLE.y.to_numpy()
    new, sds = np.linspace(-2, 12, 15)[:, None], np.exp(np.arange(-2, 3, 0.1))
    prior = stats.lognorm(0.7, scale=0.25 * np.ptp(X))
    logs, means, variances = [], [], []
    for lengthscale in np.exp(np.arange(-1, 2, 0.05)):
        values, axes = np.linalg.eigh(kernel(X, X, lengthscale))
        ones, residuals, cross = axes.sum(axis=0), y @ axes, kernel(new, X, lengthscale) @ axes
        for sd in sds:
            covariance = np.diag(sd**2 * values + 0.4**2)
            solved_ones = ones / np.diag(covariance)
            share = 1 + 4 * ones @ solved_ones
            inverse = (
                np.diag(1 / np.diag(covariance)) - 4 * np.outer(solved_ones, solved_ones) / share
            )
            log_det = np.log(2 * np.pi * np.diag(covariance)).sum() + np.log(share)
            of_prior = prior.logpdf(lengthscale) - sd + np.log(lengthscale * sd * 0.05 * 0.1)
            logs.append(of_prior - (log_det + residuals @ inverse @ residuals) / 2)
            together = sd**2 * cross + 4 * ones
            means.append(together @ inverse @ residuals)
            variances.append(sd**2 + 4 - np.sum(together @ inverse * together, axis=1))
    weights = special.softmax(logs)
    mean = weights @ means
    sd = np.sqrt(weights @ (variances + (means - mean) ** 2))
    prediction = fit._solution.predictive()
    ours, spreads = prediction.line(fit._problem.new_rows({"x": new[:, 0]}))
    assert_allclose(fit.predict({"x": new[:, 0]}) / sd, mean / sd, atol=0.02)
    assert_allclose(np.sqrt(prediction.weights @ (spreads + (ours - mean) ** 2)), sd, rtol=0.02)
    assert fit.log_evidence == pytest.approx(special.logsumexp(logs), abs=0.01)


def test_a_row_far_outside_is_refused_unless_the_basis_is_made_to_reach_it():
    far = {"x": [25.0]}
    with pytest.raises(bl.DataError, match=r"x = 25.*reach=2"):
        solved("optimize", PROCESS).predict(far)
    fit = ridge("y ~ gp(x, reach=2)").optimize()
    assert fit.predict(far)[0] == pytest.approx(float(fit.map["intercept"]), abs=1e-3)
    assert_allclose(fit.predict(), solved("optimize", PROCESS).predict(), atol=1e-3)


def test_an_update_beyond_the_basis_enlarges_it():
    first = bl.RidgeRegression().condition(PROCESS, TABLE[TABLE.x < 4])
    both = first.update(data=TABLE[TABLE.x >= 4]).optimize()
    at_once = first.model.condition(data=TABLE).optimize()
    assert_allclose(both.predict(TABLE), at_once.predict(), atol=1e-3)
    assert_allclose(both.predict(TABLE), solved("optimize", PROCESS).predict(), atol=0.05)


def test_a_curve_that_no_basis_can_follow_is_refused(monkeypatch):
    monkeypatch.setattr(basis_size, "MOST_FUNCTIONS", 80)
    with pytest.raises(bl.DataError, match="would need over 80 basis functions"):
        bl.RidgeRegression().condition(PROCESS, table_of(lambda x, z: np.sin(200 * x), 0.2))


def test_a_fit_that_its_basis_does_not_suit_says_so():
    posterior = ridge(PROCESS)
    (term,), problem = posterior._problem.prior.smooths, posterior._problem
    coarse = replace(problem.prior, smooths=(replace(term, waves=term.waves // 6),))
    with pytest.warns(bl.DiagnosticWarning, match="basis of gp.x. does not suit"):
        replace(posterior, _problem=replace(problem, prior=coarse)).optimize()


def test_its_length_scale_takes_a_prior():
    narrow = {"lengthscale_gp(x)": dist.LogNormal(np.log(0.5), 0.01)}
    fit = bl.RidgeRegression(prior=narrow).condition(PROCESS, TABLE).optimize()
    assert fit.map["lengthscale_gp(x)"] == pytest.approx(0.5, abs=0.01)
    with pytest.raises(bl.DataError, match="proper distribution over one positive number"):
        bl.RidgeRegression(prior={"lengthscale_gp(x)": dist.Normal()}).condition(PROCESS, TABLE)


def test_it_interpolates_a_function_that_has_no_noise():
    table, x = TABLE.assign(y=np.sin(TABLE.x)), np.linspace(0.5, 9.5, 20)
    fit = bl.RidgeRegression(sigma=1e-3).condition(PROCESS, table).optimize()
    assert_allclose(fit.predict({"x": x}), np.sin(x), atol=1e-3)


def test_a_row_with_no_weight_has_no_say_in_the_prior():
    table = pd.concat([TABLE.assign(w=1), TABLE[:1].assign(w=0, x=30.0)])
    fit = bl.RidgeRegression().condition(PROCESS, table, weights="w").optimize()
    assert_allclose(fit.predict(TABLE), solved("optimize", PROCESS).predict(), atol=2e-3)
