"""Fit the analysis stage's logistic regression models to scenes from conversations.py, and write classifiers.json.

    python benchmarks/fit_classifiers.py CORPUS

Each model is fitted to the decisions that remain after the models before it.
"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import soundfile as sf
from scipy.optimize import minimize
from scipy.special import expit

from bsscli.pipeline.analysis import classifiers
from bsscli.pipeline.analysis.block_features import BlockFeatures, FeatureExtractor
from bsscli.pipeline.analysis.diarization import VOICE_FEATURES, Candidate, Diarizer
from bsscli.pipeline.analysis.output_counting import iterate_output_features
from bsscli.pipeline.analysis.turn_taking import compute_turn_taking_features

RIDGE = 0.1
MIN_PURITY = 0.7
COUNTING_SECONDS = 20
NOISY_SNR_DB = 12

Example = tuple[dict[str, float], bool, float]
"""The features, the label and the weight."""


@dataclass
class Scene:
    takes_turns: bool
    snr_db: float
    features: BlockFeatures
    shares: np.ndarray
    """Each source's true share of the pre-emphasized power, shape (sources, blocks). The rest is noise."""
    output_features: list[tuple[int, dict[str, float]]]

    def identify_source(self, candidate: Candidate) -> tuple[int, float]:
        shares = self.shares[:, candidate.blocks].mean(axis=1)
        return int(shares.argmax()), shares.max()

    def run_diarizer(self) -> Diarizer:
        diarizer = Diarizer(len(self.features.level))
        diarizer.add_chunk(self.features)
        return diarizer


def load_scene(path: Path) -> Scene:
    audio, rate = sf.read(path, dtype="float32")
    references = np.array([sf.read(file)[0] for file in sorted(path.with_suffix(".refs").iterdir())])
    signals = np.ascontiguousarray((audio / audio.std(axis=0)).T)
    extractor = FeatureExtractor(signals, rate)
    features = extractor.extract_features(signals)
    components = np.diff([*references, audio[:, 0] - references.sum(axis=0)], prepend=0)
    blocks = components[:, : len(features.level) * extractor.block_length].reshape(
        len(components), -1, extractor.block_length
    )
    power = blocks.var(axis=2) + 1e-20
    power[-1] *= 0.1  # a talker in loud noise is still that talker
    snr_db = 10 * np.log10(references.sum(axis=0).var() / (audio[:, 0] - references.sum(axis=0)).var())
    takes_turns, outputs = path.parent.name in ("turns", "aligned"), []
    if not takes_turns or len(references) == 1:
        separations = iterate_output_features(signals[:, : COUNTING_SECONDS * rate], rate)
        outputs = [(len(each), values) for each, values in islice(separations, len(references) + 1)]
    return Scene(takes_turns, snr_db, features, (power / power.sum(axis=0))[:-1], outputs)


def iterate_pair_examples(scene: Scene) -> Iterator[Example]:
    """Merge with the true labels, the most similar pair first, and yield every pair on the way."""
    diarizer = Diarizer(len(scene.features.level))
    diarizer.add_positions(scene.features)
    while scene.takes_turns and len(diarizer.candidates) > 1:
        features = diarizer.compute_pair_features()
        sources, purities = np.transpose([scene.identify_source(candidate) for candidate in diarizer.candidates])
        pairs = list(zip(*np.triu_indices(len(sources), 1), strict=True))
        for first, second in pairs:
            if min(purities[first], purities[second]) > MIN_PURITY:
                values = {name: matrix[first, second] for name, matrix in features.items()}
                yield values, sources[first] == sources[second], len(pairs) ** -0.7
        if not (mergeable := [pair for pair in pairs if sources[pair[0]] == sources[pair[1]]]):
            return
        diarizer.merge_candidates(
            *max(mergeable, key=(features["fine_correlation"] + features["low_correlation"]).__getitem__)
        )


