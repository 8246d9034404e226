"""The blank rows that naive Bayes fills in when it runs forwards."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslin._common import Array
from bayeslin._limits import require_memory
from bayeslin.data.arguments import check_count
from bayeslin.data.layout import Rows
from bayeslin.errors import DataError
from bayeslin.models.families.multinomial import Multinomial
from bayeslin.models.families.statistics import split_missing
from bayeslin.models.naive_bayes.groups import Group

if TYPE_CHECKING:
    from bayeslin.models.naive_bayes.problem import NaiveBayesProblem


def template(problem: "NaiveBayesProblem", count: Any, trials: Any) -> Rows:
    """Rows that hold only the total of each Multinomial block, which the model takes as given."""
    count, width = check_count("rows", count), problem.layout.features.width
    blocks = [group for group in problem.prior.groups if isinstance(group.family, Multinomial)]
    if trials is not None and not blocks:
        raise DataError("trials= applies only to a Multinomial block. Leave it out.")
    require_memory(count * width, "The simulated X", "Simulate fewer rows.")
    X = np.zeros((count, width))
    for group in blocks:
        X[:, group.columns[0]] = np.resize(_totals(problem, group, count, trials), count)
    return Rows(X, np.zeros(count, dtype=int))


def _totals(problem: "NaiveBayesProblem", group: Group, count: int, trials: Any) -> Array:
    """Those given, or else those of the training rows."""
    if trials is None:
        if not problem.batches:
            raise DataError("A Multinomial block needs each row's total. Pass it as trials=.")
        return split_missing(group.of(problem.rows.X))[0].sum(axis=1)
    if np.size(trials) not in (1, count):
        raise DataError(
            f"trials= has {np.size(trials)} values. Give one, or one for each of {count} rows."
        )
    return np.array([check_count("trials", total, 0) for total in np.ravel(trials).tolist()])
