"""Test error against the number of training rows."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslin._common import Array
from bayeslin._progress import progress_bar
from bayeslin.data.arguments import check_choice, check_count
from bayeslin.data.dataset import Dataset, Given
from bayeslin.errors import BayeslinError, DataError, DiagnosticWarning, warn
from bayeslin.inference.runtime import single_threaded_blas
from bayeslin.models.base import Model
from bayeslin.results.fit import Fit
from bayeslin.results.posterior import Posterior
from bayeslin.results.risk import choose_loss, empirical_risk

if TYPE_CHECKING:
    import pandas as pd


def _plug_in(posterior: Posterior) -> Fit:
    return (
        posterior.optimize()
        if posterior._problem.statistics is None
        else posterior.exact().at_map()
    )


def _averaged(posterior: Posterior) -> Fit:
    return posterior.laplace() if posterior._problem.statistics is None else posterior.exact()


METHODS: dict[str, Callable[[Posterior], Fit]] = {"map": _plug_in, "averaged": _averaged}


@dataclass(frozen=True, eq=False, repr=False)
class LearningCurve:
    """The result of `learning_curve`.

    Attributes
    ----------
    splits
        A tidy frame, with a row for each `model`, `size` and `split`, giving its test `risk`.
    loss
        What the risk is the mean of.
    """

    splits: "pd.DataFrame"
    loss: str

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each `model` and `size`: the mean `risk` over splits, and its `se`."""
        grouped = self.splits.groupby(["model", "size"], sort=False)["risk"]
        return grouped.agg(risk="mean", se="sem").reset_index()

    def plot(self, *, ax: Any = None) -> Any:
        """Each model's risk against the size, in a band of two standard errors."""
        from bayeslin.plots.studies import learning_curves

        return learning_curves(self, ax)

    def __repr__(self) -> str:
        wide = self.table.pivot(index="size", columns="model", values="risk")
        return f"Mean {self.loss} loss on held-out rows\n{wide!r}"


def learning_curve(
    models: Mapping[str, Any],
    X: Any,
    y: Any,
    sizes: Iterable[int],
    *,
    splits: int = 100,
    loss: str | None = None,
    test_size: int = 2_000,
    seed: int = 0,
    progress: bool | None = None,
) -> LearningCurve:
    """Fit each model on random training sets of each size, and score it on other rows.

    All models see the same splits, and every class is in every training set. A prior that is scaled
    to the data is scaled to the training rows alone; only the list of levels comes from all rows.

    Parameters
    ----------
    models
        Names to models, which predict with their MAP, or to pairs `(model, "averaged")`, which
        average over the posterior: the exact one, or Laplace's for logistic regression.
    loss
        As for `Fit.risk`.
    test_size
        The most rows to score a split on.
    """
    import pandas as pd

    splits, test_size = check_count("splits", splits, 2), check_count("test_size", test_size)
    rng, entries = np.random.default_rng(check_count("seed", seed, 0)), _entries(models, X, y)
    first = next(iter(entries.values()))[1]
    classes, count = first.layout.classes, len(first.rows)
    loss = choose_loss(loss, classes is not None)
    sizes = [check_count("sizes", size, len(classes or (0,))) for size in sizes]
    if not sizes or max(sizes) >= count:
        raise DataError(
            f"sizes must list at least one size, each below the {count:,} rows, to leave some to test on."
        )

    records = []
    with (
        progress_bar(len(sizes) * splits, "Learning curve", progress) as bar,
        single_threaded_blas(),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always", DiagnosticWarning)
        for size in sizes:
            for split in range(splits):
                train, test = _split(first.rows.y, classes is not None, size, test_size, rng)
                risks = _risks(entries, train, test, loss)
                records += [(name, size, split, risk) for name, risk in risks.items()]
                bar.update()
    if caught:
        message, _ = Counter(str(one.message) for one in caught).most_common(1)[0]
        warn(f"The fits gave {len(caught):,} warning(s). The commonest: {message}")
    return LearningCurve(pd.DataFrame(records, columns=["model", "size", "split", "risk"]), loss)


def _entries(models: Any, X: Any, y: Any) -> dict[str, tuple[Model, Dataset, str]]:
    """Each model with the whole data, read and checked once, and its way of predicting."""
    entries = {}
    for name, entry in models.items() if isinstance(models, Mapping) else [(None, None)]:
        model, method = entry if isinstance(entry, tuple) else (entry, "map")
        if not isinstance(model, Model):
            raise DataError("models must map names to models, as {'naive Bayes': bl.NaiveBayes()}.")
        check_choice("the way to predict", method, tuple(METHODS))
        dataset = model._read(Given(X, y))
        model._problem(dataset, model._frozen and model._frozen.prior)
        entries[name] = model, dataset, method
    if len({dataset.layout.classes for _, dataset, _ in entries.values()}) != 1:
        raise DataError("models must be all classifiers or all regressions, and at least one.")
    return entries


def _risks(
    entries: dict[str, tuple[Model, Dataset, str]], train: Array, test: Array, loss: str
) -> dict[str, float]:
    risks, posteriors = {}, {}
    for name, (model, dataset, method) in entries.items():
        try:
            if id(model) not in posteriors:
                part = dataset._replace(rows=dataset.rows[train], table=None)  # type: ignore[arg-type]
                problem = model._problem(part, model._frozen and model._frozen.prior)
                posteriors[id(model)] = Posterior(model, problem), dataset.rows[test]
            posterior, held_out = posteriors[id(model)]
            risks[name] = empirical_risk(METHODS[method](posterior), held_out, loss).mean
        except BayeslinError as error:
            raise type(error)(
                f"{name!r} failed on a training set of {len(train)} rows. {error}"
            ) from None
    return risks


def _split(
    y: Array, every_class: bool, size: int, test_size: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Random rows, drawn again until the training set has every class."""
    classes = np.count_nonzero(np.bincount(y)) if every_class else 0
    for _ in range(10_000):
        chosen = rng.choice(len(y), min(size + test_size, len(y)), replace=False)
        if not every_class or np.count_nonzero(np.bincount(y[chosen[:size]])) == classes:
            return chosen[:size], chosen[size:]
    raise DataError(
        f"A random {size} rows almost never hold all {classes} classes. Use larger sizes."
    )
