"""Streaming separation, one STFT hop at a time."""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import numpy as np

from bsscli.config import limits
from bsscli.config.options import STREAMING_OPTIONS, Options, format_flag
from bsscli.dsp.recursive_wpe import StreamingDereverberator
from bsscli.errors import InputError, UsageError
from bsscli.methods import registry
from bsscli.methods.classical import bssa, online_auxiva
from bsscli.methods.problem import Problem
from bsscli.numerics.parallel import use_threads
from bsscli.pipeline.postprocessing.localization import get_microphone_positions
from bsscli.pipeline.preprocessing.channel_selection import get_requested_channels
from bsscli.pipeline.stft_selection import build_requested_stft, build_stft_for_duration
from bsscli.solvers.base import SpatialFilter

MAX_SAMPLE_MAGNITUDE = 1e12


class OnlineEstimator(Protocol):
    def push(self, frame: np.ndarray) -> SpatialFilter:
        """Update the estimate with `frame`, shape (bins, channels), and return the spatial filter for that frame."""


ONLINE_ESTIMATORS: dict[str, Callable[[Problem], OnlineEstimator]] = {
    "online-auxiva": online_auxiva.build_streaming_auxiva,
    "bssa": bssa.StreamingBssa,
}


def resolve_streaming_options(options: Options) -> Options:
    """Return `options` with the method's defaults applied. Raise UsageError if streaming does not support them."""
    default_method = online_auxiva.ONLINE_AUXIVA
    name = default_method.name if options.method == "auto" else options.method
    if name not in ONLINE_ESTIMATORS:
        raise UsageError(
            f"{registry.get_method(name).name} needs the whole recording; "
            f"for streaming, use {' or '.join(ONLINE_ESTIMATORS)}."
        )
    for option, value in options.to_report_dict().items():
        if option not in STREAMING_OPTIONS and value != getattr(Options, option):
            raise UsageError(f"{format_flag(option)} does not apply to streaming; omit it.")
    if isinstance(options.ref_mic, str):
        raise UsageError(f"Streaming does not support --ref-mic {options.ref_mic}; give --ref-mic a number.")
    if options.doa and name == default_method.name:
        raise UsageError(f"{name} cannot be steered; omit --doa, or use --method bssa.")
    registry.validate_options(replace(options, method=name, half_life=None))
    half_life = options.half_life or default_method.defaults["half_life"]
    return replace(registry.apply_method_defaults(options, registry.get_method(name)), half_life=half_life)


class StreamingSeparator:
    """Separates blocks of any size. The output is sample-aligned with the input, with a latency under one window."""

    def __init__(self, rate: int, channels_in: int, options: Options) -> None:
        options = resolve_streaming_options(options)
        self.rate, self.channels_in = rate, channels_in
        self._channel_indices = get_requested_channels((limits.MAX_RATE_HZ, channels_in), rate, options)
        self._reference_channels = [
            self._channel_indices.index(options.ref_mic - 1) if isinstance(options.ref_mic, int) else 0
        ]
        channel_count = len(self._channel_indices)
        source_count = channel_count if options.sources == "auto" else options.sources
        if source_count > channel_count:
            raise InputError(
                f"Streaming cannot separate {source_count} sources from {channel_count} channels; "
                f"lower --sources to {channel_count} or fewer."
            )
        self.sources = registry.get_method(options.method).output_count or source_count
        self.method = options.method
        stft = build_requested_stft(options, rate, limits.MAX_FFT_SIZE) or build_stft_for_duration(
            online_auxiva.WINDOW_MS, rate
        )
        self._stft, self.delay = stft, stft.size
        positions = get_microphone_positions(options, channels_in, tuple(self._channel_indices))
        empty_spectra = np.empty((stft.bin_count, channel_count, 0), np.complex64)
        self._estimator = ONLINE_ESTIMATORS[options.method](
            Problem(empty_spectra, source_count, options, stft, rate, None, positions)
        )
        self._dereverberator = StreamingDereverberator(rate, channel_count) if options.dereverb else None
        self._input_buffer = np.zeros((channel_count, stft.size - stft.hop), np.float32)
        self._overlap_buffer = np.zeros((self.sources, stft.size), np.float32)
        self._input_position, self._output_position = 0, stft.hop - stft.size
        """Positions in samples. The output position starts negative because the first frames begin before sample 0."""
        self._flushed = False

    def process(self, block: np.ndarray) -> np.ndarray:
        """Consume a float32 `block`, shape (samples, channels). Return the completed output, (samples, sources)."""
        if self._flushed:
            raise UsageError("This stream has been flushed; create a new Stream for more audio.")
        signals = block.T[self._channel_indices]
        if not (valid := np.abs(signals) < MAX_SAMPLE_MAGNITUDE).all():
            sample_index, channel = np.argwhere(~valid.T)[0]
            raise InputError(
                f"Channel {self._channel_indices[channel] + 1} has a sample that is NaN or has a magnitude of "
                f"{MAX_SAMPLE_MAGNITUDE:g} or more at "
                f"{(self._input_position + sample_index) / self.rate:.3f} s; check the source and its encoding."
            )
        self._input_position += len(block)
        if self._dereverberator:
            with use_threads(1):
                signals = self._dereverberator.process(signals)
        return self._process_signals(signals)

    def flush(self) -> np.ndarray:
        """End the stream and return the remaining output, shape (samples, sources)."""
        self._flushed = True
        return self._process_signals(np.zeros((len(self._channel_indices), self._stft.size), np.float32))

    def _process_signals(self, signals: np.ndarray) -> np.ndarray:
        fft_size, hop = self._stft.size, self._stft.hop
        self._input_buffer = np.hstack([self._input_buffer, signals])
        frame_starts = range(0, self._input_buffer.shape[1] - fft_size + 1, hop)
        if not frame_starts:
            return np.empty((0, self.sources), np.float32)
        with use_threads(1):
            outputs = np.hstack(
                [self._separate_frame(self._input_buffer[:, start : start + fft_size]) for start in frame_starts]
            )
        self._input_buffer = self._input_buffer[:, len(frame_starts) * hop :].copy()
        output_start, self._output_position = self._output_position, self._output_position + outputs.shape[1]
        return np.ascontiguousarray(outputs[:, max(0, -output_start) : max(0, self._input_position - output_start)].T)

    def _separate_frame(self, segment: np.ndarray) -> np.ndarray:
        """Separate one frame and return the hop of output that it completes, shape (sources, hop).

        Frames are processed individually so that the output is bit-identical for every input block size.
        """
        stft = self._stft
        frame = stft.analyze_frames(segment).T
        images = self._estimator.push(frame).compute_images(frame[:, :, None], self._reference_channels)
        self._overlap_buffer += stft.synthesize_frames(images[:, :, 0, 0].T)
        completed, pending = np.split(self._overlap_buffer, [stft.hop], axis=1)
        self._overlap_buffer = np.hstack([pending, np.zeros_like(completed)])
        return completed
