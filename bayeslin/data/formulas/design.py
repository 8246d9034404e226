"""The columns that a formula gives: a design matrix, or for naive Bayes a feature for each term."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any, TypeAlias

import numpy as np

from bayeslin._common import Array, listing
from bayeslin._limits import require_memory
from bayeslin.data.columns import Column, encode_levels
from bayeslin.data.formulas import expressions
from bayeslin.data.formulas.factors import Evaluated, constant, evaluate
from bayeslin.data.formulas.formula import INTERCEPT, Factor, Formula, Term, term_name
from bayeslin.data.table import Schema, Table, from_columns, read_table
from bayeslin.errors import DataError

Block: TypeAlias = tuple[Array, list[str]]  # a term's columns, and their names

COLUMN_OVERHEAD = 200  # a column's name and bookkeeping take the room of about so many numbers
FINITE_OFFSET = (
    "An offset must be finite. If it is the log of an exposure, that must be above 0: correct it, "
    "or leave the row out."
)
_IDENTIFIER = re.compile(r"_factor_\d+_")


def features(formula: Formula, table: Table) -> tuple[Table, Formula]:
    """The right-hand side, and the formula with whatever it learnt."""
    formula = formula.copy()
    if formula.separate:
        parts = [part for term in formula.terms for part in _term_features(formula, term, table)]
        columns, names = zip(*parts)
        return from_columns(columns, names, table.index), formula
    terms = all_terms(formula)
    values, names = _matrix(formula, terms, evaluate(formula, terms, table), table)
    if formula.intercept:  # the model has a parameter for it, and wants no column of ones
        values, names = values[:, 1:], names[1:]
    schema = Schema(len(names), names)
    return Table(np.ascontiguousarray(values), schema, index=table.index), formula


def response(formula: Formula, table: Table) -> tuple[list[Column], Formula]:
    """The left-hand side when it is an expression; NaN where what it reads is missing."""
    formula, term = formula.copy(), (formula.response,)
    name = whole_column(formula, term)
    if name is not None and "levels=" not in formula.code(formula.response):
        return [table.named(name)], formula
    present, rows = complete_rows(formula, term, table)
    factors = evaluate(formula, [term], rows)
    if factors[formula.response].kind == "category":
        return [_spread(_discrete(list(factors.values())), present)], formula
    values = _matrix(formula, (term,), factors, rows)[0]
    return [_spread(Column(column, "number"), present) for column in values.T], formula


def numbers(formula: Formula, frame: Any, count: int) -> tuple[Array | None, Formula]:
    """The left-hand side as it is, even if infinite or constant; None unless it is numbers."""
    formula, factor = formula.copy(), formula.response
    if not formula.response_variables:
        return np.full(count, constant(formula, factor)), formula
    present, rows = complete_rows(formula, (factor,), read_table(frame, formula.response_variables))
    if not present.any():
        return np.full(count, np.nan), formula
    found = evaluate(formula, [(factor,)], rows)[factor]
    if found.kind == "category" or found.width != 1:
        return None, formula
    return _spread(Column(found.cells[:, 0].astype(float), "number"), present).values, formula


def offset(formula: Formula, table: Table) -> tuple[Array, Formula]:
    """The sum of the offset() terms; NaN where what they read is missing."""
    formula, total = formula.copy(), np.zeros(len(table.values))
    for factor in formula.offsets or ():
        present, rows = complete_rows(formula, (factor,), table)
        found = evaluate(formula, [(factor,)], rows)[factor]
        if found.kind == "category" or found.width != 1:
            raise DataError(f"The formula's {factor[0]} must give one number for each row.")
        values = Table(found.cells.astype(float), Schema(1, factor[:1]), index=rows.index)
        values.refuse(lambda x: ~np.isfinite(x), FINITE_OFFSET)
        total += _spread(values.column(0), present).values
    return total, formula


def all_terms(formula: Formula) -> tuple[Term, ...]:
    return (INTERCEPT, *formula.terms) if formula.intercept else formula.terms


# One feature for each term.


def whole_column(formula: Formula, term: Term) -> str | None:
    """The column, if the term is just that column or C() of it."""
    if len(term) > 1:
        return None
    name, method = term[0]
    if method == "lookup":
        return name
    read = expressions.columns_read(formula.code(term[0]), formula.aliases)
    if len(read) == 1 and read[0][1] and formula.function_of(term[0]) == "C":
        return read[0][0]
    return None


def complete_rows(formula: Formula, term: Term, table: Table) -> tuple[Array, Table]:
    """Which rows have all that a term reads, and those columns in those rows."""
    names = tuple(formula.columns_read(*term))
    if not names:
        raise DataError(f"The formula's term {term_name(term)!r} reads no column. Remove it.")
    read = from_columns([table.named(name) for name in names], names, None)
    present = ~np.isnan(read.values).any(axis=1)
    index = np.flatnonzero(present) if table.index is None else table.index[present]
    copies = None if table.copies is None else table.copies[present]
    return present, Table(read.values[present], read.schema, read.text, index, copies=copies)


def _term_features(formula: Formula, term: Term, table: Table) -> list[tuple[Column, str]]:
    name = whole_column(formula, term)
    # In C(k) + log(k) the column holds numbers, so C(k) has to be computed.
    computed = formula.keeps_types and term[0][1] == "python" and name not in formula.categorical
    if name is not None and not computed:
        return [(table.named(name), name)]
    present, rows = complete_rows(formula, term, table)
    factors = evaluate(formula, [term], rows)
    if formula.keeps_types and all(one.kind != "number" for one in factors.values()):
        return [(_spread(_discrete(list(factors.values())), present), term_name(term))]
    values, names = _matrix(formula, (term,), factors, rows)
    columns = [_spread(Column(column, "number"), present) for column in values.T]
    return list(zip(columns, names))


def _discrete(factors: list[Evaluated]) -> Column:
    """Booleans as their product; categories with a level for each combination."""
    if all(one.kind == "boolean" for one in factors):
        return Column(np.prod([one.cells[:, 0] for one in factors], axis=0, dtype=float), "boolean")
    cells = [np.asarray(one.cells).ravel().tolist() for one in factors]
    if len(factors) == 1:
        return encode_levels(cells[0], "category", list(factors[0].levels))
    return encode_levels([":".join(map(str, row)) for row in zip(*cells)], "category")


def _spread(column: Column, present: Array) -> Column:
    values = np.full(len(present), np.nan)
    values[present] = column.values
    return column._replace(values=values)


# The design matrix.


def spanned(terms: Iterable[Term], categories: Collection[Factor]) -> set[frozenset[Factor]]:
    """The effects that these terms cover. With g categorical, x:g covers x too; and g covers 1."""
    effects = set()
    for term in terms:
        optional = [factor for factor in term if factor in categories]
        always = [one for one in term if one not in optional and one[1] != "literal"]
        for count in range(len(optional) + 1):
            for chosen in itertools.combinations(optional, count):
                effects.add(frozenset([*always, *chosen]))
    return effects


def shortened_splines(formula: Formula, names: tuple[str, ...]) -> list[str]:
    """The factors bs(..., include_intercept=True) whose first column was spare."""
    return [
        term[0][0]
        for term in formula.terms
        if len(term) == 1
        and formula.function_of(term[0]) == "bs"
        and "include_intercept=True" in formula.code(term[0])
        and f"{term[0][0]}[0]" not in names
    ]


def require_room(terms: tuple[Term, ...], factors: dict[Factor, Evaluated], rows: int) -> None:
    def full_width(term: Term) -> int:
        return math.prod(factors[one].width for one in term if one in factors)

    widest = max(terms, key=full_width)
    remedy = (
        f"The widest term is {term_name(widest)!r}. Merge rare levels, or leave out an interaction."
    )

    def require(width: int) -> None:
        what = f"The formula's {width:,} columns of {rows:,} rows"
        require_memory(width * (rows + COLUMN_OVERHEAD), what, remedy)

    require(full_width(widest))  # first, since the effects of a huge term are too many to list
    categories = {factor for factor, one in factors.items() if one.spans_intercept}
    reduced = {
        factor: one.width - 1 if factor in categories else one.width
        for factor, one in factors.items()
    }
    require(sum(math.prod(reduced[one] for one in effect) for effect in spanned(terms, categories)))


def _matrix(
    formula: Formula, terms: tuple[Term, ...], factors: dict[Factor, Evaluated], table: Table
) -> tuple[Array, tuple[str, ...]]:
    """The values and names of these terms' columns. Levels are added to `formula.categories`."""
    require_room(terms, factors, len(table.values))
    for (name, _), one in factors.items():
        if one.kind == "category" and name in formula.categories:
            _require_known_levels(name, one.levels, set(formula.categories[name]))
    # A plain column that no other term uses needs no encoding, and a wide frame has thousands.
    uses = Counter(factor for term in terms for factor in term)
    blocks: dict[Term, Block] = {
        (factor,): (one.cells, [factor[0]])
        for factor, one in factors.items()
        if factor[1] == "lookup" and one.kind != "category" and uses[factor] == 1
    }
    others = [term for term in terms if term not in blocks]
    if others == [INTERCEPT]:
        blocks[INTERCEPT] = np.ones((len(table.values), 1)), ["Intercept"]
    else:
        blocks |= _encode(formula, others, factors, len(table.values))
    values = np.hstack([blocks[term][0] for term in terms], dtype=float)
    names = tuple(name for term in terms for name in blocks[term][1])
    rule = "The formula's transform is undefined there. Change it, or leave such rows out."
    result = Table(values, Schema(len(names), names), index=table.index)
    result.refuse(lambda x: ~np.isfinite(x), rule)
    return values, names


