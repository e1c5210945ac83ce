from pathlib import Path

import numpy as np
import pytest

from bsscli.io.audio_formats import FLOAT32_WAV
from bsscli.io.audio_writer import write_audio
from bsscli.io.metadata import read_time_reference
from tests.support.audio_fixtures import FAST_FLAGS, RATE, load_report, read_audio_file, write_audio_file
from tests.support.simulated_recorders import compute_snr_db, record, simulate_close_microphones

FIRST, SECOND = simulate_close_microphones(15)


@pytest.fixture(autouse=True)
def recorders(bss):
    """Write anna.wav, and ben.flac, which starts 1 s earlier and is 50 ppm fast."""
    write_audio(Path("anna.wav"), FIRST[RATE:, None], RATE, FLOAT32_WAV, time_reference=100 * RATE)
    write_audio_file("ben.flac", record(SECOND, 0, 50, 11025), "PCM_24", 11025)


def test_sync_writes_each_file_on_the_first_clock(bss):
    result = bss("sync anna.wav ben.flac --out aligned")
    assert [float(field) for field in result.stdout.split()[-2:]] == pytest.approx([-1, 50], rel=0.01)
    assert "--span all" in result.stderr
    np.testing.assert_array_equal(read_audio_file("aligned/anna.wav"), read_audio_file("anna.wav"))
    assert compute_snr_db(SECOND[RATE:], read_audio_file("aligned/ben.wav")) > 20

    assert "--overwrite" in bss("sync anna.wav ben.flac --out aligned", status=1).stderr
    assert not bss("sync anna.wav ben.flac --out aligned --span all --overwrite").stderr
    assert read_time_reference(Path("aligned/ben.wav")) == 99 * RATE


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("anna.wav ben.flac --out . --overwrite", 1, "its own input"),
        ("anna.wav anna.wav", 2, "same stem"),
        ("anna.wav", 2, "Give 2 to"),
        ("anna.wav missing.wav", 1, "cannot be opened"),
    ],
)
def test_sync_refuses_and_writes_nothing(bss, arguments, status, cause):
    assert cause in bss(f"sync {arguments}", status=status).stderr
    assert sorted(path.name for path in Path().iterdir()) == ["anna.wav", "ben.flac"]


def test_sync_refuses_stems_that_differ_only_in_accent_encoding(bss):
    paths = [write_audio_file(path, FIRST[:RATE]) for path in ("one/zo\u00eb.wav", "two/zoe\u0308.wav")]
    assert "same stem" in bss("sync", *map(str, paths), status=2).stderr
    assert not Path("synchronized").exists()


def test_separate_synchronizes_merged_files(bss):
    command = f"separate --merge anna.wav ben.flac {FAST_FLAGS} --ref-mic 2"
    assert "give --sync" in bss(command, status=1).stderr
    assert "give --sync" in bss(f"{command} --span all", status=2).stderr
    bss(f"{command} --sync --span all")
    report = load_report("separated/anna")
    channel = report["analysis"]["channels"][1]
    assert (channel["offset_seconds"], channel["drift_ppm"]) == pytest.approx((-1, 50), rel=0.01)
    assert report["time_reference"] == read_time_reference(Path("separated/anna/source_1.wav")) == 99 * RATE
    total = sum(read_audio_file(path) for path in Path("separated/anna").glob("*.wav"))
    assert compute_snr_db(SECOND, total[: len(SECOND)]) > 20
    assert "skipped" in bss(f"{command} --sync --span all --resume").stdout
