"""Seeded simulated podcasts, in which talker k has the close microphone k."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.signal import fftconvolve

from tests.support.simulated_rooms import RATE, synthesize_speech

TURN_SECONDS, OVERLAP_SECONDS = 2.0, 0.4
RESPONSE_LENGTH = 400


@dataclass(frozen=True)
class Podcast:
    """Both arrays have shape (samples, microphones)."""

    mixture: np.ndarray
    references: np.ndarray
    """Each track without its bleed: its own talker and its sensor noise."""


@cache
def simulate_podcast(talker_sequence=(0, 1, 0, 1), channel_count=2, bleed_db=-15, seed=0):
    """Simulate one turn for each entry of `talker_sequence`. Successive turns overlap."""
    rng = np.random.default_rng(seed)
    speech = 0.05 * synthesize_speech(channel_count, len(talker_sequence) * TURN_SECONDS + OVERLAP_SECONDS, rng)
    dry_signals = np.zeros_like(speech)
    for index, talker in enumerate(talker_sequence):
        start = round(index * TURN_SECONDS * RATE)
        interval = talker, slice(start, start + round((TURN_SECONDS + OVERLAP_SECONDS) * RATE))
        dry_signals[interval] = speech[interval]
    taps, delays = np.arange(RESPONSE_LENGTH), rng.integers(15, 35, (channel_count, channel_count, 1))
    reverberation = 0.08 * rng.normal(size=(channel_count, channel_count, RESPONSE_LENGTH)) * np.exp(-taps / 80)
    responses = (taps == delays) + reverberation * (taps > delays)
    responses *= 10 ** (bleed_db / 20) / np.linalg.norm(responses, axis=2, keepdims=True)
    responses[np.diag_indices(channel_count)] = 0
    bleed = fftconvolve(dry_signals[:, None], responses, axes=2).sum(axis=0)[:, : speech.shape[1]]
    references = dry_signals + 1e-5 * rng.normal(size=speech.shape)
    mixture = references + bleed
    mixture.flags.writeable = references.flags.writeable = False
    return Podcast(mixture.T, references.T)


def compute_track_snrs_db(tracks, references):
    """Return the SNR of each track against the reference in the same column, with no permutation."""
    return 10 * np.log10((references**2).sum(axis=0) / ((tracks - references) ** 2).sum(axis=0))
