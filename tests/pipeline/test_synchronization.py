import numpy as np
import pytest

from bsscli import InputError, UsageError, separate, synchronize
from bsscli.config.options import Options
from bsscli.pipeline.preprocessing.clocks import acquisition
from bsscli.pipeline.preprocessing.synchronization import Recorder, synchronize_inputs, synchronize_recorders
from tests.support.simulated_recorders import (
    compute_snr_db,
    record,
    sample_at,
    simulate_close_microphones,
    simulate_turns,
)
from tests.support.simulated_rooms import RATE, simulate_scene

FIRST, SECOND = simulate_close_microphones().astype(np.float32)
DRY = simulate_turns(turn_seconds=12)
HISS = 1e-4 * np.random.default_rng(2).normal(size=DRY.shape)


def synchronize_channels(*channels):
    return synchronize_inputs([Recorder("audio", np.float32(channels).T, RATE)], Options())


@pytest.mark.parametrize(("offset", "drift", "rate"), [(3.2, 8, RATE), (-1.7, -490, 11025), (0.2, 60, 6000)])
def test_synchronize_restores_the_first_clock(offset, drift, rate):
    result = synchronize([FIRST, record(SECOND, offset, drift, rate)], [RATE, rate])
    assert result.offsets_seconds == pytest.approx([0, offset], abs=1e-4)
    assert result.drifts_ppm == pytest.approx([0, drift], abs=0.3)
    np.testing.assert_array_equal(result.audio[:, 0], FIRST)
    assert compute_snr_db(SECOND[4 * RATE :], result.audio[4 * RATE :, 1]) > (20 if rate >= RATE else 5)


def test_synchronize_tracks_wandering_drift():
    first, second = simulate_close_microphones(90)
    times = np.arange(90 * RATE) / RATE
    result = synchronize([first, sample_at(second, times * (1 - 50e-6) - 5e-6 * times**2 / 90)], RATE)
    for expected, actual in zip(np.split(second, 6), np.split(result.audio[:, 1], 6), strict=True):
        assert compute_snr_db(expected, actual) > 20


