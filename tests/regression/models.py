"""One table of models. test_shortcuts.py and test_properties.py cross it with what must hold."""

from dataclasses import dataclass, field, replace

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from regression.tables import CASES, TABLE

import bayeslin as bl

ROWS = TABLE.assign(site=np.arange(len(TABLE)) % 8, z=(TABLE.x - 50) / 10)
ROWS["real"] += ROWS.site % 3
SHAPES = {"usual": ROWS, "wide": ROWS[:6], "tall": pd.concat([ROWS] * 40)}


@dataclass(frozen=True)
class Case:
    likelihood: object
    formula: object
    prior: dict = field(default_factory=dict)
    columns: dict = field(default_factory=dict)
    shape: str = "usual"

    @property
    def unweighted(self):
        return replace(
            self, columns={key: one for key, one in self.columns.items() if key != "weights"}
        )

    @property
    def rows(self):
        return SHAPES[self.shape]

    def condition(self, rows=None, **columns):
        if self.likelihood == "ridge":
            model = bl.RidgeRegression(**self.prior)
        else:
            model = bl.Regression(self.likelihood, **self.prior)
        rows = self.rows if rows is None else rows
        return model.condition(self.formula, rows, **(self.columns | columns))


def correlated(size):
    mean = np.linspace(-0.2, 0.3, size)
    return dist.MultivariateNormal(mean, 0.5 + np.diag(np.arange(1.0, size + 1)))


LEARNED, NORMAL = {"precision": dist.Gamma(3.0, 1.0)}, {"intercept": dist.Normal(1.0, 3.0)}
FLAT, PENALIZED, SCALED = {"precision": 0}, {"intercept": "penalized"}, {"standardize": True}
WEIGHTED, COUNTS = {"weights": "times"}, "cbind(count, times + 1) ~ z + g"
MANY = "z + g + exposure + amount + share + I(z**2)"

