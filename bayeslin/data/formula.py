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

    def check_saveable(self) -> None:
        for expression, method in (self.response, *(one for term in self.terms for one in term)):
            if method != "lookup":
                expressions.check_safe(expression, self.variables + self.response_variables)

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

    def transformed_response(self, table: Table) -> tuple[Array, "Formula"]:
        """The left-hand side when it is an expression; NaN where what it reads is missing."""
        formula = replace(self, state=copy.deepcopy(self.state))
        parts = formula._term_features((self.response,), table)
        if len(parts) != 1:
            raise DataError(f"The response {self.response[0]!r} must be one column. Rewrite it.")
        return parts[0][0].values, formula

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
        """Evaluate with the remembered state, and add to it what is learnt."""
        import formulaic
        from formulaic.errors import DataMismatchWarning, FormulaicError
        from formulaic.formula import SimpleFormula
        from formulaic.parser import types

        categorical = types.Factor.Kind.CATEGORICAL
        parsed = [types.Term([types.Factor(a, eval_method=b) for a, b in term]) for term in terms]
        spec = formulaic.ModelSpec(
            formula=SimpleFormula(parsed, _ordering="none"),
            transform_state=self.state,
            encoder_state={k: (categorical, {"categories": v}) for k, v in self.categories.items()},
            na_action="ignore",  # the default drops rows in silence
            output="numpy",
        )
        try:
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("error", DataMismatchWarning)
                matrix = spec.get_model_matrix(_as_pandas(table, rows), context={"sqrt": np.sqrt})
        except (FormulaicError, DataMismatchWarning, ValueError, TypeError) as error:
            raise DataError(
                f"The formula {self.text!r} cannot be evaluated on these rows: {error} "
                "A formula sees only the frame's columns, np and formulaic's transforms."
            ) from None
        self.state.update(matrix.model_spec.transform_state)
        for expression, (kind, learnt) in matrix.model_spec.encoder_state.items():
            if kind is categorical:
                self.categories[expression] = list(learnt["categories"])
        values, names = np.array(matrix, dtype=float), tuple(matrix.model_spec.column_names)
        numbers = np.arange(len(table.values))[rows]
        index = numbers if table.index is None else table.index[numbers]
        rule = "The formula's transform is undefined there. Change it, or leave such rows out."
        Table(values, Schema(len(names), names), index=index).refuse(
            lambda x: ~np.isfinite(x), rule
        )
        return values, names


def _as_pandas(table: Table, rows: Any) -> Any:
    import pandas as pd

    values, schema, columns = table.values[rows], table.schema, {}
    for position, name in enumerate(schema.names):
        column = values[:, position]
        if position in schema.levels:
            codes = np.nan_to_num(column, nan=-1).astype(int)
            column = pd.Categorical.from_codes(codes, list(schema.levels[position]))
        elif position in schema.booleans:
            column = column == 1
        columns[name] = column
    return pd.DataFrame(columns, index=pd.RangeIndex(len(values)))


def _columns_read(factor: Factor, available: Any) -> list[tuple[str, bool]]:
    expression, method = factor
    return (
        [(expression, False)]
        if method == "lookup"
        else expressions.columns_read(expression, available)
    )


def parse_formula(text: Any, columns: list[str], intercept: bool | None, separate: bool) -> Formula:
    """`intercept` is whether the model insists on having one, or None if the formula decides."""
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    def sides(implied_intercept: bool) -> tuple[list[Term], list[Term]]:
        parser = DefaultFormulaParser(include_intercept=implied_intercept)
        parsed = parser.get_terms(text, context={"__formulaic_variables_available__": columns})
        left, right = (
            [tuple((str(one.expr), one.eval_method.value) for one in term.factors) for term in side]
            for side in (parsed.lhs, parsed.rhs)
        )
        return left, right

    try:
        (left, right), written = sides(True), sides(False)[1]
        ((response,),) = left
    except (FormulaicError, SyntaxError) as error:
        raise DataError(f"formula={text!r} cannot be read: {str(error).splitlines()[0]}") from None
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
