"""The boundary: X and y, or a formula and a frame, checked once and encoded."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bayeslin._common import Array, listing
from bayeslin.data import response as responses
from bayeslin.data.arguments import check_choice
from bayeslin.data.columns import Column, numbers_as_levels, pandas_index, read_series
from bayeslin.data.formula import Formula, parse_formula
from bayeslin.data.layout import Layout, Rows, check_finite, missing_cells
from bayeslin.data.matching import Unseen, match
from bayeslin.data.table import Schema, Table, as_frame, frame_names, frame_series, read_table
from bayeslin.data.text import check_text_column
from bayeslin.errors import DataError


@dataclass(frozen=True)
class Needs:
    """What a model asks of its data."""

    labels: bool
    regression: bool
    intercept: bool | None = None  # None leaves it to the formula
    categorical: Callable[[Schema], Iterable[int]] = lambda schema: ()


@dataclass(frozen=True)
class Given:
    """The data arguments of a call, as the user passed them."""

    X: Any = None
    y: Any = None
    formula: Any = None
    data: Any = None
    trials: Any = None
    classes: Any = None
    missing: str = "error"


class Dataset(NamedTuple):
    layout: Layout
    rows: Rows
    table: Table  # the features again, able to name a bad cell
    dropped: int


def read_dataset(
    given: Given, needs: Needs, known: Layout | None = None, *, learn: bool = True
) -> Dataset:
    """Read rows for a first fit, or in a `known` layout, which may `learn` classes and levels."""
    check_choice("missing", given.missing, ("error", "drop"))
    binomial = given.trials is not None
    if known and binomial != known.binomial:
        raise DataError(
            f"The model was fitted {'with' if known.binomial else 'without'} trials=, so these "
            "rows must be too. Pass the same arguments as at the first fit."
        )
    labels = needs.labels and not binomial
    table, response, name, formula = _read_sides(given, needs, known, labels)
    count = table.values.shape[0]
    if not count:
        raise DataError("X has no rows. A model needs at least one: check how it was filtered.")
    vectors = {name: response.values if labels else responses.as_numbers(response, name)}
    if binomial:
        vectors["trials="] = _read_trials(given, count)
    for argument, vector in vectors.items():
        if len(vector) != count:
            raise DataError(
                f"X has {count:,} rows but {argument!r} has {len(vector):,}. Give one for each row."
            )
    keep = _complete_rows(table, vectors, needs.regression, known is None, given.missing == "drop")
    if not keep.all():
        table = table.take(keep)

    if known:
        unseen: Unseen = "error" if needs.regression else "learn" if learn else "missing"
        layout, table = replace(known, formula=formula), match(table, known.source, unseen)
    else:
        table = _declare_types(table, needs, formula)
        intercept = formula.intercept if formula else needs.intercept is not False
        layout = Layout(table.schema, table.schema, formula, needs.regression, intercept, name)
    table, layout = layout.derive(table)

    y, trials = vectors[name][keep], vectors["trials="][keep] if binomial else None
    if trials is not None:
        responses.check_counts(y, trials, table)
        layout = replace(layout, classes=(0, 1), binomial=True)
    elif labels:
        used = responses.labels_in_use(response, keep)
        classes = layout.classes or responses.find_classes(used, name, given.classes)
        if known and learn and not needs.regression:
            classes = responses.grown_classes(used, name, classes)
        y, layout = responses.class_codes(used, name, classes), replace(layout, classes=classes)
    return Dataset(layout, Rows(table.values, y, trials), table, int(count - keep.sum()))


def _read_sides(
    given: Given, needs: Needs, known: Layout | None, labels: bool
) -> tuple[Table, Column, str, Formula | None]:
    """The source columns, the response, its name, and the formula if there is one."""
    X, y, formula = given.X, given.y, known.formula if known else None
    if formula and given.data is None and y is None:
        X, given = None, replace(given, data=X)  # the frame has the response in it
    if given.formula is not None or given.data is not None:
        frame = as_frame(given.data)
        if X is not None or y is not None or frame is None or not (given.formula or formula):
            raise DataError("Give either X and y, or formula= with a data frame as data=.")
        if known and given.formula not in (None, formula and formula.text):
            first = f"formula={formula.text!r}" if formula else "X and y"
            raise DataError(
                f"This model was frozen with {first}, not formula={given.formula!r}. Use that, or "
                "start from a new model."
            )
        formula = formula or parse_formula(
            given.formula, _beside_trials(frame, given), needs.intercept, not needs.regression
        )
        response, formula = _formula_response(formula, frame, labels)
        return read_table(frame, formula.variables), response, formula.response[0], formula
    if X is None or y is None or isinstance(X, str) or isinstance(y, str):
        raise DataError(
            "Give the data as X and y, with one y for each row of X, or by keyword as "
            "formula='y ~ x', data=frame."
        )
    _check_aligned(X, y, "y")
    if known:
        table = known.read(X, copy=True)
    else:
        frame = as_frame(X) if isinstance(given.trials, str) else None
        table = read_table(X, None if frame is None else _beside_trials(frame, given))
    return (table, *responses.read_vector(y, "y", labels=labels), formula)


def _beside_trials(frame: Any, given: Given) -> list[str]:
    """The frame's columns, less one that is named as the trials and so is not a feature."""
    trials = given.trials if isinstance(given.trials, str) else None
    return [name for name in frame_names(frame) if name != trials]


