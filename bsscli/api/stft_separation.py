"""`bsscli.separate_stft`"""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bsscli.api.arguments import convert_to_array, validate_rate
from bsscli.api.keywords import copy_signature, parse_options
from bsscli.api.messages import rename_flags_in_errors
from bsscli.config import limits
from bsscli.config.options import DECLARATIONS, Options
from bsscli.errors import InputError, UsageError
from bsscli.methods import registry
from bsscli.numerics.parallel import use_threads
from bsscli.pipeline.stft_separation import IterationCallback, StftResult, WeightFunction, separate_spectra

_OPTION_NAMES = {name for name, declaration in DECLARATIONS.items() if declaration.per_method} - {"model"}
_OPTION_NAMES |= {"sources", "pca", "fft_size", "hop", "mic_spacing", "mic_positions", "doa", "seed", "threads"}
_DEFAULT_ITERATIONS = 30


@dataclass(frozen=True)
class _Parameters(Options):
    spectra: ArrayLike
    _: KW_ONLY
    initial_demixing: ArrayLike | None = None
    source_model: WeightFunction | None = None
    callback: IterationCallback | None = None
    rate: int | None = None


@copy_signature(_Parameters, _OPTION_NAMES)
@rename_flags_in_errors()
def separate_stft(
    spectra: ArrayLike,
    *,
    method: str = "auxiva",
    iterations: int | None = _DEFAULT_ITERATIONS,
    initial_demixing: ArrayLike | None = None,
    source_model: WeightFunction | None = None,
    callback: IterationCallback | None = None,
    rate: int | None = None,
    **options: Any,
) -> StftResult:
    """Run a method as published on your own STFT, with no preprocessing, early stopping or post-filter.

    Args:
        spectra: A complex one-sided STFT, shape (bins, channels, frames). It is processed in single precision.
        method: The name of a method that needs only spectra. Default: "auxiva".
        iterations: The number of iterations, or None for the method's published number. Default: 30.
        initial_demixing: Shape (bins, sources, channels), or (sources, channels) for all bins. The scale of each source
            is ignored. Default: None, for the identity, or the principal components with fewer sources than channels.
        source_model: A function from the output power, shape (sources, bins, frames), to nonnegative weights that
            broadcast to it, such as 1 / variance. It is called once per iteration, in place of the density of "auxiva".
            Default: None.
        callback: A function that is called after every iteration with its number from 1, the demixing matrices as in
            the result, and the cost per bin, frame and source. Default: None.
        rate: The sample rate in Hz, which only a geometry or an online method needs. Default: None.
        **options: The method's options, as for `separate`. `sources` defaults to the channel count. `fft_size` and
            `hop` describe `spectra`, and default to 2 · (bins − 1) and a quarter of that.

    Returns:
        An `StftResult`, whose `sources` are the images at the first channel, shape (bins, sources, frames).

    Example:
        >>> def compute_weights(power):
        ...     return 1 / power.mean(axis=1, keepdims=True)
        >>> bsscli.separate_stft(spectra, source_model=compute_weights, update="iss").demixing.shape
        (2049, 2, 2)
    """
    for name in options.keys() & DECLARATIONS.keys() - _OPTION_NAMES - {"plain"}:
        raise UsageError(f"{name} does not apply to separate_stft; omit it, or use bsscli.separate.")
    parsed_options = parse_options({"plain": True, **options, "method": method})
    if not parsed_options.plain:
        raise UsageError("separate_stft always runs the method as published; omit plain, or use bsscli.separate.")
    if iterations != _DEFAULT_ITERATIONS or "iterations" in registry.get_method(parsed_options.method).defaults:
        parsed_options = replace(parsed_options, iterations=iterations)
    for name, function in {"source_model": source_model, "callback": callback}.items():
        if function is not None and not callable(function):
            raise UsageError(f"{name} must be a function, not {type(function).__name__}.")
    spectra = _convert_spectra(spectra)
    if initial_demixing is not None:
        initial_demixing = _convert_demixing(initial_demixing, spectra.shape, parsed_options)
    with use_threads(parsed_options.threads):
        return separate_spectra(
            spectra,
            None if rate is None else validate_rate(rate),
            parsed_options,
            initial_demixing,
            source_model,
            callback,
        )


def _convert_spectra(values: ArrayLike) -> np.ndarray:
    spectra = convert_to_array(values, "spectra")
    if spectra.dtype.kind != "c":
        raise InputError(f"spectra must be a complex STFT, not an array of {spectra.dtype}; for audio, use separate.")
    if spectra.ndim != 3 or not (len(spectra) and 2 <= spectra.shape[1] <= min(limits.MAX_CHANNELS, spectra.shape[2])):
        raise InputError(
            f"spectra must have the shape (bins, channels, frames), with 2 to {limits.MAX_CHANNELS} channels and at "
            f"least as many frames, not {spectra.shape}; transpose it if the axes are in another order."
        )
    if not np.isfinite(spectra).all():
        raise InputError("spectra has values that are not finite (NaN or infinity); compute it again.")
    if not (is_nonzero := spectra.any(axis=(0, 2))).all():
        raise InputError(f"spectra[:, {is_nonzero.argmin()}] is zero everywhere; omit that channel.")
    return spectra


def _convert_demixing(values: ArrayLike, spectra_shape: tuple[int, ...], options: Options) -> np.ndarray:
    bin_count, channel_count, _ = spectra_shape
    try:
        demixing: np.ndarray = np.asarray(values, complex)
    except TypeError, ValueError:
        raise UsageError("initial_demixing must be an array of numbers.") from None
    source_count = demixing.shape[-2] if options.sources == "auto" and demixing.ndim > 1 else options.sources
    if list(demixing.shape) not in ([source_count, channel_count], [bin_count, source_count, channel_count]):
        raise UsageError(
            f"initial_demixing must have the shape (bins, sources, channels) = ({bin_count}, {source_count}, "
            f"{channel_count}), not {demixing.shape}."
        )
    demixing = np.broadcast_to(demixing, (bin_count, *demixing.shape[-2:]))
    if not (demixing.size and np.isfinite(demixing).all()) or np.linalg.matrix_rank(demixing).min() < demixing.shape[1]:
        raise UsageError("initial_demixing must be finite and have linearly independent rows in every bin.")
    return demixing
