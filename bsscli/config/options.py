"""Every separation option, declared once. Flags, help, keywords, validation and the report derive from this."""

# ruff: noqa: RUF009  (the declarations return dataclass fields)

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal

from bsscli.config import limits
from bsscli.config.option_types import (
    Boolean,
    Choice,
    FilePath,
    FloatRange,
    Identifier,
    IntegerRange,
    OptionType,
    UniqueList,
)
from bsscli.config.positions import MicrophonePositions, MicrophoneSpacing
from bsscli.config.rttm import Rttm, RttmTurns
from bsscli.errors import UsageError


@dataclass(frozen=True)
class OptionDeclaration:
    """The parser and the command-line presentation of an option."""

    type: OptionType
    help: str
    metavar: str | None = None
    short: str | None = None
    per_method: bool = False
    """Whether the option applies only to some methods, each with its own default."""


class Parsed[Argument, Value]:
    """The annotation of an option that is passed as `Argument` and stored as `Value`.

    Type checkers read it as a descriptor. It has no instances: `Options.__post_init__` does the conversion.
    """

    if TYPE_CHECKING:

        def __get__(self, instance: object, owner: type) -> Value: ...

        def __set__(self, instance: object, value: Argument) -> None: ...


def declare_option(
    default: Any, option_type: OptionType, help: str, metavar: str | None = None, short: str | None = None
) -> Any:
    return field(default=default, metadata={"declaration": OptionDeclaration(option_type, help, metavar, short)})


def declare_method_option(option_type: OptionType, help: str, metavar: str | None = None) -> Any:
    return field(default=None, metadata={"declaration": OptionDeclaration(option_type, help, metavar, per_method=True)})


