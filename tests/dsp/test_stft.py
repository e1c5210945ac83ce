"""Reconstruction by the STFT, and the selection of FFT sizes."""

import numpy as np
import pytest

from bsscli.dsp.stft import Stft, find_fast_fft_size


@pytest.mark.parametrize("seed", range(25))
def test_compute_istft_inverts_stft_for_any_size_hop_and_length(seed):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(16, 700))
    stft = Stft(size, int(rng.integers(max(1, size // 32), size // 2 + 1)))
    signals = rng.normal(size=(rng.integers(1, 4), rng.integers(1, 40_000))).astype(np.float32)
    np.testing.assert_allclose(stft.compute_istft(stft.compute_stft(signals), signals.shape[1]), signals, atol=1e-5)


def test_find_fast_fft_size_at_common_sample_rates():
    assert [find_fast_fft_size(0.256 * rate) for rate in (16_000, 44_100, 48_000)] == [4096, 11_520, 12_288]
