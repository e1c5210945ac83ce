"""Clustering of blocks by spatial covariance. A position is one cluster; a talker who moves has several."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bsscli.numerics.linalg import solve_nonnegative_least_squares
from bsscli.pipeline.analysis.block_features import BlockFeatures

MIN_LINKAGE_CORRELATION = 0.72
MIN_BLOCK_COUNT = 4
MIN_GROWTH_WEIGHT, MIN_GROWTH_SHARE = 0.35, 0.6
MIN_UNEXPLAINED_FRACTION = 0.17
"""A cluster that the others explain better than this is a duplicate, or an overlap of two talkers."""


@dataclass(frozen=True)
class Position:
    """The sufficient statistics of a set of blocks, whose size does not depend on the number of blocks."""

    blocks: np.ndarray
    """The indices of the blocks in the recording."""
    sums: list[np.ndarray]
    """Over the blocks: of each view's covariances, then of each view's weights."""
    self_products: np.ndarray
    """For each of `sums`, the part of its squared norm that pairs a block with itself, and so holds its noise."""

    @classmethod
    def from_blocks(cls, features: BlockFeatures, indices: np.ndarray, first_block: int) -> Position:
        rows = [values[indices] for values in (*features.covariances, *features.weights)]
        return cls(first_block + indices, [row.sum(axis=0) for row in rows], np.array([np.vdot(r, r) for r in rows]))

    def __add__(self, other: Position) -> Position:
        sums = [first + second for first, second in zip(self.sums, other.sums, strict=True)]
        return Position(np.r_[self.blocks, other.blocks], sums, self.self_products + other.self_products)


def compute_inner_products(positions: Sequence[Position]) -> np.ndarray:
    """Return the sums over all pairs of distinct blocks, shape (2, views, positions, positions)."""
    stacks = map(np.array, zip(*(position.sums for position in positions), strict=True))
    products = np.array([stack @ stack.T for stack in stacks], float)
    products[:, range(len(positions)), range(len(positions))] -= np.transpose([p.self_products for p in positions])
    return products.reshape(2, -1, *products.shape[1:])


def compute_similarities(products: np.ndarray) -> np.ndarray:
    """Return the mean inner product per band that both sides occupy, so that their spectra do not matter."""
    return products[0] / (products[1] + 1)


def normalize_similarities(similarities: np.ndarray) -> np.ndarray:
    """Return correlations, from `similarities` of shape (..., n, n)."""
    norms = np.sqrt(np.maximum(np.diagonal(similarities, axis1=-2, axis2=-1), 1e-3))
    return np.clip(similarities / norms[..., None] / norms[..., None, :], -1, 1)


def compute_block_similarities(features: BlockFeatures) -> np.ndarray:
    """Return the similarity of every two blocks in the fine view, with zeros on the diagonal."""
    similarities = compute_similarities(np.array([x @ x.T for x in (features.covariances[0], features.weights[0])]))
    np.fill_diagonal(similarities, 0)
    return similarities


def compute_explained_fractions(correlations: np.ndarray, targets: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Return how much of each target a non-negative mixture of its `allowed` positions explains.

    `targets` holds the correlations with the positions. It has shape (positions, targets), as does `allowed`.
    """
    return (solve_nonnegative_least_squares(correlations, targets, allowed) * targets).sum(axis=0)


def find_positions(features: BlockFeatures, similarities: np.ndarray, first_block: int) -> list[Position]:
    presence = features.weights[0].mean(axis=1)
    active = np.flatnonzero(presence > 0.25 * np.quantile(presence, 0.9))
    if len(active) < MIN_BLOCK_COUNT:
        return []
    similarities = similarities[np.ix_(active, active)]
    # A block's own norm is mostly noise; its nearest neighbors estimate the rest.
    norms = np.sqrt(np.maximum(np.sort(similarities)[:, -3:].mean(axis=1), 0.02))
    labels = _link_by_average(similarities / np.outer(norms, norms))
    positions = [
        Position.from_blocks(features, active[labels == label], first_block)
        for label in np.flatnonzero(np.bincount(labels) >= MIN_BLOCK_COUNT)
    ]
    if not positions:
        return []
    # Linkage misses the noisier blocks, which the centroids can still classify.
    positions = _drop_redundant_positions(positions)
    weights = decompose_blocks(features, positions)[:, active]
    owned = (weights > MIN_GROWTH_WEIGHT) & (weights > MIN_GROWTH_SHARE * weights.sum(axis=0))
    unassigned = ~np.isin(first_block + active, np.concatenate([position.blocks for position in positions]))
    return [
        position + Position.from_blocks(features, active[row], first_block)
        for position, row in zip(positions, owned & unassigned, strict=True)
    ]


def _link_by_average(correlations: np.ndarray) -> np.ndarray:
    """Return cluster labels by average linkage. Importing SciPy's would take far longer than running this."""
    labels, sizes = np.arange(len(correlations)), np.ones(len(correlations))
    np.fill_diagonal(correlations, -np.inf)
    while correlations.flat[best := correlations.argmax()] > MIN_LINKAGE_CORRELATION:
        kept, merged = pair = list(divmod(best, len(labels)))
        correlations[kept] = correlations[:, kept] = sizes[pair] @ correlations[pair] / sizes[pair].sum()
        correlations[merged] = correlations[:, merged] = -np.inf
        labels[labels == merged] = kept
        sizes[kept] += sizes[merged]
    return labels


def _drop_redundant_positions(positions: list[Position]) -> list[Position]:
    similarities = compute_similarities(compute_inner_products(positions))[0]
    correlations, sizes = normalize_similarities(similarities), np.array([len(p.blocks) for p in positions])
    reliability, kept = np.diag(similarities) * np.sqrt(sizes), np.ones(len(positions), bool)
    while True:
        explained = compute_explained_fractions(correlations, correlations, kept[:, None] > np.eye(len(kept)))
        redundant = np.flatnonzero(kept & (1 - explained < MIN_UNEXPLAINED_FRACTION * (1 + 2 / sizes)))
        if not len(redundant):
            return [positions[index] for index in np.flatnonzero(kept)]
        kept[redundant[reliability[redundant].argmin()]] = False


def decompose_blocks(features: BlockFeatures, positions: Sequence[Position]) -> np.ndarray:
    """Return each block as a non-negative mixture of `positions`, shape (positions, blocks)."""
    similarities = compute_similarities(compute_inner_products(positions))[0]
    norms = np.sqrt(np.maximum(np.diag(similarities), 1e-3))[:, None]
    covariances, weights = (np.array([p.sums[view] for p in positions]) for view in (0, len(features.covariances)))
    # The offset shrinks blocks with few onsets toward zero.
    overlaps = weights @ features.weights[0].T + 0.03 * weights.sum(axis=1, keepdims=True) + 1e-9
    targets = covariances @ features.covariances[0].T / overlaps
    return solve_nonnegative_least_squares(normalize_similarities(similarities), targets / norms) / norms
