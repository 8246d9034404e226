"""What only a fresh process shows: global state, Ctrl-C, a memory cap, the disk cache."""

import os
import subprocess
import sys
import textwrap

import pytest

import bayeslin as bl

DATA = """
import numpy as np
rng = np.random.default_rng(0)
X = rng.standard_normal((300, 3))
y = X[:, 0] + rng.logistic(size=300)
"""
posix = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signals and limits")


def run(script, *arguments):
    command = [sys.executable, "-c", DATA + textwrap.dedent(script), *map(str, arguments)]
    environment = {key: value for key, value in os.environ.items() if not key.startswith("JAX_")}
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, env=environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_import_and_fitting_leave_the_process_as_it_was():
    run("""
        import os, random, sys, warnings
        import jax, numpyro, scipy.optimize, scipy.stats, threadpoolctl

        def state():
            threads = [one["num_threads"] for one in threadpoolctl.threadpool_info()]
            generators = random.getstate(), np.random.get_state()[1].tolist()
            settings = dict(jax.config.values), list(warnings.filters), dict(os.environ)
            return settings, generators, threads

        early = jax.numpy.ones(3)  # after this, JAX can no longer be given more devices
        before = state()
        import bayeslin as bl

        for model in (bl.RidgeRegression(), bl.LogisticRegression(), bl.NaiveBayes()):
            with warnings.catch_warnings(action="error"):
                fit = model.condition(X, 1.0 * (y > 0)).sample()
            draws = next(iter(fit.draws.values()))
            assert draws.dtype == np.float64 and len({chain.tobytes() for chain in draws}) == 4
            fit.posterior.optimize(), fit.posterior.laplace()
        assert state() == before
        assert jax.numpy.ones(1).dtype == np.float32
        assert not {"arviz", "matplotlib", "pandas", "sklearn", "xarray"} & set(sys.modules)
    """)


@posix
@pytest.mark.slow
def test_ctrl_c_stops_a_long_run_and_leaves_the_library_usable():
    """Uninterrupted, each of these runs would outlast the test's time limit."""
    run("""
        import os, signal, threading
        import bayeslin as bl

        signal.signal(signal.SIGINT, signal.default_int_handler)
        tall = rng.standard_normal((20_000, 3))
        posterior = bl.LogisticRegression().condition(tall, rng.random(20_000) < 0.3)
        before = posterior.sample(600).draws["coef"]
        threads = set(threading.enumerate())
        for endless in (
            lambda: posterior.sample(3_000_000, progress=False),
            lambda: posterior.optimize("gradient_descent", step_size=1e-12, max_iter=10**9),
        ):
            timer = threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT))
            timer.start()
            try:
                endless()
            except KeyboardInterrupt:
                timer.join()
            else:
                raise AssertionError("not interrupted")
            # Ctrl-C may come while Python starts or joins a thread, which then ends by itself.
            for thread in set(threading.enumerate()) - threads:
                thread.join(60)
            assert set(threading.enumerate()) == threads
        assert np.array_equal(posterior.sample(600).draws["coef"], before)
    """)


@posix
@pytest.mark.slow
def test_under_a_memory_cap_what_cannot_fit_is_refused_and_the_rest_works():
    printed = run("""
        import resource
        import bayeslin as bl

        tall = rng.standard_normal((300_000, 2))
        long = bl.RidgeRegression().condition(tall, tall[:, 0] + rng.standard_normal(300_000))
        wide = bl.LogisticRegression().condition(rng.random((300, 300)), np.arange(300) % 50)
        fit = long.sample()
        fit.to_arviz()
        in_use = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_DATA, (in_use + 10**9,) * 2)

        for request in (
            lambda: long.sample(10**9),
            lambda: long.exact(draws=10**9).draws,
            lambda: fit.to_arviz(log_likelihood=True),
            lambda: wide.optimize("newton"),
        ):
            try:
                request()
            except bl.DataError as error:
                print(error)
        assert fit.predict(tall).shape == (300_000,)
    """)
    refusals = printed.splitlines()
    assert len(refusals) == 4, printed
    assert all("GB; the limit for one result is 4 GB" in line for line in refusals)


@pytest.mark.slow
def test_a_second_process_finds_the_first_ones_compilation(tmp_path, monkeypatch):
    monkeypatch.setenv("BAYESLIN_CACHE", "off")  # or JAX's own cache would never be asked
    script = """
        import sys, jax
        import bayeslin as bl

        events = []
        jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
        bl.enable_disk_cache(sys.argv[1])
        fit = bl.RidgeRegression().condition(X, y).sample()
        print(sum(event.endswith("cache_hits") for event in events), float(fit.mean["sigma"]).hex())
    """
    folder = tmp_path / "cache"
    first, second = run(script, folder).split(), run(script, folder).split()
    assert int(first[0]) == 0 < int(second[0])
    assert first[1] == second[1]
    assert sys.platform == "win32" or folder.stat().st_mode & 0o777 == 0o700


@posix
def test_a_cache_that_others_can_write_to_is_refused(tmp_path):
    tmp_path.chmod(0o777)
    with pytest.raises(bl.DataError, match="Others can write"):
        bl.enable_disk_cache(tmp_path)
