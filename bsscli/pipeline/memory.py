"""The length of the estimation excerpt, and the estimate of peak memory."""

from bsscli.config import limits
from bsscli.config.options import Options
from bsscli.errors import InputError
from bsscli.methods import registry
from bsscli.methods.base import Method
from bsscli.numerics.outer_products import MAX_CACHE_BYTES
from bsscli.pipeline.preprocessing.dereverberation import estimate_dereverberation_bytes
from bsscli.pipeline.stft_selection import build_requested_stft
lazy from bsscli.pipeline import chunked_estimation  # Both import the preprocessor, which imports this module.
lazy from bsscli.pipeline.analysis import method_selection

EXCERPT_SECONDS_RANGE = (20, 120)
MAX_EXCERPT_SAMPLES, MAX_EXCERPT_VALUES = 2_880_000, 16_000_000
"""Upper limits on the excerpt, per channel and over all channels. `EXCERPT_SECONDS_RANGE` takes precedence."""
BASE_BYTES = 150 * 2**20
ASSUMED_TALKER_COUNT = 8
"""For a conversation whose talkers have not been counted yet."""


def needs_whole_recording(options: Options) -> bool:
    """Return whether `--plain` makes the method estimate from the whole recording instead of an excerpt."""
    return options.plain and not registry.get_requested_method(options).uses_turns


def compute_excerpt_length(shape: tuple[int, ...], rate: int, options: Options) -> int:
    """Return the length in samples of the estimation excerpt, for a recording of `shape` (samples, channels)."""
    sample_count, channel_count = shape
    if needs_whole_recording(options):
        return sample_count
    min_length, max_length = (seconds * rate for seconds in EXCERPT_SECONDS_RANGE)
    return min(sample_count, max(min_length, min(max_length, MAX_EXCERPT_SAMPLES, MAX_EXCERPT_VALUES // channel_count)))


def estimate_peak_bytes(shape: tuple[int, ...], rate: int, options: Options) -> int:
    """Return the approximate peak memory in bytes for a recording of `shape` (samples, channels).

    Under `--method auto`, it is the maximum over the methods that the analysis can select.
    """
    shape = shape[0], len(options.channels) if options.channels else shape[1]
    separation_bytes = max(
        _estimate_chunk_bytes(shape, rate, options, method)
        if method.uses_turns or method.needs_close_microphones
        else _estimate_excerpt_bytes(shape, rate, options, method)
        for method in _list_candidate_methods(shape, rate, options)
    )
    return max(separation_bytes, BASE_BYTES + estimate_dereverberation_bytes(shape, rate) if options.dereverb else 0)


def _list_candidate_methods(shape: tuple[int, ...], rate: int, options: Options) -> list[Method]:
    if options.method != "auto":
        return [registry.get_method(options.method)]
    names, channel_count = [registry.DEFAULT_METHOD], shape[1]
    if not options.plain:
        names += [method_selection.GUIDED_METHOD, method_selection.CLOSE_MICROPHONE_METHOD]
        if 4 <= channel_count <= method_selection.MAX_OVERDETERMINED_CHANNELS and (
            channel_count * compute_excerpt_length(shape, rate, options) <= method_selection.MAX_OVERDETERMINED_VALUES
        ):
            names.append(method_selection.OVERDETERMINED_METHOD)
    if options.sources != "auto" and options.sources > channel_count:
        names.append(method_selection.UNDERDETERMINED_METHOD)
    return [registry.get_method(name) for name in names]


def _estimate_chunk_bytes(shape: tuple[int, ...], rate: int, options: Options, method: Method) -> int:
    """The numbers of float32 values per sample are fitted to the peak resident memory at 48 kHz."""
    sample_count, channel_count = shape
    if method.needs_close_microphones:
        values_per_sample, peak_values_per_sample = 4 * channel_count, 18 * channel_count
    else:
        source_count = ASSUMED_TALKER_COUNT if options.sources == "auto" else options.sources
        if options.rttm:
            source_count = max(len({turn.speaker for turn in turns}) for turns in options.rttm.recordings.values())
        reference_count = channel_count if options.ref_mic in ("own", "all") else 1
        values_per_sample = max(channel_count, source_count * reference_count)
        peak_values_per_sample = 3 * channel_count + source_count * (11 + 2 * reference_count)
    chunk_length = chunked_estimation.compute_max_chunk_length(values_per_sample, rate)
    chunk_length *= 1 + 2 * chunked_estimation.CONTEXT_FRACTION
    return int(BASE_BYTES + 4 * min(sample_count, chunk_length) * peak_values_per_sample)


def _estimate_excerpt_bytes(shape: tuple[int, ...], rate: int, options: Options, method: Method) -> int:
    channel_count = shape[1]
    source_count = channel_count if options.sources == "auto" else options.sources
    sample_count = compute_excerpt_length(shape, rate, options)
    stft = build_requested_stft(options, rate, limits.MAX_FFT_SIZE)
    bin_count, time_frequency_bin_count = (
        (stft.bin_count, sample_count * stft.bin_count / stft.hop) if stft else (rate, 2 * sample_count)
    )
    array_count = 5 * channel_count + 6 * source_count + method.count_extra_arrays(source_count, channel_count)
    outer_product_bytes = min(4 * time_frequency_bin_count * channel_count**2, MAX_CACHE_BYTES)
    matrix_bytes = bin_count * channel_count**2 * (96 + 8 * source_count)
    return int(BASE_BYTES + 4 * time_frequency_bin_count * array_count + outer_product_bytes + matrix_bytes)


def check_memory(shape: tuple[int, ...], rate: int, options: Options) -> None:
    if (peak_bytes := estimate_peak_bytes(shape, rate, options)) > limits.MAX_MEMORY_BYTES:
        remedy = "use fewer channels, a lower sample rate or a larger --hop"
        if options.method == "auto":
            remedy += ", or give --method and --sources"
        if needs_whole_recording(options):
            remedy = "shorten the recording, or omit --plain"
        raise InputError(
            f"The separation needs about {peak_bytes / 2**30:.0f} GiB of memory, above the limit of "
            f"{limits.MAX_MEMORY_BYTES / 2**30:.0f} GiB; {remedy}."
        )
