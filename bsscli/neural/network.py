"""IDLMA's variance network. One forward pass serves NumPy, for inference, and PyTorch, for training.

The input is the power of every output and of their sum, and the network predicts the fraction of each that belongs to
each class. It can therefore distinguish crosstalk from a source, and correct a band with a permutation error. Frequency
bins are pooled into subbands, and subbands are grouped into bands. Each residual block gives a band the context of
other frames, of other bands and of its own mean over time.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from bsscli.dsp.residual import apply_gains_preserving_sum

FFT_SIZES = (128, 256, 512, 1024, 2048, 4096)
SUBBANDS_PER_BAND = 8
HIDDEN_GROUP_COUNT = 6
"""The groups of a block's hidden units: current frame, past frame, future frame, time average, and two cross-band."""
DILATIONS = (1, 2, 4, 8)
MIN_RELATIVE_BAND_POWER = 1e-3
"""Bands below this fraction of the mean power are not normalized to the level of the other bands."""
POWER_FLOOR = 1e-3
"""The offset of the log-power features, relative to the power of the band."""
MAX_LOG_GAIN = 4.0
GAIN_EXPONENT = 0.75
"""Between 1/2, which matches the output power to the variance, and 1, which is the Wiener gain."""

Array = Any
"""A NumPy array or a PyTorch tensor."""


@dataclass(frozen=True)
class Backend:
    library: ModuleType
    relu: Callable[[Array], Array]


NUMPY_BACKEND = Backend(np, lambda values: np.maximum(values, 0, out=values))


