"""ADMM-ILRMA against ILRMA with IP and ISS over 2000 iterations, and the sweep of γ on every second scene."""

from typing import Any

import numpy as np

from benchmarks.reproductions import common

ITERATIONS = [0, 25, 50, 100, 200, 300, 500, 800, 1200, 1600, 2000]
TABLE_ITERATIONS = [100, 300, 500, 800, 1200, 2000]
GAMMAS = [0.001, 0.0015, 0.002, 0.0025, 0.003, 0.0035]
METHODS = {
    "ADMM-ILRMA": {"method": "admm-ilrma", "gamma": 0.0025},
    "ILRMA, IP": {"method": "ilrma", "update": "ip"},
    "ILRMA, ISS": {"method": "ilrma", "update": "iss"},
}
PUBLISHED_IMPROVEMENTS_DB = {"ADMM-ILRMA": "8.15", "ILRMA, ISS": "8.01"}


@common.cache_on_disk
def track_convergence(scene: common.Scene, **options: Any) -> tuple[list[float], float]:
    """Return the convergence curve and, for ADMM, the final fraction of zeros in the variances' sparse copy."""
    run = common.SolverRun(scene, 2048, 1024, bases=2, **options)
    curve = run.measure_convergence_curve(ITERATIONS)
    return curve, np.mean(run.solver.r2.value == 0) if "gamma" in options else np.nan


def track_scenes(group: list[common.Scene], seed_count: int, **options: Any) -> tuple[np.ndarray, np.ndarray]:
    results = [track_convergence(scene, seed=seed, **options) for scene in group for seed in range(seed_count)]
    return tuple(map(np.array, zip(*results, strict=True)))


def main() -> None:
    args = common.parse_arguments(__doc__, seed_count=1)
    live_scenes, is_in_table = common.read_recorded_scenes(args, "live"), np.isin(ITERATIONS, TABLE_ITERATIONS)
    figure, (left, right) = common.create_subplots(2)

    curves = {name: track_scenes(live_scenes, args.starts, **options)[0] for name, options in METHODS.items()}
    means = {name: method_curves.mean(axis=0) for name, method_curves in curves.items()}
    rows = {name: [*mean[is_in_table], PUBLISHED_IMPROVEMENTS_DB.get(name, "")] for name, mean in means.items()}
    common.print_table("Iterations", [*TABLE_ITERATIONS, "published, 2000"], rows)
    print("ADMM minus ISS, by run:", (curves["ADMM-ILRMA"] - curves["ILRMA, ISS"])[:, -1].round(1), end="\n\n")
    common.draw_lines(left, ITERATIONS, means, xlabel="iterations", title="ADMM against IP and ISS")

    sweep = {
        f"γ = {gamma}": track_scenes(live_scenes[::2], args.starts, method="admm-ilrma", gamma=gamma)
        for gamma in GAMMAS
    }
    means = {name: method_curves.mean(axis=0) for name, (method_curves, _) in sweep.items()}
    rows = {
        name: [*means[name][is_in_table], f"{zero_fractions.mean():.0%}"] for name, (_, zero_fractions) in sweep.items()
    }
    common.print_table("Iterations", [*TABLE_ITERATIONS, "zero variances"], rows)
    common.draw_lines(right, ITERATIONS, means, xlabel="iterations", title="The sweep of γ")
    common.save_figure(figure, args, "admm")


if __name__ == "__main__":
    main()
