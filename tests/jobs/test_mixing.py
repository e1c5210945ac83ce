from pathlib import Path

import numpy as np
import pytest

from tests.support.audio_fixtures import (
    FAST_FLAGS,
    RATE,
    load_report,
    make_modulated_noise,
    read_audio_file,
    read_directory_bytes,
    write_audio_file,
)

DRY_SOURCES = make_modulated_noise()
MIX_COMMAND = "mix a.wav b.wav"


@pytest.fixture(autouse=True)
def dry_source_files(bss):
    write_audio_file("a.wav", DRY_SOURCES[:, 0], "FLOAT")
    write_audio_file("b.wav", DRY_SOURCES[:, 1], "FLOAT")


def read_references():
    return np.stack([read_audio_file(path) for path in sorted(Path("mix.refs").iterdir())], axis=-1)


def test_mix_matrix_has_one_row_per_microphone(bss):
    bss(f"{MIX_COMMAND} --matrix '1,0.6;-0.5,1;0,2'")
    np.testing.assert_allclose(read_audio_file("mix.wav"), DRY_SOURCES @ [[1, -0.5, 0], [0.6, 1, 2]], atol=1e-6)
    np.testing.assert_allclose(read_references(), DRY_SOURCES * [1, 0.6], atol=1e-6)


def test_mix_convolves_impulse_responses_and_images_sum_to_mixture(bss):
    write_audio_file("a_ir.wav", [[0.5, 0], [0, 0], [0, 0.25]])
    write_audio_file("b_ir.wav", [[0, 0.5], [0.5, 0]])
    bss(f"{MIX_COMMAND} --ir a_ir.wav --ir b_ir.wav --images")
    np.testing.assert_allclose(read_references()[2:, 1, 0], 0.25 * DRY_SOURCES[:-2, 0], atol=1e-6)
    np.testing.assert_allclose(read_references().sum(axis=-1), read_audio_file("mix.wav"), atol=1e-6)


def test_mix_room_tdoa_matches_doa(bss):
    bss(f"{MIX_COMMAND} --room 20,20,3 --rt60 0 --mic-spacing 0.343 --doa -30,90 --distance 8 --images")
    for image, degrees in zip(read_references().T, (-30, 90), strict=True):
        tdoa_samples = np.correlate(image[0], image[1][20:-20]).argmax() - 20
        assert tdoa_samples == round(RATE * 0.001 * np.sin(np.radians(degrees)))


def test_mix_reverberant_output_can_be_separated_and_scored(bss):
    bss(f"{MIX_COMMAND} --room 5,4,2.7 --rt60 0.15 --mics 3")
    bss(f"separate mix.wav {FAST_FLAGS} -n 2")
    assert min(source["sdr_improvement"] for source in load_report("separated/mix")["sources"]) > 3


def test_mix_applies_equal_power_snr_and_peak(bss):
    bss(f"{MIX_COMMAND} --equal-power --snr 20 --peak 0.5")
    mixture, references = read_audio_file("mix.wav"), read_references()
    assert np.abs(mixture).max() == pytest.approx(0.5)
    assert references[:, 0].std() == pytest.approx(references[:, 1].std())
    assert (mixture[:, 0] - references.sum(axis=1)).std() == pytest.approx(0.1 * references.sum(axis=1).std(), rel=0.03)


def test_mix_requires_overwrite_and_removes_stale_references(bss):
    bss(f"{MIX_COMMAND} a.wav")
    initial_files = read_directory_bytes(".")
    assert "--overwrite" in bss(MIX_COMMAND, status=1).stderr
    assert "its own input" in bss(f"{MIX_COMMAND} -o a.wav --overwrite", status=1).stderr
    assert read_directory_bytes(".") == initial_files
    bss(f"{MIX_COMMAND} --overwrite")
    assert read_references().shape[1] == 2


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("--matrix 1,2,3", "2 gains, one per source, not 3"),
        ("--matrix 1,nan", "--matrix must be semicolon-separated rows"),
        ("--matrix 1,2 --room 4,4,3", "mutually exclusive"),
        ("--rt60 0.2", "needs --room"),
        ("--room 4,4,3 --distance 9", "m is outside the room, --room 4,4,3"),
        ("--room 40,40,30 --rt60 0.05", "--rt60 0.05 needs an absorption coefficient above 1 for --room 40,40,30"),
        ("--room 3,3,2 --rt60 3", "Decrease --rt60"),
        ("--room 4,4,3 --doa 10", "--doa needs 2 values, one per source, not 1"),
        ("--room 4,4,3 --distance 1,1,1", "--distance needs 1 value, or one per source (2), not 3"),
        ("--room 4,4,3 --array '0,0;0.1,0' --mics 2", "omit --mics"),
        ("--ir a.wav", "once per source"),
        ("-o mix.flac", "ends in .wav"),
    ],
)
def test_mix_usage_error_names_cause(bss, options, expected_message):
    assert expected_message in bss(f"{MIX_COMMAND} {options}", status=2).stderr
    assert read_directory_bytes(".").keys() == {"a.wav", "b.wav"}
