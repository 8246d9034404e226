"""The log joint density at many points at once, as variational inference and the bridge need it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from bayeslin._common import Array, Parameters


class Joint(ABC):
    """log p(data, u), with every constant and the Jacobian, for rows of unconstrained vectors u.

    The coordinates are the program's own, in the order of its sites: a coefficient is itself, a
    scale is its logarithm, and so on. A mean-field Gaussian depends on that choice.
    """

    size: int
    work: float  # roughly, the arithmetic for one vector
    is_constrained: Array  # for each coordinate, whether it is a logarithm, a logit or the like
    # Each grouping factor's coordinates, as levels x terms, from the factor with the most levels.
    effects: Sequence[Array] = ()
    is_shortcut = False  # whether it is written by hand, and so must be held to the program
    is_nested = False  # whether each of those factors is nested in the next

    @abstractmethod
    def with_gradients(self, vectors: Array) -> tuple[Array, Array]:
        """The log density at each row, and its gradient there."""

    def log_densities(self, vectors: Array) -> Array:
        return self.with_gradients(vectors)[0]

    @abstractmethod
    def scores(self, points: Parameters) -> tuple[Array, Array]:
        """Rows of the sites as vectors, and the gradient at each."""

    @abstractmethod
    def parameters(self, vectors: Array) -> Parameters:
        """Rows of vectors as the program's latent sites."""

    @abstractmethod
    def vectors(self, points: Parameters) -> Array:
        """The inverse of `parameters`."""

    @abstractmethod
    def starts(self) -> Array:
        """Rows from which to search: more than one if there may be several modes."""
