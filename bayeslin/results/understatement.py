"""A comparison's question of a variational fit: how far does it understate the spread?

KL(q || posterior) punishes q for mass where the posterior has none, and hardly for missing some.
So q tends to be too narrow, and a mean-field q far too narrow where parameters are correlated.
"""

from typing import cast

import numpy as np

from bayeslin.core.solution import Exact
from bayeslin.errors import BayeslinError
from bayeslin.inference.variational_solution import Variational
from bayeslin.results import fairness, prediction, summaries
from bayeslin.results.fit import Fit

NEGLIGIBLE = 0.02  # of the widest interval, as for a row of whose class a classifier is certain


def sections(title: str, fit: Fit, full: fairness.Reference | None) -> list[tuple[str, list[str]]]:
    """Each question with its answer, and the findings."""
    question = f"Does the {title} fit understate the spread?"
    elbo, trust = cast(Variational, fit._solution).quality()
    stopped = [] if fit.converged else ["Its search did NOT converge."]
    if full is None:
        needs = "This needs a fit from exact() or sample()."
        return [(f"{question} Cannot tell.", [*stopped, needs, elbo, trust])]
    answer, findings = _in_parameters(fit, full.fit)
    verdict, of_y = fairness.judge_predictions(f"the {title} fit", fit, full)
    fair, of_mean = _in_the_mean(fit, full)
    if verdict == "Yes." and not fair:
        verdict = "Yes, but its intervals are off."
    return [
        (f"{question} {answer}", [*stopped, *findings, elbo + _shortfall(fit, full.fit), trust]),
        (f"Does the {title} fit predict as the posterior does? {verdict}", [of_y, *of_mean]),
    ]


def _in_parameters(fit: Fit, full: Fit) -> tuple[str, list[str]]:
    problem = full._problem
    (mean, sd), (true_mean, true_sd) = (
        [problem.flatten(summaries.moment(one, k, quiet=True)) for k in (1, 2)]
        for one in (fit, full)
    )
    labels = [entry.label for entry in problem.entries()]
    if np.isinf(true_sd).any():
        label = labels[np.isinf(true_sd).argmax()]
        return "Yes.", [f"The posterior of {label} is too heavy-tailed to have an sd at all."]
    varies = np.flatnonzero(true_sd > 0)
    ratios, gaps = sd[varies] / true_sd[varies], np.abs(mean - true_mean)[varies] / true_sd[varies]
    findings = [
        f"Its sds are {ratios.min():.2f} to {ratios.max():.2f} times the posterior's (least for "
        f"{labels[varies[ratios.argmin()]]}), and its means are within {gaps.max():.2f} posterior "
        "sds."
    ]
    lost = 1 - ratios.min()
    if ratios.min() * fairness.FAIR_SD_RATIO < 1:
        return f"Yes, by up to {min(lost, 0.99):.0%}.", findings
    return "No." if lost < 0.005 else f"Hardly: by up to {lost:.0%}.", findings


def _shortfall(fit: Fit, full: Fit) -> str:
    """Only an exact evidence is used, since an estimate would be one more thing to doubt."""
    if not isinstance(full._solution, Exact):
        return ""
    try:
        divergence = max(full.log_evidence - fit.elbo, 0)
    except BayeslinError:  # a flat prior
        return ""
    return f" It is {divergence:.3f} below the log evidence: that is its KL divergence."


def _in_the_mean(fit: Fit, full: fairness.Reference) -> tuple[bool, list[str]]:
    """The noise in a new y hides much of the error, so look at the line's own intervals too."""
    try:
        ends = (prediction.interval(one, full.rows, 0.9, "mean") for one in (fit, full.fit))
        ours, theirs = (np.diff(one).ravel() for one in ends)
    except BayeslinError:  # there are no rows, or no one thing to predict
        return True, []
    matters = theirs > NEGLIGIBLE * theirs.max()
    if not matters.any():
        return True, []
    ratios = ours[matters] / theirs[matters]
    # Each ratio has Monte Carlo error, so the verdict does not hang on the most extreme.
    low, middle, high = np.quantile(ratios, [0.1, 0.5, 0.9])
    what = "the expected y" if full.fit.classes is None else "a probability"
    return bool(1 / fairness.FAIR_SD_RATIO <= low <= high <= fairness.FAIR_SD_RATIO), [
        f"Its 90% intervals for {what} are {ratios.min():.2f} to {ratios.max():.2f} times as wide "
        f"as the posterior's, with a median of {middle:.2f}."
    ]
