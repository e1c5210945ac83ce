"""Solvers that estimate linear demixing matrices."""
