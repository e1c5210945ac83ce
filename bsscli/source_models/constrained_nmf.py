"""NMF source models whose factors are shared between sources or penalized by a prior."""

from collections.abc import Sequence

import numpy as np

from bsscli.numerics.outer_products import OutputPower
from bsscli.numerics.parallel import sum_parallel
from bsscli.source_models.nmf import BlockGradientFactory, NmfModel

CROSS_SOURCE_WEIGHT = 0.01


class PartitionedNmfModel(NmfModel):
    """NMF with common bases and activations, divided among the sources by a partitioning function (Sawada et al. 2013).

    `shared_bases` has shape (bins, K) and `partition` has shape (sources, K). `bases` is their product, and
    `activations` has shape (1, K, frames).
    """

    is_scale_invariant = False

    def __init__(self, partition: np.ndarray, shared_bases: np.ndarray, activations: np.ndarray) -> None:
        self.partition, self.shared_bases = partition / partition.sum(axis=0), shared_bases
        super().__init__(self.partition[:, None] * shared_bases, activations)

    def update_factors(self, gradient_factory: BlockGradientFactory, blocks: Sequence[slice]) -> None:
        activations_transposed = np.ascontiguousarray(self.activations[0].T)

        def compute_partition_gradient_parts(bins: slice) -> list[np.ndarray]:
            return [
                np.einsum("nfk,fk->nk", part @ activations_transposed, self.shared_bases[bins])
                for part in gradient_factory(bins)(self.compute_variance(bins))
            ]

        self.apply_multiplicative_update(self.partition, *sum_parallel(compute_partition_gradient_parts, blocks))
        total = self.partition.sum(axis=0)
        self.partition /= total
        self.shared_bases *= total
        self.bases = self.partition[:, None] * self.shared_bases
        super().update_factors(gradient_factory, blocks)

    def update_bases(self, bins: slice, negative: np.ndarray, positive: np.ndarray) -> None:
        self.apply_multiplicative_update(
            self.shared_bases[bins], *(np.einsum("nfk,nk->fk", part, self.partition) for part in (negative, positive))
        )
        self.bases[:, bins] = self.partition[:, None] * self.shared_bases[bins]

    def update_activations(self, negative: np.ndarray, positive: np.ndarray) -> None:
        self.apply_multiplicative_update(self.activations, negative.sum(axis=0)[None], positive.sum(axis=0))

    def transfer_scale_to_bases(self, scale: np.ndarray) -> None:
        super().transfer_scale_to_bases(scale)
        self.shared_bases *= scale


def build_partitioned_model(
    model: NmfModel, rng: np.random.Generator, *, keep_source_assignment: bool
) -> PartitionedNmfModel:
    """Concatenate the factors of all sources in `model` into a partitioned model.

    The partitioning function is random or, if `keep_source_assignment`, assigns each basis almost entirely to
    its original source.
    """
    source_count, _, basis_count = model.bases.shape
    partition = rng.uniform(size=(source_count, source_count * basis_count))
    if keep_source_assignment:
        partition = CROSS_SOURCE_WEIGHT * partition + np.eye(source_count).repeat(basis_count, axis=1)
    shared_bases, activations = np.hstack(list(model.bases)), np.vstack(list(model.activations))
    return PartitionedNmfModel(partition.astype(shared_bases.dtype), shared_bases, activations[None])


class SharedBasisNmfModel(NmfModel):
    """NMF in which the outputs of one source share bases but have separate activations (Kitamura et al. 2015)."""

    is_scale_invariant = False

    def __init__(self, bases: np.ndarray, activations: np.ndarray, source_indices: np.ndarray) -> None:
        """`bases` is indexed by source and `activations` by output. `source_indices` gives each output's source."""
        super().__init__(bases[source_indices], activations)
        self.source_indices = source_indices

    def _sum_by_source(self, values: np.ndarray) -> np.ndarray:
        """Replace each output along axis 0 with the sum over all outputs of the same source."""
        return np.array(
            [values[self.source_indices == source].sum(axis=0) for source in np.unique(self.source_indices)]
        )[self.source_indices]

    def update_bases(self, bins: slice, negative: np.ndarray, positive: np.ndarray) -> None:
        super().update_bases(bins, self._sum_by_source(negative), self._sum_by_source(positive))

    def transfer_scale_to_bases(self, scale: np.ndarray) -> None:
        super().transfer_scale_to_bases(self._sum_by_source(scale))


class SparseNmfModel(NmfModel):
    """NMF with an L1 penalty on the activations, weighted by `sparsity` per frequency bin."""

    def __init__(self, bases: np.ndarray, activations: np.ndarray, sparsity: float) -> None:
        super().__init__(bases, activations)
        self.penalty_weight = sparsity * bases.shape[1]

    def update_activations(self, negative: np.ndarray, positive: np.ndarray) -> None:
        super().update_activations(negative, positive + self.penalty_weight)

    def normalize_factors(self) -> None:
        """Normalize each basis to unit mean. Otherwise the bases would grow without bound to reduce the penalty."""
        self.transfer_scale_to_bases(1 / self.bases.mean(axis=1))

    def compute_cost(self, outputs: OutputPower) -> float:
        return super().compute_cost(outputs) + self.penalty_weight * float(self.activations.sum())
