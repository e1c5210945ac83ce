"""Tests specific to time-domain ICA, FDICA, the beamformers and BSSA."""

import numpy as np
import pytest

import bsscli
from bsscli.source_models.contrasts import CONTRASTS
from tests.support import simulated_rooms
from tests.support.simulated_rooms import RATE, SPACING

MIXING_MATRIX = np.array([[1, 0.6, -0.5], [0.7, 1, 0.4], [0.4, -0.7, 1]])
GEOMETRY_OPTIONS = {"mic_spacing": SPACING, "doa": simulated_rooms.get_scene_doas(2)}


def synthesize_voices(seconds=4):
    return simulated_rooms.synthesize_speech(3, seconds, np.random.default_rng(0)).T


def separate_instantaneous_mixture(sources, **options):
    """Return the result for an instantaneous mixture of `sources`, and its SNR in dB."""
    sources = sources - sources.mean(axis=0)
    result = bsscli.separate(sources @ MIXING_MATRIX.T, RATE, sources=3, **options)
    return result, simulated_rooms.compute_mean_snr(result.sources, sources * MIXING_MATRIX[0])


@pytest.mark.parametrize(
    "options",
    [
        *(
            {"method": "fastica", "update": update, "density": density}
            for update in ("symmetric", "deflation")
            for density in CONTRASTS
        ),
        *({"method": "infomax", "update": update} for update in ("natural", "gradient", "second-order")),
        {"method": "infomax", "plain": True},
        {"method": "infomax", "plain": True, "update": "second-order"},
    ],
    ids=str,
)
def test_time_domain_ica_separates_instantaneous_mixture(options):
    result, snr = separate_instantaneous_mixture(synthesize_voices(), **options)
    assert snr > (24 if options.get("density") == "cubic" else 30)
    assert not result.warnings


def test_infomax_stops_early_if_no_rotation_is_better():
    rng = np.random.default_rng(0)
    spherical = rng.normal(size=(80_000, 2)) * rng.exponential(size=(80_000, 1))
    assert bsscli.separate(spherical, RATE, method="infomax").options["iterations"] < 300  # The limit is 500.


@pytest.mark.parametrize("offset_radians", [1e-2, 1e-3, 1e-4])
def test_infomax_leaves_saddle_point(offset_radians):
    sources = np.random.default_rng(0).laplace(size=(80_000, 2))
    cosine, sine = np.cos(np.pi / 4 + offset_radians), np.sin(np.pi / 4 + offset_radians)
    outputs = bsscli.separate(sources @ [[cosine, sine], [-sine, cosine]], RATE, method="infomax").sources
    assert simulated_rooms.compute_mean_snr(outputs, sources * [cosine, -sine]) > 30


def test_infomax_needs_cubic_contrast_for_sub_gaussian_sources():
    uniform = np.random.default_rng(0).uniform(-1, 1, (20000, 3))
    assert separate_instantaneous_mixture(uniform, method="infomax", density="cubic")[1] > 30
    assert separate_instantaneous_mixture(uniform, method="infomax")[1] < 10


@pytest.mark.parametrize("method", ["fastica", "infomax"])
def test_time_domain_ica_warns_about_convolutive_mixture(method):
    assert "Use ilrma" in " ".join(bsscli.separate(simulated_rooms.simulate_scene()[0], RATE, method=method).warnings)


def test_auto_selects_time_domain_ica_for_instantaneous_mixture():
    result, snr = separate_instantaneous_mixture(synthesize_voices())
    assert (result.options["method"], result.options["update"]) == ("infomax", "second-order")
    assert snr > 50
    result, snr = separate_instantaneous_mixture(np.random.default_rng(0).uniform(-1, 1, (40000, 3)))
    assert result.options["method"] == "fastica"
    assert snr > 30
    assert separate_instantaneous_mixture(synthesize_voices(2), window_ms=64)[0].options["method"] == "ilrma"


@pytest.mark.parametrize(
    ("method", "pan", "ref_mic"), [("auto", 0.05, None), ("auto", 0, None), ("auto", 0, "own"), ("infomax", 0, None)]
)
def test_separate_outputs_hard_panned_source_at_own_channel(method, pan, ref_mic):
    dry = synthesize_voices()[:, :2]
    result = bsscli.separate(dry @ np.array([[1, pan], [0.5, 1]]).T, RATE, method=method, ref_mic=ref_mic)
    assert (result.options["method"], result.options["ref_mic"]) == ("infomax", "own")
    assert simulated_rooms.compute_mean_snr(result.sources, dry - dry.mean(axis=0)) > 45
    assert result.details["confidence"] > 0.7
    assert not result.warnings


def test_auto_avoids_time_domain_ica_for_reverberant_delayed_and_independent_channels():
    dry = synthesize_voices()[:, :2]
    assert bsscli.separate(simulated_rooms.simulate_scene()[0], RATE).options["method"] == "ilrma"
    for mixture in (dry + 0.1 * np.roll(dry[:, ::-1], 9, axis=0), dry):
        assert bsscli.separate(mixture, RATE).options["method"] == "bleed-wiener"
        assert bsscli.separate(mixture, RATE, ref_mic=1).options["method"] == "ilrma"


@pytest.mark.parametrize(
    "options",
    [
        *({"method": "fdica", "permutation": name} for name in ("doa", "correlation", "sawada")),
        {"method": "fdica", "plain": True, "update": "nonholonomic"},
        {"method": "fast-convergence-ica", "plain": True, "iterations": 30},
        {"method": "gss", "variant": "decorrelation"},
        {"method": "beamformer", "variant": "mvdr"},
    ],
    ids=str,
)
def test_blind_initialization_orders_sources_by_doa(options):
    mixture, references = simulated_rooms.simulate_scene()
    result = bsscli.separate(
        mixture, RATE, window_ms=64, mic_spacing=SPACING, doa=GEOMETRY_OPTIONS["doa"][::-1], **options
    )
    order, snr = simulated_rooms.match_sources(result.sources, references)
    assert order == [1, 0]
    assert snr > 7
    assert "windows" not in result.details


def test_snr_increases_from_delay_and_sum_to_null_beamformer_to_gss():
    mixture, references = simulated_rooms.simulate_scene(channels=3)
    methods = [{"method": "beamformer", "variant": "delay-and-sum"}, {"method": "beamformer"}, {"method": "gss"}]
    results = [bsscli.separate(mixture, RATE, post_filter=False, **GEOMETRY_OPTIONS, **options) for options in methods]
    assert np.diff([simulated_rooms.compute_mean_snr(result.sources, references) for result in results]).min() > 2


@pytest.mark.parametrize(
    ("options", "min_advantage_db"), [({"doa": [20]}, 5), ({}, 5), ({"doa": [20], "plain": True}, 1)]
)
def test_bssa_outperforms_delay_and_sum_in_diffuse_noise(options, min_advantage_db):
    mixture, talker = simulated_rooms.simulate_talker_in_noise()
    delay_and_sum = bsscli.separate(
        mixture, RATE, method="beamformer", variant="delay-and-sum", plain=True, mic_spacing=SPACING, doa=[20]
    )
    result = bsscli.separate(mixture, RATE, method="bssa", mic_spacing=SPACING, **options)
    assert (
        simulated_rooms.compute_mean_snr(result.sources[:, :1], talker)
        > simulated_rooms.compute_mean_snr(delay_and_sum.sources, talker) + min_advantage_db
    )
    assert result.details["target_degrees"] == pytest.approx(20, abs=3)
    assert np.allclose(result.sources.sum(axis=1), mixture[:, 0] - mixture[:, 0].mean(), atol=1e-4)
