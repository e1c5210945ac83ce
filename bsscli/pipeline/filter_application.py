"""Separation of a recording by fixed filters, with the same result type as a separation that estimates them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bsscli.config.options import Options
from bsscli.dsp.recording import Recording
from bsscli.dsp.stft import Stft
from bsscli.pipeline.analysis.result import Analysis, Segment
from bsscli.pipeline.fixed_filters import FixedFilters
from bsscli.pipeline.postprocessing.localization import SourceLocation
from bsscli.pipeline.postprocessing.turn_detection import EnergyEnvelope, detect_turns
from bsscli.pipeline.preprocessing.channel_moments import ChannelMoments, compute_channel_moments
from bsscli.pipeline.preprocessing.channel_selection import ChannelSelection
from bsscli.pipeline.result import EstimationDiagnostics, PendingSeparation, SeparationResult, SourceDescription
from bsscli.progress import ProgressCallback

MIN_TURN_FRAMES = 2


def apply_fixed_filters(
    filters: FixedFilters, recording: Recording, rate: int, threads: int | None, progress: ProgressCallback
) -> PendingSeparation:
    filters.check_recording(recording.shape, rate)
    moments = compute_channel_moments(recording, filters.used_channels, progress)
    warnings = [
        f"Channel {channel + 1} is silent, but the filters need it; check its connection."
        for channel in np.compress(moments.power == 0, moments.channels)
    ]
    options = Options(
        method=filters.method, sources=len(filters.names), ref_mic=filters.ref_mic, post_filter=False, threads=threads
    )
    if isinstance(filters.stft, Stft):
        options = replace(options, fft_size=filters.stft.size, hop=filters.stft.hop)
    separation = SeparationResult(
        options=options,
        rate=rate,
        channels=ChannelSelection(tuple(moments.channels), moments.dc_offsets, np.sqrt(moments.power), []),
        layout=filters.layout,
        analysis=Analysis(len(filters.names), (Segment(0, recording.shape[0], ()),)),
        sources=tuple(
            SourceDescription(tuple(microphones), name, SourceLocation())
            for microphones, name in zip(filters.microphones.tolist(), filters.names, strict=True)
        ),
        fixed_order=True,
        diagnostics=EstimationDiagnostics(),
        warnings=(*filters.warnings, *warnings),
    )
    return synthesize_with_filters(separation, filters, recording, moments, progress)


def synthesize_with_filters(
    separation: SeparationResult,
    filters: FixedFilters,
    recording: Recording,
    moments: ChannelMoments,
    progress: ProgressCallback,
) -> PendingSeparation:
    """Return the outputs of `filters`, and `separation` completed by their turns and their residual fraction."""
    sample_count, (source_count, microphone_count) = recording.shape[0], filters.microphones.shape
    envelope = None if filters.layout == "sensors" else EnergyEnvelope(source_count, sample_count, filters.rate)
    # Only sources that share their reference channels have a residual.
    has_residual = bool((filters.microphones == filters.microphones[0]).all())
    rows = [moments.channels.index(channel) for channel in filters.microphones[0]]
    references = ChannelMoments(filters.microphones[0].tolist(), moments.dc_offsets[rows], moments.power[rows])
    residual_energies = []

    def iterate_blocks() -> Iterator[np.ndarray]:
        start = 0
        for block in filters.iterate_images(recording, moments, separation.options.threads):
            if envelope:
                envelope.add_block(block[:, :, 0], start)
            if has_residual:
                residual = references.read_centered(recording, start, start + len(block)).T - block.sum(axis=1)
                residual_energies.append(np.square(residual, dtype=float).sum())
            start += len(block)
            progress("separating", start, sample_count)
            yield block

    def finish() -> SeparationResult:
        input_energy = float(sample_count * references.power.sum())
        separation_with_residual = replace(
            separation, residual_fraction=float(sum(residual_energies)) / input_energy if input_energy else 0.0
        )
        if envelope is None or envelope.energy.shape[1] < MIN_TURN_FRAMES:
            return separation_with_residual
        return replace(separation_with_residual, turns=tuple(detect_turns(envelope.energy, envelope.frame_seconds)))

    return PendingSeparation((sample_count, source_count, microphone_count), iterate_blocks(), finish)
