"""Permutation alignment across frequency bins."""
