"""Frames, formulas, labels and checks: names in, float64 arrays out."""
