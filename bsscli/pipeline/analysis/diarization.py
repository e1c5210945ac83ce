"""Spatial diarization: positions are merged into talkers, one chunk of the recording at a time.

One talker who moves and two talkers in the same direction can be equally far apart in the features. So merging also
weighs their voices, and whether the recording passes between them gradually or abruptly.
"""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from bsscli.config import limits
from bsscli.dsp.activity import find_runs
from bsscli.numerics.smoothing import compute_moving_average
from bsscli.pipeline.analysis import position_clustering
from bsscli.pipeline.analysis.block_features import BlockFeatures
from bsscli.pipeline.analysis.classifiers import compute_log_odds
from bsscli.pipeline.analysis.position_clustering import Position, compute_similarities, normalize_similarities

MAX_LAG = 4
"""Blocks at most this far apart are neighbors."""
MAX_POSITIONS_PER_TALKER = 8
MAX_CANDIDATES = 2 * limits.MAX_SOURCES
VOICE_FEATURES = ("pitch_overlap", "log_envelope_distance")
MIN_VOICE_BLOCKS = 30
SATURATION_BLOCKS = 64
"""Counts saturate here, so that the classifiers, fitted to single chunks, also hold for hours."""


@dataclass
class Candidate:
    """A possible talker."""

    positions: list[Position]
    activation: np.ndarray
    """The weight of its positions in each block of the recording: about 1 where it is the only source."""

    @property
    def blocks(self) -> np.ndarray:
        return np.concatenate([position.blocks for position in self.positions])


