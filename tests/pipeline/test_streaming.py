"""The streaming separator, through `bsscli.Stream` and `bss stream`."""

import io
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

import bsscli
from bsscli.io.pcm_stream import PcmFormat
from tests.support import simulated_rooms
from tests.support.audio_fixtures import BSS_EXECUTABLE
from tests.support.simulated_rooms import RATE, SPACING

RAW_PCM_COMMAND = f"stream --channels-in 2 --rate {RATE}"
BSSA_OPTIONS = {"method": "bssa", "mic_spacing": SPACING}


def separate_stream(audio, split_indices=(), **options):
    stream = bsscli.Stream(RATE, audio.shape[1], **options)
    return np.vstack([*map(stream.process, np.split(audio, split_indices)), stream.flush()])


def encode_pcm(seconds=1):
    return PcmFormat(RATE, 2, "s16").encode(simulated_rooms.simulate_scene()[0][: seconds * RATE])[0]


@pytest.mark.parametrize(
    ("channel_count", "options"),
    [(2, {}), (2, {"update": "iss"}), (2, {"update": "ip2"}), (4, {}), (2, {"plain": True, "window_ms": 64})],
    ids=str,
)
def test_stream_converges(channel_count, options):
    mixture, references = simulated_rooms.simulate_scene(channels=channel_count, seconds=8.0)
    sources = separate_stream(mixture, sources=2, **options)
    assert simulated_rooms.compute_mean_snr(sources[-3 * RATE :], references[-3 * RATE :]) > (
        5 if "plain" in options else 10
    )


@pytest.mark.parametrize(
    "options", [{}, {"sources": 2}, BSSA_OPTIONS, BSSA_OPTIONS | {"variant": "published"}], ids=str
)
def test_stream_output_is_independent_of_block_size(options):
    mixture = simulated_rooms.simulate_scene(channels=3)[0][: 2 * RATE + 17]
    split_indices = np.sort(np.r_[0, 1, 1, np.random.default_rng(0).integers(len(mixture), size=40)])
    assert np.array_equal(separate_stream(mixture, split_indices, **options), separate_stream(mixture, **options))


@pytest.mark.parametrize("options", [{}, {"sources": 2}, BSSA_OPTIONS], ids=str)
@settings(max_examples=20)
@given(
    hop=st.sampled_from([32, 50, 64]),
    block_sizes=st.lists(
        st.integers(0, 300) | st.sampled_from([0, 1, 31, 32, 33, 64, 127, 128, 129]), min_size=2, max_size=10
    ),
)
def test_stream_output_is_independent_of_arbitrary_chunking(options, hop, block_sizes):
    """The sampled sizes cover empty blocks and both sides of the hop and window boundaries."""
    mixture = simulated_rooms.simulate_scene(channels=3)[0][RATE : RATE + sum(block_sizes)]
    options = options | {"fft_size": 128, "hop": hop}
    expected = separate_stream(mixture, **options)
    assert len(expected) == len(mixture)
    assert expected.any() == mixture.any()
    assert np.array_equal(separate_stream(mixture, np.cumsum(block_sizes)[:-1], **options), expected)


@pytest.mark.parametrize("sample_count", [0, 1, 700, 9000])
def test_stream_sources_sum_to_ref_mic_with_latency_under_one_window(sample_count):
    mixture = simulated_rooms.simulate_scene()[0][:sample_count]
    stream = bsscli.Stream(RATE, 2, ref_mic=2, fft_size=500, hop=120)
    output_before_flush = stream.process(mixture)
    assert sample_count - len(output_before_flush) < stream.delay == 500
    assert np.allclose(np.vstack([output_before_flush, stream.flush()]).sum(axis=1), mixture[:, 1], atol=1e-4)


def test_stream_matches_offline_online_auxiva():
    mixture = simulated_rooms.simulate_scene()[0]
    mixture = (mixture - mixture.mean(axis=0)) / mixture.std(axis=0)
    offline = bsscli.separate(mixture, RATE, method="online-auxiva", plain=True, window_ms=128)
    assert simulated_rooms.compute_mean_snr(offline.sources, separate_stream(mixture, plain=True, window_ms=128)) > 40


@pytest.mark.parametrize("options", [{}, BSSA_OPTIONS], ids=str)
def test_stream_state_is_unaffected_by_digital_silence(options):
    first, second = np.split(simulated_rooms.simulate_scene()[0], 2)
    short, long = (
        separate_stream(np.vstack([first, np.zeros((hop_count * 256, 2)), second]), **options) for hop_count in (8, 800)
    )
    assert np.array_equal(short[-len(second) :], long[-len(second) :])
    assert not separate_stream(np.zeros((RATE, 2)), **options).any()


@pytest.mark.parametrize("gains", [1e-15, 1e9, [0, 1, 1], [1, 1, 0]])
def test_stream_separates_at_extreme_levels_and_with_dead_channel(gains):
    mixture, references = simulated_rooms.simulate_scene(channels=3, seconds=6.0)
    sources = separate_stream(mixture * gains, sources=2, ref_mic=2) / np.max(gains)
    scores = bsscli.evaluate(sources[-2 * RATE :], np.roll(references, -8, axis=0)[-2 * RATE :], RATE).scores
    assert min(score.sdr for score in scores) > 7


