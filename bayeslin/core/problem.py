"""A model with its data. It must supply a program; all else has a default that runs the program.

A model may replace a default with a shortcut, such as a closed form or a hand-written gradient.
tests/regression/test_shortcuts.py holds every shortcut to the default.
"""

from typing import Self

from bayeslin.core.parts.findings import Findings
from bayeslin.core.parts.observations import Observations
from bayeslin.core.parts.predictions import Predictions
from bayeslin.core.parts.rows import OtherRows
from bayeslin.core.sites import Program
from bayeslin.core.solver import Solver

ALL_MOMENTS = 4  # nothing here needs a higher one


class Problem(Observations, Predictions, OtherRows, Findings):
    has_closed_form = False
    is_small = True  # whether its linear algebra is over before a second thread could help
    mode_is_joint = True  # False if the MAP is that of a density with some sites integrated out
    loads_without_user_code = True  # whether a saved fit can be solved again from the file alone

    @property
    def solver(self) -> Solver:
        return Solver(self)

    def quick_program(self) -> Program:
        """A program with the same density, as cheap as the model can make it."""
        return self.program(self.rows)

    def subsample_for_check(self) -> Self:
        """The problem on which to hold `quick_program` to `program`: on fewer rows, if need be."""
        return self

    def checked_program(self) -> Program:
        """The one that `compare` holds the methods to: of the continuous sites, on the rows."""
        return self.program(self.rows)
