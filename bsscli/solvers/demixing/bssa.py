"""Estimation of the target filter of the blind spatial subtraction array (Takahashi and others 2009)."""

from dataclasses import dataclass

import numpy as np

from bsscli.dsp.beamformers import design_delay_and_sum
from bsscli.dsp.doa import estimate_doa
from bsscli.dsp.steering import compute_steering_vectors
from bsscli.numerics import linalg
from bsscli.numerics.assignment import apply_permutations
from bsscli.solvers.base import DemixingFilter, SolverDiagnostics, SpatialFilter
from bsscli.solvers.demixing.base import DemixingSolver, WhitenedSpectra
from bsscli.solvers.demixing.spatial_subtraction import (
    CalibratedSubtractionFilter,
    SubtractionFilter,
    estimate_pause_powers,
    split_target_and_noise,
)
from bsscli.solvers.demixing.update_rules import update_ip
from bsscli.source_models.per_bin import PerBinLaplaceModel
from bsscli.source_models.spherical import SphericalGaussianModel


@dataclass(frozen=True, kw_only=True)
class BssaConfig:
    positions: np.ndarray
    frequencies: np.ndarray
    target_doa: np.ndarray | None
    """The direction of the target in degrees, shape (1,). If None, it is estimated from the mixing matrices."""
    is_published_variant: bool
    subtraction_factor: float
    gain_floor: float

    def resolve_target_doa(self, demixing_filter: DemixingFilter) -> np.ndarray:
        """Return `target_doa` or, if it is None, the DOA of the strongest output of each bin."""
        if self.target_doa is not None:
            return self.target_doa
        strongest = linalg.compute_power(demixing_filter.mixing).sum(axis=1).argmax(axis=1)[:, None, None]
        mixing = np.take_along_axis(demixing_filter.mixing, strongest, 2)
        return estimate_doa(mixing, self.frequencies, self.positions)

    def design_delay_and_sum(self, doa: np.ndarray) -> np.ndarray:
        """Return the beamformer for `doa`, (bins, 1, channels)."""
        return design_delay_and_sum(compute_steering_vectors(self.positions, self.frequencies, doa))

    def build_published_filter(self, demixing_filter: DemixingFilter) -> SubtractionFilter:
        """In each bin, select as the target the output that passes most of a plane wave from the target's DOA."""
        demixing, mixing = demixing_filter.demixing, demixing_filter.mixing
        doa = self.resolve_target_doa(demixing_filter)
        steering = compute_steering_vectors(self.positions, self.frequencies, doa)
        responses = (design_delay_and_sum(steering) @ mixing)[:, 0] * (demixing @ steering)[:, :, 0]
        indices = responses.real.argmax(axis=1)[:, None]
        target = DemixingFilter(apply_permutations(demixing, indices), np.take_along_axis(mixing, indices[:, None], 2))
        return SubtractionFilter(target, steering, self.subtraction_factor, self.gain_floor)

    def build_calibrated_filter(self, target: DemixingFilter, powers: np.ndarray) -> CalibratedSubtractionFilter:
        """Calibrate the noise estimate on the target's pauses. `powers` is from `split_target_and_noise`."""
        return CalibratedSubtractionFilter(
            target, estimate_pause_powers(powers), self.subtraction_factor, self.gain_floor
        )


class BssaSolver(DemixingSolver):
    """Estimates the target filter by per-bin ICA in the published variant, and otherwise by OverIVA for one source."""

    def __init__(self, spectra: np.ndarray, whitened: WhitenedSpectra, config: BssaConfig) -> None:
        self.spectra, self.config = spectra, config
        is_published = config.is_published_variant
        demixing = whitened.build_identity(whitened.channel_count if is_published else 1)
        if config.target_doa is not None and not is_published:
            demixing = linalg.normalize_rows(
                config.design_delay_and_sum(config.target_doa) @ whitened.whitening.inverse
            )
        super().__init__(
            whitened, demixing, PerBinLaplaceModel() if is_published else SphericalGaussianModel(), update_ip
        )

    def build_filter(self) -> SpatialFilter:
        demixing_filter = self.whitened.build_filter(self.demixing)
        if self.config.is_published_variant:
            return self.config.build_published_filter(demixing_filter)
        _, powers = split_target_and_noise(demixing_filter, self.spectra)
        return self.config.build_calibrated_filter(demixing_filter, powers)

    def get_diagnostics(self) -> SolverDiagnostics:
        doa = self.config.resolve_target_doa(self.whitened.build_filter(self.demixing))
        return SolverDiagnostics(source_names=("target", "rest"), target_degrees=round(float(doa[0]), 1))
