"""Stages after the solver: post-filters, source order, localization and confidence."""
