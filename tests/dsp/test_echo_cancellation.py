"""Detection and cancellation of a delayed copy of one channel in another."""

import numpy as np
import pytest
from scipy.signal import lfilter

from bsscli.dsp.echo_cancellation import cancel_echoes, find_echoes
from tests.support.simulated_podcasts import compute_track_snrs_db
from tests.support.simulated_rooms import RATE, synthesize_speech

TALKERS = synthesize_speech(2, 8, np.random.default_rng(0)).astype(np.float32)
ALL_PAIRS = ~np.eye(2, dtype=bool)


def add_echo(delay_seconds):
    """Return `TALKERS`, who speak at once, with a filtered and inverted echo of channel 0 in channel 1."""
    signals, delay = TALKERS.copy(), round(delay_seconds * RATE)
    signals[1, delay:] += lfilter([-0.3, 0.1], [1], TALKERS[0, :-delay])
    return signals


@pytest.mark.parametrize("delay_seconds", [0.04, 0.2, 0.5])
def test_find_echoes_returns_direction_and_delay(delay_seconds):
    signals, delay = add_echo(delay_seconds), round(delay_seconds * RATE)
    assert find_echoes(signals, RATE, ALL_PAIRS) == [(0, 1, delay)]
    assert find_echoes(signals[::-1], RATE, ALL_PAIRS) == [(1, 0, delay)]


@pytest.mark.parametrize("delay_seconds", [0.04, 0.5])
def test_cancel_echoes_removes_echo_during_double_talk(delay_seconds):
    signals = add_echo(delay_seconds)
    cleaned = cancel_echoes(signals, RATE, ALL_PAIRS)
    assert compute_track_snrs_db(cleaned[1], TALKERS[1]) > compute_track_snrs_db(signals[1], TALKERS[1]) + 20
    assert np.array_equal(cleaned[0], TALKERS[0])
    assert np.array_equal(signals, add_echo(delay_seconds))


@pytest.mark.parametrize(
    ("signals", "may_explain"),
    [(TALKERS, ALL_PAIRS), (add_echo(0.005), ALL_PAIRS), (add_echo(0.2), np.tril(ALL_PAIRS))],
    ids=["isolated tracks", "acoustic delay", "excluded pair"],
)
def test_cancel_echoes_leaves_other_signals_unchanged(signals, may_explain):
    assert np.array_equal(cancel_echoes(signals.copy(), RATE, may_explain), signals)
