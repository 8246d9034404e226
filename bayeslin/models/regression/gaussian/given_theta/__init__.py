"""Gaussian noise with any terms: a closed form given a few scales, and a quadrature over those."""