@pytest.mark.parametrize("dropped_seconds", [0.004, 0.3, 2])
def test_synchronize_fills_dropped_buffer_with_silence(dropped_seconds):
    start, stop = round(10.5 * RATE), round((10.5 + dropped_seconds) * RATE)
    result = synchronize([FIRST, np.delete(record(SECOND, 0, 30), slice(start, stop))], RATE)
    (warning,) = result.warnings
    assert f"recording 2 lacks {dropped_seconds:.3f} s at 10." in warning
    for interval in (slice(start - RATE // 4), slice(stop + RATE // 4, None)):
        assert compute_snr_db(SECOND[interval], result.audio[interval, 1]) > 20


def test_synchronize_reports_buffer_dropped_by_first_recorder():
    result = synchronize([np.delete(FIRST, slice(84000, 84160)), record(SECOND, 0, 30)], RATE)
    assert "recording 1 lacks 0.020 s" in result.warnings[0]


@pytest.mark.parametrize("second", [SECOND, np.roll(SECOND, RATE // 50), np.pad(SECOND, (0, 3))])
def test_synchronize_keeps_shared_clock_bit_exact(second):
    result = synchronize([FIRST, second], RATE)
    np.testing.assert_array_equal(result.audio.T, [FIRST, second[: len(FIRST)]])
    assert (result.offsets_seconds, result.drifts_ppm, result.warnings) == ([0, 0], [0, 0], [])


def test_synchronize_reports_audio_outside_span_or_covers_it():
    recordings = [FIRST[2 * RATE : -RATE], SECOND]
    (warning,) = synchronize(recordings, RATE).warnings
    assert "2.000 s before the start and 1.000 s after the end" in warning
    result = synchronize(recordings, RATE, span="all")
    np.testing.assert_array_equal(result.audio.T, [np.pad(recordings[0], (2 * RATE, RATE)), SECOND])
    assert not result.warnings


@pytest.mark.parametrize("second", [(DRY + HISS)[1], np.zeros(RATE), np.ones(1)])
def test_synchronize_keeps_tracks_without_shared_sound(second):
    result = synchronize([(DRY + HISS)[0], second], RATE)
    np.testing.assert_array_equal(result.audio[: len(second), 1], np.float32(second))
    assert result.shares_sound == [True, False]
    assert "shares no sound" in result.warnings[0]


def test_synchronize_recorders_uses_time_reference_as_hint_only(monkeypatch):
    monkeypatch.setattr(acquisition, "MAX_OFFSET_SECONDS", 2)
    monkeypatch.setattr(acquisition, "ENVELOPE_WINDOW_SECONDS", 3)

    def align(hinted_seconds):
        late = Recorder("late", SECOND[9 * RATE :, None], RATE, (100 + hinted_seconds) * RATE)
        return synchronize_recorders([Recorder("first", FIRST[:, None], RATE, 100 * RATE), late], False).alignments[1]

    assert align(10).offset_seconds == pytest.approx(9, abs=1e-4)
    assert not align(3).shares_sound


@pytest.mark.parametrize(
    "channels",
    [
        pytest.param(DRY + HISS, id="isolated"),
        pytest.param(DRY + HISS + [[0], [0.2]] * np.roll(DRY[0], RATE // 4), id="echo"),
        pytest.param(DRY + HISS + 0.2 * np.roll(DRY[::-1], RATE // 2, axis=1), id="echo of both sides"),
        pytest.param([FIRST, 0.4 * np.roll(FIRST, RATE // 50)], id="surround"),
        pytest.param([FIRST, SECOND], id="close microphones"),
    ],
)
def test_synchronize_inputs_leaves_single_file_unchanged(channels):
    result = synchronize_channels(*channels)
    np.testing.assert_array_equal(result.audio[:].T, np.float32(channels))
    assert not result.warnings


def test_synchronize_inputs_gives_channels_of_one_recorder_one_clock():
    late = [record(signal, 0.3, 40)[: 20 * RATE] for signal in (SECOND, 0.5 * np.roll(SECOND, 2))]
    alignments = synchronize_channels(np.zeros(20 * RATE), FIRST[: 20 * RATE], *late).alignments
    assert [alignment.drift_ppm for alignment in alignments] == pytest.approx([0, 0, 40, 40], abs=0.3)
    assert alignments[2] == alignments[3]


def test_separate_compensates_drifting_channel_unless_disabled():
    left, right = simulate_scene(seconds=8)[0].T
    audio, options = np.column_stack([left, record(right, 0, 200)[: len(left)]]), {"method": "auxiva", "iterations": 1}
    result = separate(audio, RATE, fft_size=256, **options)
    assert "Channel 2 was out of sync with channel 1" in result.warnings[0]
    assert result.details["analysis"]["channels"][1]["drift_ppm"] == pytest.approx(200, abs=2)
    for disabled in ({"sync": False}, {"plain": True}):
        details = separate(audio, RATE, fft_size=256, **options, **disabled).details
        assert details["analysis"]["channels"][1]["drift_ppm"] == 0


@pytest.mark.parametrize(
    ("recordings", "rates", "span", "error", "cause"),
    [
        ([FIRST], RATE, "first", UsageError, "list of 2"),
        ([FIRST, SECOND], [RATE], "first", UsageError, "1 values for 2"),
        ([FIRST, SECOND], RATE, "both", UsageError, "first or all"),
        ([FIRST, SECOND], [RATE, 10], "first", InputError, "10 Hz"),
        ([FIRST, []], RATE, "first", InputError, "recording 2 is empty"),
        ([FIRST, [np.nan]], RATE, "first", InputError, "not finite"),
    ],
)
def test_synchronize_rejects_invalid_input(recordings, rates, span, error, cause):
    with pytest.raises(error, match=cause):
        synchronize(recordings, rates, span=span)


def test_synchronize_inputs_does_not_shift_microphones_to_delayed_mix():
    microphones = simulate_scene(2, 4, seconds=8)[0].T
    result = synchronize_channels(np.roll(microphones.mean(axis=0), RATE // 20), *microphones)
    assert (len(result.parts), result.warnings) == (1, ())
