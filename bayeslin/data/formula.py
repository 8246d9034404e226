"""Formulas, on formulaic, with their transforms and levels remembered."""

import copy
import warnings
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from bayeslin._common import Array
from bayeslin._records import record
from bayeslin.data import expressions
from bayeslin.data.columns import Column
from bayeslin.data.table import Schema, Table, from_columns
from bayeslin.errors import DataError

Factor: TypeAlias = tuple[str, str]  # an expression, and "lookup", "python" or "literal"
Term: TypeAlias = tuple[Factor, ...]

INTERCEPT: Term = (("1", "literal"),)
# formulaic has no sqrt, and its exp10 is x^10.
MORE_TRANSFORMS = {"sqrt": np.sqrt, "exp10": lambda x: np.power(10.0, x)}


@record("formula")
@dataclass(frozen=True)
class Formula:
    """A parsed formula. `state` and `categories` are what its transforms learnt from the data."""

    text: str
    response: Factor
    terms: tuple[Term, ...]
    variables: tuple[str, ...]
    categorical: tuple[str, ...]  # the variables that appear only inside C()
    response_variables: tuple[str, ...]
    intercept: bool
    separate: bool  # one feature per term, with categories and missing values left as they are
    state: dict[str, Any] = field(default_factory=dict)
    categories: dict[str, list[Any]] = field(default_factory=dict)

    @property
    def _columns(self) -> tuple[str, ...]:
        return (*self.variables, *self.response_variables)

    def check_saveable(self) -> None:
        for expression, method in (self.response, *(one for term in self.terms for one in term)):
            if method != "lookup":
                expressions.check_safe(expression, self._columns)

    def features(self, table: Table) -> tuple[Table, "Formula"]:
        """The right-hand side, and this formula with whatever it learnt."""
        formula = replace(self, state=copy.deepcopy(self.state), categories=dict(self.categories))
        if self.separate:
            parts = [part for term in self.terms for part in formula._term_features(term, table)]
            columns, names = zip(*parts)
            return from_columns(columns, names, table.index), formula
        first = int(self.intercept)
        values, names = formula._evaluate((INTERCEPT,) * first + self.terms, table, slice(None))
        schema = Schema(len(names) - first, names[first:])
        return Table(np.ascontiguousarray(values[:, first:]), schema, index=table.index), formula

    def transformed_response(self, table: Table) -> tuple[Column, "Formula"]:
        """The left-hand side when it is an expression; NaN where what it reads is missing."""
        formula = replace(self, state=copy.deepcopy(self.state), categories=dict(self.categories))
        parts = formula._term_features((self.response,), table)
        if len(parts) != 1:
            raise DataError(f"The response {self.response[0]!r} must be one column. Rewrite it.")
        return parts[0][0], formula

    def _term_features(self, term: Term, table: Table) -> list[tuple[Column, str]]:
        read = [pair for factor in term for pair in _columns_read(factor, table.schema.names)]
        positions = [table.schema.position(name) for name, _ in read]
        if len(read) == len(term) == 1 and (term[0][1] == "lookup" or read[0][1]):
            return [(table.column(positions[0]), read[0][0])]
        present = ~np.isnan(table.values[:, positions]).any(axis=1)
        values, names = self._evaluate((term,), table, present)
        filled = np.full((len(present), len(names)), np.nan)
        filled[present] = values
        return [(Column(column, "number"), name) for column, name in zip(filled.T, names)]

    def _evaluate(self, terms: tuple[Term, ...], table: Table, rows: Any) -> tuple[Array, Any]:
        """The values and names of these terms' columns, for some rows."""
        frame = _as_pandas(table, rows, self._columns)
        values, names = self._model_matrix(terms, frame)
        numbers = np.arange(len(table.values))[rows]
        index = numbers if table.index is None else table.index[numbers]
        rule = "The formula's transform is undefined there. Change it, or leave such rows out."
        Table(values, Schema(len(names), names), index=index).refuse(
            lambda x: ~np.isfinite(x), rule
        )
        code = [one for term in terms for one, method in term if method == "python"]
        if len(frame) > 1 and not all(expressions.is_safe(one, self._columns) for one in code):
            self._require_row_by_row(terms, frame, values, names)
        return values, names

    def _require_row_by_row(self, terms: Any, frame: Any, values: Array, names: Any) -> None:
        """Refuse a term such as x - x.mean(), which would mean something else for new rows."""
        for some in (slice(len(frame) // 2, None), slice(0, 1)):
            alone = self._model_matrix(terms, frame[some].reset_index(drop=True))[0]
            if (moved := ~np.isclose(alone, values[some], 1e-9, 0).all(axis=0)).any():
                raise DataError(
                    f"The formula's term {names[moved.argmax()]!r} depends on the other rows, so "
                    "it would change with the rows to predict. Use center() or scale(), which "
                    "remember the training rows, or compute it as a column of the frame."
                )

    def _code(self, factor: Factor) -> str:
        expression, method = factor
        if method == "lookup":
            return expressions.stand_in(expression, self._columns)
        return expressions.with_stand_ins(expression, self._columns)

    def _model_matrix(self, terms: tuple[Term, ...], frame: Any) -> tuple[Array, tuple[str, ...]]:
        """Evaluate with the remembered state, and add to it what is learnt."""
        import formulaic
        from formulaic.errors import DataMismatchWarning, FormulaicError
        from formulaic.formula import SimpleFormula
        from formulaic.parser import types

        categorical = types.Factor.Kind.CATEGORICAL
        written = {self._code(factor): factor[0] for term in terms for factor in term}
        parsed = [
            types.Term([types.Factor(self._code(one), eval_method=one[1]) for one in term])
            for term in terms
        ]
        spec = formulaic.ModelSpec(
            formula=SimpleFormula(parsed, _ordering="none"),
            transform_state=self.state,
            encoder_state={
                code: (categorical, {"categories": self.categories[expression]})
                for code, expression in written.items()
                if expression in self.categories
            },
            na_action="ignore",  # the default drops rows in silence
            output="numpy",
        )
        try:
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("error", DataMismatchWarning)
                matrix = spec.get_model_matrix(frame, context=MORE_TRANSFORMS)
            values = np.array(matrix, dtype=float)
        except (FormulaicError, DataMismatchWarning, ValueError, TypeError) as error:
            raise DataError(
                f"The formula {self.text!r} cannot be evaluated on these rows: "
                f"{expressions.substitute(str(error), written)} "
                "A formula sees only the frame's columns, np and formulaic's transforms."
            ) from None
        self.state.update(matrix.model_spec.transform_state)
        for code, (kind, learnt) in matrix.model_spec.encoder_state.items():
            if kind is categorical:
                self.categories[written[code]] = list(learnt["categories"])
        names = matrix.model_spec.column_names
        return values, tuple(expressions.substitute(name, written) for name in names)


def _as_pandas(table: Table, rows: Any, known: tuple[str, ...]) -> Any:
    """Some rows, with each column under its stand-in."""
    import pandas as pd

    values, schema, columns = table.values[rows], table.schema, {}
    for position, name in enumerate(schema.names):
        column = values[:, position]
        if position in schema.levels:
            codes = np.nan_to_num(column, nan=-1).astype(int)
            column = pd.Categorical.from_codes(codes, list(schema.levels[position]))
        elif position in schema.booleans:
            column = column == 1
        columns[expressions.stand_in(name, known)] = column
    return pd.DataFrame(columns, index=pd.RangeIndex(len(values)))


def _columns_read(factor: Factor, available: Any) -> list[tuple[str, bool]]:
    expression, method = factor
    return (
        [(expression, False)]
        if method == "lookup"
        else expressions.columns_read(expression, available)
    )


def _sides(text: str, columns: list[str], implied_intercept: bool) -> list[list[Term]]:
    """The terms to the left and to the right of the ~. A dot stands for the other `columns`."""
    from formulaic.parser import DefaultFormulaParser

    hidden, quoted, written = expressions.unquote(text)
    identifiers = {name: identifier for identifier, name in quoted.items()}
    context = {
        "__formulaic_variables_available__": [identifiers.get(one, one) for one in columns],
        "__formulaic_variables_used_lhs__": [],  # filled in only when an intercept is implied
    }
    parsed = DefaultFormulaParser(include_intercept=implied_intercept).get_terms(
        hidden, context=context
    )

    def restored(factor: Any) -> Factor:
        expression, method = str(factor.expr), factor.eval_method.value
        if method == "lookup":
            return quoted.get(expression, expression), method
        return expressions.substitute(expression, written), method

    return [
        [tuple(map(restored, term.factors)) for term in side] for side in (parsed.lhs, parsed.rhs)
    ]


def parse_formula(text: Any, columns: list[str], intercept: bool | None, separate: bool) -> Formula:
    """`intercept` is whether the model insists on having one, or None if the formula decides."""
    from formulaic.errors import FormulaicError

    try:
        (left, right), written = _sides(text, columns, True), _sides(text, columns, False)[1]
        ((response,),) = left
    except (FormulaicError, SyntaxError) as error:
        reason = expressions.substitute(str(error), expressions.unquote(text).written)
        raise DataError(f"formula={text!r} cannot be read: {reason.splitlines()[0]}") from None
    except (AttributeError, TypeError, ValueError):
        raise DataError(
            f"formula={text!r} must be text with one response, then ~, then the terms, as in "
            "'y ~ x + log(z)'. Group effects, with |, are not supported."
        ) from None
    if (intercept is True and INTERCEPT not in right) or (
        intercept is False and INTERCEPT in written
    ):
        raise DataError(
            f"formula={text!r} {'removes' if intercept else 'asks for'} the intercept, but the "
            "model's intercept= says otherwise. Leave intercept= out, or change the formula."
        )
    has_intercept = INTERCEPT in right and intercept is not False
    terms = tuple(sorted((term for term in right if term != INTERCEPT), key=len))
    if not terms and (separate or not has_intercept):
        raise DataError(f"formula={text!r} has no terms to fit. Add a column after the ~.")
    read = [pair for term in terms for factor in term for pair in _columns_read(factor, columns)]
    variables = tuple(dict.fromkeys(name for name, _ in read))
    categorical = tuple(name for name in variables if (name, False) not in read)
    in_response = tuple(dict.fromkeys(name for name, _ in _columns_read(response, columns)))
    return Formula(
        text, response, terms, variables, categorical, in_response, has_intercept, separate
    )
