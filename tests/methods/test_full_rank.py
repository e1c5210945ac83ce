import pytest

import bsscli
from bsscli.errors import InputError
from tests.support.simulated_rooms import RATE, SPACING, compute_mean_snr, get_scene_doas, match_sources, simulate_scene


@pytest.mark.parametrize("method", ["mnmf", "t-mnmf", "em-mnmf", "fastmnmf", "full-rank", "soft-mask"])
def test_separate_three_sources_from_two_channels(method):
    mixture, references = simulate_scene(3, 2)
    assert compute_mean_snr(bsscli.separate(mixture, RATE, method=method, sources=3).sources, references) > 4


def test_separate_underdetermined_error_suggests_full_rank_method():
    with pytest.raises(InputError, match="full-rank"):
        bsscli.separate(simulate_scene(3, 2)[0], RATE, method="ilrma", sources=3)


@pytest.mark.parametrize("iterations", [0, 5])
def test_soft_mask_orders_sources_by_given_or_estimated_doa(iterations):
    mixture, references = simulate_scene()
    options = {"method": "soft-mask", "mic_spacing": SPACING, "iterations": iterations, "fft_size": 512}
    for extra_options, expected_order in [({"plain": True}, [0, 1]), ({"doa": get_scene_doas(2)[::-1]}, [1, 0])]:
        actual_order, snr_db = match_sources(
            bsscli.separate(mixture, RATE, **options, **extra_options).sources, references
        )
        assert actual_order == expected_order
        assert snr_db > 6


@pytest.mark.parametrize("seed", range(3))
def test_plain_mnmf_separates_with_any_seed(seed):
    mixture, references = simulate_scene(seconds=3)
    result = bsscli.separate(mixture, RATE, method="mnmf", plain=True, iterations=5, window_ms=64, seed=seed)
    assert compute_mean_snr(result.sources, references) > 8
