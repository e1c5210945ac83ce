"""`Result.filters` and `bsscli.load_filters`"""

from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from bsscli.api.arguments import convert_to_audio, validate_rate
from bsscli.api.messages import rename_flags_in_errors
from bsscli.config.options import Options
from bsscli.io.filters_file import read_filters, serialize_filters
from bsscli.pipeline.fixed_filters import FixedFilters
from bsscli.pipeline.preprocessing.channel_moments import compute_channel_moments
lazy from bsscli.io.atomic_writes import replace_atomically


class Filters(FixedFilters):
    """Time-invariant linear filters that separate any recording of one setup: its channels, rate, gains and positions.

    Those of a linear method give its source images exactly, without the post-filter. Those of any other method are the
    least-squares fit to its outputs, and have no `demixing` or `mixing`. Channel axes cover all input channels.

    Attributes:
        demixing: Shape (bins, sources, channels), or None.
        mixing: Shape (bins, channels, sources), or None. For spectra X of shape (bins, channels, frames), source n at
            channel m is `mixing[:, m, n, None] * (demixing @ X)[:, n]`.
        coefficients: From the channels to the outputs, shape (bins, sources, microphones, channels).
        frequencies: The frequency of each bin in Hz, shape (bins,). High bins that held only noise are omitted.
        rate: The sample rate in Hz.
        warnings: Why the filters differ from the separation that they come from.

    Example:
        >>> bsscli.separate(sound_check, rate).filters.save("filters.npz")
        >>> sources = bsscli.load_filters("filters.npz").apply(show, rate)
    """

    @rename_flags_in_errors()
    def apply(self, audio: ArrayLike, rate: float | None = None, *, threads: int | None = None) -> np.ndarray:
        """Separate a recording of the same setup, at any level. Its DC offsets are removed.

        Args:
            audio: Real samples, shape (samples, channels). Integers are scaled as by `bsscli.separate`.
            rate: The sample rate of `audio` in Hz, which is checked. Default: None, for that of the filters.
            threads: The number of threads. Default: None, for all usable cores.

        Returns:
            float32 of shape (samples, sources), or (samples, sources, microphones) for filters from `ref_mic="all"`.

        Raises:
            InputError: The channel count or the sample rate differs, or a sample is not finite.
        """
        samples = convert_to_audio(audio, "audio")
        self.check_recording(
            samples.shape, self.rate if rate is None else validate_rate(rate, self.layout == "sensors")
        )
        moments = compute_channel_moments(samples, self.used_channels)
        images = np.concatenate(list(self.iterate_images(samples, moments, Options(threads=threads).threads)))
        return images if self.ref_mic == "all" else images[:, :, 0]

    @rename_flags_in_errors()
    def save(self, path: str | PathLike[str]) -> None:
        """Write the filters to `path`, conventionally with the suffix .npz, for `load_filters` and `bss apply`."""
        content = serialize_filters(self)
        with replace_atomically(Path(path)) as temporary_path:
            temporary_path.write_bytes(content)


def load_filters(path: str | PathLike[str]) -> Filters:
    """Read the filters that `Filters.save` or `bss separate --save-filters` wrote to `path`.

    Raises:
        UsageError: The file is missing, damaged, too large, of another kind or of a later format.

    Example:
        >>> bsscli.load_filters("separated/sound_check/filters.npz").apply(show, rate).shape
        (57600000, 2)
    """
    return Filters(**vars(read_filters(Path(path))))