def iterate_voice_examples(scene: Scene) -> Iterator[Example]:
    """Yield the pairs of distant positions, at which the room colors one voice differently."""
    for features, is_same, weight in iterate_pair_examples(scene):
        if features["fine_correlation"] < 0.5 and features["log_min_size"] > 2:
            yield {name: features[name] for name in VOICE_FEATURES}, is_same, weight * (4 if is_same else 1)


def iterate_talker_examples(scene: Scene) -> Iterator[Example]:
    """Of each source's candidates, the one that holds most of it is the talker."""
    diarizer = scene.run_diarizer()
    if (scene.takes_turns or len(scene.shares) == 1) and len(diarizer.candidates) > 1:
        features = diarizer.compute_talker_features()
        amounts = np.array([scene.shares[:, candidate.blocks].sum(axis=1) for candidate in diarizer.candidates])
        for index, source in enumerate(amounts.argmax(axis=1)):
            yield {name: row[index] for name, row in features.items()}, amounts[:, source].argmax() == index, 1


def iterate_turn_taking_examples(scene: Scene) -> Iterator[Example]:
    for talker_count in (None, len(scene.shares)):
        diarizer = scene.run_diarizer()
        if len(talkers := diarizer.select_talkers(talker_count)) > 1:
            activations = np.array([talker.activation for talker in talkers])
            yield (
                compute_turn_taking_features(activations, diarizer.presence),
                scene.takes_turns and len(scene.shares) > 1,
                0.5,
            )


def iterate_output_examples(scene: Scene, surplus_is_noise: bool) -> Iterator[Example]:
    for output_count, features in scene.output_features:
        are_sources = output_count <= len(scene.shares)
        if are_sources or (scene.snr_db < NOISY_SNR_DB) == surplus_is_noise:
            # A merged pair of sources is lost, while a split source can be summed again. But one source in loud noise
            # is far more common in recordings than in this corpus.
            is_common = output_count == len(scene.shares) or (surplus_is_noise and len(scene.shares) == 1)
            yield features, are_sources, 2 if is_common else 1


def fit_logistic_regression(examples: list[Example]) -> dict[str, float]:
    names = [*examples[0][0], "intercept"]
    design = np.array([[*features.values(), 1] for features, _, _ in examples])
    labels, weights = np.array([example[1:] for example in examples], float).T
    penalties = RIDGE * design.var(axis=0) * 10

    def compute_loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds = design @ coefficients
        loss = weights @ (np.logaddexp(0, log_odds) - labels * log_odds) + penalties @ coefficients**2 / 2
        return loss, (weights * (expit(log_odds) - labels)) @ design + penalties * coefficients

    coefficients = minimize(compute_loss, np.zeros(len(names)), jac=True).x
    accuracy = np.average((design @ coefficients > 0) == labels, weights=weights)
    print(f"{len(examples)} examples, {labels.mean():.0%} positive, {accuracy:.1%} classified correctly")
    return dict(zip(names, coefficients.round(3).tolist(), strict=True))


def fit_classifiers(scenes: list[Scene]) -> dict[str, dict[str, float]]:
    coefficients = classifiers.load_coefficients()
    for name, iterate_examples in {
        "same_talker": iterate_pair_examples,
        "same_voice": iterate_voice_examples,
        "talker": iterate_talker_examples,
        "turn_taking": iterate_turn_taking_examples,
        "distinct_outputs": partial(iterate_output_examples, surplus_is_noise=False),
        "directional_outputs": partial(iterate_output_examples, surplus_is_noise=True),
    }.items():
        print(name, end=": ")
        coefficients[name] = fit_logistic_regression([item for scene in scenes for item in iterate_examples(scene)])
    return coefficients


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    scenes = [load_scene(path) for path in sorted(parser.parse_args().corpus.glob("*/*.wav"))]
    classifiers.COEFFICIENTS_PATH.write_text(json.dumps(fit_classifiers(scenes), indent=2) + "\n")


if __name__ == "__main__":
    main()
