"""Estimation of what a recording contains, and the choice of a method for it."""
