"""One small posterior of each model, its fits, and textbook answers to hold them against."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import special, stats

import bayeslin as bl

MODELS = ("ridge", "logistic", "naive_bayes")
SPREADS = ("exact", "laplace", "sample")
METHODS = (*SPREADS, "optimize")
PRECISION, SIGMA = 0.5, 0.8

_rng = np.random.default_rng(0)
X = pd.DataFrame(_rng.normal(size=(30, 2)), columns=["dose", "age"])
NEW = pd.DataFrame(_rng.normal(size=(7, 2)), columns=X.columns)
Y = pd.Series(1 + X @ [1.5, -0.5] + SIGMA * _rng.normal(size=30), name="gain")
LABELS = pd.Series(np.where(_rng.random(30) < special.expit(X @ [2, -1]), "yes", "no"), name="ill")
ILL = (LABELS == "yes").to_numpy()

AWKWARD = ["km/h", "$a_$ <b>x</b>", "'é' \"重さ\""]


@cache
def posterior_of(model):
    written = {"precision": PRECISION, "intercept": "penalized"}
    if model == "ridge":
        return bl.RidgeRegression(sigma=SIGMA, **written).condition(X, Y)
    if model == "logistic":
        return bl.LogisticRegression(**written).condition(X, LABELS)
    return bl.NaiveBayes().condition(X, LABELS)


@cache
def fit_of(model, method):
    return getattr(posterior_of(model), method)()


def with_ones(rows):
    """The constant comes last, as the intercept does in a summary."""
    return np.column_stack([rows, np.ones(len(rows))])


def ridge_moments(rows=X, y=Y):
    design = with_ones(rows)
    covariance = np.linalg.inv(design.T @ design / SIGMA**2 + PRECISION * np.eye(design.shape[1]))
    return covariance @ design.T @ np.asarray(y) / SIGMA**2, covariance


def ridge_predictive(new, rows=X, y=Y, noise=SIGMA**2):
    (mean, covariance), design = ridge_moments(rows, y), with_ones(new)
    variance = np.sum(design @ covariance * design, axis=1) + noise
    return stats.norm(design @ mean, np.sqrt(variance))


@cache
def logistic_grid():
    """Points over (dose, age, intercept), their log prior, and points x rows of log likelihood."""
    axis = np.linspace(-7, 7, 47)
    points = np.stack(np.meshgrid(axis, axis, axis), axis=-1).reshape(-1, 3)
    terms = special.log_expit(points @ with_ones(X).T * np.where(ILL, 1, -1))
    return points, -PRECISION * np.sum(points**2, axis=1) / 2, terms


def logistic_probability(new):
    points, prior, terms = logistic_grid()
    return special.softmax(prior + terms.sum(axis=1)) @ special.expit(points @ with_ones(new).T)


def joint_log_densities(parameters, rows):
    """Naive Bayes's log p(x, y | parameters) by SciPy: the parameters' axes x rows x classes."""
    mean, variance = (
        parameters[f"gaussian_{name}"][..., None, :, :] for name in ("mean", "variance")
    )
    features = stats.norm.logpdf(np.asarray(rows)[:, None], mean, np.sqrt(variance)).sum(axis=-1)
    return features + np.log(parameters["class_probs"])[..., None, :]


def line_of(parameters, rows):
    return parameters["coef"] @ np.asarray(rows).T + parameters["intercept"][..., None]


def ridge_by_refits(rows=X, y=Y):
    laws = (ridge_predictive(rows[i : i + 1], rows.drop(i), y.drop(i)) for i in rows.index)
    return np.concatenate([law.logpdf(value) for law, value in zip(laws, y)])


def logistic_by_grid():
    _, prior, terms = logistic_grid()
    whole = prior + terms.sum(axis=1)
    return special.logsumexp(whole) - special.logsumexp(whole[:, None] - terms, axis=0)


def naive_bayes_by_refits():
    frozen = posterior_of("naive_bayes").model
    fits = (frozen.condition(X.drop(i), LABELS.drop(i)).exact() for i in X.index)
    return np.log([fit.predict_proba(X[i : i + 1])[0, 1 * ILL[i]] for i, fit in enumerate(fits)])
