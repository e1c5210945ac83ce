"""Time-frequency masking by spatial clustering."""

import numpy as np

from bsscli.methods.base import Method
from bsscli.methods.classical.steering import has_doa
from bsscli.methods.full_rank.initialization import CLUSTERING_WINDOW_MS
from bsscli.methods.pca import whiten_for_full_rank
from bsscli.methods.problem import Problem
from bsscli.numerics.linalg import compute_power
from bsscli.solvers.full_rank.cacgmm import CacgmmSolver, estimate_blind_masks
from bsscli.solvers.full_rank.doa_masks import DoaInitializedCacgmmSolver, DoaMaskFilter, find_doa_histogram_peaks


def _build_solver(problem: Problem) -> CacgmmSolver:
    whitened, options, positions = problem.whitened, problem.options, problem.positions
    if positions is not None and (options.plain or options.doa):
        if options.doa:
            doas = np.array(options.doa)
        else:
            doas = find_doa_histogram_peaks(problem.spectra, problem.frequencies, positions, problem.source_count)
        initial_filter = DoaMaskFilter.from_doas(doas, problem.frequencies, positions)
        return DoaInitializedCacgmmSolver(problem.spectra, whitened, initial_filter)
    if problem.initial_estimate is None:
        return CacgmmSolver(whitened, estimate_blind_masks(whitened, problem.source_count, problem.rng))
    power = compute_power(problem.initial_estimate).swapaxes(0, 1) + 1e-20
    return CacgmmSolver(whitened, np.ascontiguousarray(power / power.sum(axis=0)))


SOFT_MASK = Method(
    name="soft-mask",
    summary="Masks the first microphone by spatial clustering of time-frequency bins. Allows any number of sources.",
    paper="Sawada, Araki and Makino 2011, Underdetermined convolutive blind source separation via frequency bin-wise "
    "clustering and permutation alignment",
    apply_pca=whiten_for_full_rank,
    build=_build_solver,
    defaults={"iterations": 10},
    underdetermined=True,
    can_skip_pca=True,
    choose_window_ms=lambda source_count, channel_count: CLUSTERING_WINDOW_MS,
    uses_own_alignment=has_doa,
    fixes_order=has_doa,
    count_extra_arrays=lambda source_count, channel_count: 2 * channel_count + 4 * source_count,
)
