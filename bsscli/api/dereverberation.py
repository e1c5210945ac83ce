"""The Python API for dereverberation alone."""

import numpy as np
from numpy.typing import ArrayLike

from bsscli.api.arguments import convert_to_audio, validate_rate
from bsscli.config import limits
from bsscli.errors import InputError
from bsscli.evaluation.tracks import require_finite
from bsscli.numerics.parallel import use_threads
from bsscli.pipeline.preprocessing.dereverberation import dereverberate_samples


def dereverberate(audio: ArrayLike, rate: int) -> np.ndarray:
    """Remove the late reverberation from `audio`, sampled at `rate` Hz, by weighted prediction error (WPE).

    `audio` has the shape (samples, channels), with 1 to 16 channels, or (samples,). Integers are scaled as PCM, so that
    full scale is 1. The result is float32 of shape (samples, channels), also for mono, and is aligned with `audio`.

    The direct sound and about 50 ms of early reflections are kept in every channel. The filter length is chosen from
    the recording: a dry one, a clip too short to estimate a filter from, and frequency bands with sustained musical
    notes come out unchanged. Digital silence stays silent. More channels remove more reverberation.

    Raise `InputError` if `audio` is empty, has non-finite samples, or exceeds the limits on channels or rate, and
    `UsageError` if `rate` is not a positive integer.

    >>> audio, rate = soundfile.read("lecture.wav")
    >>> soundfile.write("dry.wav", bsscli.dereverberate(audio, rate), rate)
    """
    samples, rate = convert_to_audio(audio, "audio"), validate_rate(rate)
    if not len(samples):
        raise InputError("audio is empty: it has no samples.")
    if samples.shape[1] > limits.MAX_CHANNELS:
        raise InputError(f"audio has {samples.shape[1]} channels; give at most {limits.MAX_CHANNELS} at a time.")
    if not limits.MIN_RATE_HZ <= rate <= limits.MAX_RATE_HZ:
        raise InputError(f"rate {rate} is outside {limits.MIN_RATE_HZ} to {limits.MAX_RATE_HZ} Hz; resample audio.")
    require_finite("audio", samples)
    with use_threads(None):
        return dereverberate_samples(samples, rate)
