"""Permutation alignment by agglomerative clustering of frequency bins.

Groups of bins are merged in order of decreasing confidence. An ambiguous pair is therefore decided late, using whole
groups, and an error does not propagate to all higher bins as it does in sequential alignment.
"""

import numpy as np

from bsscli.numerics.assignment import apply_permutations, find_best_permutations
from bsscli.numerics.parallel import map_parallel
from bsscli.solvers.permutation.affinity import Affinity

MAX_BAND_BINS = 768
MAX_BAND_OUTPUTS = 3072
"""The run time is quadratic in the outputs of a band, so bins are aligned in bands that share anchor bins."""
REFINEMENT_ITERATIONS = 4


def align_permutations(power: np.ndarray, mixing: np.ndarray) -> np.ndarray:
    """Return the index of the output that belongs to each source, shape (bins, sources).

    `power` is the output power, shape (bins, sources, frames), and `mixing` has shape (bins, channels, sources).
    """
    bin_count, source_count, _ = power.shape
    permutations = np.tile(np.arange(source_count), (bin_count, 1))
    if source_count == 1:
        return permutations
    affinity = Affinity(power.astype(np.float32, copy=False), mixing)
    band_width = min(MAX_BAND_BINS, MAX_BAND_OUTPUTS // source_count)
    # Higher bins are easier to align and have less energy, so their bands are narrower.
    edges = [0, *range(band_width, bin_count - band_width // 8, band_width * 5 // 12), bin_count]
    distances = np.linspace(1, (band_width / 2) ** 0.5, band_width // 8) ** 2
    anchors = [np.unique((edge - distances).astype(int) if edge else np.arange(0)) for edge in edges[:-1]]
    bands = [
        np.r_[band_anchors, start:stop] for band_anchors, start, stop in zip(anchors, edges, edges[1:], strict=False)
    ]
    for band, band_anchors, band_permutations in zip(
        bands, anchors, map_parallel(lambda band: _align_band(affinity.compute_matrix(band)), bands), strict=True
    ):
        votes = (permutations[band_anchors, :, None] == band_permutations[: len(band_anchors), None, :]).sum(axis=0)
        permutations[band[len(band_anchors) :]] = band_permutations[
            len(band_anchors) :, find_best_permutations(votes[None])[0]
        ]
    return permutations


def _align_band(affinity: np.ndarray) -> np.ndarray:
    source_count, bin_count = affinity.shape[:2]
    permutations = _merge_groups(affinity)
    for _ in range(REFINEMENT_ITERATIONS):
        membership = (
            (permutations == np.arange(source_count)[:, None, None]).astype(np.float32).reshape(-1, source_count)
        )
        scores = affinity.reshape(source_count * bin_count, -1) @ membership
        permutations = find_best_permutations(scores.reshape(source_count, bin_count, source_count).transpose(1, 2, 0))
    return permutations


def _merge_groups(affinity: np.ndarray) -> np.ndarray:
    """Merge groups until one is left. The affinity of two groups is the sum over their bins."""
    source_count, bin_count = affinity.shape[:2]
    permutations, group_indices, sizes = (
        np.tile(np.arange(source_count), (bin_count, 1)),
        np.arange(bin_count),
        np.ones(bin_count, np.float32),
    )
    while (group_count := len(sizes)) > 1:
        kept, absorbed = _select_merge_pairs(affinity, sizes)
        group_permutations = np.tile(np.arange(source_count), (group_count, 1))
        group_permutations[absorbed] = find_best_permutations(affinity[:, kept, :, absorbed])
        permutations = apply_permutations(permutations, group_permutations[group_indices])

        remaining_groups = np.delete(np.arange(group_count), absorbed)
        new_indices = np.empty(group_count, int)
        new_indices[remaining_groups] = range(len(remaining_groups))
        new_indices[absorbed] = new_indices[kept]
        group_indices, sizes = new_indices[group_indices], np.bincount(new_indices, sizes).astype(np.float32)
        for _ in ("rows", "columns"):
            rows = affinity.reshape(source_count, group_count, -1)
            merged = rows.take(remaining_groups, axis=1)
            for target, absorbed_row in zip(
                new_indices[kept].tolist(), rows[group_permutations[absorbed], absorbed[:, None]], strict=True
            ):
                merged[:, target] += absorbed_row
            affinity = merged.reshape(source_count * len(remaining_groups), -1).T.copy()
        affinity = affinity.reshape(source_count, len(remaining_groups), source_count, len(remaining_groups))
    return permutations


def _select_merge_pairs(affinity: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the groups to keep and the groups to merge into them: the pairs with the least ambiguous permutation."""
    if len(affinity) == 2:
        confidence = np.abs(affinity[0, :, 0] + affinity[1, :, 1] - affinity[0, :, 1] - affinity[1, :, 0])
    else:
        confidence = (affinity.max(axis=0) - affinity.mean(axis=0)).sum(axis=1)
    confidence /= np.sqrt(sizes)
    np.fill_diagonal(confidence, -np.inf)
    partners = confidence.argmax(axis=1)
    ranking = np.argsort(-confidence[range(len(sizes)), partners] / np.sqrt(sizes), kind="stable")
    candidates = ranking[: max(1, int(0.7 * len(sizes)))]
    kept_groups: set[int] = set()
    merge_targets: dict[int, int] = {}
    for candidate, partner in zip(candidates.tolist(), partners[candidates].tolist(), strict=True):
        if candidate not in kept_groups and partner not in merge_targets:
            kept_groups.add(partner)
            merge_targets[candidate] = partner
    return np.array(list(merge_targets.values())), np.array(list(merge_targets))
