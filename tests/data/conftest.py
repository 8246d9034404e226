import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def frame():
    """Forty rows with a column of each kind, and a response for each model."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "x": rng.lognormal(size=40).round(3),
            "z": rng.normal(size=40).round(3),
            "k": rng.integers(1, 4, 40),
            "b": rng.random(40) < 0.5,
            "g": rng.choice(["red", "green", "blue"], 40),
        }
    )
    line = np.log(rows.x) + 0.5 * rows.z + (rows.g == "red")
    return rows.assign(
        y=line + rng.normal(size=40),
        label=np.where(line + 3 * rng.logistic(size=40) > 0, "yes", "no"),
    )