def _formula_response(formula: Formula, frame: Any, labels: bool) -> tuple[Column, Formula]:
    name, method = formula.response
    if method == "lookup":
        return read_series(frame_series(frame, [name])[0], name, labels=labels), formula
    column, formula = formula.transformed_response(read_table(frame, formula.response_variables))
    return numbers_as_levels(column.values) if labels and not column.levels else column, formula


def _read_trials(given: Given, count: int) -> Array:
    trials, source = given.trials, given.X if given.data is None else given.data
    if isinstance(trials, str) and (frame := as_frame(source)) is not None:
        return responses.as_numbers(read_series(frame_series(frame, [trials])[0], trials), trials)
    _check_aligned(source, trials, "trials")
    trials = np.full(count, trials) if np.ndim(trials) == 0 else trials
    return responses.as_numbers(*responses.read_vector(trials, "trials"))


def _check_aligned(X: Any, vector: Any, name: str) -> None:
    left, right = pandas_index(X), pandas_index(vector)
    if left is None or right is None or len(left) != len(right) or left.equals(right):
        return
    row = next((row for row, (a, b) in enumerate(zip(left, right)) if a != b), 0)
    raise DataError(
        f"The indexes of X and {name} disagree: at position {row} X has {listing([left[row]])} and "
        f"{name} has {listing([right[row]])}. Align them with {name}.loc[X.index], or pass "
        f"{name}.to_numpy() to pair the rows by position."
    )


def _complete_rows(
    table: Table, vectors: dict[str, Array], regression: bool, first: bool, drop: bool
) -> Array:
    """Which rows to keep. Those with a missing value are refused, unless the user drops them."""
    count = table.values.shape[0]
    beside = Table(np.stack(list(vectors.values()), 1), Schema(len(vectors), tuple(vectors)))
    culprits = [replace(beside, index=table.index)]
    check_finite(culprits[0])
    keep = ~np.isnan(beside.values).any(axis=1)
    if check_finite(table):
        rows, columns = missing_cells(table)
        empty = np.flatnonzero(np.bincount(columns) == count)
        if first and len(empty):
            names = listing(table.schema.names[column] for column in empty)
            raise DataError(f"Column {names} is empty: every value is missing. Drop it.")
        if regression:
            keep[rows] = False
            culprits.insert(0, table)
    if not keep.all() and not (drop and keep.any()):
        rule = (
            f"{count - keep.sum():,} of {count:,} rows have a missing value that the model needs. "
            + (
                'Fill them in, or pass missing="drop" to leave them out.'
                if keep.any()
                else "Fill them in."
            )
        )
        for culprit in culprits:
            culprit.refuse(np.isnan, rule)
    return keep


def _declare_types(table: Table, needs: Needs, formula: Formula | None) -> Table:
    """Make categorical what the model or the formula says is, and vet the text that remains."""
    in_formula = [table.schema.position(name) for name in (formula.categorical if formula else ())]
    table = table.with_categories([*in_formula, *needs.categorical(table.schema)])
    for position in table.text:
        name, levels = table.schema.names[position], table.schema.levels[position]
        check_text_column(name, table.values[:, position], levels)
    return table
