"""Fast independent vector extraction."""

from bsscli.config.options import Options
from bsscli.errors import UsageError
from bsscli.methods.base import Method
from bsscli.methods.classical.auxiva import SPHERICAL_MODELS
from bsscli.methods.pca import whiten_all_channels
from bsscli.methods.problem import Problem, require
from bsscli.numerics.linalg import normalize_rows
from bsscli.solvers.demixing.base import DemixingSolver
from bsscli.solvers.demixing.update_rules import update_five

WINDOW_MS = 128


def _build_solver(problem: Problem) -> DemixingSolver:
    first_channel = normalize_rows(problem.whitened.whitening.inverse[:, :1])
    model = SPHERICAL_MODELS[require(problem.options.density)]()
    return DemixingSolver(problem.whitened, first_channel, model, update_five)


def _validate_options(options: Options) -> None:
    source_count = len(options.doa or ()) or options.sources
    if source_count not in ("auto", 1):
        raise UsageError(f"five extracts one source, not {source_count}; omit --sources, or use --method auxiva.")


FIVE = Method(
    name="five",
    summary="Extracts the one most nonstationary source from background noise, in a few iterations on all channels.",
    paper="Scheibler and Ono 2020, Fast independent vector extraction by iterative SINR maximization",
    apply_pca=whiten_all_channels,
    build=_build_solver,
    defaults={"iterations": 5, "density": "gauss"},
    choices={"density": tuple(SPHERICAL_MODELS)},
    validate_options=_validate_options,
    monotone=True,
    uses_initial_estimate=False,
    choose_window_ms=lambda source_count, channel_count: WINDOW_MS,
    get_source_count=lambda options: 1,
)