@cache
def compute_subband_widths(fft_size: int) -> np.ndarray:
    """Return the bin count of each subband: 1 in the lowest quarter of the spectrum, 2 in the next, and 4 above."""
    return np.repeat([1, 2, 4], [fft_size // 8, fft_size // 16, fft_size // 16])


def pool_into_bands(power: Array, backend: Backend = NUMPY_BACKEND) -> Array:
    """Average `power`, (fft_size / 2, signals, ...), per subband: (signals, SUBBANDS_PER_BAND, bands, ...)."""
    quarter = len(power) // 4
    low, middle, high = power[:quarter], power[quarter : 2 * quarter], power[2 * quarter :]
    pooled = [low, (middle[::2] + middle[1::2]) / 2, sum(high[offset::4] for offset in range(4)) / 4]
    return backend.library.concatenate(pooled).reshape(-1, SUBBANDS_PER_BAND, *power.shape[1:]).swapaxes(0, 2)


def expand_to_bins(bands: Array) -> Array:
    """Restore the layout of the input of `pool_into_bands`. Each frequency bin takes the value of its subband."""
    subbands = bands.swapaxes(0, 2).reshape(-1, len(bands), *bands.shape[3:])
    return subbands[np.repeat(range(len(subbands)), compute_subband_widths(4 * len(subbands)))]


def predict_variances(weights: Mapping[str, Array], power: Array, backend: Backend = NUMPY_BACKEND) -> Array:
    """Return the variance of each class, shape (fft_size / 2, classes, examples, frames).

    `power` has one more row along the second axis: the power of each class's output, followed by that of their sum.
    """
    bands = pool_into_bands(power, backend)
    levels = compute_band_levels(bands[-1])
    return expand_to_bins(forward(weights, bands / levels, backend) * levels)


def compute_band_levels(mixture: Array) -> Array:
    """Return the divisors, (bands, examples, 1), that remove gain and spectral tilt. `mixture` is one pooled signal."""
    levels = mixture.mean(-1).mean(0)[..., None]
    return levels + MIN_RELATIVE_BAND_POWER * levels.mean(0) + 1e-20


def enhance_outputs(spectra: Array, power: Array, variances: Array) -> None:
    """Attenuate `spectra`, (bins, classes, ...), from `power` toward `variances` in place, preserving their sum."""
    apply_gains_preserving_sum(spectra, (variances / (power + 1e-20)).clip(max=1) ** GAIN_EXPONENT, variances)


def get_weight_shapes(class_count: int, fft_size: int, width: int, block_count: int) -> dict[str, tuple[int, ...]]:
    band_count, feature_count = fft_size // 4 // SUBBANDS_PER_BAND, (class_count + 1) * SUBBANDS_PER_BAND
    group_size = width // 4
    block_shapes = {
        "expansion_weight": (HIDDEN_GROUP_COUNT * group_size, width),
        "expansion_bias": (HIDDEN_GROUP_COUNT * group_size, 1),
        "band_mixing_weight": (2 * group_size, band_count, band_count),
        "projection_weight": (width, HIDDEN_GROUP_COUNT * group_size),
    }
    return {
        "input_weight": (width, feature_count),
        "band_embedding": (width, band_count, 1, 1),
        **{f"{name}.{index}": shape for index in range(block_count) for name, shape in block_shapes.items()},
        "output_weight": (class_count * feature_count, width),
        "output_bias": (class_count * feature_count, 1),
    }


def count_blocks(weights: Mapping[str, Array]) -> int:
    return sum(name.startswith("expansion_weight") for name in weights)


def forward(weights: Mapping[str, Array], power: Array, backend: Backend = NUMPY_BACKEND) -> Array:
    """Predict the variance of each class from the power of each class's output, followed by that of their sum.

    `power` is (classes + 1, SUBBANDS_PER_BAND, bands, examples, frames), divided by `compute_band_levels`. The result
    has one row fewer. The time axis is circular.
    """
    xp = backend.library
    signal_count, _, band_count, example_count, frame_count = power.shape
    grid_shape = (band_count, example_count, frame_count)
    features = xp.log(power + POWER_FLOOR).reshape(signal_count * SUBBANDS_PER_BAND, -1) / 2 + 1
    state = (weights["input_weight"] @ features).reshape(-1, *grid_shape) + weights["band_embedding"]
    state = state.reshape(len(state), -1)
    for index in range(count_blocks(weights)):
        hidden = weights[f"expansion_weight.{index}"] @ state
        hidden += weights[f"expansion_bias.{index}"]
        current, past, future, averaged, *cross_band = backend.relu(hidden).reshape(HIDDEN_GROUP_COUNT, -1, *grid_shape)
        dilation = DILATIONS[index % len(DILATIONS)]
        band_mixers = weights[f"band_mixing_weight.{index}"].reshape(2, -1, band_count, band_count)
        context = [
            current,
            xp.roll(past, dilation, -1),
            xp.roll(future, -dilation, -1),
            xp.broadcast_to(averaged.mean(-1)[..., None], current.shape),
            *(
                (mixer @ group.reshape(len(group), band_count, -1)).reshape(current.shape)
                for mixer, group in zip(band_mixers, cross_band, strict=True)
            ),
        ]
        state = state + weights[f"projection_weight.{index}"] @ xp.concatenate(context).reshape(hidden.shape)
    gains = xp.exp((weights["output_weight"] @ state + weights["output_bias"]).clip(-20, MAX_LOG_GAIN))
    return (gains.reshape(signal_count - 1, *power.shape) * power).sum(1)


def initialize_weights(
    class_count: int, fft_size: int, width: int, block_count: int, rng: np.random.Generator
) -> dict[str, Any]:
    """Return weights for which the variance of each class is approximately the power of its own output."""
    shapes = get_weight_shapes(class_count, fft_size, width, block_count)
    weights = {name: np.zeros(shape) for name, shape in shapes.items()}
    for name, values in weights.items():
        if name.startswith(("input_weight", "expansion_weight", "projection_weight")):
            fan_in = values.shape[1] * (block_count if name.startswith("projection_weight") else 1)
            values += rng.normal(size=values.shape) / np.sqrt(fan_in)
        elif name.startswith("band_mixing_weight"):
            # Each unit starts as a Gaussian kernel, with widths from one adjacent band to the whole spectrum.
            unit_count, band_count, _ = values.shape
            kernel_widths = np.geomspace(0.4, band_count, unit_count)[:, None, None]
            offsets = np.subtract.outer(range(band_count), range(band_count)) + rng.choice([-1, 1], (unit_count, 1, 1))
            values += np.exp(-0.5 * (offsets / kernel_widths) ** 2)
            values /= values.sum(axis=2, keepdims=True)
    weights["output_bias"] += np.repeat(3 * np.eye(class_count, class_count + 1) - 3.3, SUBBANDS_PER_BAND)[:, None]
    return {name: values.astype(np.float32) for name, values in weights.items()}
