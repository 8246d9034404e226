"""The problems that the sampling benchmark times. Each seed gives new data of the same shape.

Regressions have standardised columns, N(0, 1) coefficients and intercept, and for ridge a
standardised response with sigma ~ Exponential(1). Naive Bayes has bayeslin's default priors.
"""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

DATA_SETS = 2  # calls take them in turn, so that each has new data that a peer has sampled too


class Workload(NamedTuple):
    kind: str
    label: str
    file: str | None = None  # in the folder of reference data
    seconds: float = 100  # the cap on a peer's process


WORKLOADS = {
    "diabetes": Workload("ridge", "ridge, diabetes, 442 x 10"),
    "diamonds": Workload("ridge", "ridge, diamonds, 5,000 x 24", "posteriordb/diamonds.csv.gz"),
    "tall_ridge": Workload("ridge", "ridge, 100,000 x 50"),
    "wide_ridge": Workload("ridge", "ridge, 50 x 200"),
    "cancer": Workload("logistic", "logistic, breast cancer, 569 x 30"),
    "wells": Workload("logistic", "logistic, wells, 3,020 x 4", "classic/wells.csv"),
    "tall_logistic": Workload("logistic", "logistic, 20,000 x 50"),
    "digits": Workload("softmax", "softmax, digits, 1,797 x 64 x 10", seconds=900),
    "wine": Workload("gaussian", "naive Bayes, wine, 178 x 13"),
    "sms": Workload(
        "multinomial", "naive Bayes, SMS, 5,574 x 7,759", "text/sms_spam_counts.svmlight", 300
    ),
}
SYNTHETIC = {"tall_ridge": (100_000, 50), "wide_ridge": (50, 200), "tall_logistic": (20_000, 50)}


def reference_file(name):
    """The path of a workload's data; None if it needs a file that is not to hand."""
    folder = os.environ.get("BAYESLIN_REFERENCE_DATA")
    return folder and Path(folder) / WORKLOADS[name].file


def standardised(values):
    sd = values.std(axis=0)
    return (values - values.mean(axis=0)) / np.where(sd > 0, sd, 1)


def synthetic(rows, columns, kind, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, columns))
    line = X @ rng.standard_normal(columns) / np.sqrt(columns)
    if kind == "ridge":
        return X, line + rng.standard_normal(rows)
    return X, (line + rng.logistic(size=rows) > 0).astype(int)


def _published(name):
    import pandas as pd
    from sklearn import datasets

    if name == "sms":
        X, y = datasets.load_svmlight_file(str(reference_file(name)), zero_based=True)
        return X, y.astype(int)
    if WORKLOADS[name].file:
        frame = pd.read_csv(reference_file(name))
        y = frame.pop("switched" if name == "wells" else "y")
        return frame.to_numpy(float), y.to_numpy()
    loader = getattr(datasets, "load_breast_cancer" if name == "cancer" else f"load_{name}")
    return loader(return_X_y=True)


def _varied(X, y, seed):
    """For any seed but 0, a random 2% of the rows become copies of others."""
    rows, rng = np.arange(len(y)), np.random.default_rng(seed)
    replaced = rng.choice(rows, len(y) // 50 + 1 if seed else 0, replace=False)
    rows[replaced] = rng.choice(rows, len(replaced))
    return X[rows], y[rows]


def load(name, seeds):
    """The data for each seed."""
    kind, sets = WORKLOADS[name].kind, []
    for seed in range(seeds):
        if name in SYNTHETIC:
            X, y = synthetic(*SYNTHETIC[name], kind, seed)
        else:
            X, y = _varied(*_published(name), seed)
        features = X if kind == "multinomial" else standardised(X)
        sets.append((features, standardised(y) if kind == "ridge" else y))
    return sets


def model(kind):
    """The same model, in bayeslin."""
    import bayeslin as bl

    if kind in ("gaussian", "multinomial"):
        return bl.NaiveBayes()
    regression = bl.RidgeRegression if kind == "ridge" else bl.LogisticRegression
    return regression(precision=1.0, intercept="penalized")


SCORED_SITE = {"gaussian": "gaussian_mean", "multinomial": "multinomial_probs"}
