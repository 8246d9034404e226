"""What an optimiser is given, and what it hands back."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from bayeslin._common import Array, Parameters

KEPT_VALUES = 10_000_000  # a history thins itself beyond this many numbers


class Objective(ABC):
    """Minus a log joint density, constants included, as a function of a vector."""

    size: int
    starts: list[Array]  # more than one if there may be several modes
    diagonal_hessian = False  # whether `hessian` returns only the diagonal
    prefers_lbfgs = False  # whether Newton's steps would cost more than they save

    @abstractmethod
    def value_and_gradient(self, vector: Array) -> tuple[float, Array]: ...

    @abstractmethod
    def hessian(self, vector: Array) -> Array: ...

    @abstractmethod
    def rough_hessian(self, vector: Array) -> Array:
        """A cheap stand-in, dense or diagonal, that sets the units of L-BFGS."""

    @abstractmethod
    def parameters(self, vectors: Array) -> Parameters:
        """Rows of vectors as the program's sites."""

    @abstractmethod
    def vector(self, parameters: Parameters) -> Array:
        """A starting point from values for some of the sites."""

    def shortened(self, step: Array) -> Array:
        """The step, cut to where the quadratic model can be trusted."""
        return step


class Descent(ABC):
    """An objective as plain gradient descent sees it."""

    start: Array

    @abstractmethod
    def evaluate(self, vector: Array) -> tuple[Array, float, Array]:
        """The vector with any profiled entries at their best, the objective, and the gradient."""

    @abstractmethod
    def parameters(self, vectors: Array) -> Parameters: ...

    @abstractmethod
    def safe_step(self) -> float:
        """1 / the largest curvature."""

    @abstractmethod
    def gradient_unit(self) -> Array:
        """For each entry, a gradient that is about one posterior sd from the mode."""


class Path(NamedTuple):
    """The kept steps of an optimisation. The last is its answer."""

    steps: Array
    vectors: Array
    objective: Array
    gradient_norm: Array
    converged: bool


class Recorder:
    """Collects a `Path`. A very long one keeps every 2nd, 4th, ... step, and the last."""

    def __init__(self) -> None:
        self.kept: list[tuple[int, Array, float, float]] = []
        self.count, self.stride = 0, 1

    def add(self, vector: Array, value: float, gradient_norm: float) -> None:
        if self.kept and self.kept[-1][0] % self.stride:
            self.kept.pop()
        self.kept.append((self.count, vector, value, gradient_norm))
        self.count += 1
        if len(self.kept) > max(4, KEPT_VALUES // max(vector.size, 1)):
            self.stride *= 2
            self.kept[:-1] = [step for step in self.kept[:-1] if step[0] % self.stride == 0]

    def path(self, converged: bool) -> Path:
        steps, vectors, values, norms = map(np.array, zip(*self.kept))
        return Path(steps, vectors, values, norms, converged)