# Each of these is solved with no compilation.
IN_NUMPY = {name: Case(one, f"{y} ~ x + g") for name, (one, y) in CASES.items() if name != "own"}
IN_NUMPY |= {
    "ridge": Case("gaussian", "real ~ x + g + offset(exposure)"),
    "ridge, penalty": Case(
        "ridge",
        "real ~ z + g",
        {"penalty": 2.0, "variance": dist.InverseGamma(3.0, 2.0)} | PENALIZED,
    ),
    "ridge, learned": Case("ridge", "real ~ x + g", LEARNED | SCALED | {"sigma": 1.5}, WEIGHTED),
    "ridge, correlated": Case(
        "ridge", "real ~ z + g", {"prior": correlated(3), "sigma": dist.Uniform(0.1, 9.0)} | NORMAL
    ),
    "ridge, flat": Case("ridge", "real ~ x + g", FLAT | {"sigma": "jeffreys"}),
    "ridge, no intercept": Case("ridge", "real ~ 0 + g", LEARNED),
    "ridge, wide": Case("ridge", f"real ~ {MANY}", LEARNED | NORMAL | {"sigma": 1.0}, shape="wide"),
    "logistic": Case("bernoulli", "event ~ x + g"),
    "logistic, flat": Case("bernoulli", "event ~ x + g + offset(exposure)", FLAT, WEIGHTED),
    "logistic, correlated": Case(
        "bernoulli", "event ~ z + g", {"prior": correlated(4)} | PENALIZED
    ),
    "logistic, bounded": Case("bernoulli", "event ~ 0 + g", {"precision": dist.Uniform(0.5, 4.0)}),
    "logistic, wide": Case("bernoulli", f"I(site % 2) ~ {MANY}", LEARNED | NORMAL, shape="wide"),
    "binomial": Case("binomial", COUNTS, {"prior": dist.Normal(0.3, 2.0)} | NORMAL | SCALED),
    "binomial, learned": Case("binomial", COUNTS, LEARNED | PENALIZED),
    "binomial, tall": Case("binomial", COUNTS, shape="tall"),
    "binomial, probit": Case(bl.likelihoods.Bernoulli("probit"), COUNTS),
    "softmax": Case("categorical", "grade ~ x + g"),
    "softmax, flat": Case("categorical", "grade ~ x + g", FLAT),
    "softmax, correlated": Case(
        "categorical", "grade ~ z + g", {"prior": correlated(4)} | PENALIZED, WEIGHTED
    ),
    "softmax, wide": Case(
        "categorical", f"grade ~ {MANY}", LEARNED | NORMAL, {"classes": [0, 1, 2, 3]}, "wide"
    ),
    "softmax, tall": Case("categorical", "grade ~ z + g", {"precision": 1.0}, shape="tall"),
    "ordinal, flat": Case(bl.likelihoods.Ordinal("cloglog", "flat"), "grade ~ x + g", FLAT),
    "gamma, penalized": Case("gamma", "amount ~ x + g", PENALIZED | SCALED),
    "student_t, bounded": Case(
        bl.likelihoods.StudentT(df=4, sigma=dist.Uniform(0.2, 9)), "real ~ x + g", FLAT, WEIGHTED
    ),
    "gamma, correlated": Case("gamma", "amount ~ 0 + g + offset(z)", {"prior": correlated(3)}),
    "poisson, wide": Case("poisson", f"count ~ {MANY}", {"precision": 2.0}, shape="wide"),
    "curve": Case("poisson", "count ~ I(x + 2000) + I((x + 2000)**2) + offset(log(exposure))"),
    "poisson, learned": Case("poisson", "count ~ x + g", LEARNED | SCALED),
    "gamma, learned": Case("gamma", "amount ~ x + g", LEARNED | SCALED | PENALIZED),
    "sigma": Case("gaussian", ["real ~ x + g", "sigma ~ x + g"]),
    "concentration": Case("negative_binomial", ["count ~ x + g", "concentration ~ 0 + g"]),
}
OUT_OF, KNOWN = "cbind(hits, misses)", {"se": "error"}
# Times, zeros and bounds. Some compile their rows' derivatives, once for every table.
IN_NUMPY |= {
    "lognormal": Case("lognormal", "amount ~ x + g"),
    "exponential": Case("exponential", "amount ~ x + g + offset(log(exposure))"),
    "weibull": Case("weibull", "Surv(amount, seen) ~ x + g"),
    "inverse_gaussian": Case("inverse_gaussian", "amount ~ x + g"),
    "beta_binomial": Case("beta_binomial", f"{OUT_OF} ~ x + g"),
    "zero_inflated": Case("zero_inflated_poisson", "visits ~ x + g"),
    "zero ~ g": Case("hurdle_negative_binomial", ["visits ~ x + g", "zero ~ g"]),
    "hurdle_gamma": Case("hurdle_gamma", "spent ~ x + g"),
    "zero_inflated_binomial": Case("zero_inflated_binomial", f"{OUT_OF} ~ x + g"),
    "tobit": Case("gaussian", "censored(real, lower=2.5, upper=6) ~ x + g"),
    "zero ~ offset": Case("zero_inflated_poisson", ["visits ~ x + g", "zero ~ offset(z)"]),
    "known errors": Case("ridge", "real ~ x + g", {}, KNOWN),
    "errors, penalty": Case(
        "ridge", "real ~ z + g", {"penalty": 2.0, "sigma": dist.HalfNormal(2.0)}, KNOWN
    ),
    "known errors, variance": Case("ridge", "real ~ x + g", {"variance": dist.Gamma(2, 1)}, KNOWN),
}
BOUNDED = {
    "shape ~ x": Case("weibull", ["Surv(amount / 4, amount, seen) ~ x + g", "shape ~ x"]),
    "truncated poisson": Case("poisson", "truncated(I(count + 1), lower=1) ~ x + g"),
    "intervals": Case("gamma", "interval(floor(amount), floor(amount) + 1) ~ x + g"),
    "top-coded counts": Case(
        "zero_inflated_negative_binomial", "censored(visits, upper=5) ~ x + g"
    ),
    "censored t": Case("student_t", "censored(real, upper=5) ~ x + g", {}, KNOWN),
}
IN_NUMPY |= BOUNDED
# Their tails take some seconds to compile.
SLOW = ["intervals", "top-coded counts", "censored t", "truncated poisson", "inverse_gaussian"]
SLOW += ["known errors, variance"]
# JAX differentiates these from their programs, or else they have effects to integrate out.
TRACED = {
    "own": Case(CASES["own"][0], "amount ~ x + g"),
    "own, censored": Case(CASES["own"][0], "Surv(amount, seen) ~ x + g"),
    "lasso": Case("gaussian", "real ~ x + g", {"prior": dist.Laplace(0, 1)} | SCALED),
    "groups": Case("gaussian", "real ~ x + g + (1 | site)"),
    "slopes by group": Case("ordinal", "grade ~ x + g + (1 + z | site)", LEARNED | SCALED),
    "spline": Case("gaussian", "real ~ s(x, k=5) + g"),
    "splines by level": Case("poisson", "count ~ s(x, k=4, by=g) + offset(log(exposure))"),
    "gaussian process": Case("gaussian", "real ~ gp(x) + g"),
    "sigma, any terms": Case(
        "gaussian",
        ["real ~ x + g + (1 | site)", "sigma ~ s(x, k=4) + (1 | site) + offset(log(exposure))"],
        {"prior": {"sigma": {"x": dist.StudentT(4, 0, 1), "intercept": dist.Logistic(0, 9)}}},
    ),
    "softmax, any terms": Case("categorical", "grade ~ s(x, k=4) + g + (1 | site)"),
}
MODELS = IN_NUMPY | TRACED


def each_model(*quick, among=MODELS):
    """Those that are not `quick` run with the long tests."""
    quick = set(quick) - set(SLOW)
    marked = [one if one in quick else pytest.param(one, marks=pytest.mark.slow) for one in among]
    return pytest.mark.parametrize("name", marked)


def models_where(test, among=MODELS):
    return [name for name in among if test(MODELS[name])]
