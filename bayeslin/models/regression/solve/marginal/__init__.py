"""Group effects and smooths, integrated out. Read likelihood.py first."""
