"""Regularized against plain ILRMA, and basis sharing against PCA in strong reverberation."""

import argparse

import numpy as np
from matplotlib.axes import Axes

from benchmarks.reproductions import common

SPACING_METERS = 0.0566
TWO_MICROPHONE_METHODS = {
    "AuxIVA": "auxiva",
    "MNMF": "mnmf",
    "t-MNMF": "t-mnmf",
    "ILRMA": "ilrma",
    "Regularized": "regularized-ilrma",
}
PUBLISHED_IMPROVEMENTS_DB = {(-40, 40): [3.97, 3.84, 4.80, 7.35, 12.62], (-40, 20): [4.15, 3.80, 4.46, 3.51, 11.10]}

FOUR_MICROPHONE_SETTINGS = {"fft_size": 2048, "hop": 1024, "bases": 30, "iterations": 200, "channels": (1, 2, 3, 4)}
FOUR_MICROPHONE_METHODS = {
    "PCA + IVA": common.select_options("auxiva", FOUR_MICROPHONE_SETTINGS),
    "PCA + ILRMA": common.select_options("ilrma", FOUR_MICROPHONE_SETTINGS),
    "MNMF": common.select_options("mnmf", FOUR_MICROPHONE_SETTINGS | {"pca": False}),
    "Shared bases": common.select_options("ilrma-shared", FOUR_MICROPHONE_SETTINGS),
}
PUBLISHED_SECONDS = [53.8, 67.6, 8307.1, 330.97]
TIMED_SAMPLE_COUNT = 6 * common.RATE


def report_regularization(args: argparse.Namespace, axes: Axes, doa: tuple[int, int]) -> None:
    rows = {
        name: [improvement]
        for name, improvement in zip(TWO_MICROPHONE_METHODS, PUBLISHED_IMPROVEMENTS_DB[doa], strict=True)
    }
    for group, stride, settings in ("live", 5, common.SPEECH_SETTINGS), ("music", 3, common.MUSIC_SETTINGS):
        recorded_scenes = common.read_recorded_scenes(args, group, stride)
        scenes = [
            common.simulate_scene(scene, rt60=0.3, mic_spacing=SPACING_METERS, doa=doa) for scene in recorded_scenes
        ]
        for name, method in TWO_MICROPHONE_METHODS.items():
            geometry_options = {"mic_spacing": SPACING_METERS, "doa": doa} if name == "Regularized" else {}
            options = common.select_options(method, settings | geometry_options | {"iterations": 100})
            rows[name].append(common.measure_sdr_improvements(scenes, args.starts, **options).mean())
    columns, title = ["published", "speech", "music"], "Sources at {}° and {}°".format(*doa)
    common.print_table(title, columns, rows)
    common.draw_bars(axes, columns, rows, title)


def report_basis_sharing(args: argparse.Namespace, axes: Axes) -> None:
    room = {"rt60": 0.5, "mics": 4, "mic_spacing": 0.0283, "doa": (-40, 40), "distance": (2,)}
    speech = [scene for scene in common.read_recorded_scenes(args, "spare_mics") if scene.mixture.shape[1] == 4]
    music = [common.simulate_scene(scene, **room) for scene in common.read_recorded_scenes(args, "music")]
    groups = ["speech, measured", "music, simulated"]
    # MNMF takes about a minute for each scene.
    rows = {
        name: [
            common.measure_sdr_improvements(speech, args.starts, **options).mean(),
            np.nan if name == "MNMF" else common.measure_sdr_improvements(music, args.starts, **options).mean(),
        ]
        for name, options in FOUR_MICROPHONE_METHODS.items()
    }
    common.print_table("Four microphones", groups, rows)
    common.draw_bars(axes, groups, rows, "Four microphones")


def report_times(full_scene: common.Scene) -> None:
    scene = common.Scene(full_scene.mixture[:TIMED_SAMPLE_COUNT], full_scene.references[:TIMED_SAMPLE_COUNT])
    cpu_seconds = [
        common.measure_cpu_seconds(scene, 1 if name == "MNMF" else 2, **options)
        for name, options in FOUR_MICROPHONE_METHODS.items()
    ]
    rows = {
        name: [published, published / PUBLISHED_SECONDS[0], f"{seconds:.2f}", seconds / cpu_seconds[0]]
        for name, published, seconds in zip(FOUR_MICROPHONE_METHODS, PUBLISHED_SECONDS, cpu_seconds, strict=True)
    }
    common.print_table("Time", ["published, s", "relative", "measured, s", "relative"], rows)


def main() -> None:
    args = common.parse_arguments(__doc__, seed_count=1, has_times_flag=True)
    if args.times:
        return report_times(common.read_recorded_scenes(args, "spare_mics")[0])
    figure, (*regularization_axes, sharing_axes) = common.create_subplots(3)
    for axes, doa in zip(regularization_axes, PUBLISHED_IMPROVEMENTS_DB, strict=True):
        report_regularization(args, axes, doa)
    report_basis_sharing(args, sharing_axes)
    common.save_figure(figure, args, "spatial")


if __name__ == "__main__":
    main()
