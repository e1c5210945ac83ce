"""The one pass of the analysis over the whole recording."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bsscli.dsp.framing import select_even_intervals, split_into_frames
from bsscli.pipeline.analysis.background import estimate_speech_mask
from bsscli.pipeline.analysis.block_features import FeatureExtractor
from bsscli.pipeline.analysis.close_microphones import CloseMicrophones, find_close_microphones
from bsscli.pipeline.analysis.diarization import Diarizer
from bsscli.pipeline.analysis.excerpt_selection import read_excerpt
from bsscli.pipeline.analysis.spatial_features import SpatialFeatures, build_spatial_features, sketch_features
from bsscli.pipeline.preprocessing.preprocessor import PreprocessedRecording
from bsscli.progress import ProgressCallback

MAX_CHUNK_SECONDS, MAX_CHUNK_VALUES = 64, 32_000_000
SAMPLE_INTERVAL_COUNT = 16


@dataclass(frozen=True)
class Scan:
    diarizer: Diarizer
    block_seconds: float
    channel_energy: np.ndarray
    """Shape (channels, blocks)."""
    close_microphones: CloseMicrophones | None
    spatial_features: SpatialFeatures | None
    """None unless they were requested."""


def read_even_sample(recording: PreprocessedRecording) -> np.ndarray:
    """Return evenly spaced intervals that add up to one chunk, or all of a recording that is no longer."""
    sample_count, chunk_length = recording.audio.shape[0], _compute_chunk_length(recording)
    if sample_count <= chunk_length:
        return recording.read_trusted_signals(0, sample_count)
    length = chunk_length // SAMPLE_INTERVAL_COUNT
    return read_excerpt(recording, select_even_intervals(sample_count, length, SAMPLE_INTERVAL_COUNT))


def scan_recording(
    recording: PreprocessedRecording, with_spatial_features: bool, weights_by_speech: bool, progress: ProgressCallback
) -> Scan:
    extractor, sample_count = FeatureExtractor(read_even_sample(recording), recording.rate), recording.audio.shape[0]
    block_length, block_count = extractor.block_length, sample_count // extractor.block_length
    chunk_count = -(-sample_count // _compute_chunk_length(recording))
    diarizer, energy, levels, sketches = Diarizer(block_count), [], [], []
    for start, stop in pairwise(block_length * np.linspace(0, block_count, chunk_count + 1).astype(int)):
        progress("analyzing", start, sample_count)
        signals = recording.read_trusted_signals(start, stop)
        speech_mask = estimate_speech_mask(signals[0], recording.rate) if weights_by_speech else None
        diarizer.add_chunk(features := extractor.extract_features(signals, speech_mask))
        blocks = split_into_frames(signals, block_length)
        energy.append(np.vecdot(blocks, blocks))
        # The levels of a predicted channel say nothing about its microphone.
        is_missing = recording.mask.rasterize_damage("dropout", start, stop).any(axis=0)
        step_starts = np.linspace(0, stop - start, features.channel_levels.shape[1], endpoint=False).astype(int)
        levels.append(features.channel_levels[:, ~is_missing[step_starts]])
        if with_spatial_features:
            sketches.append(sketch_features(features))
    spatial = build_spatial_features(np.concatenate(sketches), diarizer.presence, block_length) if sketches else None
    return Scan(
        diarizer, block_length / recording.rate, np.hstack(energy), find_close_microphones(np.hstack(levels)), spatial
    )


def _compute_chunk_length(recording: PreprocessedRecording) -> int:
    return min(MAX_CHUNK_SECONDS * recording.rate, MAX_CHUNK_VALUES // recording.audio.shape[1])
