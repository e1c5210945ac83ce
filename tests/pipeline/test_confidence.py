"""The confidence, and the cause that its warning names."""

import numpy as np
import pytest
import soundfile

from bsscli import separate
from bsscli.dsp.masks import normalize_power
from bsscli.pipeline.postprocessing.confidence import estimate_confidence
from tests.support.audio_fixtures import SAMPLE_DIRECTORY
from tests.support.simulated_rooms import RATE, simulate_images, simulate_scene, synthesize_speech

MIXTURE, REFERENCES = simulate_scene()


def estimate_for_outputs(outputs, mixture=MIXTURE, rate=RATE, is_guided=False):
    """Return the confidence and the joined warnings. Both arrays have shape (samples, tracks)."""
    outputs, signals = (np.ascontiguousarray(audio.T, np.float32) for audio in (outputs, mixture))
    metrics, warnings = estimate_confidence(outputs / signals[0].std(), normalize_power(signals), rate, is_guided)
    return metrics["confidence"], " ".join(warnings)


def add_crosstalk(gain):
    return REFERENCES @ np.array([[1 - gain, gain], [gain, 1 - gain]])


def test_estimate_confidence_decreases_with_crosstalk():
    confidences = [estimate_for_outputs(add_crosstalk(gain))[0] for gain in (0.02, 0.15, 0.3)]
    assert confidences[0] > 0.7 > confidences[1] > 0.1 > confidences[2]


@pytest.mark.parametrize("level_db", [-200, -60, -30])
def test_estimate_confidence_ignores_lead_in(level_db):
    outputs = add_crosstalk(0.1)
    lead_in = np.random.default_rng(0).normal(size=(20 * RATE, 2)) * MIXTURE.std() * 10 ** (level_db / 20)
    confidence, warning = estimate_for_outputs(np.r_[lead_in[:, [0, 0]] / 2, outputs], np.r_[lead_in, MIXTURE])
    assert confidence == pytest.approx(estimate_for_outputs(outputs)[0], abs=0.05)
    assert not warning


def test_estimate_confidence_accepts_five_separated_talkers():
    confidence, warning = estimate_for_outputs(*simulate_scene(5, 5)[::-1])
    assert confidence > 0.9
    assert not warning


def test_estimate_confidence_detects_split_talker_in_conversation():
    mixture, rate = soundfile.read(SAMPLE_DIRECTORY / "conversations/meeting.flac")
    result = separate(mixture, rate)
    assert result.options["method"] == "guided-cacgmm"
    assert result.details["confidence"] > 0.7
    assert not result.warnings
    first, *others = result.sources.T
    is_early = np.cumsum(first**2) < first @ first / 2
    outputs = np.column_stack([first * is_early, first * ~is_early, *others])
    assert "split in two. Try a lower --sources" in estimate_for_outputs(outputs, mixture, rate, is_guided=True)[1]


def test_separate_suggests_lower_source_count_for_single_source():
    rng = np.random.default_rng(0)
    image = simulate_images(synthesize_speech(1, 4, rng), [20], 2, rng, echo=0.05)[0].T
    result = separate(image + 1e-3 * rng.normal(size=image.shape), RATE, sources=2)
    assert result.details["confidence"] < 0.4
    assert ["lower sources" in warning for warning in result.warnings] == [True]


def test_separate_does_not_suggest_lower_source_count_for_merged_sources():
    assert "lower sources" not in " ".join(separate(simulate_scene(3, 2)[0], RATE, sources=2).warnings)


def test_separate_names_loud_noise():
    noise = 1.5 * MIXTURE.std() * np.random.default_rng(0).normal(size=MIXTURE.shape)
    (warning,) = separate(MIXTURE + noise, RATE, sources=2).warnings
    assert "steady noise" in warning


def test_separate_is_confident_after_aligning_unsynchronized_channel():
    assert not separate(MIXTURE, RATE).warnings
    mixture = np.pad(simulate_scene(seconds=8)[0], ((0, RATE), (0, 0)))
    result = separate(np.column_stack([mixture[:, 0], np.roll(mixture[:, 1], RATE)]), RATE, sources=2)
    assert result.details["confidence"] > 0.7
    assert "Channel 2 was out of sync with channel 1 (offset -1.0000 s" in " ".join(result.warnings)
    assert "lower sources" not in " ".join(result.warnings)
