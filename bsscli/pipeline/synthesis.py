"""Blockwise application of the estimated separators to a recording of any length."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from bsscli.errors import InputError
from bsscli.numerics.parallel import use_threads
from bsscli.pipeline.postprocessing.damage_handling import fill_untrusted_samples
from bsscli.pipeline.postprocessing.post_filters import PostFilter
from bsscli.pipeline.postprocessing.turn_detection import EnergyEnvelope
from bsscli.pipeline.preprocessing.dereverberation import LateReverberation, estimate_source_reverberation
from bsscli.pipeline.preprocessing.preprocessor import PreprocessedRecording
from bsscli.pipeline.separator import Separator, StftSeparator
from bsscli.progress import ProgressCallback

MAX_BLOCK_VALUES = 4_000_000
"""The size limit of one block: its samples times the larger of the channel count and the output count."""
CROSSFADE_SECONDS = 1


@dataclass(frozen=True)
class SegmentFilters:
    """The separator and the post-filter for the samples from `start` to `stop`."""

    start: int
    stop: int
    separator: Separator
    post_filter: PostFilter | None
    reverberation: LateReverberation | None = None
    """What is subtracted from the post-filtered sources, with one channel per source and microphone."""

    @property
    def context_samples(self) -> int:
        """The context on each side of a block that makes the output independent of the block boundaries."""
        return self.separator.context_samples + (self.post_filter.context_samples if self.post_filter else 0)


class BlockSynthesizer:
    def __init__(
        self,
        recording: PreprocessedRecording,
        reference_channels: np.ndarray,
        threads: int | None,
        progress: ProgressCallback,
    ) -> None:
        """`reference_channels` holds indices of the selected channels, shape (sources, microphones)."""
        self.recording, self.reference_channels = recording, reference_channels
        self.threads, self.progress = threads, progress
        self._unique_channels: list[int] = np.unique(reference_channels).tolist()
        self._output_index = (
            np.arange(len(reference_channels))[:, None],
            np.searchsorted(self._unique_channels, reference_channels),
        )
        """Selects the outputs, shape (sources, microphones), from the images at the unique channels."""
        self._input_energy, self._residual_energy, self._is_finished = 0.0, 0.0, False
        self.envelope = EnergyEnvelope(len(reference_channels), recording.audio.shape[0], recording.rate)

    def synthesize_blocks(self, segments: Iterable[SegmentFilters]) -> Iterator[np.ndarray]:
        """Yield the sources in blocks of shape (samples, sources, microphones), crossfading between segments."""
        sample_count, channel_count = self.recording.audio.shape
        values_per_sample = max(channel_count, len(self.reference_channels) * len(self._unique_channels))
        fade_length, previous = CROSSFADE_SECONDS * self.recording.rate, None
        for segment in map(self._add_source_reverberation, segments):
            block_length = max(MAX_BLOCK_VALUES // values_per_sample, 4 * segment.context_samples, fade_length)
            for start in range(segment.start, segment.stop, block_length):
                with use_threads(self.threads):
                    block = self._synthesize_block(segment, start, min(start + block_length, segment.stop))
                    if previous and start == segment.start:
                        previous_block = self._synthesize_block(previous, start, start + fade_length)
                        fade_out = np.hanning(2 * fade_length)[fade_length:, None, None]
                        block[:fade_length] += fade_out * (previous_block - block[:fade_length])
                self.envelope.add_block(block[:, :, 0], start)
                self.progress("separating", start + len(block), sample_count)
                yield block
            previous = segment
        self._is_finished = True

    def compute_residual_fraction(self) -> float:
        """Return the energy of the reference channels minus the sum of the sources, relative to their own energy."""
        if not self._is_finished:
            raise RuntimeError("The separation is not finished; consume all of its blocks first.")
        return self._residual_energy / self._input_energy

    def _add_source_reverberation(self, segment: SegmentFilters) -> SegmentFilters:
        """Attach the prediction that the separator's `source_tap_count` requests, which is fitted chunk by chunk."""
        if not (isinstance(segment.separator, StftSeparator) and (tap_count := segment.separator.source_tap_count)):
            return segment
        recording, (sample_count, channel_count) = self.recording, self.recording.audio.shape
        if recording.reverberant_audio is not None:
            recording = replace(recording, audio=recording.reverberant_audio)

        def estimate(start: int, stop: int) -> np.ndarray:
            read_start, _, images = self._separate(segment, start, stop)
            images = images[..., start - read_start : stop - read_start][self._output_index]
            signals = recording.read_trusted_signals(start, stop)
            return estimate_source_reverberation(images, signals, recording.rate, tap_count).reshape(-1, stop - start)

        shape = sample_count, self.reference_channels.size
        return replace(
            segment, reverberation=LateReverberation(shape, recording.rate, estimate, channel_count + shape[1])
        )

    def _separate(self, segment: SegmentFilters, start: int, stop: int) -> tuple[int, np.ndarray, np.ndarray]:
        """Return the first sample, the trusted signals and the post-filtered images of a block with its context."""
        hop = segment.separator.hop
        read_start = max(0, start - segment.context_samples) // hop * hop
        read_stop = min(stop + segment.context_samples, self.recording.audio.shape[0])
        signals = self.recording.read_trusted_signals(read_start, read_stop)
        images = segment.separator.separate(signals, self._unique_channels, read_start)
        if segment.post_filter:
            segment.post_filter.apply(images, signals, self._unique_channels, read_start)
        return read_start, signals, images

    def _synthesize_block(self, segment: SegmentFilters, start: int, stop: int) -> np.ndarray:
        reverberation = segment.reverberation[start:stop].T if segment.reverberation else None
        channels, (read_start, signals, images) = self._unique_channels, self._separate(segment, start, stop)
        output_range = slice(start - read_start, stop - read_start)
        if reverberation is not None:
            images[*self._output_index, output_range] -= reverberation.reshape(*self.reference_channels.shape, -1)
        if self.recording.mask.damage:
            signals = self.recording.read_signals(read_start, read_start + signals.shape[1])
            fill_untrusted_samples(images, signals, self.reference_channels, self.recording.mask, read_start)
        reverberant_audio = self.recording.reverberant_audio
        mixtures = signals[:, output_range] if reverberant_audio is None else reverberant_audio[start:stop].T
        for index, channel in enumerate(channels):
            mixture = mixtures[channel]
            residual = mixture - images[:, index, output_range].sum(axis=0)
            self._input_energy += float(mixture @ mixture)
            self._residual_energy += float(residual @ residual)
        block = np.empty((stop - start, *self.reference_channels.shape), np.float32)
        gains = self.recording.mask.compute_gains(start, stop) * self.recording.channels.scales[:, None].astype(
            np.float32
        )
        for (source, index), channel in np.ndenumerate(self.reference_channels):
            image = images[source, channels.index(channel), output_range]
            np.multiply(image, gains[channel], out=block[:, source, index])
        if not np.isfinite(block).all():
            raise InputError("The separated sources overflow 32-bit floats; lower the level of the recording.")
        return block
