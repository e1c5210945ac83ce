"""A short run of frequency-domain ICA: the blind initialization, which needs no spectral model of the sources."""

import numpy as np

from bsscli.dsp.pca import Whitening
from bsscli.numerics.assignment import apply_permutations
from bsscli.numerics.outer_products import OutputPower
from bsscli.solvers.demixing.base import DemixingSolver, WhitenedSpectra
from bsscli.solvers.demixing.update_rules import update_ip2
from bsscli.solvers.permutation.agglomerative import align_permutations
from bsscli.source_models.per_bin import PerBinLaplaceModel

ICA_ITERATIONS = 10


def run_per_bin_ica(whitened: WhitenedSpectra, initial_demixing: np.ndarray) -> np.ndarray:
    """Return demixing matrices whose outputs have an arbitrary permutation in each bin."""
    solver = DemixingSolver(whitened, initial_demixing, PerBinLaplaceModel(), update_ip2)
    for _ in range(ICA_ITERATIONS):
        solver.step()
    return solver.demixing


def run_aligned_ica(spectra: np.ndarray, source_count: int) -> tuple[WhitenedSpectra, np.ndarray]:
    """Return the principal components of `spectra`, (bins, channels, frames), and their aligned demixing matrices."""
    whitened = WhitenedSpectra(spectra, Whitening.fit(spectra, source_count))
    demixing = run_per_bin_ica(whitened, whitened.build_identity(source_count))
    permutations = align_permutations(
        OutputPower(whitened, demixing).compute_all_bins().swapaxes(0, 1), whitened.compute_mixing(demixing)
    )
    return whitened, np.asfortranarray(apply_permutations(demixing, permutations))
