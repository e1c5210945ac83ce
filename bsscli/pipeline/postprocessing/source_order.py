"""Assignment of sources to outputs and to reference channels."""

from dataclasses import replace

import numpy as np

from bsscli.config.options import Options
from bsscli.numerics.assignment import find_best_permutations
from bsscli.pipeline.analysis.microphone_layout import assign_nearest_microphones
from bsscli.pipeline.estimation import EstimationResult
from bsscli.pipeline.postprocessing.localization import order_sources_by_doa
from bsscli.pipeline.preprocessing.channel_selection import ChannelSelection
from bsscli.pipeline.preprocessing.preprocessor import PreprocessedRecording
from bsscli.pipeline.separator import Separator

MAX_ANALYSIS_SECONDS = 30


def order_sources(
    estimation: EstimationResult,
    recording: PreprocessedRecording,
    signals: np.ndarray,
    given_activity: np.ndarray | None,
    previous: Separator | None,
) -> EstimationResult:
    """Put the sources in output order, by the first rule that applies.

    The rules are: the method's order, the `given_activity` of `--rttm`, `--doa`, the order of the `previous` segment on
    the excerpt `signals`, the nearest microphones, and decreasing energy.
    """
    separator, options, energy = estimation.separator, estimation.options, estimation.energy
    mixing, positions, fixed_order = separator.mixing, recording.positions, estimation.fixed_order
    reference = recording.channels.full_band_index
    if fixed_order:
        order = np.arange(len(energy))
    elif given_activity is not None:
        order, fixed_order = _match_activity(separator, signals, reference, given_activity), True
    elif options.doa and positions is not None and mixing is not None and separator.bin_count > 1:
        order = order_sources_by_doa(mixing, separator.compute_frequencies(recording.rate), positions, options.doa)
        fixed_order = True
    elif previous:
        order = _match_previous_order(separator, previous, signals, reference, recording.rate)
    else:
        order = order_by_energy(energy, options, recording.channels)
    return replace(
        estimation, separator=separator.permute_sources(order), energy=energy[order], fixed_order=fixed_order
    )


def order_by_energy(energy: np.ndarray, options: Options, channels: ChannelSelection) -> np.ndarray:
    """Order sources with `energy`, shape (sources, channels), by nearest microphone or by decreasing energy."""
    if options.ref_mic == "own":
        return np.argsort(_find_nearest_channels(energy, channels), kind="stable")
    return np.argsort(-energy[:, channels.full_band_index], kind="stable")


def select_reference_channels(energy: np.ndarray, options: Options, channels: ChannelSelection) -> np.ndarray:
    """Return the reference channels of each source among the selected channels, shape (sources, microphones)."""
    ref_mic = options.ref_mic
    if ref_mic == "own":
        return _find_nearest_channels(energy, channels)[:, None]
    if ref_mic == "all":
        reference_channels = list(range(len(channels.indices)))
    else:
        reference_channels = [channels.full_band_index if ref_mic is None else channels.indices.index(ref_mic - 1)]
    return np.tile(reference_channels, (len(energy), 1))


def _find_nearest_channels(energy: np.ndarray, channels: ChannelSelection) -> np.ndarray:
    return assign_nearest_microphones(10 * np.log10(energy * channels.scales**2 + 1e-300))


def _match_activity(separator: Separator, signals: np.ndarray, reference: int, activity: np.ndarray) -> np.ndarray:
    """Return the output that has most of its energy in each row of `activity`, shape (sources, samples)."""
    power = np.square(separator.separate(signals, [reference], 0)[:, 0])
    return find_best_permutations((np.array([power @ row for row in activity]) / (power.sum(axis=1) + 1e-20))[None])[0]


def _match_previous_order(
    current: Separator, previous: Separator, signals: np.ndarray, reference: int, rate: int
) -> np.ndarray:
    """Return the permutation that puts the sources of `current` in the output order of `previous`.

    The outputs are matched by correlation: the previous filters still extract the sources that have not moved.
    """
    signals = signals[:, : MAX_ANALYSIS_SECONDS * rate]
    previous_outputs, current_outputs = (
        separator.separate(signals, [reference], 0)[:, 0] for separator in (previous, current)
    )
    explained_energy = (previous_outputs @ current_outputs.T).astype(float) ** 2 / (
        np.vecdot(current_outputs, current_outputs) + 1e-20
    )
    return find_best_permutations(
        (explained_energy / (np.vecdot(previous_outputs, previous_outputs)[:, None] + 1e-20))[None]
    )[0]
