"""Split a multi-microphone recording into its sources, blindly."""

from bsscli.errors import BssError, InputError, UsageError

# The imports are lazy because `bss --help` needs no NumPy.
lazy from bsscli.api.dereverberation import dereverberate
lazy from bsscli.api.evaluation import evaluate
lazy from bsscli.api.filters import Filters, load_filters
lazy from bsscli.api.separation import Result, separate
lazy from bsscli.api.stft_separation import separate_stft
lazy from bsscli.api.streaming import Stream
lazy from bsscli.api.synchronization import SyncResult, synchronize
lazy from bsscli.dsp.activity import Turn
lazy from bsscli.evaluation.scoring import Evaluation, Score
lazy from bsscli.pipeline.stft_separation import StftResult

__version__ = "0.1.0"
__all__ = [
    "BssError",
    "Evaluation",
    "Filters",
    "InputError",
    "Result",
    "Score",
    "StftResult",
    "Stream",
    "SyncResult",
    "Turn",
    "UsageError",
    "dereverberate",
    "evaluate",
    "load_filters",
    "separate",
    "separate_stft",
    "synchronize",
]
