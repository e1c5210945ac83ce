"""Plain and partitioned ILRMA against the number of bases, and the sweeps of ν and β, on speech and on music."""

from typing import Any

from benchmarks.reproductions import common

BASIS_COUNTS = [1, 2, 5, 10, 30]
ILRMA_VARIANTS = {"ILRMA": "ilrma", "Partitioned": "ilrma-partitioned"}
SHAPE_PARAMETER_SWEEPS = [
    ("ν", "t-ilrma", "nu", [1, 3, 10, 100, 1000]),
    ("β", "ggd-ilrma", "beta", [1, 1.5, 1.8, 1.95, 2]),
]
SIGNAL_TYPES = {"Speech": ("live", common.SPEECH_SETTINGS), "Music": ("music", common.MUSIC_SETTINGS)}


def main() -> None:
    args = common.parse_arguments(__doc__, seed_count=1)
    groups = {signal_type: common.read_recorded_scenes(args, group) for signal_type, (group, _) in SIGNAL_TYPES.items()}

    def measure_mean_improvement(signal_type: str, method: str, **overrides: Any) -> float:
        options = common.select_options(method, SIGNAL_TYPES[signal_type][1] | {"iterations": 200} | overrides)
        return common.measure_sdr_improvements(groups[signal_type], args.starts, **options).mean()

    figure, all_axes = common.create_subplots(2, rows=2)
    for axes, signal_type in zip(all_axes[:2], SIGNAL_TYPES, strict=True):
        lines = {
            name: [measure_mean_improvement(signal_type, method, bases=basis_count) for basis_count in BASIS_COUNTS]
            for name, method in ILRMA_VARIANTS.items()
        }
        common.draw_sweep(axes, "bases per source", BASIS_COUNTS, lines, signal_type)
    for axes, (symbol, method, option, values) in zip(all_axes[2:], SHAPE_PARAMETER_SWEEPS, strict=True):
        lines = {
            signal_type: [measure_mean_improvement(signal_type, method, **{option: value}) for value in values]
            for signal_type in SIGNAL_TYPES
        }
        common.draw_sweep(axes, symbol, values, lines, method)
    common.save_figure(figure, args, "source-model")


if __name__ == "__main__":
    main()
