"""Derivation of fixed filters from a finished separation: exact for a linear method, and otherwise by least squares."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bsscli.dsp.recording import Recording, StackedRecording
from bsscli.dsp.stft import Stft, Transform
from bsscli.methods.problem import require
from bsscli.numerics.linalg import compute_power, conjugate_transpose
from bsscli.numerics.parallel import map_parallel, split_into_blocks, use_threads
from bsscli.pipeline.fixed_filters import FixedFilters
from bsscli.pipeline.preprocessing.channel_moments import compute_channel_moments
from bsscli.pipeline.preprocessing.channel_selection import ChannelSelection
from bsscli.pipeline.result import SeparationResult
from bsscli.pipeline.separator import StftSeparator
from bsscli.pipeline.stft_selection import build_stft_for_duration
from bsscli.pipeline.synthesis import MAX_BLOCK_VALUES

MAX_FIT_WINDOW_MS = 1024
"""The window must be longer than the room's response for one gain per bin to model it."""
MIN_WINDOWS_PER_CHANNEL = 2
"""A short recording gets a shorter window, so that the regression has more observations than unknowns."""
DIAGONAL_LOADING = 1e-6
MIN_FIT_DB = 10


def derive_filters(separation: SeparationResult, mixture: Recording, sources: Sequence[Recording]) -> FixedFilters:
    """Return the filters of `separation`. Each of `sources` has the shape (samples, microphones).

    The audio is read only if the separation has no `fixed_separator`.
    """
    with use_threads(separation.options.threads):
        if separation.fixed_separator:
            return convert_separator(separation, separation.fixed_separator, mixture.shape[1])
        stft, coefficients, fit_db = _fit_coefficients(mixture, sources, separation.channels, separation.rate)
    filters = _build_filters(separation, stft, coefficients, mixture.shape[1])
    return replace(filters, warnings=tuple(_describe_fit(separation, fit_db)))


def convert_separator(separation: SeparationResult, separator: StftSeparator, channel_count: int) -> FixedFilters:
    """Return the time-invariant linear `separator` as filters for the `channel_count` channels of the input."""
    channels = separation.channels
    # The reference channels among the selected ones, shape (sources, microphones).
    rows: np.ndarray = np.array(
        [[channels.indices.index(channel) for channel in source.microphones] for source in separation.sources]
    )
    source_indices: np.ndarray = np.arange(len(rows))[:, None]
    demixing, mixing = separator.demixing, require(separator.mixing)
    gains: np.ndarray = mixing[:, rows, source_indices]
    coefficients: np.ndarray
    if demixing is None:  # The images of a unit impulse in each channel are the coefficients.
        selected_count = len(channels.indices)
        impulses: np.ndarray = np.tile(np.eye(selected_count, dtype=complex), (separator.bin_count, 1, 1))
        coefficients = separator.compute_images(impulses, range(selected_count))[:, source_indices, rows]
        gains[gains == 0] = 1
        demixing = coefficients[:, :, 0] / gains[:, :, :1]
    else:
        coefficients = gains[..., None] * demixing[:, :, None]
    coefficients *= channels.scales[rows, None]
    coefficients /= channels.scales
    return replace(
        _build_filters(separation, separator.stft, coefficients, channel_count),
        demixing=_scatter_channels(demixing / channels.scales, channels, channel_count),
        mixing=_scatter_channels(mixing.swapaxes(1, 2) * channels.scales, channels, channel_count).swapaxes(1, 2),
    )


def _build_filters(
    separation: SeparationResult, stft: Transform, coefficients: np.ndarray, channel_count: int
) -> FixedFilters:
    coefficients = coefficients.astype(np.complex64) if isinstance(stft, Stft) else coefficients.astype(np.float32)
    return FixedFilters(
        rate=separation.rate,
        stft=stft,
        coefficients=_scatter_channels(coefficients, separation.channels, channel_count),
        demixing=None,
        mixing=None,
        microphones=np.array([source.microphones for source in separation.sources]),
        names=tuple(source.name for source in separation.sources),
        method=separation.options.method,
        ref_mic=separation.options.ref_mic,
        layout=separation.layout,
    )


