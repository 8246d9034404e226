"""Fits of one posterior side by side: do they agree, and is the MAP a fair summary?"""

import html
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslin._common import Array, listing
from bayeslin._limits import TooLargeError
from bayeslin.core.boundary import public
from bayeslin.core.solution import Approximation, Chains, Exact, Optimum, Point
from bayeslin.data.threads import using_pandas
from bayeslin.errors import (
    DataError,
    ImproperPosteriorError,
    NoExactSolutionError,
    collected_warnings,
    warn,
)
from bayeslin.inference.variational_solution import Variational
from bayeslin.results import checks, display, fairness, prediction, summaries, understatement
from bayeslin.results.checks import Check
from bayeslin.results.fit import Fit
from bayeslin.results.new_levels import fit_for
from bayeslin.results.other_draws import has_only_discrete
from bayeslin.results.program_check import program_has_this_density
from bayeslin.results.sameness import same_posterior

if TYPE_CHECKING:
    import pandas as pd

GAP = "gap in sds"
MARKS = {True: "ok", False: "FAILED", None: "not made"}


@public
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
        if any(check.passed is False for check in self._checks):
            return False
        # The last check is of the program, and by itself compares no method with another.
        return True if any(check.passed for check in self._checks[:-1]) else None

    @property
    def table(self) -> "pd.DataFrame":
        """Each parameter's MAP, mean and sd by each method. `gap in sds` is (MAP - mean) / sd."""

        parts = {}
        with using_pandas() as pd:
            for kind, figures in self._figures.items():
                for key, values in figures.items():
                    parts[f"{self._titles[key]} {kind}"] = pd.Series(values, self._labels(key))
            table = pd.DataFrame(parts) if self._same else pd.concat(parts, axis=1)
            if self._gaps is not None:
                table[GAP] = self._gaps.round(3) + 0.0
            return table

    def predictions(self, X: Any, *, offset: Any = None, groups: bool = True) -> "pd.DataFrame":
        """A column for each fit: the predictive mean, or the probability of the positive class.

        With more than two classes there is a column for each fit and class. `offset` and `groups`
        are as for `Fit.predict`.
        """

        columns: dict[Any, Array] = {}
        for key, fit in self.fits.items():
            fit = fit_for(fit, X, groups)
            values = _predicted(fit, fit._problem.new_rows(X, offset))
            if values.ndim == 1:
                columns[key] = values
            else:
                labels = fit.classes or range(values.shape[1])
                columns |= {(key, label): column for label, column in zip(labels, values.T)}
        with using_pandas() as pd:
            return pd.DataFrame(columns, index=X.index if isinstance(X, pd.DataFrame) else None)

    def plot(self, parameters: Any = None, *, ax: Any = None) -> Any:
        """Each marginal posterior, with the MAP, the exact curve and the approximations'.

        `parameters` lists sites or labels; by default, the first twelve. `ax` holds one set of axes
        for each. Returns the axes.
        """
        from bayeslin.plots.marginals import comparison_marginals

        return comparison_marginals(self.fits, self._titles, parameters, ax)

    def _of_kind(self, *kinds: type) -> list[str]:
        """The keys of the fits with such solutions, in the order of the kinds."""
        fits = self.fits.items()
        found = [key for kind in kinds for key, fit in fits if isinstance(fit._solution, kind)]
        return list(dict.fromkeys(found))

    @cached_property
    def _titles(self) -> dict[str, str]:
        """Each fit's heading; a repeated one is numbered."""
        headings = [fit._solution.heading for fit in self.fits.values()]
        numbers = [headings[: at + 1].count(heading) for at, heading in enumerate(headings)]
        return {
            key: heading if number == 1 else f"{heading} {number}"
            for key, heading, number in zip(self.fits, headings, numbers)
        }

    @cached_property
    def _same(self) -> bool:
        first, *others = self.fits.values()
        return all(same_posterior(first, other) for other in others)

    def _problem(self, key: str) -> Any:
        """The problem whose labels and order a fit's figures take: the first, if all are one."""
        return self.fits[next(iter(self.fits)) if self._same else key]._problem

    def _labels(self, key: str) -> list[str]:
        return [entry.label for entry in self._problem(key).entries()]

    @cached_property
    def _figures(self) -> dict[str, dict[str, Array]]:
        """For each of MAP, mean and sd, the fits that have it, the most trusted first."""
        optimised, approximate = self._of_kind(Optimum), self._of_kind(Approximation)
        modes = [key for key in self._of_kind(Exact, Point) if key not in optimised]
        means, variational = self._of_kind(Exact, Chains), self._of_kind(Variational)
        # Laplace's MAP is the optimiser's, and beside better means its own says nothing new.
        wanted = {
            "MAP": modes + (optimised or approximate),
            "mean": (means or approximate) + variational,
            "sd": means + approximate + variational,
        }
        figures: dict[str, dict[str, Array]] = {kind: {} for kind in wanted}
        for order, (kind, keys) in enumerate(wanted.items()):
            for key in keys:
                fit = self.fits[key]
                try:
                    values = summaries.moment(fit, order, quiet=True) if order else fit.map
                except ImproperPosteriorError:  # then the table goes without this column
                    continue
                sites = self._problem(key).sites
                shown = {name: values.get(name, np.nan) for name in sites}
                figures[kind][key] = self._problem(key).flatten(shown)
        return figures

    def _best(self, kind: str) -> tuple[str, Array] | None:
        return next(iter(self._figures[kind].items()), None)

    @cached_property
    def _gaps(self) -> Array | None:
        mode, mean, sd = (self._best(kind) for kind in ("MAP", "mean", "sd"))
        if not (self._same and mode and mean and sd) or mean[0] not in self._of_kind(Exact, Chains):
            return None
        with np.errstate(invalid="ignore"):
            return np.where(sd[1] > 0, (mode[1] - mean[1]) / (sd[1] + 1e-300), 0.0)

    @cached_property
    def _checks(self) -> list[Check]:
        if not self._same:
            detail = "these fits are of different posteriors; to choose between models, use rank()"
            return [Check("same data and model", False, detail)]
        # A variational fit is not meant to match the others, and so has no say in any check.
        judged = [key for key in self.fits if key not in self._of_kind(Variational)]
        if not judged:
            return []
        of_program = program_has_this_density({self._titles[key]: self.fits[key] for key in judged})
        return [*self._mode_checks(), *self._sampler_checks(), of_program]

    def _mode_checks(self) -> Iterator[Check]:
        fits, titles, modes = self.fits, self._titles, list(self._figures["MAP"])
        spread = [key for key in self._figures["sd"] if key not in self._of_kind(Variational)]
        sd = summaries.moment(fits[spread[0]], 2, quiet=True) if spread else None
        for key in modes[1:]:
            name = f"{titles[key]} MAP equals {titles[modes[0]]} MAP"
            if has_only_discrete(self._problem(key)):
                yield Check(name, None, "with no continuous unknown, both come from one sum")
            else:
                yield checks.maps_agree(name, fits[modes[0]], fits[key], sd)
        if len(modes) == 1 and modes == self._of_kind(Optimum):
            for key in self._of_kind(Approximation)[:1]:
                yield checks.map_is_found_again(fits[modes[0]], fits[key], sd)
        for key in self._of_kind(Optimum):
            if not fits[key].converged:
                yield Check("the optimiser converged", False, display.method_text(fits[key]))
        for key in self._of_kind(Exact, Approximation):
            if not fits[key].converged and key not in self._of_kind(Variational):
                yield Check(f"{titles[key]} converged", False, "it gave a warning when it was run")

    def _sampler_checks(self) -> Iterator[Check]:
        exact = [self.fits[key] for key in self._of_kind(Exact) if key in self._figures["sd"]]
        for key in self._of_kind(Chains):
            fit, title = self.fits[key], self._titles[key]
            name = f"{title} means and sds match exact()"
            if exact:
                yield checks.moments_agree(name, exact[0], fit)
            else:
                yield Check(name, None, "there is no exact fit")
            subject = title if title.endswith("draws") else f"{title} draws"
            yield checks.draws_fit_density(f"{subject} fit the model's density", fit)
            yield checks.chains_converged(f"{title} converged", fit)

    @cached_property
    def _references(self) -> dict[str, fairness.Reference]:
        return {key: fairness.Reference(fit) for key, fit in self.fits.items()}

    @cached_property
    def _findings(self) -> tuple[str, list[str]]:
        mode, sd = self._best("MAP"), self._best("sd")
        if self._gaps is None or mode is None or sd is None:
            return "Cannot tell.", ["This needs a MAP, and a fit from exact() or sample()."]
        laplace = [self._figures["sd"][key] for key in self._of_kind(Approximation)]
        point, full, labels = self.fits[mode[0]], self._references[sd[0]], self._labels(sd[0])
        return fairness.judge(point, full, labels, self._gaps, sd[1], laplace[:1])

    def _sections(self) -> list[tuple[str, list[str]]]:
        verdict = {True: "Yes.", False: "No.", None: "No check applies."}[self.agrees]
        lines = [f"[{MARKS[check.passed]}] {check.name}: {check.detail}" for check in self._checks]
        lines += [f"[left out] {key}(): {reason}" for key, reason in self._left_out.items()]
        answer, findings = self._findings
        return [
            (f"Do the methods agree? {verdict}", lines),
            (f"Is the MAP a fair summary? {answer}", findings),
            *self._approximations,
        ]

    @cached_property
    def _approximations(self) -> list[tuple[str, list[str]]]:
        """For each, what it gets wrong of the posterior."""
        trusted = [key for key in self._of_kind(Exact, Chains) if key in self._figures["sd"]]
        full = self._references[trusted[0]] if self._same and trusted else None
        sections = []
        for key in self._of_kind(Approximation):
            if full:
                title = self._titles[key]
                answer, finding = fairness.judge_predictions(title, self.fits[key], full)
                question = f"Does {title} predict as the posterior does?"
                sections.append((f"{question} {answer}", [finding]))
        for key in self._of_kind(Variational):
            sections += understatement.sections(self._titles[key], self.fits[key], full)
        return sections

    def _heading(self) -> tuple[str, list[str]]:
        first = next(iter(self.fits.values())).posterior
        how = [
            f"exact() is by {display.method_text(self.fits[key])}."
            for key in self._of_kind(Exact)[:1]
        ]
        if "variational" in self._titles.values():
            how.append("The variational fit (VI) is a full-rank Gaussian.")
        notes = [note for fit in self.fits.values() for note in fit._notes]
        for key in list(self._figures["MAP"])[:1]:
            notes += self.fits[key]._problem.notes_on_mode(self.fits[key]._solution)
        return first._title(), [*how, *first._notes(), *notes]

    def __repr__(self) -> str:
        title, notes = self._heading()
        table = display.printed_rows(self.table, self._problem(next(iter(self.fits))))
        lines = [title, "", _table_text(table), *display.wrapped(notes)]
        for question, answers in self._sections():
            lines += ["", question, *display.wrapped(answers, "  ", hanging=2)]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        title, notes = self._heading()
        parts = [
            display.paragraph(title, bold=True),
            display.table_html(
                display.printed_rows(self.table, self._problem(next(iter(self.fits))))
            ),
            *map(display.paragraph, notes),
        ]
        for question, answers in self._sections():
            items = "".join(f"<li>{html.escape(answer)}</li>" for answer in answers)
            parts += [display.paragraph(question, bold=True), f"<ul>{items}</ul>"]
        return display.framed(parts)


