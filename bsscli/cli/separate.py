"""`bss separate`"""

from collections.abc import Mapping
from typing import Any, ClassVar

import click

from bsscli.cli import flags
from bsscli.cli.separation_jobs import add_job_options, run_separation_jobs
from bsscli.config.options import DECLARATIONS, Options
lazy from bsscli.methods import registry

EXAMPLES = """\b
More examples:
  bss separate recordings/ --out results --resume
  bss separate talk.wav -m ilrma -r alice.wav -r bob.wav --html
  ffmpeg -i film.mp4 -c:a pcm_f32le -f wav - | bss separate -
"""


class _SeparateCommand(flags.SeparationCommand):
    leading_sections: ClassVar[Mapping[str, str]] = {
        "Common options": "--out --merge --sources --rttm --denoise --dereverb --name-template --format --html "
        "--overwrite --help",
        "Microphones and recorders": "--channels --ref-mic --sync --span --mic-spacing --mic-positions --doa "
        "--save-filters",
        "Batches and scripts": "--resume --jobs --threads --scheduler --json --quiet",
        "Choosing and scoring a method": "--method --reference --plain --fft-size --window-ms --hop --pca "
        "--post-filter --seed",
    }


@click.command(cls=_SeparateCommand, epilog=EXAMPLES)
@flags.inputs_argument
@click.option("--merge", is_flag=True, help="Treat the inputs as the channels of one recording, and synchronize them.")
@flags.separation_options()
@click.option("--save-filters", is_flag=True, help="Also write filters.npz, for `bss apply`.")
@add_job_options
def separate(**values: Any) -> None:
    """Separate recordings; write the sources and a report.

    Each INPUT is an audio file with two or more channels, a directory to search recursively, or - for stdin.
    The method and the number of sources are chosen from the recording.

    \b
    Examples:
      A podcast, one track per talker without the others' bleed:
        bss separate --merge anna.wav ben.wav --name-template "{name}"
      A meeting, one file per talker, and who speaks when:
        bss separate meeting.wav
      One voice in noise, with the noise moved to residual.wav:
        bss separate street.wav --sources 1
    """
    options = Options(**{name: values.pop(name) for name in DECLARATIONS})
    registry.validate_options(options)
    run_separation_jobs(options, **values)
