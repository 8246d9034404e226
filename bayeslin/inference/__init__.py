"""Optimisers, quadrature and NUTS. They see a log density and never a model's name."""