def _scatter_channels(values: np.ndarray, channels: ChannelSelection, channel_count: int) -> np.ndarray:
    """Expand the last axis of `values` from the selected channels to all `channel_count` channels, with zeros."""
    expanded = np.zeros((*values.shape[:-1], channel_count), values.dtype)
    expanded[..., list(channels.indices)] = values
    return expanded


def _fit_coefficients(
    mixture: Recording, sources: Sequence[Recording], channels: ChannelSelection, rate: int
) -> tuple[Stft, np.ndarray, float]:
    """Regress `sources` on the selected channels of `mixture` in each bin: G = ⟨y xᴴ⟩ ⟨x xᴴ⟩⁻¹.

    Return the STFT, G with shape (bins, sources, microphones, selected channels), and the ratio in dB of the sources'
    energy to the error of the fit.
    """
    sample_count, channel_count, outputs = mixture.shape[0], len(channels.indices), StackedRecording(sources)
    max_window_ms = 1000 * sample_count / rate / (MIN_WINDOWS_PER_CHANNEL * channel_count)
    stft = build_stft_for_duration(min(MAX_FIT_WINDOW_MS, max_window_ms), rate)
    moments, output_scale = compute_channel_moments(mixture, channels.indices), float(channels.scales.max())
    row_count = channel_count + outputs.shape[1]
    products: np.ndarray = np.zeros((stft.bin_count, row_count, channel_count), complex)
    output_energy, block_length = 0.0, max(MAX_BLOCK_VALUES // row_count, 8 * stft.size)
    for start in range(0, sample_count, block_length):
        inputs: np.ndarray = moments.read_centered(mixture, start, start + block_length) / channels.scales[:, None]
        targets: np.ndarray = outputs[start : start + block_length].T / output_scale
        spectra = stft.compute_stft(np.vstack([inputs, targets]))
        products += _sum_cross_products(spectra, channel_count)
        output_energy += float(compute_power(spectra[:, channel_count:]).sum(dtype=float))
    cross_covariance = products[:, channel_count:]
    gains = _solve_normal_equations(products[:, :channel_count], cross_covariance)
    explained_fraction = float(np.vdot(gains, cross_covariance).real) / (output_energy + 1e-30)
    gains *= output_scale
    gains /= channels.scales
    fit_db = -10 * math.log10(max(1 - explained_fraction, 1e-12))
    return stft, gains.reshape(stft.bin_count, len(sources), -1, channel_count), fit_db


def _solve_normal_equations(covariance: np.ndarray, cross_covariance: np.ndarray) -> np.ndarray:
    power: np.ndarray = np.trace(covariance.real, axis1=1, axis2=2)
    # This floor keeps a bin that holds only rounding error from getting arbitrary gains.
    power += DIAGONAL_LOADING * float(power.max())
    loading: np.ndarray = np.multiply.outer(power, DIAGONAL_LOADING * np.eye(covariance.shape[1]))
    inverse: np.ndarray = np.linalg.inv(covariance + loading)
    return cross_covariance @ inverse


def _sum_cross_products(spectra: np.ndarray, channel_count: int) -> np.ndarray:
    """Correlate all rows of `spectra`, shape (bins, rows, frames), with the first `channel_count` in each bin."""

    def sum_block_products(bins: slice) -> np.ndarray:
        block = spectra[bins].astype(complex)
        return block @ conjugate_transpose(block[:, :channel_count])

    return np.concatenate(map_parallel(sum_block_products, split_into_blocks(len(spectra), spectra[0].size)))


def _describe_fit(separation: SeparationResult, fit_db: float) -> list[str]:
    warnings = []
    if separation.options.dereverb or separation.options.taps:
        warnings.append("The filters only separate: unlike the run that they come from, they do not dereverberate.")
    if separation.has_changing_setup:
        warnings.append(
            "A source moves or a gain changes during the recording that the filters come from, so they are a "
            "compromise. Estimate them on a part that matches the final setup."
        )
    if fit_db < MIN_FIT_DB:
        has_enough_channels = len(separation.sources) <= separation.channel_count
        warnings.append(
            f"The filters reproduce the outputs of {separation.options.method} only to {fit_db:.0f} dB, because "
            + (
                "its masks or its tracking do most of the separation."
                if has_enough_channels
                else f"fixed filters cannot isolate {len(separation.sources)} sources with "
                f"{separation.channel_count} channels."
            )
            + " Separating each recording itself gives better results."
        )
    return warnings
