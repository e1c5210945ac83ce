"""Solvers: iterative algorithms that estimate spatial filters, given a source model."""
