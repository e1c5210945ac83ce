"""Separation metrics: BSS Eval and SI-SDR with references, and blind metrics without."""