def _require_known_levels(name: str, levels: tuple[Any, ...], known: set[Any]) -> None:
    """formulaic would code a level that it has not seen as if it were the reference."""
    if strangers := [level for level in levels if level not in known]:
        raise DataError(
            f"The formula's term {name!r} cannot be evaluated on these rows: it has the level "
            f"{listing(strangers)}, which no training row had. Refit with such rows."
        )


def _encode(
    formula: Formula, terms: list[Term], factors: dict[Factor, Evaluated], rows: int
) -> dict[Term, Block]:
    """formulaic chooses the contrasts, and multiplies out the interactions."""
    import formulaic
    import pandas as pd
    from formulaic.errors import FormulaicError
    from formulaic.parser import types

    identifiers = {factor: f"_factor_{number}_" for number, factor in enumerate(factors)}
    written = {identifier: factor[0] for factor, identifier in identifiers.items()}

    def as_written(text: str) -> str:
        return _IDENTIFIER.sub(lambda match: written.get(match[0], match[0]), text)

    def converted(factor: Factor) -> Any:
        if factor[1] == "literal":
            return types.Factor(factor[0], eval_method="literal")
        return types.Factor(identifiers[factor], eval_method="lookup")

    categorical = types.Factor.Kind.CATEGORICAL
    spec = formulaic.ModelSpec(
        formula=formulaic.SimpleFormula(
            [types.Term(map(converted, term)) for term in terms], _ordering="none"
        ),
        encoder_state={
            identifiers[factor]: (categorical, {"categories": formula.categories[factor[0]]})
            for factor, one in factors.items()
            if one.kind == "category" and factor[0] in formula.categories
        },
        na_action="ignore",  # the default drops rows in silence
        output="numpy",
    )
    context = {identifiers[factor]: one.value for factor, one in factors.items()}
    try:
        with np.errstate(all="ignore"):
            matrix = spec.get_model_matrix(pd.DataFrame(index=range(rows)), context=context)
        values = np.asarray(matrix, dtype=float)
    except (FormulaicError, ValueError, TypeError, IndexError) as error:
        raise DataError(
            f"The formula {formula.text!r} cannot be evaluated on these rows: "
            f"{as_written(str(error))} Check the contrasts and levels given to C()."
        ) from None
    for identifier, (kind, learnt) in matrix.model_spec.encoder_state.items():
        if kind is categorical:
            formula.categories[written[identifier]] = list(learnt["categories"])
    blocks, start = {}, 0
    for term, structure in zip(terms, matrix.model_spec.structure or ()):
        names = [as_written(name) for name in structure.columns]
        blocks[term] = values[:, start : start + len(names)], names
        start += len(names)
    return blocks
