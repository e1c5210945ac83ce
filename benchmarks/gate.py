"""Check every method against its baseline, with `bss check`.

python benchmarks/gate.py [--update] [METHOD...]
"""

import argparse
import glob
import subprocess
import sys
import tempfile
from pathlib import Path

import gate_scenes
from gate_scenes import SAMPLE_DIRECTORY

from bsscli.io.input_discovery import find_inputs
from bsscli.methods.registry import METHODS
from bsscli.reports.baseline import read_baseline

BASELINE_DIRECTORY = Path(__file__).resolve().with_name("baselines")
DEFAULT_TOLERANCE_DB = 0.5
TOLERANCES_DB = {"two_talkers": 1.5, "three_talkers": 1.5}
"""Another processor's rounding alone changes the SDR of these scenes by up to 1 dB, through permutation alignment."""
MIN_GENERATED_SDR_DB = 6
"""A generated scene matches its method's signal model, so a lower SDR is refused even as a new baseline."""


def prepare_inputs(method: str, temporary_directory: Path) -> tuple[list[Path], list[str]]:
    """Return the files or directories of the scenes for `method`, and the flags that it needs on them."""
    generated_flags = [f"--min-sdr={MIN_GENERATED_SDR_DB}"]
    if method == "bssa":
        gate_scenes.write_diffuse_noise_scene(temporary_directory)
        geometry_flags = [f"--mic-spacing={gate_scenes.MIC_SPACING_METERS}", f"--doa={gate_scenes.TARGET_DEGREES}"]
        return [temporary_directory], generated_flags + geometry_flags
    if method == "five":
        gate_scenes.write_directional_noise_scene(temporary_directory)
        return [temporary_directory], generated_flags
    if method in METHODS and METHODS[method].time_domain:
        gate_scenes.write_instantaneous_scenes(temporary_directory)
        return [temporary_directory], generated_flags
    if method in METHODS and METHODS[method].needs_close_microphones:
        gate_scenes.write_close_microphone_scene(temporary_directory)
        return [temporary_directory], generated_flags
    if method in METHODS and METHODS[method].needs_geometry:
        return [SAMPLE_DIRECTORY / "two_talkers.wav"], ["--mic-spacing=0.1", "--doa=45,-35"]
    if method in METHODS and METHODS[method].uses_turns:
        return [SAMPLE_DIRECTORY / "conversations"], []
    # conversations/ has more talkers than channels, which most named methods cannot separate.
    return [SAMPLE_DIRECTORY] if method == "auto" else sorted(SAMPLE_DIRECTORY.glob("*.wav")), []


def list_scene_names(input_paths: list[Path], baseline_path: Path) -> list[str]:
    """Return the union of the scenes in the inputs and in the baseline, so that one missing from either fails."""
    input_names = {recording.relative_path.as_posix() for recording in find_inputs(input_paths)}
    return sorted(input_names | read_baseline(baseline_path).keys())


def check_method(method: str, update: bool) -> bool:
    """Check or record the baseline of `method`, and return whether every scene passed."""
    print(f"\n{method}", flush=True)
    baseline_path = BASELINE_DIRECTORY / f"{method}.json"
    with tempfile.TemporaryDirectory() as temporary_directory:
        input_paths, recording_flags = prepare_inputs(method, Path(temporary_directory))
        command = [sys.executable, "-m", "bsscli", "check", *input_paths, "--baseline", baseline_path]
        if update:
            flag_sets = [["--update", "--method", method, *recording_flags]]
        else:
            flag_sets = [
                [f"--only={glob.escape(name)}", f"--tolerance={TOLERANCES_DB.get(name, DEFAULT_TOLERANCE_DB)}"]
                for name in list_scene_names(input_paths, baseline_path)
            ]
        return {subprocess.run(command + flags).returncode for flags in flag_sets} == {0}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--update", action="store_true", help="record the baselines from this run")
    parser.add_argument("methods", nargs="*", default=["auto", *METHODS], metavar="METHOD", help="default: all")
    arguments = parser.parse_args()
    if failed_methods := [method for method in arguments.methods if not check_method(method, arguments.update)]:
        sys.exit(f"Failed: {', '.join(failed_methods)}")


if __name__ == "__main__":
    main()