def format_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True, kw_only=True)
class Options:
    """The separation options. None selects the method's default or an automatic choice. Channels are one-based."""

    method: str = declare_option("auto", Identifier(), "Separation method; `bss methods` lists them.", "NAME", "-m")
    sources: int | Literal["auto"] = declare_option(
        "auto", IntegerRange(1, limits.MAX_SENSOR_CHANNELS, ("auto",)), "Number of sources to separate.", "N|auto", "-n"
    )
    rttm: Parsed[str | PathLike[str] | Iterable[tuple[str, float, float]] | Rttm | None, Rttm | None] = declare_option(
        None,
        RttmTurns(),
        "Who speaks when, as an RTTM file. It sets the number, order and names of the sources.",
        "FILE",
    )
    channels: Parsed[Iterable[int] | None, tuple[int, ...] | None] = declare_option(
        None,
        UniqueList(IntegerRange(1, 1024)),
        "Channels to use, numbered from 1. By default, all usable channels.",
        "1,2,4",
    )
    ref_mic: Parsed[int | Literal["auto", "own", "all"] | None, int | Literal["own", "all"] | None] = declare_option(
        None,
        IntegerRange(1, 1024, ("auto", "own", "all")),
        "Reference microphone for projection back: channel K, each source's nearest, or all. "
        "By default, own for close microphones, and otherwise the first usable channel.",
        "K|auto|own|all",
    )
    sync: bool | None = declare_option(
        None, Boolean(), "Compensate for the start offsets and clock drift of separate recorders. On, unless --plain."
    )
    span: Literal["first", "all"] | None = declare_option(
        None,
        Choice(("first", "all")),
        "The interval that the outputs cover: that of the first file, by default, or that of all files.",
        "first|all",
    )
    fft_size: int | None = declare_option(
        None,
        IntegerRange(limits.MIN_FFT_SIZE, limits.MAX_FFT_SIZE),
        "STFT window length in samples. By default, selected from the recording.",
        "N",
    )
    hop: int | None = declare_option(
        None,
        IntegerRange(1, limits.MAX_FFT_SIZE // 2),
        "STFT hop in samples. By default, a quarter of the window.",
        "N",
    )
    window_ms: float | None = declare_option(None, FloatRange(1, 4096), "STFT window length in milliseconds.", "X")
    plain: bool = declare_option(False, Boolean(), "Run the named method as published, with a blind initialization.")
    pca: bool = declare_option(
        True, Boolean(), "Reduce the channels to one principal component per source before separation."
    )
    post_filter: bool = declare_option(
        True, Boolean(), "Suppress residual crosstalk with a time-frequency mask; without it, the output is linear."
    )
    denoise: bool | None = declare_option(
        None, Boolean(), "Move background noise from the sources to residual.wav. On with auto and guided-cacgmm."
    )
    dereverb: bool | None = declare_option(
        None, Boolean(), "Also move late reverberation to residual.wav. Off by default."
    )
    mic_spacing: float | None = declare_option(
        None, MicrophoneSpacing(), "Microphone spacing of a uniform linear array, in meters.", "M"
    )
    mic_positions: Parsed[
        str | PathLike[str] | Iterable[Iterable[float]] | None, tuple[tuple[float, float, float], ...] | None
    ] = declare_option(
        None, MicrophonePositions(), "A text file with a row of x y [z], in meters, for each channel.", "FILE"
    )
    doa: Parsed[Iterable[float] | None, tuple[float, ...] | None] = declare_option(
        None,
        UniqueList(FloatRange(-360, 360)),
        "Directions of arrival of the sources, in degrees from broadside.",
        "DEG,DEG",
    )
    seed: int = declare_option(0, IntegerRange(0, 2**63 - 1), "Seed of the random initialization.", "N")
    threads: int | None = declare_option(
        None, IntegerRange(1, limits.MAX_THREADS), "Threads per file. By default, enough to fill the usable cores.", "N"
    )

    iterations: int | None = declare_method_option(IntegerRange(0, limits.MAX_ITERATIONS), "Number of iterations.", "N")
    bases: int | None = declare_method_option(IntegerRange(1, limits.MAX_BASES), "NMF bases per source.", "K")
    update: str | None = declare_method_option(Identifier(), "Update rule, such as ip, ip2, iss, iss2 or ipa.", "RULE")
    density: str | None = declare_method_option(
        Identifier(), "Source density or contrast, such as laplace or gauss.", "NAME"
    )
    model: Parsed[str | PathLike[str] | None, str | None] = declare_method_option(
        FilePath(), "A model file from `bss train`.", "FILE"
    )
    nu: float | None = declare_method_option(FloatRange(0.01, 1e9), "Degrees of freedom of Student's t.", "X")
    beta: float | None = declare_method_option(FloatRange(0.1, 2), "Shape of the generalized Gaussian.", "X")
    domain: float | None = declare_method_option(
        FloatRange(0.5, 2), "Exponent of the magnitude spectrogram that the NMF models.", "P"
    )
    sparsity: float | None = declare_method_option(
        FloatRange(0, 1e3), "Weight of the L1 prior on the activations, per bin.", "X"
    )
    weight: float | None = declare_method_option(FloatRange(0, 1e9), "Weight of the spatial prior.", "X")
    anneal: bool | None = declare_method_option(
        Boolean(), "Anneal the spatial prior over the first half of the iterations, or em-mnmf's noise level."
    )
    rho: float | None = declare_method_option(FloatRange(1e-3, 1e6), "ADMM penalty parameter.", "X")
    alpha: float | None = declare_method_option(FloatRange(0.01, 1.99), "ADMM relaxation parameter.", "X")
    gamma: float | None = declare_method_option(FloatRange(0, 1), "Weight of ADMM-ILRMA's log-sum term.", "X")
    epsilon: float | None = declare_method_option(FloatRange(1e-9, 1), "Offset in ADMM-ILRMA's log-sum term.", "X")
    permutation: str | None = declare_method_option(
        Identifier(), "Permutation alignment algorithm: graph, correlation, doa or sawada.", "NAME"
    )
    subtraction: float | None = declare_method_option(
        FloatRange(0, 100), "Over-subtraction factor of the spectral subtraction.", "X"
    )
    floor: float | None = declare_method_option(
        FloatRange(0, 1), "Spectral floor: the gain where the subtraction result is not positive.", "X"
    )
    half_life: float | None = declare_method_option(
        FloatRange(0.1, 3600), "Half-life of the exponential forgetting, in seconds.", "S"
    )
    taps: int | None = declare_method_option(
        IntegerRange(0, 32), "Past frames from which the late reverberation is predicted.", "N"
    )
    variant: str | None = declare_method_option(Identifier(), "Variant of the method.", "NAME")

    def __post_init__(self) -> None:
        for name, declaration in DECLARATIONS.items():
            value = getattr(self, name)
            try:
                canonical = getattr(Options, name) if value is None else declaration.type.parse(value)
            except UsageError:
                raise
            except TypeError, ValueError, OverflowError:
                raise UsageError(f"{format_flag(name)} must be {declaration.type.expected}, not {value!r}.") from None
            object.__setattr__(self, name, canonical)
        if str(self.ref_mic) == "auto":
            object.__setattr__(self, "ref_mic", None)
        if self.sources != "auto" and self.sources > limits.MAX_SOURCES and self.method not in limits.SENSOR_METHODS:
            raise UsageError(
                f"--sources must be from 1 to {limits.MAX_SOURCES}, not {self.sources}; "
                f"only {' and '.join(limits.SENSOR_METHODS)} separate more."
            )
        if self.fft_size and self.window_ms:
            raise UsageError("--fft-size and --window-ms both set the window; give one of them.")
        if self.mic_spacing and self.mic_positions:
            raise UsageError("--mic-spacing and --mic-positions both set the geometry; give one of them.")
        if self.span == "all" and not self.synchronizes:
            raise UsageError("--span all applies to synchronized recorders; give --sync, or omit --span.")

    @property
    def synchronizes(self) -> bool:
        return not self.plain if self.sync is None else self.sync

    @property
    def has_geometry(self) -> bool:
        return bool(self.mic_spacing or self.mic_positions)

    @property
    def may_denoise(self) -> bool:
        return self.method == "auto" and not self.plain if self.denoise is None else self.denoise

    def to_report_dict(self) -> dict[str, Any]:
        """Return the options that affect the audio, as keyword arguments that reproduce the run."""
        values = {name: getattr(self, name) for name in DECLARATIONS if name != "threads"}
        values["rttm"] = self.rttm and self.rttm.to_rows()
        return {name: value for name, value in values.items() if value is not None}


DECLARATIONS: dict[str, OptionDeclaration] = {
    option_field.name: option_field.metadata["declaration"] for option_field in fields(Options)
}
STREAMING_OPTIONS = frozenset(
    {"method", "sources", "channels", "ref_mic", "fft_size", "hop", "window_ms", "plain", "mic_spacing"}
    | {"mic_positions", "doa", "update", "density", "half_life", "variant", "subtraction", "floor", "dereverb"}
)
"""The names of the options that apply to streaming separation."""
