"""A comparison's later questions: what is lost by reporting the MAP, or an approximation?"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayeslin._common import Array, counted
from bayeslin.errors import BayeslinError
from bayeslin.results.fit import Fit

# Conventions for "close enough to matter little", not tests.
FAIR_GAP = 0.25  # from the MAP to the mean, in posterior sds
FAIR_SD_RATIO = 1.15  # of Laplace's sd to the posterior's, either way up
FAIR_WIDTH = 1.1  # the same, for the widths of predictive intervals
FAIR_SHIFT = 0.05  # between two predictions, as a share of the interval's width
FAIR_PROBABILITY = 0.05  # between two probabilities of a class
MOST_ROWS = 500


class _Predicted(NamedTuple):
    probabilities: Array | None  # of each class; if there are classes, the rest are empty
    means: Array = np.empty(0)
    widths: Array = np.empty(0)  # of the 90% intervals


class Reference:
    """A fit that stands for the posterior. It predicts once, however many are held to it."""

    def __init__(self, fit: Fit) -> None:
        self.fit = fit

    @cached_property
    def rows(self) -> Any:
        """Evenly spaced training rows, on which to compare predictions."""
        every_row = self.fit._problem.rows
        return every_row[:: max(math.ceil(len(every_row) / MOST_ROWS), 1)]

    @cached_property
    def predicted(self) -> _Predicted:
        return _predicted(self.fit, self.rows)


def judge(
    point: Fit, full: Reference, labels: list[str], gaps: Array, sd: Array, laplace_sds: list[Array]
) -> tuple[str, list[str]]:
    """The answer, and the findings behind it."""
    sizes = np.nan_to_num(np.abs(gaps), nan=np.inf)
    fair, label = bool(sizes.max() <= FAIR_GAP), labels[sizes.argmax()]
    if np.isfinite(sizes.max()):
        findings = [f"The MAP is up to {sizes.max():.2f} posterior sds from the mean ({label})."]
    else:
        findings = [f"The posterior of {label} is too heavy-tailed to have a mean."]
    for approximate in laplace_sds:
        ratios = approximate[sd > 0] / sd[sd > 0]
        fair = fair and 1 / FAIR_SD_RATIO <= ratios.min() <= ratios.max() <= FAIR_SD_RATIO
        findings.append(
            f"Laplace's sds are {ratios.min():.2f} to {ratios.max():.2f} times the posterior's."
        )
    answer = f"Of the parameters, {'yes' if fair else 'no'}"
    if not full.fit._problem.has_rows:
        return f"{answer}.", [*findings, "Predictions were not compared: the rows were not kept."]
    try:
        fair, finding = _predictions(point.at_map(), full, "the MAP's")
    except BayeslinError as error:  # a program may have no one observed site to predict
        return f"{answer}.", [*findings, f"Predictions were not compared. {error}"]
    return f"{answer}. Of the predictions, {'yes' if fair else 'no'}.", [*findings, finding]


def judge_predictions(title: str, approximation: Fit, full: Reference) -> tuple[str, str]:
    """The answer and the finding. A Gaussian with the right sds may still predict poorly."""
    if not full.fit._problem.has_rows:
        return "Cannot tell.", "The rows were not kept."
    try:
        fair, finding = _predictions(approximation, full, f"{title}'s")
    except BayeslinError as error:
        return "Cannot tell.", str(error)
    if fair:
        return "Yes.", finding
    return "No.", f"{finding} Predict from {full.fit.method}()."


def _predicted(fit: Fit, rows: Any) -> _Predicted:
    predictive = fit._predictive()
    if predictive.has_classes:
        return _Predicted(np.exp(predictive.log_probabilities(rows)))
    ends = predictive.rough_quantiles(rows, np.array([0.05, 0.95]))
    return _Predicted(None, predictive.mean(rows), np.diff(ends)[..., 0])


def _predictions(rough: Fit, full: Reference, name: str) -> tuple[bool, str]:
    where = f"On {len(full.rows):,} training rows"
    theirs, ours = full.predicted, _predicted(rough, full.rows)
    if ours.probabilities is None or theirs.probabilities is None:
        varies = theirs.widths > 0  # a count may be all but certain
        moves, wide = np.abs(ours.means - theirs.means)[varies], theirs.widths[varies]
        shift = np.max(moves / wide, initial=0)
        share = float(np.mean(ours.widths[varies] / wide)) if varies.any() else 1.0
        return bool(1 / FAIR_WIDTH <= share <= FAIR_WIDTH and shift <= FAIR_SHIFT), (
            f"{where}, {name} 90% intervals are {share:.0%} as wide as the posterior's. "
            f"The predictions differ by up to {shift:.1%} of that width."
        )

    a, b = ours.probabilities, theirs.probabilities
    gap, changed = float(np.abs(a - b).max()), int(np.sum(a.argmax(axis=-1) != b.argmax(axis=-1)))
    return gap <= FAIR_PROBABILITY, (
        f"{where}, {name} and the posterior's probabilities differ by up to {gap:.3f}. "
        f"The predicted class differs in {counted(changed, 'row')}."
    )
