"""The first answers on a new small table, once its likelihood has been used in this process.

    python examples/benchmarks/new_table.py

A time is that of optimize(), laplace(), predict and slope together, from a conditioned model. It is
the median over tables of five shapes, each of which is new.
"""

import time

import jax
import numpy as np
import pandas as pd
from scipy import special

import bayeslin as bl

SHAPES = [(80, 2), (101, 3), (150, 4), (173, 3), (200, 5), (64, 3)]  # the first is not timed
RESPONSES = {
    "gaussian": lambda rng, at: rng.normal(at),
    "student_t": lambda rng, at: at + rng.standard_t(4, len(at)),
    "bernoulli": lambda rng, at: 1 * (rng.logistic(at) > 0),
    "categorical": lambda rng, at: pd.cut(rng.logistic(at), [-99, 0, 1, 99], labels=list("abc")),
    "ordinal": lambda rng, at: pd.cut(rng.logistic(at), [-99, 0, 1, 99], labels=list("abc")),
    "poisson": lambda rng, at: rng.poisson(np.exp(at)),
    "negative_binomial": lambda rng, at: rng.poisson(np.exp(at) * rng.gamma(2, 0.5, len(at))),
    "zero_inflated_poisson": lambda rng, at: rng.poisson(np.exp(at)) * (rng.random(len(at)) > 0.3),
    "gamma": lambda rng, at: rng.gamma(3, np.exp(at) / 3),
    "lognormal": lambda rng, at: rng.lognormal(at),
    "weibull": lambda rng, at: np.exp(at) * rng.weibull(2, len(at)),
    "inverse_gaussian": lambda rng, at: rng.wald(np.exp(at), 3),
    "beta": lambda rng, at: rng.beta(9 * special.expit(at), 9 * special.expit(-at)),
}


def seconds_for(likelihood, rows, columns):
    rng = np.random.default_rng(rows)
    table = pd.DataFrame({f"x{at}": rng.standard_normal(rows) for at in range(columns)})
    formula = f"y ~ {' + '.join(table)}"
    table["y"] = RESPONSES[likelihood](rng, 0.5 + 0.5 * table.x0.to_numpy())
    posterior = bl.Regression(likelihood).condition(formula, table)

    began = time.perf_counter()
    posterior.optimize()
    fit = posterior.laplace()
    fit.predict(table)
    fit.slope("x0")
    return time.perf_counter() - began


def main():
    compilations = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: compilations.append(event.endswith("backend_compile_duration"))
    )
    for likelihood in RESPONSES:
        seconds_for(likelihood, *SHAPES[0])
        compilations.clear()
        seconds = np.median([seconds_for(likelihood, *shape) for shape in SHAPES[1:]])
        print(f"{likelihood:22} {seconds:.3f} s, {sum(compilations)} compilations")


if __name__ == "__main__":
    main()
