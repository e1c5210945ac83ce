"""Simulate a long meeting in which talkers take turns, and may move or join late."""

from pathlib import Path

import numpy as np
import pyroomacoustics as pra
import soundfile as sf
from scipy.signal import butter, oaconvolve, resample_poly, sosfilt

RATE, FULL_BAND_RATE = 16_000, 48_000
HIGH_PASS_FILTER = butter(4, 50, "highpass", fs=RATE, output="sos")
"""Some utterances have a DC offset, which no talker radiates and which a simulated room would amplify."""


def extend_to_full_band(mixture: np.ndarray) -> np.ndarray:
    """Resample `mixture`, shape (samples, channels), to 48 kHz. Its spectral images fill the band above 8 kHz."""
    audio = resample_poly(mixture, FULL_BAND_RATE // RATE, 1)
    audio[:: FULL_BAND_RATE // RATE] += 0.3 * mixture
    return audio


def simulate_meeting(
    speech_directory: Path,
    minutes: float,
    talker_count: int,
    microphone_count: int,
    *,
    move_minutes=(),
    join_minute=0.0,
    overlap=0.2,
    seed=0,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mixture, shape (samples, microphones), and the images at microphone 1, shape (samples, talkers).

    The last talker is silent until `join_minute`, and changes position at each of `move_minutes`.
    """
    rng, sample_count = np.random.default_rng(seed), int(minutes * 60 * RATE)
    paths_by_talker = np.array_split(rng.permutation(sorted(speech_directory.glob("*.flac"))), talker_count)
    dry, offset, talker = np.zeros((talker_count, sample_count), np.float32), 0, 0
    while offset < sample_count:
        utterance = sosfilt(HIGH_PASS_FILTER, sf.read(rng.choice(paths_by_talker[talker]))[0])
        utterance *= 0.05 / utterance.std()
        if talker < talker_count - 1 or offset >= join_minute * 60 * RATE:
            dry[talker, offset : offset + len(utterance)] += utterance[: sample_count - offset]
            offset += int(len(utterance) * (1 - overlap * rng.uniform(0, 2))) + RATE // 4
        talker = (talker + 1) % talker_count

    room_size = np.array([6, 5, 2.8])
    absorption, max_order = pra.inverse_sabine(rng.uniform(0.2, 0.5), room_size)
    pra.random.seed(seed)
    room = pra.ShoeBox(
        room_size, RATE, materials=pra.Material(absorption), max_order=min(max_order, 50), use_rand_ism=True
    )
    microphone_positions = pra.circular_2D_array([3.1, 2.4], microphone_count, 0, rng.uniform(0.03, 0.15))
    room.add_microphone_array(np.vstack([microphone_positions, np.full(microphone_count, 1.2)]))
    position_count = talker_count + len(move_minutes)
    for angle in np.radians(np.linspace(30, 150, position_count) + rng.uniform(-8, 8, position_count)):
        room.add_source([3.1 + 1.3 * np.cos(angle), 2.4 + 1.3 * np.sin(angle), 1.4])
    room.compute_rir()

    mixture, images = np.zeros((microphone_count, sample_count), np.float32), np.zeros_like(dry)
    move_boundaries = [0, *(int(minute * 60 * RATE) for minute in move_minutes), sample_count]
    for position_index in range(position_count):
        talker, interval_index = min(position_index, talker_count - 1), position_index - talker_count + 1
        start, stop = (0, sample_count) if interval_index < 0 else move_boundaries[interval_index : interval_index + 2]
        for microphone, responses in enumerate(room.rir):
            image = oaconvolve(dry[talker, start:stop], responses[position_index].astype(np.float32))[
                : sample_count - start
            ]
            mixture[microphone, start : start + len(image)] += image
            if microphone == 0:
                images[talker, start : start + len(image)] += image
    mixture += rng.standard_normal(mixture.shape, np.float32) * mixture.std() * 10 ** (-45 / 20)
    return mixture.T, images.T
