"""Measure the quality of the defaults on a corpus, and the contribution of each component by ablation.

    python benchmarks/quality.py CORPUS [--method NAME] [--count]    by group, and its correlation with the confidence
    python benchmarks/quality.py CORPUS --without all                the mean with each component disabled in turn

A corpus is a directory of <group>/<scene>.wav, each beside its <scene>.refs/, such as scenes.py writes.
"""

import argparse
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import soundfile as sf
from scipy.signal import fftconvolve
from scipy.stats import spearmanr

import bsscli

ABLATIONS = {
    "nothing": {},
    "longer windows": {"pipeline.initialization.window_search.MAX_WINDOW_RATIO": 4},
    "blind restarts": {"pipeline.initialization.window_search.MAX_BLIND_START_WINDOWS": 1},
    "correlation penalty": {"evaluation.blind_metrics.CORRELATION_PENALTY_DB": 0},
    "TDOA affinity": {"solvers.permutation.affinity.SPATIAL_WEIGHT": 0},
    "power ratio affinity": {
        "solvers.permutation.affinity.NEIGHBOR_WEIGHT": 0,
        "solvers.permutation.affinity.POWER_RATIO_WEIGHT": 0,
    },
    "extra components": {"solvers.demixing.warm_start.EXTRA_COMPONENT_LOADING": 1e6},
    "warm-up": {"source_models.nmf.WARM_UP_ITERATIONS": 0},
    "post-filter": {"pipeline.postprocessing.crosstalk_filter.suppress_crosstalk": lambda *_: None},
}
"""For each component, the attributes under `bsscli` to patch, and the values that disable it."""


def read_scenes(corpus: Path, stride: int = 1, groups: str = "") -> Iterator[tuple[str, np.ndarray, int, np.ndarray]]:
    """Yield the group, mixture, sample rate and references, shape (samples, sources), of every `stride`-th scene."""
    paths = [path for path in sorted(corpus.glob("*/*.wav")) if not groups or path.parent.name in groups.split(",")]
    for path in paths[::stride]:
        references = np.column_stack([sf.read(file)[0] for file in sorted(path.with_suffix(".refs").iterdir())])
        yield path.parent.name, *sf.read(path), references


def compute_mean_sdr_improvement(result: bsscli.Result) -> float:
    return float(np.mean([score.sdr_improvement for score in result.scores]))


def measure_gain_db(outputs: np.ndarray, references: np.ndarray, mixture: np.ndarray, rate: int) -> float:
    """Return the mean SDR improvement. A reference that is left without an output counts as 0 dB."""
    scores = bsscli.evaluate(outputs, references, rate, mixture=mixture).scores
    return sum(score.sdr_improvement or 0 for score in scores) / references.shape[1]


def separate_corpus(args: argparse.Namespace) -> Iterator[tuple[str, bsscli.Result]]:
    for group, mixture, rate, references in read_scenes(args.corpus, args.every, args.groups):
        if references.shape[1] > 1 and (args.groups or references.shape[1] <= mixture.shape[1]):
            options = {
                "method": args.method,
                "sources": references.shape[1],
                "seed": args.seed,
                "threads": args.threads,
            }
            yield group, bsscli.separate(mixture, rate, reference=references, **options | args.options)


def report_quality_by_group(args: argparse.Namespace) -> None:
    rows = [
        (
            group,
            compute_mean_sdr_improvement(result),
            np.mean([score.sar for score in result.scores]),
            result.details["confidence"],
        )
        for group, result in separate_corpus(args)
    ]
    groups, improvements, sars, confidences = map(np.array, zip(*rows, strict=True))
    for label, selected in [*((name, groups == name) for name in dict.fromkeys(groups)), ("all", groups != "")]:
        summary = f"{improvements[selected].mean():5.2f} dB, worst {improvements[selected].min():4.1f}"
        print(f"{label:18}{selected.sum():4} scenes, {summary}, SAR {sars[selected].mean():4.1f}")
    print_confidence_table(confidences, improvements)


def report_peer_scores(path: Path) -> None:
    """Print the best peer of each group. `path` holds {peer: {"<group>/<scene>": dB}}, with null for a crash."""
    scores: dict[str, dict[str, list[float]]] = {}
    for peer, scenes in json.loads(path.read_text(encoding="utf-8")).items():
        for scene, improvement in scenes.items():
            scores.setdefault(scene.partition("/")[0], {}).setdefault(peer, []).append(improvement or 0)
    for group, by_peer in scores.items():
        peer, improvements = max(by_peer.items(), key=lambda item: np.mean(item[1]))
        print(f"{group:18}{len(improvements):4} scenes, {np.mean(improvements):5.2f} dB, {peer}")


def report_confidence(args: argparse.Namespace) -> None:
    """Unlike the table by group, this includes underdetermined scenes and, with --count, wrong source counts."""
    rows = []
    for _, mixture, rate, references in read_scenes(args.corpus, args.every, args.groups):
        if (source_count := references.shape[1]) > 1:
            sources = "auto" if args.count else source_count
            result = bsscli.separate(mixture, rate, method=args.method, sources=sources, threads=args.threads)
            if "confidence" in result.details:
                rows.append((result.details["confidence"], measure_gain_db(result.sources, references, mixture, rate)))
    print_confidence_table(*np.transpose(rows))