def test_stream_tracks_moving_talker_and_keeps_output_order():
    rng = np.random.default_rng(1)
    dry = simulated_rooms.synthesize_speech(2, 24, rng)
    before, after = (
        simulated_rooms.simulate_images(dry, [-45, degrees], 2, np.random.default_rng(0)) for degrees in (50, 5)
    )
    images = np.where(np.arange(24 * RATE) < 8 * RATE, before, after)
    sources, references = separate_stream(images.sum(axis=0).T), images[:, 0].T
    (order, _), (later_order, snr) = (
        simulated_rooms.match_sources(sources[interval], references[interval])
        for interval in np.s_[40_000:64_000, -32_000:]
    )
    assert later_order == order
    assert snr > 10


def test_stream_bssa_extracts_talker_from_noise():
    mixture, talker = simulated_rooms.simulate_talker_in_noise(8)
    assert (
        simulated_rooms.compute_mean_snr(
            separate_stream(mixture, doa=[20], **BSSA_OPTIONS)[-4 * RATE :, :1], talker[-4 * RATE :]
        )
        > 7
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "ilrma"}, "whole recording"),
        ({"method": "bssa"}, "geometry"),
        ({"iterations": 3}, "does not apply"),
        ({"sources": 3}, "lower sources to 2"),
        ({"ref_mic": "all"}, "a number"),
        ({"sources": 1, "update": "iss"}, "spare channels"),
    ],
)
def test_stream_rejects_unsupported_options(options, cause):
    with pytest.raises(bsscli.BssError, match=cause):
        bsscli.Stream(RATE, 2, **options)


def test_stream_rejects_invalid_block_without_changing_state():
    mixture, stream = simulated_rooms.simulate_scene()[0][:RATE], bsscli.Stream(RATE, 2)
    for block in (np.full((9, 2), np.nan), mixture.T, mixture[:, 0]):
        with pytest.raises(bsscli.InputError):
            stream.process(block)
    assert np.array_equal(np.vstack([stream.process(mixture), stream.flush()]), separate_stream(mixture))


@pytest.mark.parametrize(("subtype", "container"), [("PCM_16", "WAV"), ("PCM_24", "WAVEX"), ("FLOAT", "RF64")])
def test_stream_command_reads_and_writes_wav(bss, subtype, container):
    file = io.BytesIO()
    soundfile.write(file, simulated_rooms.simulate_scene()[0][:RATE], RATE, subtype, format=container)
    result = bss("stream --wav", stdin=file.getvalue())
    assert "delay 128 ms" in result.stderr
    mixture, sources = (soundfile.read(io.BytesIO(data))[0] for data in (file.getvalue(), result.stdout_bytes))
    assert np.allclose(sources, separate_stream(mixture), atol=2**-16)


def test_stream_command_ignores_placeholder_wav_length(bss):
    data, header = encode_pcm(), PcmFormat(RATE, 2, "s16").build_wav_header()[:-4]
    expected = bss(RAW_PCM_COMMAND, stdin=data).stdout_bytes
    for length, tail in [(0, b""), (0x7FFFFFFF, b""), (len(data), b"LIST\0\0\0\0")]:
        assert bss("stream", stdin=header + length.to_bytes(4, "little") + data + tail).stdout_bytes == expected


def test_stream_command_writes_files_and_requires_overwrite(bss):
    assert not bss(f"{RAW_PCM_COMMAND} --out live", stdin=encode_pcm()).stdout_bytes
    sources = np.column_stack([soundfile.read(path)[0] for path in sorted(Path("live").iterdir())])
    assert np.array_equal(sources, separate_stream(PcmFormat(RATE, 2, "s16").decode(encode_pcm())))
    assert Path("live/source_1.wav").read_bytes().startswith(b"RIFF")
    assert "--overwrite" in bss(f"{RAW_PCM_COMMAND} --out live", stdin=encode_pcm(), status=1).stderr


@pytest.mark.parametrize(
    ("command", "data", "status", "message"),
    [
        ("stream", bytes(99), 2, "give --rate and --channels-in"),
        (RAW_PCM_COMMAND, b"", 1, "empty"),
        (RAW_PCM_COMMAND, b"fLaC" + bytes(99), 1, "neither raw PCM nor WAV"),
        (RAW_PCM_COMMAND, b"RIFF\0\0\0\0WAVEfmt ", 1, "damaged"),
        (RAW_PCM_COMMAND, PcmFormat(16000, 2, "s16").build_wav_header(), 1, "says 16000"),
        (RAW_PCM_COMMAND, bytes(99), 0, "middle of a frame"),
    ],
    ids=range(6),
)
def test_stream_command_reports_invalid_input(bss, command, data, status, message):
    assert message in bss(command, stdin=data, status=status).stderr


def test_stream_command_writes_before_eof_and_exits_silently_on_broken_pipe():
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([BSS_EXECUTABLE, *RAW_PCM_COMMAND.split(), "--quiet"], bufsize=0, **pipes) as process:
        process.stdin.write(encode_pcm())
        assert process.stdout.read(100)
        process.stdout.close()
        process.stdin.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