def _table_text(table: "pd.DataFrame") -> str:
    """In one piece if it fits the width; or else the MAPs and means, and below them the sds."""

    def text(names: list[str], folds: bool = True) -> str:
        headings = [name.split(" ", 1) if name == GAP else name.rsplit(" ", 1) for name in names]
        short = [[method.replace("variational", "VI"), kind] for method, kind in headings]
        with using_pandas():
            return display.table_text(table[names], short, folds=folds)

    sds = [name for name in table if name.endswith(" sd")]
    whole = text(list(table), folds=not sds)
    if not sds or max(map(len, whole.splitlines())) <= display.WIDTH:
        return whole
    return f"{text([name for name in table if name not in sds])}\n\n{text(sds)}"


def _predicted(fit: Fit, rows: Any) -> Array:
    if not fit._predictive().has_classes:
        return prediction.predict(fit, rows)
    probabilities = prediction.probabilities(fit, rows)
    return probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities


@public
def compare(*fits: Fit) -> Comparison:
    """Compare fits of one posterior. To choose between models, use `rank`."""
    if not fits or not all(isinstance(fit, Fit) for fit in fits):
        raise DataError(
            "compare() takes one or more fits, as compare(posterior.exact(), posterior.sample())."
        )
    if not all(fit._solution.is_posterior for fit in fits):
        raise DataError(
            "compare() judges answers for the posterior. Leave out the fit from prior()."
        )
    keyed = {}
    for at, fit in enumerate(fits):
        number = sum(other.method == fit.method for other in fits[: at + 1])
        keyed[fit.method if number == 1 else f"{fit.method}_{number}"] = fit
    return Comparison(keyed)


