"""Non-overlapping frames."""

import numpy as np

from bsscli.dsp.framing import compute_difference_energy, split_into_frames


def test_split_into_frames_drops_incomplete_frame():
    assert split_into_frames(np.arange(7), 3).tolist() == [[0, 1, 2], [3, 4, 5]]
    assert split_into_frames(np.zeros((2, 2)), 3).shape == (2, 0, 3)


def test_compute_difference_energy_ignores_dc_offset():
    assert compute_difference_energy(np.array([[5, 5, 5, 9, 11, 8]]), 3).tolist() == [[0, 13]]
