"""Fits and tables as text and as HTML."""

import html
import textwrap
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslin.errors import ImproperPosteriorError
from bayeslin.results import summaries

if TYPE_CHECKING:
    from bayeslin.results.fit import Fit

MOST_ROWS = 16
MOST_TABULATED = 100_000  # parameters; labelling more would make printing slow
WIDTH = 100


def counted(count: int, noun: str, ending: str = "s") -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else ending)


def _number(value: float) -> str:
    return "" if np.isnan(value) else f"{value:.5g}"


def table_text(table: Any) -> str:
    return table.to_string(
        float_format=_number, max_rows=MOST_ROWS, min_rows=MOST_ROWS - 4, na_rep=""
    )


def table_html(table: Any) -> str:
    return table.to_html(float_format=_number, max_rows=MOST_ROWS, na_rep="", border=0)


def wrapped(lines: Iterable[str], indent: str = "", hanging: int = 0) -> list[str]:
    return [
        textwrap.fill(line, WIDTH, initial_indent=indent, subsequent_indent=indent + " " * hanging)
        for line in lines
    ]


def paragraph(text: str, bold: bool = False) -> str:
    return f"<p><b>{html.escape(text)}</b></p>" if bold else f"<p>{html.escape(text)}</p>"


def framed(parts: Iterable[str]) -> str:
    """The classes keep a notebook from reading a user's $ as mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def method_text(fit: "Fit") -> str:
    state = "converged" if fit.converged else "NOT converged"
    if fit._solution is not None:
        return fit._solution.description
    if fit._history is not None:
        return f"MAP by {fit._history.method} in {counted(fit._history.step[-1], 'step')}, {state}"
    if fit._plan is not None:
        return f"NUTS, {counted(fit._plan[0], 'chain')} of {counted(fit._plan[1], 'draw')}, {state}"
    return "the MAP, plugged in" + f", {state}" * (not fit.converged)


def _fit_parts(fit: "Fit") -> tuple[str, Any, list[str]]:
    """A title, the figures that cost little, and notes."""
    import pandas as pd

    problem, columns = fit._problem, {}
    notes = [*fit.posterior._notes(), *fit._own_notes]
    wanted = {"map": lambda: fit.map} if fit.method not in ("sample", "laplace") else {}
    if fit._plan:
        wanted |= {
            "mean": lambda: summaries.moment(fit, 1, True),
            "sd": lambda: summaries.moment(fit, 2, True),
        }
    title = f"{fit.posterior._title()}: {method_text(fit)}"
    if problem.size > MOST_TABULATED:
        return title, None, [f"{problem.size:,} parameters: see .map, .mean and .sd.", *notes]
    for name, values in wanted.items():
        try:
            columns[name] = problem.flatten(values())
        except ImproperPosteriorError as error:
            notes += [str(error)] * (str(error) not in notes)
    labels = [label for label, _, _ in problem.entries()]
    return title, pd.DataFrame(columns, labels) if columns else None, notes


def fit_text(fit: "Fit") -> str:
    title, table, notes = _fit_parts(fit)
    return "\n".join([title, *([] if table is None else [table_text(table)]), *wrapped(notes)])


def fit_html(fit: "Fit") -> str:
    title, table, notes = _fit_parts(fit)
    return framed(
        [
            paragraph(title, bold=True),
            "" if table is None else table_html(table),
            *map(paragraph, notes),
        ]
    )