def compare_methods(
    posterior: Any, methods: Any, plan: dict[str, Any], progress: bool | None
) -> Comparison:
    options = {
        "exact": plan,
        "optimize": {},
        "laplace": plan,
        "variational": plan,
        "sample": plan | {"progress": progress},
    }
    fits, errors = {}, {}
    with collected_warnings() as messages:
        for method in _chosen(methods, list(options)):
            try:
                fits[method] = getattr(posterior, method)(**options[method])
            except (NoExactSolutionError, ImproperPosteriorError, TooLargeError) as error:
                errors[method] = error
    for message in dict.fromkeys(messages):  # every method would repeat those about the prior
        warn(message)
    comparison = Comparison(
        fits, {method: str(error).partition(". ")[0] for method, error in errors.items()}
    )
    if not any(comparison._figures.values()):
        if not errors:  # the fits were made, but have neither a MAP nor moments
            posterior._problem.require_proper()
        raise errors.get("optimize") or next(iter(errors.values()))
    return comparison


def _chosen(methods: Any, verbs: list[str]) -> list[str]:
    if methods is None:
        return [verb for verb in verbs if verb != "variational"]
    names = [methods] if isinstance(methods, str) else methods
    if not isinstance(names, list | tuple) or not names:
        raise DataError(
            f"methods={methods!r} is not a list of methods. List some of {listing(verbs, 12)}."
        )
    for name in names:
        if not isinstance(name, str) or name not in verbs:
            raise DataError(
                f"methods= lists {name!r}, which is not a method. Use some of "
                f"{listing(verbs, 12)}. For fits with options of your own, call compare() on them: "
                "bl.compare(posterior.exact(), posterior.variational('mean_field'))."
            )
    return list(dict.fromkeys(names))
