"""What can go wrong with a model, and what a reader of its results should know."""

from typing import Any

from bayeslin._common import listing
from bayeslin._limits import require_memory
from bayeslin.core.parts.sites import Sites
from bayeslin.core.solution import Solution
from bayeslin.errors import ImproperPosteriorError, UnavailableError


class Findings(Sites):
    def require_proper(self) -> None:
        """Raise `ImproperPosteriorError` if the posterior is known to have no finite mass."""

    def require_row_terms(self) -> None:
        """Raise unless the log likelihood is a sum of a term for each row."""

    def finite_moments(self) -> dict[str, Any]:
        """For sites with heavy tails, how many moments each entry has."""
        return {}

    def evidence_terms(self) -> str:
        """What the evidence is a density of. Evidences can be ranked only if this is the same."""
        if self.survey.flat:
            raise ImproperPosteriorError(
                f"The prior on {listing(self.survey.flat)} is improper, so the evidence is not "
                "defined. Give it a proper prior, or compare models with loo()."
            )
        return f"{self.likelihood_scope}, with proper priors"

    def require_room_for_draws(self, count: int, method: str | None = None) -> None:
        """`method` names one that holds a second copy of the draws while it works."""
        remedy = (
            "Ask for fewer draws, or use the moments and predictions of exact(), which need none."
        )
        what = f"{count:,} draws of {self.size:,} parameters"
        require_memory(count * self.size * (2 if method else 1), what, remedy)

    def require_room_for_runs(self, rows: int, runs: int) -> None:
        what = f"{runs:,} simulations of {rows:,} rows"
        require_memory(runs * (rows * self.row_width + self.size), what, "Ask for fewer of either.")

    def without_row_values(self, fit: Any) -> Any:
        """The fit to save under `rows=False`: less any site that has a value for each row."""
        return fit

    def saved(self, solution: Solution, with_rows: bool) -> dict[str, Any]:
        """Its part of a file."""
        raise UnavailableError("This model cannot be saved.")

    def arguments(self) -> dict[str, Any]:
        """The keywords for the user's function, or for that of `source()`."""
        return {}

    def title(self, model: str) -> str:
        return model

    def describe(self) -> list[str]:
        """The model in statistical notation, a line for each site."""
        return []

    def event(self) -> list[str]:
        """For a classifier, a line that says what its probabilities are of."""
        return []

    def notes(self) -> list[str]:
        """What a reader of any result should know."""
        return []

    def notes_on_mode(self, solution: Solution) -> list[str]:
        """What a reader of this solution's MAP should know."""
        return []

    def prior_warnings(self, solution: Solution) -> list[str]:
        """Warnings that the prior, more than the data, has given this answer."""
        return []
