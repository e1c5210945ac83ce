"""Dead, derived and muffled channels, and the order of the channels."""

import numpy as np
import pytest
from scipy.signal import butter, lfilter, sosfilt

from bsscli import InputError, separate
from bsscli.config.options import Options
from bsscli.pipeline.preprocessing.channel_selection import find_derived_channels, select_channels
from bsscli.pipeline.preprocessing.channel_statistics import compute_channel_statistics
from bsscli.pipeline.preprocessing.trimming import estimate_bandwidth_fraction
from bsscli.progress import ignore_progress
from tests.support.simulated_rooms import RATE, compute_mean_snr, simulate_scene, synthesize_speech

MIXTURE, REFERENCES = simulate_scene()
LEFT, RIGHT = PAIR = MIXTURE.T
ARRAY = simulate_scene(2, 4)[0].T
STEREO_MIX = np.array([[0.7, 0.3], [0.3, 0.7]]) @ PAIR
HISS = 3e-5 * np.random.default_rng(0).normal(size=len(LEFT))
VOICES = 0.05 * synthesize_speech(2, 4, np.random.default_rng(1))


def compress(signals):
    """Apply one gain to all of `signals`, with a ratio of 2:1 and a time constant of 20 ms."""
    power = lfilter([1 / 160], [1, 1 / 160 - 1], np.atleast_2d(signals**2).mean(axis=0))
    return signals / np.maximum(power / power.mean(), 0.3) ** 0.25


def clip(signal, gain=2):
    return np.clip(gain * signal / np.abs(signal).max(), -1, 1)


def muffle(signal):
    return sosfilt(butter(12, 700, fs=RATE, output="sos"), signal) + HISS


def select(channels, /, **options):
    recording, parsed = np.column_stack(channels), Options(**options)
    requested = [number - 1 for number in parsed.channels or range(1, len(channels) + 1)]
    statistics = compute_channel_statistics(recording, RATE, requested, ignore_progress)
    return select_channels(recording, RATE, statistics, parsed)


@pytest.mark.parametrize(
    ("channels", "warning"),
    [
        ((0 * LEFT, LEFT, RIGHT), "Channel 1 is dead"),
        ((LEFT, HISS + 0.01, RIGHT), "Channel 2 is dead"),
        ((LEFT, RIGHT, -0.5 * LEFT), "Channel 3 is a copy of channel 1"),
        ((LEFT, RIGHT, LEFT + RIGHT), "Channel 3 only duplicates a mix of channels 1 and 2"),
        ((LEFT + RIGHT, LEFT, RIGHT), "Channel 1 only duplicates a mix of channels 2 and 3"),
        ((clip(LEFT), LEFT, RIGHT), "Channel 1 is a clipped copy of channel 2"),
    ],
)
def test_separate_excludes_dead_and_derived_channels(channels, warning):
    result = separate(np.column_stack(channels), RATE)
    assert [warning in text for text in result.warnings] == [True]
    assert np.array_equal(result.sources, separate(MIXTURE, RATE).sources)


@pytest.mark.parametrize(
    ("derived", "microphones", "description"),
    [
        (STEREO_MIX, PAIR, "a mix of channels 3 and 4"),
        (np.round(STEREO_MIX * 2**12) / 2**15, np.round(PAIR * 2**12) / 2**15, "a mix of channels 3 and 4"),
        (compress(STEREO_MIX), PAIR, "a compressed mix of channels 3 and 4"),
        (np.roll(compress(STEREO_MIX), 12, axis=1), PAIR, "a compressed mix of channels 3 and 4"),
        (np.roll(STEREO_MIX, 200, axis=1), PAIR, "a delayed mix of channels 3 and 4"),
        ([clip(LEFT), clip(RIGHT, 4)], PAIR, "a clipped copy"),
        ([clip(LEFT, 1.05)], PAIR, "a clipped copy of channel 2"),
        ([-compress(RIGHT)], PAIR, "a compressed copy of channel 3"),
        ([np.roll(compress(ARRAY.mean(axis=0)), 400)], ARRAY, "a compressed mix of channels 2, 3, 4 and 5"),
        ([np.roll(lfilter([1, 0.6, 0.3], 1, ARRAY.mean(axis=0)), 400)], ARRAY, "a processed, delayed mix"),
    ],
)
def test_select_channels_keeps_microphones_after_derived_channels(derived, microphones, description):
    channels = [*derived, *microphones]
    selection = select(channels)
    assert selection.indices == tuple(range(len(derived), len(channels)))
    assert [description in warning for warning in selection.warnings] == [True] * len(derived)
    excluded = find_derived_channels(np.column_stack(channels), RATE, list(range(len(channels))), Options())
    assert sorted(excluded) == list(range(len(derived)))


