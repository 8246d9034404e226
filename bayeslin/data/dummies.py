"""Categorical columns as the indicator columns of a regression."""

from dataclasses import dataclass

import numpy as np

from bayeslin._limits import require_memory
from bayeslin.data.table import Schema, Table


@dataclass(frozen=True)
class Dummies:
    """One column per level, less the first, which is the reference.

    With no intercept to stand for it, the first categorical column keeps all its levels.
    """

    intercept: bool

    def _skipped(self, schema: Schema, position: int) -> int:
        return int(self.intercept or position != min(schema.levels))

    def references(self, schema: Schema) -> dict[str, object]:
        return {
            schema.names[position]: levels[0]
            for position, levels in schema.levels.items()
            if self._skipped(schema, position)
        }

    def apply(self, table: Table) -> Table:
        schema, values = table.schema, table.values
        if not schema.levels:
            return Table(values, schema, index=table.index)
        width = schema.width + sum(len(levels) for levels in schema.levels.values())
        remedy = "Merge rare levels, or drop the columns that have the most."
        require_memory(len(values) * width, "The indicator columns", remedy)
        parts, names = [], []
        for position, name in enumerate(schema.names):
            column = values[:, position, None]
            if position in schema.levels:
                levels, first = schema.levels[position], self._skipped(schema, position)
                parts.append(column == np.arange(first, len(levels)))
                names += [f"{name}[{level}]" for level in levels[first:]]
            else:
                parts.append(column)
                names.append(name)
        expanded = Schema(len(names), tuple(names))
        return Table(np.hstack(parts, dtype=float), expanded, index=table.index)