def print_confidence_table(confidences: np.ndarray, improvements: np.ndarray) -> None:
    print(f"rank correlation of confidence and SDR improvement: {spearmanr(confidences, improvements).statistic:.2f}")
    for lower_bound, upper_bound in [(0, 0.4), (0.4, 0.8), (0.8, 0.95), (0.95, 1.01)]:
        if (selected := (lower_bound <= confidences) & (confidences < upper_bound)).any():
            percentiles = np.quantile(improvements[selected], [0.1, 0.5, 0.9]).round(1)
            print(f"confidence from {lower_bound}: {selected.sum()} scenes, percentiles 10, 50, 90: {percentiles} dB")


def report_source_counts(args: argparse.Namespace) -> None:
    error_signs: dict[str, list[int]] = {}
    for group, mixture, rate, references in read_scenes(args.corpus, args.every, args.groups):
        estimated_count = bsscli.separate(mixture, rate, threads=args.threads).sources.shape[1]
        error_signs.setdefault(group, []).append(int(np.sign(estimated_count - references.shape[1])))
    for group, signs in error_signs.items():
        print(f"{group:18}{signs.count(0)} correct, {signs.count(-1)} too few, {signs.count(1)} too many")


def derive_inseparable_mixtures(
    mixture: np.ndarray, rate: int, references: np.ndarray, rng: np.random.Generator
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return two-channel mixtures that no filter separates into two sources, each with its references."""
    (left, right, *_), references = mixture[: 20 * rate].T, references[: 20 * rate]
    if references.shape[1] == 1:
        return {"one source, two outputs": (np.column_stack([left, right]), references)}
    tails = rng.normal(size=(2, rate)) * np.exp(-np.arange(rate) * 5 / rate)
    parts = np.array([np.roll(references[:, part % 2], part * (rate + 1000)) for part in range(5)])
    pan_angles = rng.uniform(0, np.pi / 2, 5)
    pan_gains = np.array([np.cos(pan_angles), np.sin(pan_angles)])
    reverberation = fftconvolve(parts.sum(axis=0)[None], 0.006 * tails, axes=1)[:, : len(left)]
    sensor_noise = 0.003 * left.std() * rng.normal(size=len(left))
    reflections = fftconvolve(left, 0.02 * tails[0, : rate // 20])[: len(left)]
    return {
        "same direction": (np.column_stack([left, left + sensor_noise + reflections]), references),
        "studio mix of five parts": ((pan_gains @ parts + reverberation).T, parts.T * pan_gains[0]),
    }


def report_failure_warnings(args: argparse.Namespace) -> None:
    """Count the inseparable mixtures that get a warning."""
    warned: dict[str, list[bool]] = {}
    rng = np.random.default_rng(0)
    for _, mixture, rate, references in read_scenes(args.corpus, args.every, args.groups):
        for case, (audio, _) in derive_inseparable_mixtures(mixture, rate, references, rng).items():
            result = bsscli.separate(audio, rate, method=args.method, sources=2, threads=args.threads)
            warned.setdefault(case, []).append(bool(result.warnings))
    for case, outcomes in warned.items():
        print(f"{case:26}warned in {sum(outcomes)} of {len(outcomes)}")


@contextmanager
def apply_ablation(name: str) -> Iterator[None]:
    if name not in ABLATIONS:
        raise SystemExit(f"--without {name!r} is not an ablation. Choose from: {', '.join(ABLATIONS)}.")
    with ExitStack() as patches:
        for target, value in ABLATIONS[name].items():
            patches.enter_context(patch(f"bsscli.{target}", value))
        yield


def report_ablations(args: argparse.Namespace) -> None:
    for ablation in ABLATIONS if args.without == "all" else args.without.split(","):
        with apply_ablation(ablation):
            rows = [
                (compute_mean_sdr_improvement(result), np.mean([score.sar for score in result.scores]))
                for _, result in separate_corpus(args)
            ]
        print("without {:28}{:6.2f} dB, SAR {:5.2f} dB".format(ablation, *np.mean(rows, axis=0)), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--groups", default="", help="default: all, without underdetermined scenes")
    parser.add_argument("--options", type=json.loads, default={}, help='keywords as JSON, such as {"plain": true}')
    parser.add_argument("--peers", action="store_true", help="report the best recorded scores in CORPUS/peers.json")
    parser.add_argument("--every", type=int, default=1, help="use every Nth scene")
    parser.add_argument("--count", action="store_true", help="report the accuracy of --sources auto")
    parser.add_argument("--without", help=f"all, or a comma-separated list of: {', '.join(ABLATIONS)}")
    parser.add_argument("--failures", action="store_true", help="report the warning rate on inseparable mixtures")
    parser.add_argument(
        "--confidence", action="store_true", help="rate the confidence; with --count, of --sources auto"
    )
    args = parser.parse_args()
    if args.peers:
        report_peer_scores(args.corpus / "peers.json")
    elif args.without:
        report_ablations(args)
    elif args.confidence:
        report_confidence(args)
    elif args.count:
        report_source_counts(args)
    elif args.failures:
        report_failure_warnings(args)
    else:
        report_quality_by_group(args)


if __name__ == "__main__":
    main()
