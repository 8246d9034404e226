"""Many rows and many draws never meet in one array, unless that is asked for and fits."""

import tracemalloc
from functools import cache

import numpy as np
import pytest
from results.cases import MODELS, NEW, fit_of, posterior_of

import bayeslin as bl


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@cache
def large_posterior(model, count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(count, 2))
    y = X @ [1.0, -1.0] + rng.logistic(size=count)
    return X, posterior_of(model).model.condition(
        X, y if model == "ridge" else np.where(y > 0, "yes", "no")
    )


@pytest.mark.filterwarnings("ignore:.*rests on a few draws")  # of so many rows, some lie far out
@pytest.mark.parametrize(
    ("model", "count"),
    [*((model, 6_000) for model in MODELS), ("ridge", 100_000), ("logistic", 100_000)],
)
@pytest.mark.slow
def test_no_array_of_draws_by_rows(model, count):
    X, posterior = large_posterior(model, count)
    fit = posterior.laplace() if model == "logistic" else posterior.sample()
    drawn = fit_of(model, "sample")
    calls = [lambda: drawn.predict(X), fit.summary, fit.to_arviz, lambda: repr(fit)]
    if count < 100_000:
        calls += [lambda: drawn.predict_interval(X, of="mean"), lambda: fit.loo(psis=True)]
    drawn.summary()  # so that importing ArviZ is not counted
    assert max(map(peak_bytes, calls)) < 80e6 < 8 * 4000 * count / 2


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("option", ["log_likelihood", "predictive", "prior"])
def test_a_table_too_large_is_refused_before_any_draw_is_made(model, option):
    fit = large_posterior(model, 6_000)[1].laplace(draws=1_000_000)

    def refused():
        with pytest.raises(bl.DataError, match=r"4,000,000 draws x 6,000 rows.*192 GB.*fit\.loo"):
            fit.to_arviz(**{option: True})

    fit_of(model, "laplace").to_arviz()
    assert peak_bytes(refused) < 1e6


@pytest.mark.parametrize(
    "call",
    [
        lambda: posterior_of("ridge").exact(draws=10**9).draws,
        lambda: posterior_of("ridge").sample(10**9),
        lambda: fit_of("ridge", "exact").simulate(NEW, draws=10**8),
        lambda: posterior_of("logistic").model.simulate(NEW, draws=10**8),
        lambda: fit_of("naive_bayes", "exact").simulate(10**10),
        lambda: fit_of("ridge", "exact").derive(lambda p: np.zeros(200_000)),
    ],
)
def test_other_requests_too_large_give_their_size_and_the_limit(call):
    def refused():
        with pytest.raises(bl.DataError, match=r"would take .* GB.*BAYESLIN_MEMORY_GB"):
            call()

    assert peak_bytes(refused) < 5e7


def test_the_limit_is_the_users_to_set(monkeypatch):
    monkeypatch.setenv("BAYESLIN_MEMORY_GB", "0.0005")
    with pytest.raises(bl.DataError, match=r"0\.00096 GB"):
        fit_of("ridge", "exact").to_arviz(log_likelihood=True)
