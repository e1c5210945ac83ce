"""The WPE kernel, against a direct implementation in double precision and against nara_wpe."""

import numpy as np
import pytest

from bsscli.dsp import wpe

TAP_COUNT, DELAY, ITERATION_COUNT = 5, 2, 3
PUBLISHED_SETTINGS = wpe.WpeSettings(DELAY, ITERATION_COUNT, 1e-10, neighbor_weight=0, diagonal_loading=0)


def simulate_spectra():
    rng = np.random.default_rng(0)
    spectra = rng.normal(size=(4, 3, 600, 2)).view(complex)[..., 0] * rng.uniform(0.1, 1, 600)
    for frame in range(3, 600):
        spectra[:, :, frame] += 0.6j * spectra[:, ::-1, frame - 3]
    return spectra


def dereverberate_directly(spectra, taps, delay, iterations):
    padded = np.pad(spectra, ((0, 0), (0, 0), (taps + delay, 0)))
    past = np.hstack([padded[:, :, taps - tap : -delay - tap] for tap in range(taps)])
    output = spectra
    for _ in range(iterations):
        weighted = past / (np.abs(output) ** 2).mean(axis=1, keepdims=True)
        output = spectra - np.linalg.solve(weighted @ past.conj().mT, weighted @ spectra.conj().mT).conj().mT @ past
    return output


@pytest.mark.parametrize("reference", ["direct", "nara_wpe"])
def test_estimate_late_reverberation_agrees_with_reference(reference):
    dereverberate = dereverberate_directly if reference == "direct" else pytest.importorskip("nara_wpe.wpe").wpe
    spectra = simulate_spectra()
    expected = dereverberate(spectra, taps=TAP_COUNT, delay=DELAY, iterations=ITERATION_COUNT)
    reverberation = wpe.estimate_late_reverberation(
        spectra.astype(np.complex64), np.full(4, TAP_COUNT), np.ones(600, bool), PUBLISHED_SETTINGS
    )
    assert np.linalg.norm(spectra - reverberation - expected) < 1e-3 * np.linalg.norm(expected)
