"""Construction of the STFT that the options request."""

from bsscli.config import limits
from bsscli.config.options import Options
from bsscli.dsp.stft import Stft, find_fast_fft_size
from bsscli.errors import InputError, UsageError

PLAIN_WINDOW_MS = 256


def build_quarter_hop_stft(fft_size: int) -> Stft:
    return Stft(fft_size, fft_size // 4)


def build_stft_for_duration(window_ms: float, rate: int) -> Stft:
    return build_quarter_hop_stft(find_fast_fft_size(window_ms * rate / 1000))


def build_requested_stft(options: Options, rate: int, sample_count: int) -> Stft | None:
    """Return the STFT that `options` specify, or None if the window search is to select it."""
    window_ms = options.window_ms or (PLAIN_WINDOW_MS if options.plain else None)
    fft_size = options.fft_size or (
        build_stft_for_duration(window_ms, rate).size if window_ms else 4 * (options.hop or 0)
    )
    if not fft_size:
        return None
    hop = options.hop or fft_size // 4
    if not limits.MIN_FFT_SIZE <= fft_size <= limits.MAX_FFT_SIZE:
        raise UsageError(
            f"A window of {fft_size} samples is outside the range {limits.MIN_FFT_SIZE} to {limits.MAX_FFT_SIZE}; "
            "change --fft-size, --window-ms or --hop."
        )
    if not 2 * hop <= fft_size <= limits.MAX_OVERLAP * hop:
        raise UsageError(
            f"--hop must be from 1/{limits.MAX_OVERLAP} to 1/2 of the window of {fft_size} samples, not {hop}."
        )
    if fft_size > sample_count:
        raise InputError(
            f"The recording is too short for a window of {fft_size} samples; it has {sample_count}. "
            "Lower --fft-size or --window-ms."
        )
    return Stft(fft_size, hop)
