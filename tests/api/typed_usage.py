"""Calls that mypy checks and nothing runs. An unused `type: ignore` is an error, so each marks a required rejection."""

from pathlib import Path

import numpy as np

import bsscli


def use_keywords(audio: np.ndarray) -> bsscli.Filters:
    bsscli.separate(audio, 16_000, iteration=3)  # type: ignore[call-arg]
    bsscli.separate(audio, 16_000, fft_size="long")  # type: ignore[arg-type]
    bsscli.Stream(16_000, channels_in=4, sources=2)
    bsscli.Stream(16_000, 4, source_count=2)  # type: ignore[call-arg]
    bsscli.separate_stft(audio, update="iss", callback=lambda iteration, demixing, cost: None)
    return bsscli.separate(audio, rate=16_000, channels=[1, 2], rttm=Path("turns.rttm"), ref_mic="auto").filters
