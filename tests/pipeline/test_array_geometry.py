"""The use of the array geometry in the pipeline: reported DOAs, delays, directivity and warnings."""

import numpy as np
import pytest

import bsscli
from bsscli.config.options import Options
from bsscli.dsp.steering import compute_steering_vectors
from bsscli.pipeline.postprocessing.localization import get_microphone_positions, localize_sources
from tests.support import simulated_rooms
from tests.support.plane_waves import ARRAYS, FREQUENCIES, simulate_plane_waves


def test_locate_reports_nulls_in_directivity():
    positions, doas = np.array(ARRAYS["uneven line"][0]), np.array([-40, 25])
    steering = compute_steering_vectors(positions, FREQUENCIES, doas)
    patterns = [location.directivity for location in localize_sources(steering, FREQUENCIES, positions)]
    gains = np.median([pattern.gain_db for pattern in patterns], axis=1)[:, np.searchsorted(patterns[0].degrees, doas)]
    assert gains.round().tolist() == [[0, -60], [-60, 0]]


def test_locate_reports_delays_without_geometry():
    mixing = simulate_plane_waves(np.array(ARRAYS["uneven line"][0]), np.array([-30]))
    assert localize_sources(mixing, FREQUENCIES, None)[0].delays_ms == pytest.approx(
        [0, 50 / 343, 175 / 343], abs=0.005
    )


def test_separate_selects_positions_of_used_channels():
    mixture = simulated_rooms.simulate_scene(channels=4)[0] * [1, 0, 1, 1]
    result = bsscli.separate(
        mixture, simulated_rooms.RATE, method="fdica", sources=2, channels=[4, 2, 1], mic_spacing=0.05
    )
    estimated_doas = sorted(source["direction_degrees"] for source in result.source_details)
    assert estimated_doas == pytest.approx(simulated_rooms.get_scene_doas(2), abs=3)


def test_linear_array_is_rotated_onto_x_axis():
    along_y = get_microphone_positions(Options(mic_positions=[[1, 0], [1, 0.1], [1, 0.2]]), 3, (0, 2))
    assert np.allclose(along_y[1] - along_y[0], [0.2, 0, 0])


def test_separate_rejects_position_count_mismatch():
    with pytest.raises(bsscli.InputError, match="3 rows but the recording has 2"):
        bsscli.separate(
            simulated_rooms.simulate_scene()[0], simulated_rooms.RATE, mic_positions=[[0, 0], [0.1, 0], [0, 0.1]]
        )


def test_separate_warns_of_inconsistent_geometry():
    mixture, linear_positions = (
        simulated_rooms.simulate_scene(2, 4)[0],
        np.outer(range(4), [simulated_rooms.SPACING, 0, 0]),
    )
    for positions, expects_warning in [
        (linear_positions, False),
        (linear_positions[[2, 0, 3, 1]], True),
        (linear_positions / 10, True),
    ]:
        warnings = bsscli.separate(
            mixture, simulated_rooms.RATE, method="ilrma", sources=2, mic_positions=positions
        ).warnings
        assert any("geometry does not fit" in warning for warning in warnings) == expects_warning
