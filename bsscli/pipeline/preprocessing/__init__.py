"""Stages that validate and condition a recording before the separator is estimated."""
