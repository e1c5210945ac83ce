"""Tests specific to the variants of ILRMA."""

import numpy as np
import pytest

import bsscli
from bsscli.errors import UsageError
from bsscli.numerics.linalg import compute_power
from tests.support.simulated_rooms import RATE, SPACING, get_scene_doas, match_sources, simulate_scene
from tests.support.synthetic_problems import STFT, assert_cost_decreases, build_solver, run_steps

GEOMETRY_OPTIONS = {"mic_spacing": SPACING, "doa": (-30, 40)}


def compute_images_after(iterations, method, **options):
    solver, spectra = build_solver(method, **options)
    return run_steps(solver, iterations).build_filter().compute_images(spectra, [0])


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("ilrma-partitioned", {"bases": 2}),
        ("ilrma-partitioned", {"bases": 2, "sources": 3, "channels": 3, "update": "iss"}),
        ("ilrma-shared", {"channels": 4}),
        ("ilrma-shared", {"channels": 5}),
        *[("t-ilrma", {"nu": nu, "domain": domain}) for nu in (1, 5, 100) for domain in (0.5, 1, 2)],
        *[("ggd-ilrma", {"beta": beta, "domain": domain}) for beta in (1, 1.5, 2) for domain in (0.5, 1, 2)],
        ("regularized-ilrma", {**GEOMETRY_OPTIONS, "anneal": False}),
        ("regularized-ilrma", {**GEOMETRY_OPTIONS, "anneal": False, "channels": 3, "weight": 0.1}),
    ],
)
def test_variant_cost_decreases(method, options):
    assert_cost_decreases(build_solver(method, **options)[0])


def test_sparse_ilrma_cost_decreases_without_rescaling(monkeypatch):
    solver, _ = build_solver("sparse-ilrma", sparsity=0.5)
    monkeypatch.setattr(solver.model, "normalize_factors", lambda: None)
    assert_cost_decreases(solver)


def test_sparse_ilrma_shrinks_activations():
    unpenalized, sparse = (run_steps(build_solver("sparse-ilrma", sparsity=weight)[0], 20).model for weight in (0, 1))
    assert np.mean(sparse.activations.max(axis=2)) < 0.5 * np.mean(unpenalized.activations.max(axis=2))


@pytest.mark.parametrize(
    ("method", "limit"),
    [
        ("t-ilrma", {"nu": 1e9, "domain": 2}),
        ("ggd-ilrma", {"beta": 2, "domain": 2}),
        ("ilrma-shared", {}),
        ("sparse-ilrma", {"sparsity": 0}),
    ],
)
def test_variant_reduces_to_ilrma_in_limiting_case(method, limit):
    np.testing.assert_allclose(compute_images_after(10, method, **limit), compute_images_after(10, "ilrma"), atol=1e-4)


def test_regularized_ilrma_with_zero_weight_equals_ilrma():
    # The blind initializations differ, so use the initial estimate. The prior orders the sources by DOA.
    regularized = compute_images_after(5, "regularized-ilrma", plain=False, weight=0, **GEOMETRY_OPTIONS)
    swapped = compute_images_after(
        5, "regularized-ilrma", plain=False, weight=0, **GEOMETRY_OPTIONS | {"doa": GEOMETRY_OPTIONS["doa"][::-1]}
    )
    expected = compute_images_after(5, "ilrma", plain=False)
    assert min(np.abs(images - expected).max() for images in (regularized, swapped)) < 1e-4


def test_regularized_ilrma_with_large_weight_equals_beamformer():
    solver = run_steps(build_solver("regularized-ilrma", weight=1e9, anneal=False, **GEOMETRY_OPTIONS)[0], 3)
    np.testing.assert_allclose((solver.demixing @ solver.basis)[1:], solver.target[1:], atol=1e-3)


@pytest.mark.parametrize("plain", [False, True])
def test_regularized_ilrma_orders_sources_by_doa(plain):
    mixture, references = simulate_scene()
    for order in ([0, 1], [1, 0]):
        doa = [get_scene_doas(2)[source] for source in order]
        options = {"mic_spacing": SPACING, "doa": doa, "plain": plain, "fft_size": 512, "iterations": 20}
        actual_order, snr = match_sources(
            bsscli.separate(mixture, RATE, method="regularized-ilrma", **options).sources, references
        )
        assert actual_order == order
        assert snr > 8


def test_shared_ilrma_preserves_mixture_and_ties_bases():
    solver, spectra = build_solver("ilrma-shared", channels=5)
    images = run_steps(solver, 5).build_filter().compute_images(spectra, [3])
    assert images.shape[1] == 2
    np.testing.assert_allclose(images.sum(axis=1)[:, 0], spectra[:, 3], atol=1e-8)
    np.testing.assert_array_equal(solver.model.bases[[0, 1, 0]], solver.model.bases[2:])


def test_consistent_ilrma_output_power_is_consistent():
    solver, spectra = build_solver("consistent-ilrma")
    demixing_filter = run_steps(solver, 2).build_filter()
    waveforms = STFT.compute_istft(demixing_filter.compute_images(spectra, [0])[:, :, 0], 1980)
    expected = compute_power(STFT.compute_stft(waveforms) / demixing_filter.mixing[:, 0, :, None]).swapaxes(0, 1)
    np.testing.assert_allclose(solver.build_output_power().compute_block(slice(None)), expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"method": "ggd-ilrma", "beta": 2.5}, "beta"),
        ({"method": "t-ilrma", "nu": 0}, "nu"),
        ({"method": "regularized-ilrma"}, "geometry"),
        ({"method": "admm-ilrma", "alpha": 2}, "alpha"),
        ({"method": "admm-ilrma", "gamma": 0.0035}, "gamma"),
    ],
)
def test_separate_rejects_invalid_variant_options(options, expected_message):
    with pytest.raises(UsageError, match=expected_message):
        bsscli.separate(simulate_scene()[0], RATE, **options)
