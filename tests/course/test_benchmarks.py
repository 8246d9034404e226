"""The benchmarks' scripts run, and count only right answers. No time is asserted."""

import importlib
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

BENCHMARKS = Path(__file__).parents[2] / "examples" / "benchmarks"


@pytest.fixture
def sampling(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return importlib.import_module("sampling")


@pytest.mark.slow
def test_the_sampling_benchmark_checks_every_call_against_a_peer(tmp_path):
    options = [
        "--workloads",
        "diabetes",
        "--peers",
        "numpyro",
        "--seeds",
        "1",
        "--csv",
        "table.csv",
    ]
    subprocess.run([sys.executable, BENCHMARKS / "sampling.py", *options], cwd=tmp_path, check=True)
    table = pd.read_csv(tmp_path / "table.csv")
    assert list(table["sampler"]) == ["bayeslin", "bayeslin, warm cache", "numpyro"]
    assert table["first"].notna().all() and table["note"].isna().all()
    assert (tmp_path / "speed.png").exists()


@pytest.mark.parametrize(("shift", "correct"), [(0.0, True), (0.2, False)])
def test_a_call_with_wrong_moments_does_not_count(shift, correct, sampling):
    workloads = sampling.workloads
    exact = workloads.model("ridge").condition(*workloads.load("diabetes", 1)[0]).exact()
    mean, sd = exact.mean["coef"], exact.sd["coef"]
    call = {"call": 0, "engine": "any", "ess": 4_000, "mean": mean + shift * sd, "sd": sd}
    sampling.mark_correct("diabetes", [call])
    assert call["correct"] is correct


@pytest.mark.parametrize(("peer_seconds", "expected"), [(10.0, "20"), (100.0, "> 50")])
def test_a_peer_out_of_time_bounds_the_ratio(peer_seconds, expected, sampling):
    """Bambi had at most 4,000 / 100 a second. The quick call is unchecked, so does not count."""
    timings = [("bayeslin", 0.5, True), ("bayeslin", 0.01, None), ("numpyro", peer_seconds, True)]
    calls = [
        {"sampler": name, "call": 0, "ess": 1_000, "seconds": taken, "correct": right, "peak": 1}
        for name, taken, right in timings
    ]
    table = sampling.tabulate("wells", calls, {"bambi": "out of time"}, cap=100)
    assert sampling.ratios(table).loc["wells", "first call"] == expected


@pytest.mark.slow
def test_the_benchmark_of_effects_gets_the_same_answers_both_ways():
    command = [sys.executable, BENCHMARKS / "effects.py", "--rows", "500", "--draws", "50"]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    ours, theirs = (line.split() for line in lines[1:])
    assert (ours[1], theirs[1]) == ("bayeslin", "numpy")
    assert ours[2:5:2] == theirs[2:5:2]