@pytest.mark.parametrize("channels", [(clip(LEFT), 0.4 * LEFT), (0.1 * LEFT, clip(LEFT, 8))])
def test_select_channels_rejects_track_with_only_its_safety_copy(channels):
    with pytest.raises(InputError, match=r"copy of channel.*mono"):
        select(channels)


@pytest.mark.parametrize(
    "channels",
    [
        pytest.param([clip(channel) for channel in ARRAY], id="clipped array"),
        pytest.param([compress(LEFT), RIGHT], id="compressed microphone"),
        pytest.param([*PAIR, np.roll(VOICES[0] + LEFT, 150)], id="wireless microphone"),
        pytest.param([lfilter([0.1], [1, -0.9], VOICES[0]), VOICES[1]], id="isolated dark and bright voices"),
        pytest.param(
            [[1, 0.3], [0.5, 0.2]] @ (VOICES * [np.arange(len(LEFT)) < 2 * RATE, np.arange(len(LEFT)) > 2.2 * RATE]),
            id="panned turns",
        ),
    ],
)
def test_select_channels_keeps_independent_channels(channels):
    selection = select(channels)
    assert (selection.indices, selection.warnings) == (tuple(range(len(channels))), [])


@pytest.mark.parametrize(
    ("channels", "options", "expected"),
    [
        ([LEFT + RIGHT, *PAIR], {"ref_mic": 1}, (0, 1)),
        ([*PAIR, -LEFT], {"ref_mic": 3}, (1, 2)),
        ([compress(LEFT + RIGHT), *PAIR], {"ref_mic": 1}, (0, 1, 2)),
        ([compress(LEFT + RIGHT), *PAIR], {"channels": (3, 1, 2)}, (2, 0, 1)),
        ([muffle(ARRAY[2]), *ARRAY[:2]], {"ref_mic": 1}, (0, 1, 2)),
    ],
)
def test_select_channels_keeps_requested_channels(channels, options, expected):
    assert select(channels, **options).indices == expected


def test_estimate_bandwidth_fraction_uses_every_channel():
    assert estimate_bandwidth_fraction(muffle(LEFT)[None], RATE) <= 0.5
    assert estimate_bandwidth_fraction(np.array([muffle(LEFT), RIGHT]), RATE) == 1


def test_separate_skips_muffled_first_channel_as_reference():
    mixture, references = simulate_scene(2, 3)
    muffled = muffle(mixture[:, 2])
    first = separate(np.column_stack([muffled, mixture[:, :2]]), RATE, sources=2)
    last = separate(np.column_stack([mixture[:, :2], muffled]), RATE, sources=2)
    assert ["Channel 1 is muffled" in warning for warning in first.warnings] == [True]
    assert compute_mean_snr(first.sources, references) > compute_mean_snr(last.sources, references) - 1 > 14


@pytest.mark.parametrize(
    ("seed", "source_count", "channel_count", "has_muffled_channel"),
    [(1, 2, 2, False), (2, 3, 3, False), (3, 2, 4, False), (4, 2, 3, True)],
)
def test_separate_is_invariant_to_channel_order(seed, source_count, channel_count, has_muffled_channel):
    mixture, references = simulate_scene(source_count, channel_count, seed=seed)
    mixture = mixture.copy()
    if has_muffled_channel:
        mixture[:, -1] = muffle(mixture[:, -1])
    order = [channel_count - 1, *np.random.default_rng(seed).permutation(channel_count - 1).tolist()]
    expected = separate(mixture, RATE, sources=source_count)
    actual = separate(mixture[:, order], RATE, sources=source_count, ref_mic=order.index(0) + 1)
    snr_db = compute_mean_snr(expected.sources, references)
    assert compute_mean_snr(actual.sources, references) == pytest.approx(snr_db, abs=1)
    # The search starts from another channel, so the runs differ, but by much less than their error.
    assert compute_mean_snr(actual.sources, expected.sources) > snr_db + 6
    assert actual.details["confidence"] == pytest.approx(expected.details["confidence"], abs=0.1)
