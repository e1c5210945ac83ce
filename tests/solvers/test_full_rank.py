import numpy as np
import pytest

from bsscli.dsp.stft import Stft
from bsscli.numerics.outer_products import NOISE_FLOOR
from bsscli.numerics.parallel import use_threads
from tests.support.simulated_rooms import compute_mean_snr, simulate_scene
from tests.support.synthetic_problems import assert_cost_decreases, build_solver, run_steps

METHOD_NAMES = ["mnmf", "t-mnmf", "em-mnmf", "fastmnmf", "full-rank", "soft-mask"]
SOURCE_AND_CHANNEL_COUNTS = [(2, 2), (3, 2), (2, 3)]


@pytest.mark.parametrize(("source_count", "channel_count"), SOURCE_AND_CHANNEL_COUNTS)
@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("mnmf", {}),
        ("mnmf", {"variant": "identity"}),
        ("t-mnmf", {"nu": 3}),
        ("em-mnmf", {"anneal": False}),
        ("em-mnmf", {"anneal": False, "variant": "partitioned"}),
        ("em-mnmf", {"variant": "arberet"}),
        ("full-rank", {}),
        ("fastmnmf", {}),
        ("fastmnmf", {"update": "iss"}),
    ],
)
def test_step_decreases_cost(method, options, source_count, channel_count):
    assert_cost_decreases(build_solver(method, source_count, channel_count, **options)[0], iterations=12)


def test_cacgmm_step_decreases_cost():
    assert_cost_decreases(run_steps(build_solver("soft-mask", 3, 2)[0], 1))


@pytest.mark.parametrize(("source_count", "channel_count"), [*SOURCE_AND_CHANNEL_COUNTS, (1, 5)])
@pytest.mark.parametrize("method", METHOD_NAMES)
def test_compute_images_sums_to_mixture_on_any_block(method, source_count, channel_count):
    solver, spectra = build_solver(method, source_count, channel_count, plain=False)
    spatial_filter = run_steps(solver, 2).build_filter()
    for block in (spectra, spectra[:, :, 50:87], 0 * spectra):
        images = spatial_filter.compute_images(block, range(channel_count))
        np.testing.assert_allclose(images.sum(axis=1), block, atol=1e-8)


@pytest.mark.parametrize("method", ["mnmf", "fastmnmf"])
def test_compute_images_matches_wiener_formula(method):
    solver, spectra = build_solver(method, 3, 2)
    wiener = run_steps(solver, 5).build_filter()
    spatial, whitened = wiener.spatial, wiener.whitening.matrix @ spectra
    if method == "mnmf":
        covariances = spatial.matrices
    else:
        covariances = np.einsum("fim,nm,fjm->fnij", spatial.inverse, spatial.gains, spatial.inverse.conj())
    source_covariances = np.einsum("nft,fnij->fntij", wiener.variances.compute_variance(slice(None)), covariances)
    precision = np.linalg.inv(source_covariances.sum(axis=1) + NOISE_FLOOR * np.eye(2))
    expected = np.einsum("fmi,fntij,ftjk,fkt->fnmt", wiener.whitening.inverse, source_covariances, precision, whitened)
    np.testing.assert_allclose(wiener.compute_images(spectra, [0, 1]), expected, atol=0.02)


def test_student_t_with_large_nu_matches_gaussian():
    (student, spectra), (gauss, _) = build_solver("t-mnmf", nu=1e9), build_solver("mnmf")
    images = [run_steps(solver, 5).build_filter().compute_images(spectra, [0]) for solver in (student, gauss)]
    np.testing.assert_allclose(*images, atol=1e-5)


@pytest.mark.parametrize("method", METHOD_NAMES)
def test_compute_images_separates_held_out_frames(method):
    mixture, references = simulate_scene(seconds=8.0)
    stft, split_index, level = Stft(512, 128), len(mixture) // 2, mixture.std()
    training_spectra, initial_estimate = (
        stft.compute_stft(signals[:split_index].T / level) for signals in (mixture, references)
    )
    with use_threads(1):
        solver, _ = build_solver(method, plain=False, given=(training_spectra, initial_estimate))
        images = (
            run_steps(solver, 5).build_filter().compute_images(stft.compute_stft(mixture[split_index:].T / level), [0])
        )
    assert compute_mean_snr(stft.compute_istft(images[:, :, 0], split_index).T * level, references[split_index:]) > 10
