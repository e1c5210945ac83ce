"""Recordings with one close microphone per talker, and the crosstalk post-filter."""

import numpy as np
import pytest

from bsscli import separate
from bsscli.dsp.delay_detection import is_instantaneous
from bsscli.pipeline.analysis.microphone_layout import select_projection_channels
from bsscli.pipeline.postprocessing.crosstalk_filter import suppress_crosstalk
from tests.support.simulated_rooms import RATE, compute_mean_snr, match_sources, simulate_images, synthesize_speech


@pytest.mark.parametrize("method", ["auto", "ilrma"])
def test_separate_ref_mic_own_outputs_each_talker_at_nearest_microphone(method):
    rng = np.random.default_rng(3)
    images = (
        simulate_images(synthesize_speech(3, 5, rng), [-40, 0, 40], 3, rng) * np.where(np.eye(3), 1, 0.15)[:, :, None]
    )
    images *= np.array([1, 0.05, 3])[:, None] * np.array([0.5, 1, 2])[:, None, None]
    sources = separate(images.sum(axis=0).T, RATE, method=method, ref_mic="own").sources
    order, snr_db = match_sources(sources, np.diagonal(images))
    assert order == [0, 1, 2]
    assert snr_db > 22


@pytest.mark.parametrize(("crosstalk", "expected"), [(0.1, [1, 0]), (0.7, 0)])
def test_select_projection_channels_detects_close_microphones_at_any_gain(crosstalk, expected):
    mixing = np.array([[crosstalk, 1], [1, crosstalk]]) * [[30], [1]] * [1, 0.01] * np.ones((100, 1, 1), complex)
    assert np.array_equal(select_projection_channels(mixing), expected)


def test_choose_method_treats_time_varying_delay_as_convolutive():
    rng = np.random.default_rng(0)
    dry, time = synthesize_speech(2, 20, rng), np.arange(20 * RATE)
    crosstalk = [np.interp(time - 40 - 12 * np.sin(time / (900 + 300 * index)), time, dry[index]) for index in (1, 0)]
    signals = dry + 0.3 * np.array(crosstalk)
    assert is_instantaneous((signals / signals.std()).astype(np.float32), RATE)
    assert separate(signals.T, RATE).options["method"] == "bleed-wiener"
    assert separate(signals.T, RATE, ref_mic=1).options["method"] == "ilrma"


def apply_crosstalk_filter(images):
    outputs = images.astype(np.float32)[:, None]
    suppress_crosstalk(outputs, outputs.sum(axis=0), RATE, np.vecdot(outputs, outputs), None)
    np.testing.assert_allclose(outputs.sum(axis=0)[0], images.sum(axis=0), atol=1e-4)
    return outputs[:, 0]


def test_post_filter_removes_crosstalk_from_inactive_output():
    dry = synthesize_speech(2, 8, np.random.default_rng(0)) * np.eye(2).repeat(4 * RATE, axis=1)
    with_crosstalk = np.array([[0.9, 0.1], [0.1, 0.9]]) @ dry
    assert (
        compute_mean_snr(apply_crosstalk_filter(with_crosstalk).T, dry.T)
        > compute_mean_snr(with_crosstalk.T, dry.T) + 15
    )


def test_post_filter_preserves_weak_source():
    dry = synthesize_speech(2, 8, np.random.default_rng(0)) * [[1], [0.05]]
    assert compute_mean_snr(apply_crosstalk_filter(dry)[1:].T, dry[1:].T) > 12
