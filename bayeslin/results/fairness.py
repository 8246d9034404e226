"""A comparison's second question: what is lost by reporting the MAP alone?"""

from typing import TYPE_CHECKING

import numpy as np

from bayeslin._common import Array
from bayeslin.results import prediction
from bayeslin.results.display import counted

if TYPE_CHECKING:
    from bayeslin.results.fit import Fit

# Conventions for "close enough to matter little", not tests.
FAIR_GAP, FAIR_SD_RATIO, FAIR_PROBABILITY, FAIR_WIDTH = 0.25, 1.15, 0.05, 1.1
MOST_ROWS = 500


def judge(
    point: "Fit", full: "Fit", gaps: Array, sd: Array, laplace_sds: list[Array]
) -> tuple[str, list[str]]:
    """The answer, and the findings behind it."""
    entries, sizes = full._problem.entries(), np.nan_to_num(np.abs(gaps), nan=np.inf)
    fair, label = bool(sizes.max() <= FAIR_GAP), entries[sizes.argmax()][0]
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
    if not full._problem.batches:
        return f"{answer}.", [*findings, "Predictions were not compared: the rows were not kept."]
    fair, finding = _predictions(point.at_map(), full)
    return f"{answer}. Of the predictions, {'yes' if fair else 'no'}.", [*findings, finding]


def _predictions(plug_in: "Fit", full: "Fit") -> tuple[bool, str]:
    rows = full._problem.rows
    X = rows.X[:: -(-len(rows) // MOST_ROWS)]
    where = f"On {X.shape[0]:,} training rows"
    if full.classes is None:
        levels, mixtures = np.array([0.05, 0.95]), (plug_in._predictive(), full._predictive())
        narrow, wide = (np.diff(mixture.quantiles(X, levels, "y"))[:, 0] for mixture in mixtures)
        shift = np.max(np.abs(mixtures[0].mean(X) - mixtures[1].mean(X)) / wide)
        share = float(np.mean(narrow / wide))
        return bool(share * FAIR_WIDTH >= 1 and shift <= FAIR_PROBABILITY), (
            f"{where}, plug-in 90% intervals are {share:.0%} as wide as the posterior's, and "
            f"their centres move by up to {shift:.1%} of that width."
        )
    a, b = (prediction.probabilities(fit, X) for fit in (plug_in, full))
    gap, changed = float(np.abs(a - b).max()), int(np.sum(a.argmax(axis=1) != b.argmax(axis=1)))
    return gap <= FAIR_PROBABILITY, (
        f"{where}, plug-in and averaged probabilities differ by up to {gap:.3f}, and "
        f"their labels in {counted(changed, 'row')}."
    )
