"""GCC-PHAT by FFT and by direct summation."""

import numpy as np
import pytest

from bsscli.dsp.gcc_phat import compute_gcc_phat, compute_gcc_phat_at_lags


@pytest.mark.parametrize("delay", [-7, 0, 12])
def test_gcc_phat_peaks_at_delay_of_first_channel(delay):
    signal = np.random.default_rng(0).normal(size=256).cumsum()
    spectra = np.fft.rfft([0.1 * np.roll(signal, delay), signal]).T
    correlation = compute_gcc_phat(spectra[:, 0] * spectra[:, 1].conj(), 256)
    np.testing.assert_allclose(correlation, np.eye(256)[delay], atol=1e-9)
    lags = np.arange(-20, 21)
    direct = compute_gcc_phat_at_lags(spectra[:, :, None], np.fft.rfftfreq(256), ([0], [1]), lags)
    assert lags[direct[0, 0].argmax()] == delay


def test_compute_gcc_phat_sums_weighted_observations():
    cross_spectra = np.exp(-2j * np.pi * np.outer(np.arange(32), [3, 9]) / 32) * [100, 1j]
    envelope = np.abs(compute_gcc_phat(cross_spectra, 32, np.array([0.25, 1]), analytic=True))
    np.testing.assert_allclose(envelope, 0.25 * np.eye(32)[3] + np.eye(32)[9], atol=1e-9)
