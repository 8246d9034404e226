"""The posterior and its fits: summaries, predictions, comparisons, ArviZ and files."""
