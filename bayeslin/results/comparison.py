"""Fits of one posterior side by side: do they agree, and is the MAP a fair summary?"""

import contextlib
import html
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslin._common import Array, Matrix
from bayeslin._limits import TooLargeError
from bayeslin.errors import DataError, ImproperPosteriorError, NoExactSolutionError
from bayeslin.results import checks, display, fairness, prediction, summaries
from bayeslin.results.checks import Check
from bayeslin.results.fit import Fit

if TYPE_CHECKING:
    import pandas as pd

    from bayeslin.results.posterior import Posterior

TITLES = {"optimize": "optimised", "laplace": "Laplace", "sample": "NUTS", "map": "plug-in"}
GAP = "gap in sds"
MARKS = {True: "ok", False: "FAILED", None: "not made"}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The result of `Posterior.compare()` or `compare(*fits)`, to print or show in a notebook.

    Attributes
    ----------
    fits
        Keyed by method. A second fit of one method takes the suffix `_2`.
    """

    fits: dict[str, Fit]
    _left_out: dict[str, str] = field(default_factory=dict)

    @property
    def agrees(self) -> bool | None:
        """Whether every check that could be made passed; None if none could."""
        made = [check.passed for check in self._checks if check.passed is not None]
        return all(made) if made else None

    @property
    def table(self) -> "pd.DataFrame":
        """Each parameter's MAP, mean and sd by each method, and the MAP's gap from the mean."""
        import pandas as pd

        parts = {}
        for kind in ("MAP", "mean", "sd"):
            for key, values in self._figures[kind].items():
                labels = [label for label, _, _ in self.fits[key]._problem.entries()]
                parts[f"{_title(key)} {kind}"] = pd.Series(values, labels)
        table = pd.DataFrame(parts) if self._same else pd.concat(parts, axis=1)
        if self._gaps is not None:
            table[GAP] = self._gaps.round(3) + 0.0
        return table

    def predictions(self, X: Any) -> "pd.DataFrame":
        """A column for each fit: the predictive mean, or the probability of the positive class.

        With more than two classes there is a column for each fit and class.
        """
        import pandas as pd

        columns: dict[Any, Array] = {}
        for key, fit in self.fits.items():
            values = _predicted(fit, fit._problem.encode(X))
            if values.ndim == 1:
                columns[key] = values
            else:
                columns |= {
                    (key, label): column for label, column in zip(fit.classes or (), values.T)
                }
        return pd.DataFrame(columns, index=X.index if isinstance(X, pd.DataFrame) else None)

    def plot(self, parameters: Any = None, *, ax: Any = None) -> Any:
        """Each marginal posterior, with the MAP, the exact curve and Laplace's.

        `parameters` lists sites or labels; by default, the first twelve. `ax` holds one set of axes
        for each. Returns the axes.
        """
        from bayeslin.plots.marginals import comparison_marginals

        return comparison_marginals(self, parameters, ax)

    def _of_method(self, *methods: str) -> list[str]:
        return [key for method in methods for key, fit in self.fits.items() if fit.method == method]

    @cached_property
    def _same(self) -> bool:
        first, *others = (fit._problem for fit in self.fits.values())
        return all(checks.same_posterior(first, other) for other in others)

    @cached_property
    def _figures(self) -> dict[str, dict[str, Array]]:
        """For each of MAP, mean and sd, the fits that have it, the most trusted first."""
        # Laplace's MAP is the optimiser's, and beside better means its own says nothing new.
        modes = self._of_method("exact", "map", "optimize") + self._of_method("laplace") * (
            not self._of_method("optimize")
        )
        means = self._of_method("exact", "sample")
        wanted = {
            "MAP": modes,
            "mean": means or self._of_method("laplace"),
            "sd": means + self._of_method("laplace"),
        }
        figures: dict[str, dict[str, Array]] = {kind: {} for kind in wanted}
        for order, (kind, keys) in enumerate(wanted.items()):
            for key in keys:
                with contextlib.suppress(ImproperPosteriorError):
                    fit = self.fits[key]
                    values = summaries.moment(fit, order, quiet=True) if order else fit.map
                    figures[kind][key] = fit._problem.flatten(values)
        return figures

    def _best(self, kind: str) -> tuple[str, Array] | None:
        return next(iter(self._figures[kind].items()), None)

    @cached_property
    def _gaps(self) -> Array | None:
        mode, mean, sd = (self._best(kind) for kind in ("MAP", "mean", "sd"))
        if not (self._same and mode and mean and sd) or self.fits[mean[0]].method == "laplace":
            return None
        with np.errstate(invalid="ignore"):
            return np.where(sd[1] > 0, (mode[1] - mean[1]) / (sd[1] + 1e-300), 0.0)

    @cached_property
    def _checks(self) -> list[Check]:
        if not self._same:
            return [Check("same data and model", False, "these fits are of different posteriors")]
        return [*self._mode_checks(), *self._sampler_checks()]

    def _mode_checks(self) -> Iterator[Check]:
        fits, modes, best = self.fits, list(self._figures["MAP"]), self._best("sd")
        sd = best[1] if best else None
        for key in modes[1:]:
            name = f"{_title(key)} MAP equals {_title(modes[0])} MAP"
            yield checks.maps_agree(name, fits[modes[0]], fits[key], sd)
        if len(modes) == 1 and fits[modes[0]].method == "optimize":
            for key in self._of_method("laplace")[:1]:
                yield checks.map_is_found_again(fits[modes[0]], fits[key], sd)
        for key in self._of_method("optimize"):
            if not fits[key].converged:
                yield Check("the optimiser converged", False, display.method_text(fits[key]))

    def _sampler_checks(self) -> Iterator[Check]:
        exact = [self.fits[key] for key in self._of_method("exact") if key in self._figures["sd"]]
        for key in self._of_method("sample"):
            fit, title = self.fits[key], _title(key)
            name = f"{title} moments equal the exact ones"
            if exact:
                yield checks.moments_agree(name, exact[0], fit)
            else:
                yield Check(name, None, "there is no exact fit")
            yield checks.score_is_zero(f"{title} score averages zero", fit)
            yield checks.chains_converged(f"{title} converged", fit)

    @cached_property
    def _findings(self) -> tuple[str, list[str]]:
        mode, sd = self._best("MAP"), self._best("sd")
        if self._gaps is None or mode is None or sd is None:
            return "Cannot tell.", ["This needs a MAP, and the moments from exact() or sample()."]
        laplace = [self._figures["sd"][key] for key in self._of_method("laplace")]
        return fairness.judge(self.fits[mode[0]], self.fits[sd[0]], self._gaps, sd[1], laplace[:1])

    def _sections(self) -> list[tuple[str, list[str]]]:
        verdict = {True: "Yes.", False: "No.", None: "No check applies."}[self.agrees]
        lines = [f"[{MARKS[check.passed]}] {check.name}: {check.detail}" for check in self._checks]
        lines += [f"[left out] {key}(): {reason}" for key, reason in self._left_out.items()]
        answer, findings = self._findings
        return [
            (f"Do the methods agree? {verdict}", lines),
            (f"Is the MAP a fair summary? {answer}", findings),
        ]

    def _heading(self) -> tuple[str, list[str]]:
        first = next(iter(self.fits.values())).posterior
        how = [
            f"exact() is by {display.method_text(self.fits[key])}."
            for key in self._of_method("exact")[:1]
        ]
        return first._title(), [
            *how,
            *first._notes(),
            *(note for fit in self.fits.values() for note in fit._own_notes),
        ]

    def __repr__(self) -> str:
        title, notes = self._heading()
        lines = [title, "", _table_text(self.table), *display.wrapped(notes)]
        for question, answers in self._sections():
            lines += ["", question, *display.wrapped(answers, "  ", hanging=2)]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        title, notes = self._heading()
        parts = [
            display.paragraph(title, bold=True),
            display.table_html(self.table),
            *map(display.paragraph, notes),
        ]
        for question, answers in self._sections():
            items = "".join(f"<li>{html.escape(answer)}</li>" for answer in answers)
            parts += [display.paragraph(question, bold=True), f"<ul>{items}</ul>"]
        return display.framed(parts)


def _title(key: str) -> str:
    method, _, number = key.partition("_")
    return f"{TITLES.get(method, method)} {number}".strip()


def _table_text(table: "pd.DataFrame") -> str:
    """With headings on two lines, and as many digits as fit the width."""
    cut = len(table) > display.MOST_ROWS
    half = display.MOST_ROWS // 2 - 2
    table = table.iloc[np.r_[:half, -half:0]] if cut else table
    labels = ["", "", *table.index]
    for digits, gap in ((5, "  "), (4, "  "), (3, "  "), (3, " ")):
        columns = [[label.ljust(max(map(len, labels))) for label in labels]]
        for name, values in table.items():
            cells = name.split(" ", 1) if name == GAP else name.rsplit(" ", 1)
            cells += ["" if np.isnan(value) else f"{value:.{digits}g}" for value in values]
            columns.append([cell.rjust(max(map(len, cells))) for cell in cells])
        lines = [gap.join(cells) for cells in zip(*columns)]
        if len(lines[0]) <= display.WIDTH:
            break
    if cut:
        lines.insert(2 + half, "...")
    return "\n".join(lines)


def _predicted(fit: Fit, X: Matrix) -> Array:
    if fit.classes is None:
        return prediction.predict(fit, X)
    probabilities = prediction.probabilities(fit, X)
    return probabilities[:, 1] if len(fit.classes) == 2 else probabilities


def compare(*fits: Fit) -> Comparison:
    """Compare fits of one posterior. To choose between models, use `rank`."""
    if not fits or not all(isinstance(fit, Fit) for fit in fits):
        raise DataError(
            "compare() takes one or more fits, as compare(posterior.exact(), posterior.sample())."
        )
    keyed = {}
    for at, fit in enumerate(fits):
        number = sum(other.method == fit.method for other in fits[: at + 1])
        keyed[fit.method if number == 1 else f"{fit.method}_{number}"] = fit
    return Comparison(keyed)


def compare_methods(
    posterior: "Posterior", plan: dict[str, Any], progress: bool | None
) -> Comparison:
    options = {
        "exact": plan,
        "optimize": {},
        "laplace": plan,
        "sample": plan | {"progress": progress},
    }
    fits, errors = {}, {}
    for method, arguments in options.items():
        try:
            fits[method] = getattr(posterior, method)(**arguments)
        except (NoExactSolutionError, ImproperPosteriorError, TooLargeError) as error:
            errors[method] = error
    comparison = Comparison(
        fits, {method: str(error).partition(". ")[0] for method, error in errors.items()}
    )
    if not any(comparison._figures.values()):
        raise errors["optimize"]
    return comparison
