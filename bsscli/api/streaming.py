"""`bsscli.Stream`"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bsscli.api.arguments import convert_to_float32, validate_rate
from bsscli.api.keywords import copy_method_signature, parse_options
from bsscli.api.messages import rename_flags_in_errors
from bsscli.config.options import STREAMING_OPTIONS, Options
from bsscli.errors import InputError, UsageError
from bsscli.pipeline.streaming import StreamingSeparator


@dataclass(frozen=True)
class _Parameters(Options):
    rate: int
    channels_in: int


class Stream(StreamingSeparator):
    """Separates live audio block by block.

    Attributes:
        sources: The number of outputs.
        delay: The maximum latency in samples.

    Example:
        >>> stream = bsscli.Stream(16000, channels_in=4, sources=2)
        >>> for block in microphone:
        ...     play(stream.process(block))
        >>> play(stream.flush())
    """

    @copy_method_signature(_Parameters, STREAMING_OPTIONS)
    @rename_flags_in_errors()
    def __init__(self, rate: int, channels_in: int, **options: Any) -> None:
        """Start a stream.

        Args:
            rate: The sample rate in Hz.
            channels_in: The number of channels in each block.
            **options: The options of `bss stream`, with underscores.
        """
        if not isinstance(channels_in, int | np.integer):
            raise UsageError(f"channels_in must be an integer, not {channels_in!r}.")
        super().__init__(validate_rate(rate), int(channels_in), parse_options(options))

    def process(self, block: ArrayLike) -> np.ndarray:
        """Consume `block`, shape (samples, channels). Return the completed output as float32 (samples, sources)."""
        samples = convert_to_float32(block, "block")
        if samples.shape[1:] != (self.channels_in,):
            raise InputError(f"block must have the shape (samples, {self.channels_in}), not {samples.shape}.")
        return super().process(samples)
