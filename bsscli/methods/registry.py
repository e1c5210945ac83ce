"""The registry of methods, and the validation of options that does not depend on the recording."""

from dataclasses import replace
from difflib import get_close_matches
from pkgutil import resolve_name

from bsscli.config.options import DECLARATIONS, Options, format_flag
from bsscli.errors import UsageError
from bsscli.methods.base import Method

ENTRY_POINTS = (
    "bsscli.methods.classical.fastica:FASTICA",
    "bsscli.methods.classical.infomax:INFOMAX",
    "bsscli.methods.classical.fdica:FDICA",
    "bsscli.methods.classical.gss:GSS",
    "bsscli.methods.classical.fast_convergence:FAST_CONVERGENCE_ICA",
    "bsscli.methods.classical.beamformer:BEAMFORMER",
    "bsscli.methods.classical.bssa:BSSA",
    "bsscli.methods.classical.iva:IVA",
    "bsscli.methods.classical.auxiva:AUXIVA",
    "bsscli.methods.classical.online_auxiva:ONLINE_AUXIVA",
    "bsscli.methods.classical.five:FIVE",
    "bsscli.methods.classical.primal_dual:PDS_IVA",
    "bsscli.methods.classical.primal_dual:HVA",
    "bsscli.methods.classical.trinicon:TRINICON",
    "bsscli.methods.low_rank.ilrma:ILRMA",
    "bsscli.methods.low_rank.variants:PARTITIONED_ILRMA",
    "bsscli.methods.low_rank.shared:SHARED_ILRMA",
    "bsscli.methods.low_rank.variants:T_ILRMA",
    "bsscli.methods.low_rank.variants:GGD_ILRMA",
    "bsscli.methods.low_rank.variants:SPARSE_ILRMA",
    "bsscli.methods.low_rank.regularized:REGULARIZED_ILRMA",
    "bsscli.methods.low_rank.consistent:CONSISTENT_ILRMA",
    "bsscli.methods.low_rank.admm:ADMM_ILRMA",
    "bsscli.methods.low_rank.ipsdta:IPSDTA",
    "bsscli.methods.full_rank.mnmf:MNMF",
    "bsscli.methods.full_rank.mnmf:T_MNMF",
    "bsscli.methods.full_rank.em:EM_MNMF",
    "bsscli.methods.full_rank.fastmnmf:FASTMNMF",
    "bsscli.methods.full_rank.em:FULL_RANK",
    "bsscli.methods.full_rank.soft_mask:SOFT_MASK",
    "bsscli.methods.full_rank.guided_cacgmm:GUIDED_CACGMM",
    "bsscli.methods.full_rank.bleed:BLEED_WIENER",
    "bsscli.methods.convolutive:ILRMA_T",
    "bsscli.methods.convolutive:AR_FASTMNMF",
    "bsscli.methods.learned.idlma:IDLMA",
)
"""The `module:attribute` of each Method, in the order that `bss methods` lists them. A new method adds one line."""
METHODS: dict[str, Method] = {method.name: method for method in map(resolve_name, ENTRY_POINTS)}
AUTO_SUMMARY = "Selects a method for the recording, and reports the selection."
DEFAULT_METHOD = "ilrma"
"""The method that `auto` selects when no special case applies, and whose options `auto` accepts."""


def get_method(name: str) -> Method:
    if name not in METHODS:
        matches = get_close_matches(name, METHODS, n=1)
        hint = f"Did you mean {matches[0]}? " if matches else ""
        raise UsageError(f"There is no method {name!r}. {hint}`bss methods` lists them.")
    return METHODS[name]


def get_requested_method(options: Options) -> Method:
    """Return the method whose options apply before the recording is analyzed."""
    return get_method(DEFAULT_METHOD if options.method == "auto" else options.method)


def validate_options(options: Options) -> None:
    """Raise UsageError if `options` are invalid for every recording."""
    method = get_requested_method(options)
    for name, declaration in DECLARATIONS.items():
        value = getattr(options, name)
        if declaration.per_method and value is not None and name not in method.defaults:
            raise UsageError(
                f"{options.method} has no {format_flag(name)}; `bss methods {method.name}` shows its options."
            )
        if value is not None and name in method.choices and value not in method.choices[name]:
            raise UsageError(f"{format_flag(name)} must be one of {', '.join(method.choices[name])}, not {value!r}.")
    if options.denoise and method.needs_close_microphones:
        raise UsageError(f"{method.name} has no noise class; omit --denoise, or use --method guided-cacgmm.")
    if not options.pca and not method.can_skip_pca:
        raise UsageError(f"{method.name} needs one component per source; omit --no-pca.")
    if not options.pca and options.update in ("iss", "iss2"):
        raise UsageError(f"--update {options.update} cannot use spare channels; use ip, ip2 or ipa, or omit --no-pca.")
    if (method.needs_geometry or options.doa) and not options.has_geometry:
        subject = method.name if method.needs_geometry else "--doa"
        raise UsageError(f"{subject} needs the geometry; give --mic-spacing or --mic-positions.")
    if options.doa and options.sources not in ("auto", len(options.doa), method.output_count):
        raise UsageError(f"--doa gives {len(options.doa)} directions for {options.sources} sources; give one for each.")
    if method.time_domain and (options.fft_size or options.window_ms or options.hop):
        raise UsageError(f"{method.name} works on the waveforms, with no STFT; omit --fft-size, --window-ms and --hop.")
    if options.channels and isinstance(options.ref_mic, int) and options.ref_mic not in options.channels:
        raise UsageError(f"--ref-mic {options.ref_mic} is not among --channels; add it there, or choose another.")
    method.validate_options(options)


def apply_method_defaults(options: Options, method: Method) -> Options:
    """Return `options` with the name of `method`, and with its default for each option that is unset."""
    defaults = {**method.defaults, **(method.plain_defaults if options.plain else {})}
    unset = {name: value for name, value in defaults.items() if getattr(options, name) is None}
    return replace(options, method=method.name, **unset)
