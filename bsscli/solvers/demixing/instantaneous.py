"""Time-domain ICA for instantaneous mixtures of real signals."""

from abc import abstractmethod
from collections.abc import Callable
from itertools import combinations

import numpy as np

from bsscli.dsp.delay_detection import has_delays
from bsscli.dsp.pca import Whitening, compute_covariance
from bsscli.numerics.linalg import matmul_few_rows
from bsscli.numerics.parallel import split_into_blocks, sum_parallel
from bsscli.solvers.base import DemixingFilter, Solver, SolverDiagnostics
from bsscli.solvers.demixing.update_rules import update_ip
from bsscli.source_models.contrasts import Contrast

MIN_SAMPLES_PER_BLOCK = 30_000
"""A shorter block takes less time to process than a worker thread takes to wake."""
CONVOLUTIVE_MIXTURE_WARNING = (
    "The channels differ by delays or reverberation, but this method separates only instantaneous mixtures. "
    "Use ilrma, or omit --method."
)


class InstantaneousSolver(Solver):
    """Estimates a real W for the whitened signals, starting from the identity. `step` is a no-op after convergence."""

    def __init__(self, signals: np.ndarray, source_count: int, sample_rate: int) -> None:
        """`signals` has shape (channels, samples) and zero mean."""
        self.signals, self.sample_rate, self.sample_count = signals, sample_rate, signals.shape[1]
        self.whitening = Whitening.fit(signals[None], None if source_count == len(signals) else source_count)
        self.blocks = split_into_blocks(self.sample_count, 4 * len(signals), min_block_size=MIN_SAMPLES_PER_BLOCK)
        self.demixing = np.eye(source_count)
        self.converged = False

    def compute_time_average(
        self, compute_block_sum: Callable[[np.ndarray], np.ndarray], demixing: np.ndarray
    ) -> np.ndarray:
        """Apply `compute_block_sum` to each block of the outputs of `demixing`, and return the mean per sample."""
        filters = (demixing @ self.whitening.matrix[0]).astype(self.signals.dtype)
        return (
            sum_parallel(
                lambda block: compute_block_sum(matmul_few_rows(filters, self.signals[:, block])).astype(float),
                self.blocks,
            )
            / self.sample_count
        )

    def step(self) -> None:
        if not self.converged:
            self.update_demixing()

    @abstractmethod
    def update_demixing(self) -> None: ...

    def has_converged(self, cost_decrease: float) -> bool:
        return self.converged

    def build_filter(self) -> DemixingFilter:
        return DemixingFilter(
            self.demixing @ self.whitening.matrix, self.whitening.inverse @ np.linalg.inv(self.demixing)
        )

    def get_diagnostics(self) -> SolverDiagnostics:
        return SolverDiagnostics((CONVOLUTIVE_MIXTURE_WARNING,) if has_delays(self.signals, self.sample_rate) else ())


