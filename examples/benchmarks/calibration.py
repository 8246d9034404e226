"""Simulation-based calibration of NUTS for each likelihood, and with zeros, bounds or a curve.

    python examples/benchmarks/calibration.py [SIMULATIONS]

Each line should say "No sign of miscalibration". The priors are narrower than the defaults, so that
the simulated tables look like data.
"""

import sys
import warnings

import numpy as np
import numpyro.distributions as dist
import pandas as pd

import bayeslin as bl
from bayeslin import likelihoods

RNG, COUNT = np.random.default_rng(0), 40
# Only the columns on the right and the bounds are used: calibrate() draws its own responses.
ROWS = pd.DataFrame(
    {
        "x": RNG.normal(size=COUNT),
        "amount": RNG.uniform(0.5, 2, COUNT),
        "count": np.arange(COUNT) % 5,
        "end": RNG.uniform(1, 5, COUNT),
    }
)
NEAR_1, NEAR_5 = dist.LogNormal(0, 0.3), dist.LogNormal(np.log(5), 0.5)
OUT_OF = "cbind(count, 10 - count) ~ x"
MODELS = [
    (likelihoods.LogNormal(NEAR_1), "amount ~ x"),
    ("exponential", "amount ~ x"),
    (likelihoods.Weibull(NEAR_1), "censored(amount, upper=end) ~ x"),
    (likelihoods.InverseGaussian(NEAR_5), "amount ~ x"),
    (likelihoods.BetaBinomial(NEAR_5), OUT_OF),
    ("zero_inflated_poisson", "count ~ x"),
    ("zero_inflated_binomial", OUT_OF),
    (likelihoods.Hurdle(likelihoods.NegativeBinomial(NEAR_5)), "count ~ x"),
    (likelihoods.Hurdle(likelihoods.Gamma(NEAR_5)), "count ~ x"),
    (likelihoods.Gaussian(NEAR_1), "censored(count, lower=0) ~ x"),
    ("poisson", "truncated(I(count + 1), lower=1) ~ x"),
    (likelihoods.Gaussian(NEAR_1), "amount ~ gp(x)"),
]


def main(simulations):
    warnings.simplefilter("ignore", bl.DiagnosticWarning)
    for likelihood, formula in MODELS:
        model = bl.Regression(
            likelihood, prior=dist.Normal(0, 0.5), intercept=dist.Normal(0.5, 0.3)
        )
        posterior = model.condition(formula, ROWS)
        result = bl.calibrate(posterior, simulations=simulations, progress=False)
        print(f"{likelihood!r}, {formula}\n    {result}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
