"""Bleed cancellation for close microphones."""

from bsscli.config.options import Options
from bsscli.errors import UsageError
from bsscli.methods.base import Method
from bsscli.methods.pca import skip_pca
from bsscli.methods.problem import require
from bsscli.solvers.bleed import BleedSolver


def _validate_options(options: Options) -> None:
    if (
        options.ref_mic not in (None, "own")
        or options.plain
        or options.doa
        or options.fft_size
        or options.window_ms
        or options.hop
    ):
        raise UsageError(
            "bleed-wiener writes each microphone's own source, with windows of its own; "
            "omit --ref-mic, --plain, --doa, --fft-size, --window-ms and --hop."
        )


BLEED_WIENER = Method(
    name="bleed-wiener",
    summary="Removes from each close microphone what the others explain. For podcasts, calls and live multitracks.",
    paper="Kokkinis, Reiss and Mourjopoulos 2012, A Wiener filter approach to microphone leakage reduction in "
    "close-microphone applications",
    apply_pca=skip_pca,
    build=lambda problem: BleedSolver(problem.spectra, require(problem.bleed_db)),
    defaults={"iterations": 10},
    validate_options=_validate_options,
    needs_close_microphones=True,
)
