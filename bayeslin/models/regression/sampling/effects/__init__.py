"""Coordinates for NUTS in which group effects and smooths make no funnel."""
