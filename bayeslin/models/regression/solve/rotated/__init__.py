"""Shortcuts for one Gaussian prior, in coordinates that suit a wide or badly scaled X."""
