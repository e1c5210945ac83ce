"""Fit the confidence's logistic regression models to scenes from conversations.py, and write confidence.json.

    python benchmarks/fit_confidence.py CORPUS [--cache DIRECTORY]

Most scenes are separated with the defaults. The others get a wrong --sources, loud noise, or inseparable channels.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
from fit_classifiers import fit_logistic_regression
from quality import derive_inseparable_mixtures, measure_gain_db, read_scenes
from scipy.special import expit

import bsscli
from bsscli.numerics.linalg import compute_power
from bsscli.pipeline.postprocessing import confidence
from bsscli.pipeline.postprocessing.confidence_features import compute_active_spectra, compute_confidence_features

SCENE_COUNTS = {"turns": 40, "aligned": 10, "simultaneous": 64, "noisy": 9}
SIMULTANEOUS_SECONDS, MAX_CHANNELS = 10, 4
MIDPOINT_DB, SCALE_DB = 7, 4
"""The target confidence is this logistic function of the SDR improvement."""


@dataclass
class Separation:
    """The arguments of `estimate_confidence`, the true sources as (sources, samples), and the SDR improvement."""

    outputs: np.ndarray
    signals: np.ndarray
    rate: int
    is_guided: bool
    references: np.ndarray
    gain_db: float


def separate_scene(mixture: np.ndarray, rate: int, references: np.ndarray, sources: int | str) -> Separation | None:
    """Return None if there is only one output, which has no confidence."""
    calls = []

    def record_call(outputs: np.ndarray, signals: np.ndarray, rate: int, is_guided: bool = False) -> tuple[dict, list]:
        calls.append((outputs.copy(), signals.copy(), rate, is_guided))
        return {"confidence": 1}, []

    with (
        patch("bsscli.pipeline.estimation.estimate_confidence", record_call),
        patch.object(confidence, "estimate_confidence", record_call),
        patch("bsscli.pipeline.guided_estimation.estimate_confidence", record_call),
    ):
        result = bsscli.separate(mixture, rate, sources=sources, threads=1)
    if not calls or len(calls[0][0]) == 1:
        return None
    gain_db = measure_gain_db(result.sources, references, mixture, rate)
    return Separation(*calls[0], references.T.astype(np.float32), gain_db)


def split_first_output(separation: Separation, rng: np.random.Generator) -> Separation:
    """Give the end of a talker's speech to a new output, like a diarization that takes one talker for two."""
    first, *others = separation.outputs
    energy = np.cumsum(first**2)
    is_early = energy < rng.uniform(0.4, 0.8) * energy[-1]
    outputs = np.array([first * is_early, first * ~is_early, *others])
    gain_db = measure_gain_db(outputs.T, separation.references.T, separation.signals[0], separation.rate)
    return replace(separation, outputs=outputs, gain_db=gain_db)


def iterate_jobs(corpus: Path) -> Iterator[tuple[str, np.ndarray, int, np.ndarray, int | str]]:
    """Yield a name and the arguments of `separate_scene` for each separation."""
    rng = np.random.default_rng(0)
    for group, scene_count in SCENE_COUNTS.items():
        for index, (_, mixture, rate, references) in enumerate(islice(read_scenes(corpus, 1, group), scene_count)):
            takes_turns, source_count = group in ("turns", "aligned"), references.shape[1]
            if not takes_turns:
                mixture = mixture[: SIMULTANEOUS_SECONDS * rate, :MAX_CHANNELS]
                references = references[: len(mixture)]
            if source_count > 1:
                yield (
                    f"{group}_{index}",
                    mixture,
                    rate,
                    references,
                    "auto" if takes_turns or index % 2 else source_count,
                )
            if source_count > 2 and index % 4 == 0:
                yield f"{group}_{index}_too_few", mixture, rate, references, source_count - 1
            if source_count < mixture.shape[1] and not takes_turns and (source_count == 1 or index % 2):
                yield f"{group}_{index}_too_many", mixture, rate, references, source_count + 1
            if source_count > 1 and index % 8 == 2:
                noise = np.random.default_rng(index).normal(0, (1 if takes_turns else 2) * mixture.std(), mixture.shape)
                yield f"{group}_{index}_loud_noise", mixture + noise, rate, references, source_count
            if source_count > 1 and not takes_turns and index % 10 == 4:
                for case, (audio, parts) in derive_inseparable_mixtures(mixture, rate, references, rng).items():
                    yield f"{group}_{index}_{case.split()[0]}", audio, rate, parts, 2


def load_separation(path: Path) -> Separation | None:
    with np.load(path) as arrays:
        fields = {name: array if array.ndim else array.item() for name, array in arrays.items()}
    return Separation(**fields) if fields else None


def iterate_separations(corpus: Path, cache_directory: Path) -> Iterator[Separation]:
    rng = np.random.default_rng(0)
    cache_directory.mkdir(parents=True, exist_ok=True)
    for name, *job in iterate_jobs(corpus):
        if not (path := cache_directory / f"{name}.npz").exists():
            np.savez(path, **(vars(separation) if (separation := separate_scene(*job)) else {}))
        if separation := load_separation(path):
            yield separation
            # The diarization splits too few talkers by itself.
            if separation.is_guided and len(separation.outputs) == len(separation.references) and rng.random() < 0.5:
                yield split_first_output(separation, rng)


def fit_models(separations: Iterable[Separation]) -> dict[str, dict[str, float]]:
    examples = defaultdict(list)
    for separation in separations:
        output_spectra, spectra = (
            compute_active_spectra(tracks, separation.signals, separation.rate)
            for tracks in (separation.outputs, separation.signals)
        )
        features = compute_confidence_features(compute_power(output_spectra), spectra)
        if separation.is_guided:
            # These are nearly always 0 here, so a few scenes would determine huge coefficients.
            features |= {"pitch_correlation": 0, "noise_fraction": 0}
        labels = {
            "gain": expit((separation.gain_db - MIDPOINT_DB) / SCALE_DB),
            "surplus": float(len(separation.outputs) > len(separation.references)),
        }
        for target, label in labels.items():
            name = confidence.get_model_name(target, separation.is_guided)
            examples[name] += [(features, True, label), (features, False, 1 - label)]
    return {name: fit_logistic_regression(rows) for name, rows in examples.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--cache", type=Path, help="keep the separations in this directory, and reuse them")
    args = parser.parse_args()
    with TemporaryDirectory() as temporary_directory:
        models = fit_models(iterate_separations(args.corpus, args.cache or Path(temporary_directory)))
    confidence.COEFFICIENTS_PATH.write_text(json.dumps(models, indent=2) + "\n")


if __name__ == "__main__":
    main()
