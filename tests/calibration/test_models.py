"""Each kind of exact posterior is calibrated by its draws, and each kind of sampler by NUTS.

For the other families, `naive_bayes/test_families.py` holds NUTS to the exact posterior.
"""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from logistic.oracles import bioassay, labelled

import bayeslin as bl
from bayeslin import families

X, LABELS = labelled(20, 2)
RNG = np.random.default_rng(0)
Y, COUNTS = X @ [1.0, -0.5] + RNG.standard_normal(20), RNG.poisson(2, (20, 3))
WORDS = pd.DataFrame({"word": RNG.choice(list("pqr"), 20)})
LEARNED = {"precision": dist.Gamma(3.0, 2.0), "intercept": "penalized"}


def ridge(**arguments):
    return lambda: bl.RidgeRegression(**arguments).condition(X, Y)


def bayes(family, features):
    return lambda: bl.NaiveBayes(family).condition(features, LABELS)


POSTERIORS = {
    "ridge": ridge(),
    "ridge, known sigma": ridge(precision=2.0, sigma=0.5, intercept=None),
    "ridge, conjugate": ridge(penalty=1.0, variance=dist.InverseGamma(3.0, 2.0), intercept=None),
    "ridge, learned precision": ridge(**LEARNED),
    "logistic": lambda: bl.LogisticRegression().condition(X[:, :1], LABELS),
    "gaussian": bayes(families.Gaussian(), X),
    "categorical": bayes(families.Categorical(), WORDS),
    "multivariate": bayes(families.MultivariateGaussian(), X),
}
ONLY_NUTS = {
    "binomial": bioassay,
    "multinomial": bayes(families.Multinomial(), COUNTS),
    "softmax": lambda: bl.LogisticRegression().condition(*labelled(20, 2, 3)),
    "logistic, learned precision": lambda: bl.LogisticRegression(**LEARNED).condition(X, LABELS),
}
BY_NUTS_TOO = ["ridge", "logistic"]
QUICK = {"ridge, known sigma"}


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in POSTERIORS],
)
def test_exact_draws_are_calibrated(name):
    result = bl.calibrate(POSTERIORS[name](), "exact", simulations=100)
    assert result.calibrated, result


@pytest.mark.slow
@pytest.mark.parametrize("name", [*BY_NUTS_TOO, *ONLY_NUTS])
def test_nuts_is_calibrated(name):
    result = bl.calibrate((POSTERIORS | ONLY_NUTS)[name](), simulations=100)
    assert result.calibrated, result
