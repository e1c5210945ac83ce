"""Soft masking, IVA, both MNMFs and ILRMA on live recordings: SDR improvement, and time relative to IVA."""

from benchmarks.reproductions import common

SETTINGS = common.SPEECH_SETTINGS | {"iterations": 200}
METHODS = {
    "Soft masking": {"method": "soft-mask", "fft_size": 2048, "hop": 512},
    "IVA": common.select_options("auxiva", SETTINGS),
    "Ozerov's MNMF": common.select_options("em-mnmf", SETTINGS),
    "Sawada's MNMF": common.select_options("mnmf", SETTINGS),
    "Sawada's MNMF, 10 bases": common.select_options("mnmf", SETTINGS | {"bases": 10}),
    "ILRMA": common.select_options("ilrma", SETTINGS),
}
PUBLISHED_IMPROVEMENTS_DB = {"Soft masking": -0.1, "IVA": 2.6, "Ozerov's MNMF": 1.2, "Sawada's MNMF": 5.0, "ILRMA": 8.7}
PUBLISHED_RELATIVE_TIMES = {"IVA": 1.0, "Sawada's MNMF": 49.1, "ILRMA": 1.3}


def report_times(scene: common.Scene) -> None:
    cpu_seconds = {name: common.measure_cpu_seconds(scene, 2, **options) for name, options in METHODS.items()}
    rows = {
        name: [PUBLISHED_RELATIVE_TIMES.get(name, ""), seconds / cpu_seconds["IVA"], f"{seconds:.2f}"]
        for name, seconds in cpu_seconds.items()
    }
    common.print_table("Time relative to IVA", ["published", "measured", "seconds"], rows)


def main() -> None:
    args = common.parse_arguments(__doc__, seed_count=2, has_times_flag=True)
    live_scenes = common.read_recorded_scenes(args, "live")
    if args.times:
        return report_times(live_scenes[0])
    runs = {
        name: common.measure_sdr_improvements(live_scenes, args.starts, **options) for name, options in METHODS.items()
    }
    means = {
        name: [PUBLISHED_IMPROVEMENTS_DB[name.split(",")[0]], improvements.mean()]
        for name, improvements in runs.items()
    }
    rows = {name: [*means[name], improvements.min(), improvements.max()] for name, improvements in runs.items()}
    common.print_table(common.SDR_IMPROVEMENT_LABEL, ["published", "measured", "worst", "best"], rows)
    figure, (axes,) = common.create_subplots(1)
    common.draw_bars(axes, ["published", "measured (dots: single runs)"], means)
    for row, improvements in enumerate(runs.values()):
        axes.plot(improvements, [row + 0.4] * len(improvements), "k.", markersize=3)
    common.save_figure(figure, args, "accuracy")


if __name__ == "__main__":
    main()
