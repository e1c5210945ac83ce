"""The input of a method's solver builder."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bsscli.config.options import Options
from bsscli.dsp.activity import Turn
from bsscli.dsp.noise_estimation import NoiseModel
from bsscli.dsp.stft import Transform
from bsscli.numerics import linalg
from bsscli.numerics.outer_products import OutputPower
from bsscli.solvers.demixing.base import DemixingSolver, WhitenedSpectra
from bsscli.solvers.demixing.update_rules import UPDATE_RULES
from bsscli.solvers.demixing.warm_start import fit_demixing_to_estimate
from bsscli.source_models.base import SourceModel
from bsscli.source_models.nmf import draw_random_factors


def require[T](value: T | None) -> T:
    """Narrow `T | None` to `T`, for a value that the declaration of the method guarantees."""
    if value is None:
        raise TypeError(
            "A required value is None. Declare it in the Method's `defaults`, `needs_geometry` or `apply_pca`."
        )
    return value


@dataclass(frozen=True)
class Guidance:
    """What a method that `uses_turns` knows about its chunk."""

    turns: Sequence[Turn]
    """In seconds from the start of the chunk."""
    is_given: bool
    """Whether the turns come from the user, and so are complete."""
    noise: NoiseModel
    has_close_microphones: bool = False


@dataclass(frozen=True)
class Problem:
    spectra: np.ndarray
    """(bins, channels, frames), with each channel at unit power. High bins that hold only noise may be omitted."""
    source_count: int
    options: Options
    """The options with the method's defaults applied. Read a per-method option as `require(options.bases)`."""
    stft: Transform
    rate: int
    initial_estimate: np.ndarray | None = None
    """Permutation-aligned source spectra at equal power, (bins, sources, frames). None for a blind initialization."""
    positions: np.ndarray | None = None
    """The microphone positions in meters, (channels, 3)."""
    guidance: Guidance | None = None
    bleed_db: np.ndarray | None = None
    """For close microphones, the level of each row's source at each column's channel; −∞ where it is not bleed."""
    components: WhitenedSpectra | None = None
    """The output of the method's PCA step."""
    fitted_demixing: np.ndarray | None = None
    """The demixing matrices that the PCA step fitted to `initial_estimate`, if it needed them to find a subspace."""

    @property
    def whitened(self) -> WhitenedSpectra:
        return require(self.components)

    @property
    def channel_count(self) -> int:
        return self.spectra.shape[1]

    @property
    def frame_rate(self) -> float:
        return self.rate / self.stft.hop

    @property
    def frequencies(self) -> np.ndarray:
        return self.stft.compute_frequencies(self.rate)[: len(self.spectra)]

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.options.seed)

    def initialize_demixing(self) -> np.ndarray:
        """Return initial demixing matrices for `whitened`, shape (bins, sources, components), with unit-norm rows."""
        if self.fitted_demixing is not None:
            return self.fitted_demixing
        if self.initial_estimate is not None:
            return fit_demixing_to_estimate(self.whitened, self.initial_estimate)
        if self.source_count < self.channel_count:
            return self.whitened.build_identity(self.source_count)
        return linalg.normalize_rows(self.whitened.whitening.inverse)

    def draw_nmf_factors(self, basis_count: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Draw random bases and activations for each source. `basis_count` defaults to `--bases`."""
        shape = (self.source_count, self.whitened.bin_count, self.whitened.frame_count)
        return draw_random_factors(shape, basis_count or require(self.options.bases), self.whitened.dtype, self.rng)

    def build_demixing_solver(self, model: SourceModel) -> DemixingSolver:
        """Build a solver with the `--update` rule. Given an initial estimate, first fit `model` with W fixed."""
        whitened, demixing = self.whitened, self.initialize_demixing()
        if self.initial_estimate is not None:
            model.warm_up(OutputPower(whitened, demixing))
        return DemixingSolver(whitened, demixing, model, UPDATE_RULES[require(self.options.update)])