class FastIcaSolver(InstantaneousSolver):
    """FastICA: fixed-point updates of all rows at once or, with `deflation`, one row at a time (Hyvärinen 1999)."""

    ROTATION_TOLERANCE = 1e-8
    """A row has converged once 1 − |cos θ| is below this, where θ is the angle of its last update."""
    MAX_ITERATIONS_PER_ROW = 40
    """Deflation then continues with the next row, because a Gaussian component never converges."""
    COST_SAMPLE_COUNT = 20_000
    """The cost does not affect the stopping rule, so it is computed on a subsample."""

    def __init__(
        self, signals: np.ndarray, source_count: int, sample_rate: int, contrast: Contrast, deflation: bool
    ) -> None:
        super().__init__(signals, source_count, sample_rate)
        self.contrast, self.deflation = contrast, deflation
        self.row_index = self.row_iterations = 0
        nodes, weights = np.polynomial.hermite_e.hermegauss(32)
        self._gaussian_contrast = np.average(contrast.value(nodes), weights=weights)

    def update_demixing(self) -> None:
        rows = slice(self.row_index, self.row_index + 1) if self.deflation else slice(None)

        def compute_block_sum(outputs: np.ndarray) -> np.ndarray:
            score = self.contrast.score(outputs[rows])
            update = -matmul_few_rows(score, outputs.T)
            update[:, rows] += np.diag(self.contrast.curvature(outputs[rows], score))
            return update

        # The update is computed as a rotation of the current outputs.
        rotation = np.eye(len(self.demixing))
        rotation[rows] = self.compute_time_average(compute_block_sum, self.demixing)
        if self.deflation:
            rotation = np.linalg.qr(rotation.T).Q.T
        else:
            left, _, right = np.linalg.svd(rotation)
            rotation = left @ right
        self.demixing = rotation @ self.demixing
        self.row_iterations += 1
        rows_converged = 1 - np.abs(np.diag(rotation)[rows]).min() < self.ROTATION_TOLERANCE
        if rows_converged or (self.deflation and self.row_iterations == self.MAX_ITERATIONS_PER_ROW):
            self.row_index, self.row_iterations = self.row_index + 1, 0
            self.converged = not self.deflation or self.row_index >= len(rotation) - 1

    def compute_cost(self) -> float:
        """Return the negated negentropy, as approximated by the contrast function."""
        subsample = self.signals[:, :: max(1, self.sample_count // self.COST_SAMPLE_COUNT)]
        outputs = (self.demixing @ self.whitening.matrix[0]).astype(subsample.dtype) @ subsample
        return -float(np.square(self.contrast.value(outputs).mean(axis=1) - self._gaussian_contrast).mean())


class InfomaxSolver(InstantaneousSolver):
    """Maximum-likelihood ICA by the gradient (Bell and Sejnowski 1995) or the natural gradient (Amari et al. 1996).

    A step that might increase the cost is rejected and halves the step size. An accepted step multiplies it by
    `growth`.
    """

    UPDATE_TOLERANCE = 1e-5
    COST_TOLERANCE, MAX_STALLED_CHECKS = 1e-7, 4
    """So small a decrease comes from a gradient far below its sampling error. Near a saddle point it does not last."""

    def __init__(
        self,
        signals: np.ndarray,
        source_count: int,
        sample_rate: int,
        contrast: Contrast,
        use_natural_gradient: bool,
        growth: float,
    ) -> None:
        super().__init__(signals, source_count, sample_rate)
        self.contrast, self.use_natural_gradient, self.growth = contrast, use_natural_gradient, growth
        self.step_size, self._stalled_checks = 0.1, 0
        self._identity, self._score_correlation = np.eye(source_count), self.compute_score_correlation(self.demixing)

    def compute_score_correlation(self, demixing: np.ndarray) -> np.ndarray:
        """Return ⟨G′(y) yᵀ⟩ for the outputs y of `demixing`."""
        return self.compute_time_average(
            lambda outputs: matmul_few_rows(self.contrast.score(outputs), outputs.T), demixing
        )

    def update_demixing(self) -> None:
        relative_update = self.step_size * (self._identity - self._score_correlation)
        if not self.use_natural_gradient:
            relative_update = relative_update @ np.linalg.inv(self.demixing @ self.demixing.T)
        self.converged = bool(np.abs(relative_update).max() < self.UPDATE_TOLERANCE)
        transform = self._identity + relative_update
        score_correlation = self.compute_score_correlation(demixing := transform @ self.demixing)
        # G is convex, so its gradient at the new point bounds its increase. This avoids evaluating the cost.
        increase_bound = np.vdot(np.linalg.solve(transform, relative_update), score_correlation)
        if increase_bound <= np.linalg.slogdet(transform).logabsdet:
            self.demixing, self._score_correlation = demixing, score_correlation
            self.step_size *= self.growth
        else:
            self.step_size /= 2

    def has_converged(self, cost_decrease: float) -> bool:
        self._stalled_checks = self._stalled_checks + 1 if cost_decrease < self.COST_TOLERANCE else 0
        return self.converged or self._stalled_checks >= self.MAX_STALLED_CHECKS

    def compute_cost(self) -> float:
        loss = self.compute_time_average(lambda outputs: self.contrast.value(outputs).sum(axis=1), self.demixing).sum()
        return float(loss - np.linalg.slogdet(self.demixing).logabsdet) / len(self.demixing)


class JointDiagonalizationSolver(InstantaneousSolver):
    """Jointly diagonalizes the covariances of time segments (Matsuoka et al. 1995; Pham and Cardoso 2001)."""

    PUBLISHED_SEGMENT_COUNT = 20
    SEGMENT_SECONDS = 0.03
    """Short enough to resolve speech pauses, in which another source is active alone."""
    DIAGONAL_LOADING = 1e-7
    """Added to the covariance of every segment, so that silent segments do not dominate the cost."""

    def __init__(self, signals: np.ndarray, source_count: int, sample_rate: int, published: bool = False) -> None:
        super().__init__(signals, source_count, sample_rate)
        short_segment_count = self.sample_count // max(round(self.SEGMENT_SECONDS * sample_rate), 32 * source_count)
        segment_count = (
            self.PUBLISHED_SEGMENT_COUNT if published else max(short_segment_count, self.PUBLISHED_SEGMENT_COUNT)
        )
        segments = signals[:, : self.sample_count // segment_count * segment_count].reshape(
            len(signals), segment_count, -1
        )
        whitening_matrix = self.whitening.matrix[0]
        self.covariances = whitening_matrix @ compute_covariance(
            segments.swapaxes(0, 1)
        ) @ whitening_matrix.T + self.DIAGONAL_LOADING * np.eye(source_count)
        self._mean_log_determinant = np.linalg.slogdet(self.covariances).logabsdet.mean()

    def compute_output_powers(self) -> np.ndarray:
        """Return the power of the outputs, shape (segments, sources)."""
        return np.vecdot(self.demixing @ self.covariances, self.demixing)

    def compute_min_level_contrast_db(self) -> float:
        """Return the minimum, over output pairs, of the standard deviation of their level difference, in dB.

        Near 0, that pair is not identifiable from second-order statistics.
        """
        levels_db = 10 * np.log10(self.compute_output_powers().T)
        return min((float(np.std(first - second)) for first, second in combinations(levels_db, 2)), default=np.inf)

    def update_demixing(self) -> None:
        previous_demixing, demixing = self.demixing, self.demixing.astype(complex)
        weighted_covariances = np.tensordot(1 / self.compute_output_powers().T, self.covariances, 1) / len(
            self.covariances
        )
        update_ip(demixing[None], weighted_covariances[None].astype(complex))
        self.demixing = demixing.real
        self.converged = bool(np.abs(self.demixing - previous_demixing).max() < 1e-6)

    def compute_cost(self) -> float:
        log_determinant = 2 * np.linalg.slogdet(self.demixing).logabsdet + self._mean_log_determinant
        return float(np.log(self.compute_output_powers()).mean() - log_determinant / len(self.demixing))
