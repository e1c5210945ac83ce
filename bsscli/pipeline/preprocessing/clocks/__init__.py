"""Estimation of one recorder's clock against another's, from the sound that they share."""
