"""The spectral subtraction filter of BSSA."""

import numpy as np

from bsscli.solvers.base import DemixingFilter
from bsscli.solvers.demixing.spatial_subtraction import SubtractionFilter


def test_subtraction_filter_only_attenuates_delay_and_sum():
    rng = np.random.default_rng(0)
    spectra, steering = rng.normal(size=(9, 3, 40, 2)) @ [1, 1j], np.exp(1j * rng.normal(size=(9, 3, 1)))
    target, steering = (
        DemixingFilter(rng.normal(size=(9, 1, 3)) + 0j, rng.normal(size=(9, 3, 1)) + 0j),
        steering / steering[:, :1],
    )
    delay_and_sum = (steering.conj() * spectra).mean(axis=1)
    assert np.allclose(SubtractionFilter(target, steering, 0, 0.2).compute_images(spectra, [0])[:, 0, 0], delay_and_sum)
    assert (
        abs(SubtractionFilter(target, steering, 1.4, 0.2).compute_images(spectra, [0])[:, 0, 0]) < abs(delay_and_sum)
    ).all()
