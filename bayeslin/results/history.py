"""The steps of an optimisation."""

from dataclasses import dataclass

from bayeslin._common import Array, Parameters
from bayeslin._records import record


@record("history")
@dataclass(frozen=True, eq=False, repr=False)
class History:
    """One entry for each step, the first being the start.

    Attributes
    ----------
    step
        The step numbers. A run with over ten million numbers keeps evenly spaced steps.
    iterates
        The parameters, as arrays of (step, ...).
    objective
        Minus the log joint density.
    gradient_norm
        For gradient descent, the length of the gradient. For Newton and L-BFGS its length in units
        of the curvature, which is the distance to the mode in posterior sds.
    """

    method: str
    step: Array
    iterates: Parameters
    objective: Array
    gradient_norm: Array

    def __len__(self) -> int:
        return len(self.step)

    def __repr__(self) -> str:
        return (
            f"{self.method}, {self.step[-1]:,} steps: objective {self.objective[0]:.8g} to "
            f"{self.objective[-1]:.8g}, gradient norm {self.gradient_norm[-1]:.2g}"
        )
