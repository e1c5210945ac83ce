"""Solvers that estimate full-rank spatial covariance matrices."""
