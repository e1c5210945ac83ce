"""`bss mix`"""

from pathlib import Path
from typing import Any

import click

from bsscli.cli import flags, terminal
from bsscli.config import limits
from bsscli.config.option_types import CommaSeparatedList, FloatRange, IntegerRange, SemicolonSeparatedRows
from bsscli.config.options import format_flag
from bsscli.errors import UsageError
lazy from bsscli.io.audio_formats import FORMATS
lazy from bsscli.io.input_discovery import expand_directories, get_references_directory
lazy from bsscli.jobs.impulse_responses import GainMatrix, Matrix, MeasuredResponses, MixingSystem, SimulatedRoom
lazy from bsscli.jobs.mixing import MixtureConfig, write_mixture
lazy from bsscli.text import escape_unprintable

EXAMPLES = """\b
Examples:
  bss mix alice.wav bob.wav -o talk.wav --matrix "1,0.6;0.5,1"
  bss mix alice.wav bob.wav -o talk.wav --ir left_seat.wav --ir right_seat.wav
  bss mix alice.wav bob.wav -o talk.wav --room 5,4,2.7 --rt60 0.3 --doa -40,30 --snr 40
"""


@click.command(epilog=EXAMPLES)
@click.argument("input_paths", metavar="SOURCE...", nargs=-1, required=True, type=flags.PATH)
@click.option(
    "-o", "--out", "output_path", type=flags.FILE, help="The mixture; <stem>.refs/ goes beside it.  [default: mix.wav]"
)
@flags.typed_option(
    "--matrix",
    SemicolonSeparatedRows(FloatRange(-1e6, 1e6)),
    "A,B;C,D",
    "The mixing matrix: one row per microphone, one column per source.",
)
@click.option(
    "--ir",
    "impulse_response_paths",
    multiple=True,
    type=flags.FILE,
    help="The impulse responses of one source, one channel per microphone.",
)
@flags.typed_option(
    "--room", CommaSeparatedList(FloatRange(1, 100), 3), "X,Y,Z", "Simulate a room of this size in meters."
)
@flags.typed_option("--rt60", FloatRange(0, 3), "S", "The reverberation time; 0 for an anechoic room.  [default: 0.3]")
@flags.typed_option("--mics", IntegerRange(1, 64), "N", "Microphones in a line along x.  [default: one per source]")
@flags.typed_option("--mic-spacing", FloatRange(0.001, 100), "M", "The microphone spacing in meters.  [default: 0.08]")
@flags.typed_option(
    "--array",
    SemicolonSeparatedRows(FloatRange(-100, 100), 2),
    "X,Y;X,Y",
    "Arbitrary microphone positions, in meters from the array center.",
)
@flags.typed_option(
    "--doa",
    CommaSeparatedList(FloatRange(-360, 360)),
    "DEG,DEG",
    "Directions of arrival, relative to broadside.  [default: -50 to 50]",
)
@flags.typed_option(
    "--distance",
    CommaSeparatedList(FloatRange(0.05, 100)),
    "M,M",
    "The source distance in meters: one value, or one per source.  [default: 1.2]",
)
@click.option("--equal-power", is_flag=True, help="Scale the sources to equal power at the first microphone.")
@flags.typed_option("--snr", FloatRange(-40, 200), "DB", "Add white noise to each microphone at this SNR.")
@flags.typed_option("--seed", IntegerRange(0, 2**63 - 1), "N", "Seed of the noise.", default=0)
@flags.typed_option("--fade-out", FloatRange(0, 3600), "S", "The duration of the fade-out in seconds.", default=0)
@flags.typed_option("--peak", FloatRange(1e-6, 1), "X", "Scale the mixture to this peak, and the references with it.")
@click.option(
    "--images", is_flag=True, help="Write each reference as its image at all microphones, not only the first."
)
@flags.format_option
@click.option("--overwrite", is_flag=True, help="Allow replacing a mixture and its references.")
def mix(
    input_paths: tuple[Path, ...],
    output_path: Path | None,
    matrix: Matrix | None,
    impulse_response_paths: tuple[Path, ...],
    equal_power: bool,
    snr: float | None,
    seed: int,
    fade_out: float,
    peak: float | None,
    images: bool,
    output_format: str,
    overwrite: bool,
    **room_options: Any,
) -> None:
    """Generate a test mixture and its references.

    Each SOURCE is a dry recording. The sources are mixed by a gain matrix (--matrix), through measured impulse
    responses (--ir, once per source), or in a simulated room (--room). By default there is one microphone per source,
    and the gain from source j to microphone i is 0.6^|i-j|.
    """
    audio_format = FORMATS[output_format]
    output_path = output_path or Path("mix" + audio_format.suffix)
    if output_path.suffix.lower() != audio_format.suffix:
        raise UsageError(f"With --format {output_format}, --out must name a file that ends in {audio_format.suffix}.")
    source_paths = expand_directories(input_paths)
    if len(source_paths) > limits.MAX_SOURCES:
        raise UsageError(f"There are {len(source_paths)} sources; give at most {limits.MAX_SOURCES}.")
    room_options = flags.drop_unset_values(room_options)
    mixing_system = _build_mixing_system(len(source_paths), matrix, impulse_response_paths, room_options)
    config = MixtureConfig(equal_power, fade_out, snr, seed, peak, images, audio_format)
    terminal.print_warnings(write_mixture(source_paths, mixing_system, config, output_path, overwrite))
    click.echo(f"{escape_unprintable(output_path)}\n{escape_unprintable(get_references_directory(output_path))}")


def _build_mixing_system(
    source_count: int, matrix: Matrix | None, impulse_response_paths: tuple[Path, ...], room_options: dict[str, Any]
) -> MixingSystem:
    if room_options and "room" not in room_options:
        raise UsageError(f"{format_flag(min(room_options))} describes a simulated room, so it needs --room.")
    if sum(map(bool, (matrix, impulse_response_paths, room_options))) > 1:
        raise UsageError("--matrix, --ir and --room are mutually exclusive; give one of them.")
    if room_options:
        return SimulatedRoom(source_count, **room_options)
    if impulse_response_paths:
        return MeasuredResponses(source_count, impulse_response_paths)
    return GainMatrix(source_count, matrix)
