import numpy as np
import pytest

from bsscli.dsp.activity import Turn, rasterize_turns
from bsscli.pipeline.postprocessing.turn_detection import FRAME_SECONDS, EnergyEnvelope, detect_turns


def make_energy(turns, levels, seconds=20, leakage=0.02, noise=1e-4):
    """Return the frame energies of outputs that each hold one source, leakage of the others, and noise."""
    times = np.arange(0, seconds, FRAME_SECONDS)
    rng = np.random.default_rng(0)
    energy = (
        rasterize_turns(turns, len(levels), times) * np.c_[levels] * rng.exponential(size=(len(levels), len(times)))
    )
    return energy + leakage * (energy.sum(axis=0) - energy) + noise * rng.uniform(0.5, 1.5, energy.shape)


def assert_turns_close(energy, expected):
    actual = detect_turns(energy, FRAME_SECONDS)
    assert [turn.source for turn in actual] == [turn.source for turn in expected]
    assert np.allclose(*([(turn.start, turn.end) for turn in turns] for turns in (actual, expected)), atol=0.25)


def test_energy_envelope_is_independent_of_block_boundaries():
    signals = np.random.default_rng(0).normal(size=(1010, 2))
    envelope = EnergyEnvelope(2, len(signals), 1000)
    for start, stop in [(0, 7), (7, 13), (13, 500), (500, 1003), (1003, 1010)]:
        envelope.add_block(signals[start:stop], start)
    assert np.allclose(envelope.energy, (signals[:1000].T ** 2).reshape(2, 50, 20).sum(axis=2))


@pytest.mark.parametrize("scale", [1, 1e-20])
@pytest.mark.parametrize("noise", [0, 1e-2])
def test_detect_turns_keeps_overlap_and_rejects_leakage_and_noise(scale, noise):
    turns = [Turn(0, 1, 6), Turn(1, 5, 10), Turn(0, 13, 18)]
    assert_turns_close(scale * make_energy(turns, [1, 0.5], noise=noise), turns)


def test_detect_turns_bridges_only_short_pauses():
    energy = make_energy([Turn(0, 1, 3), Turn(0, 3.5, 5), Turn(0, 6.5, 9)], [1])
    assert_turns_close(energy, [Turn(0, 1, 5), Turn(0, 6.5, 9)])


def test_detect_turns_finds_a_brief_quiet_talker_in_a_long_recording():
    turns = [Turn(0, 1, 300), Turn(1, 301, 303), Turn(0, 304, 599)]
    assert_turns_close(make_energy(turns, [1, 0.3], seconds=600, leakage=0.01), turns)


def test_detect_turns_gives_no_turn_to_an_output_of_leakage():
    turns = [Turn(0, 1, 8), Turn(1, 9, 18)]
    assert_turns_close(make_energy(turns, [1, 1, 0]), turns)


def test_detect_turns_covers_sources_that_never_pause_even_if_quiet():
    turns = [Turn(0, 0, 20), Turn(1, 0, 20)]
    assert_turns_close(make_energy(turns, [1, 0.02], leakage=0.001), turns)


def test_detect_turns_covers_sources_that_never_pause_and_share_an_envelope():
    envelope = 1 + 0.3 * np.sin(np.arange(1000) / 50)
    assert_turns_close(np.outer([1, 0.3], envelope), [Turn(0, 0, 20), Turn(1, 0, 20)])


def test_detect_turns_finds_nothing_in_silence():
    assert detect_turns(np.zeros((2, 50)), FRAME_SECONDS) == []