class Diarizer:
    """Keeps about 80 numbers per block, and a bounded number of positions."""

    def __init__(self, block_count: int) -> None:
        self.block_count, self.chunk_count = block_count, 0
        self.candidates: list[Candidate] = []
        self.neighbor_similarities = np.full((MAX_LAG, block_count), np.nan)
        """Between each block and the one that is 1, 2, ... blocks later."""
        self.pitch, self.envelope, self.level, self.presence = (np.zeros(0) for _ in range(4))

    def add_chunk(self, features: BlockFeatures) -> None:
        """Find the positions in the next chunk, merge them into the candidates, and decompose its blocks."""
        start = self.add_positions(features)
        while len(self.candidates) > 1 and (log_odds := self.compute_merge_log_odds()).max() > 0:
            self.merge_candidates(*divmod(int(log_odds.argmax()), len(log_odds)))
        while len(self.candidates) > MAX_CANDIDATES:
            self.candidates.pop(int(compute_log_odds("talker", self.compute_talker_features()).argmin()))
        if self.candidates:
            weights = self._build_membership() @ position_clustering.decompose_blocks(features, self._get_positions())
            for candidate, row in zip(self.candidates, weights, strict=True):
                candidate.activation[start : start + len(row)] = row

    def add_positions(self, features: BlockFeatures) -> int:
        """Add a candidate for each position in the next chunk. Return the index of the chunk's first block."""
        start, similarities = len(self.level), position_clustering.compute_block_similarities(features)
        for lag, row in enumerate(self.neighbor_similarities, 1):
            row[start:][: max(len(similarities) - lag, 0)] = np.diagonal(similarities, lag)
        rows = [features.pitch, features.envelope, features.level, features.weights[0].mean(axis=1)]
        self.pitch, self.envelope, self.level, self.presence = (
            np.concatenate([earlier, later]) if start else later
            for earlier, later in zip((self.pitch, self.envelope, self.level, self.presence), rows, strict=True)
        )
        self.candidates += [
            Candidate([position], np.zeros(self.block_count, np.float32))
            for position in position_clustering.find_positions(features, similarities, start)
        ]
        self.chunk_count += 1
        return start

    def merge_candidates(self, first: int, second: int) -> None:
        merged, kept = self.candidates.pop(max(first, second)), self.candidates[min(first, second)]
        kept.activation += merged.activation
        positions = kept.positions = kept.positions + merged.positions
        while len(positions) > MAX_POSITIONS_PER_TALKER:
            similarities = compute_similarities(position_clustering.compute_inner_products(positions))[0]
            earlier, later = divmod(int(np.triu(normalize_similarities(similarities) + 2, 1).argmax()), len(positions))
            positions[earlier] += positions.pop(later)

    def select_talkers(self, talker_count: int | None) -> list[Candidate]:
        """Return the candidates that are talkers. Given a `talker_count`, return that many if there are enough."""
        # Every chunk is another chance of a false candidate.
        threshold = np.log(self.chunk_count)
        while self.candidates:
            log_odds = compute_log_odds("talker", self.compute_talker_features())
            if len(self.candidates) <= (talker_count or 1) or (log_odds.min() > threshold and not talker_count):
                break
            merge_log_odds = self.compute_merge_log_odds()
            if log_odds.min() > threshold:
                self.merge_candidates(*divmod(int(merge_log_odds.argmax()), len(log_odds)))
            else:
                self.candidates.pop(int(log_odds.argmin()))
        return self.candidates

    def compute_merge_log_odds(self) -> np.ndarray:
        """Return the log-odds that two candidates are one talker, shape (candidates, candidates)."""
        features = self.compute_pair_features()
        log_odds = compute_log_odds("same_talker", features)
        # A voice that ends at one seat before it starts at another has changed seats.
        first, last, sizes = np.transpose([(c.blocks.min(), c.blocks.max(), len(c.blocks)) for c in self.candidates])
        successive = (last[:, None] < first) & (np.minimum.outer(sizes, sizes) >= MIN_VOICE_BLOCKS)
        if successive.any():
            voice_log_odds = compute_log_odds("same_voice", {name: features[name] for name in VOICE_FEATURES})
            log_odds = np.where(successive | successive.T, np.maximum(log_odds, voice_log_odds), log_odds)
        np.fill_diagonal(log_odds, -np.inf)
        return log_odds

    def _get_positions(self) -> list[Position]:
        return [position for candidate in self.candidates for position in candidate.positions]

    def _build_membership(self) -> np.ndarray:
        """Return 1 where a position belongs to a candidate, shape (candidates, positions)."""
        return np.eye(len(self.candidates)).repeat([len(candidate.positions) for candidate in self.candidates], axis=1)

    def _compare_positions(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return, for the candidates: their similarities per view, the correlation of their nearest positions, and
        the fraction of each that a mixture of the others explains."""
        products, membership = (
            position_clustering.compute_inner_products(self._get_positions()),
            self._build_membership(),
        )
        similarities = compute_similarities(membership @ products @ membership.T)
        between_positions = compute_similarities(products)[0]
        correlations = normalize_similarities(between_positions)
        starts = [0, *accumulate(len(candidate.positions) for candidate in self.candidates[:-1])]
        nearest = np.maximum.reduceat(np.maximum.reduceat(correlations, starts), starts, axis=1)
        norms = np.outer(np.diag(between_positions).clip(1e-3), np.diag(similarities[0]).clip(1e-3)) ** 0.5
        targets = compute_similarities(products @ membership.T)[0] / norms
        explained = position_clustering.compute_explained_fractions(correlations, targets, membership.T == 0)
        return similarities, nearest, explained.clip(0, 1)

    def _build_labels(self) -> np.ndarray:
        labels = np.zeros((len(self.candidates), len(self.level)), np.float32)
        for row, candidate in zip(labels, self.candidates, strict=True):
            row[candidate.blocks] = 1
        return labels

    def compute_pair_features(self) -> dict[str, np.ndarray]:
        """Return the features of the classifier `same_talker`, each of shape (candidates, candidates)."""
        (similarities, nearest, explained), labels = self._compare_positions(), self._build_labels()
        fine, fine_low, low, high = normalize_similarities(similarities)
        sizes, coherence = labels.sum(axis=1), np.diag(similarities[0]).clip(1e-3)
        pair_counts, pair_sums = np.zeros((2, len(labels), len(labels)))
        for lag, row in enumerate(self.neighbor_similarities[:, : labels.shape[1]], 1):
            pair_counts += (labels * np.isfinite(row))[:, :-lag] @ labels[:, lag:].T
            pair_sums += (labels * np.nan_to_num(row))[:, :-lag] @ labels[:, lag:].T
        pair_counts, pair_sums = pair_counts + pair_counts.T, pair_sums + pair_sums.T
        local_coherence = ((np.diag(pair_sums) + coherence) / (np.diag(pair_counts) + 1)).clip(1e-3)
        adjacency, stationarity = pair_counts / (pair_counts + 4), (coherence / local_coherence).clip(0, 1)
        interleaving = labels @ (compute_moving_average(labels, 5) > 0.1).T / sizes[:, None]
        pitch = compute_moving_average(labels @ self.pitch, 7)
        pitch = np.sqrt(pitch / (pitch.sum(axis=1, keepdims=True) + 1e-9))
        return {
            "fine_correlation": fine,
            "nearest_correlation": nearest,
            "low_correlation": low,
            "high_correlation": high,
            "log_min_size": np.log(np.minimum.outer(sizes, sizes).clip(0, SATURATION_BLOCKS)),
            "log_min_coherence": np.log(np.minimum.outer(coherence, coherence)),
            "min_stationarity": np.minimum.outer(stationarity, stationarity),
            "log_fine_distance": np.log(1.03 - fine),
            "fine_low_correlation": fine_low,
            "log_fine_low_distance": np.log(1.03 - fine_low),
            "log_drift": np.log(1.03 - np.minimum.outer(stationarity, stationarity)),
            "adjacency": adjacency,
            "continuity": pair_sums / (pair_counts + 4) / np.sqrt(np.outer(local_coherence, local_coherence)),
            "interleaving": np.maximum(interleaving, interleaving.T),
            "pitch_overlap": pitch @ pitch.T,
            "log_envelope_distance": np.log(0.3 + self._compute_envelope_distances(labels)),
            "explained_fraction": np.where(sizes[:, None] < sizes, explained[:, None], explained),
        }

    def _compute_envelope_distances(self, labels: np.ndarray) -> np.ndarray:
        """Return the squared Mahalanobis distances between the mean envelopes, less their sampling bias."""
        sizes = labels.sum(axis=1)
        means, (owners, blocks) = labels @ self.envelope / sizes[:, None], np.nonzero(labels)
        deviations = self.envelope[blocks] - means[owners]
        covariance = deviations.T @ deviations / len(blocks)
        covariance += (0.1 * np.diag(covariance).mean() + 1e-6) * np.eye(len(covariance))
        differences = means[:, None] - means
        distances = np.vecdot(differences @ np.linalg.inv(covariance), differences)
        return np.maximum(distances - len(covariance) * np.add.outer(1 / sizes, 1 / sizes), 0)

    def compute_talker_features(self) -> dict[str, np.ndarray]:
        """Return the features of the classifier `talker`, which rejects noise, overlaps and fragments of talkers."""
        (similarities, _, explained), labels = self._compare_positions(), self._build_labels()
        sizes = labels.sum(axis=1)

        def compute_relative_mean(values: np.ndarray) -> np.ndarray:
            means = labels @ values / sizes
            return means - means.max()

        coherence = np.log(np.diag(similarities[0]).clip(1e-3))
        longest_runs = [np.diff(find_runs(row > 0, max_gap=1)).max() for row in labels]
        return {
            "log_size": np.log(sizes.clip(0, SATURATION_BLOCKS)),
            "log_longest_run": np.log(np.clip(longest_runs, 0, 12)),
            "explained_fraction": explained,
            "relative_coherence": coherence - coherence.max(),
            "relative_level": compute_relative_mean(self.level).clip(-5),
            "relative_harmonicity": compute_relative_mean(np.log1p(np.einsum("bp->b", self.pitch))),
            "merge_log_odds": self.compute_merge_log_odds().max(axis=1).clip(-8, 0),
        }
