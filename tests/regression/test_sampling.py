"""Each likelihood's draws against a NumPyro program written apart from it, and by calibration."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from jax.scipy import special
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS
from regression.tables import CASES, TABLE, posterior_of

import bayeslin as bl
from bayeslin import likelihoods

pytestmark = pytest.mark.slow
# test_shortcuts.py holds each one's density to its program. So one test of its draws is enough.
AGAINST_STOCK = ["student_t", "probit", "poisson", "gamma"]
CALIBRATED = [name for name in CASES if name not in ("own", *AGAINST_STOCK)]
X = np.column_stack([TABLE.x, TABLE.g == "b", TABLE.g == "c"])


def by_hand(name, y):
    """The model and its default priors, as docs/likelihoods.md states them."""
    centre, unit = 0.0, 1.0
    if name == "student_t":
        centre, unit = y.mean(), y.std()
    elif name in ("poisson", "negative_binomial", "gamma"):
        centre = np.log(y.mean())
    coef = numpyro.sample("coef", dist.Normal(0, 2.5 * unit / X.std(axis=0)))
    at_means = X.mean(axis=0) @ coef
    if name == "ordinal":
        shares = numpyro.sample("shares", dist.Dirichlet(np.ones(4)))
        cutpoints = at_means + special.logit(jnp.cumsum(shares)[:-1])
        numpyro.deterministic("cutpoints", cutpoints)
        numpyro.sample("y", dist.OrderedLogistic(X @ coef, cutpoints), obs=y)
        return
    height = numpyro.sample("height", dist.Normal(centre, 2.5 * unit))
    line = numpyro.deterministic("intercept", height - at_means) + X @ coef
    numpyro.sample("y", likelihood_by_hand(name, line, unit), obs=y)


def likelihood_by_hand(name, line, unit):
    if name == "student_t":
        df = numpyro.sample("df", dist.ImproperUniform(dist.constraints.greater_than(1), (), ()))
        numpyro.factor("df_prior", dist.Gamma(2, 0.1).log_prob(df))
        return dist.StudentT(df, line, numpyro.sample("sigma", dist.Exponential(1 / unit)))
    if name == "probit":
        return dist.Bernoulli(special.ndtr(line))
    if name == "cloglog":
        return dist.Bernoulli(-jnp.expm1(-jnp.exp(line)))
    if name == "poisson":
        return dist.Poisson(jnp.exp(line))
    concentration = numpyro.sample("concentration", dist.LogNormal(np.log(10), 2.5))
    if name == "negative_binomial":
        return dist.NegativeBinomial2(jnp.exp(line), concentration)
    if name == "gamma":
        return dist.Gamma(concentration, concentration / jnp.exp(line))
    return dist.BetaProportion(special.expit(line), concentration)


def moments_and_errors(draws, centre):
    terms = np.stack([draws - centre, (draws - centre) ** 2], axis=-1)
    variances = terms.var(axis=(0, 1)) / np.abs(effective_sample_size(terms))
    return terms.mean(axis=(0, 1)), variances


@pytest.mark.parametrize("name", AGAINST_STOCK)
def test_moments_match_stock_numpyro(name):
    fit = posterior_of(name).sample()
    y = TABLE[CASES[name][1]].to_numpy() * 1
    with jax.enable_x64(True):
        kernel = NUTS(by_hand, dense_mass=True, init_strategy=numpyro.infer.init_to_median)
        mcmc = MCMC(kernel, num_warmup=500, num_samples=4_000, progress_bar=False)
        mcmc.run(jax.random.key(0), name, y)
        stock = jax.tree.map(np.asarray, mcmc.get_samples(group_by_chain=True))
    assert fit.converged
    for site, draws in fit.draws.items():
        # The long tail of a positive site would leave its square with no usable error.
        scale = np.log if site in ("df", "sigma", "concentration") else np.asarray
        centre = scale(draws).mean(axis=(0, 1))
        ours, our_variance = moments_and_errors(scale(draws), centre)
        theirs, their_variance = moments_and_errors(scale(stock[site]), centre)
        assert np.all(np.abs(ours - theirs) < 4.5 * np.sqrt(our_variance + their_variance)), site


MODERATE = dist.LogNormal(2.0, 0.5)  # the default would simulate some y that round to 0 or 1
WITH_MODERATE_PRIORS = {
    "negative_binomial": likelihoods.NegativeBinomial(MODERATE),
    "gamma": likelihoods.Gamma(MODERATE),
    "beta": likelihoods.Beta(MODERATE),
}


@pytest.mark.parametrize("name", CALIBRATED)
def test_nuts_is_calibrated(name):
    likelihood, response = CASES[name]
    intercept = "auto" if name == "ordinal" else dist.Normal(0.0, 0.5)
    likelihood = WITH_MODERATE_PRIORS.get(name, likelihood)
    model = bl.Regression(likelihood, precision=4.0, intercept=intercept)
    posterior = model.condition(f"{response} ~ scale(x)", TABLE[:20])
    assert bl.calibrate(posterior, simulations=40).calibrated


def test_a_table_too_long_to_pad_is_sampled_from_its_program():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2100)
    posterior = bl.Regression("poisson").condition(x, rng.poisson(np.exp(x)))
    assert posterior.compare(["optimize", "sample"]).agrees
