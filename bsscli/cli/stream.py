"""`bss stream`"""

import os
import sys
from dataclasses import replace
from io import BufferedIOBase
from pathlib import Path
from typing import Any, cast

import click

from bsscli.cli import flags, terminal
from bsscli.config import limits
from bsscli.config.option_types import IntegerRange
from bsscli.config.options import DECLARATIONS, STREAMING_OPTIONS, Options
lazy from bsscli.io import pcm_stream
lazy from bsscli.jobs import streaming
lazy from bsscli.pipeline.streaming import StreamingSeparator, resolve_streaming_options
lazy from bsscli.text import escape_unprintable, format_count

ENCODINGS = click.Choice(["s16", "s24", "s32", "f32"], case_sensitive=False)
EXAMPLES = """\b
Examples:
  arecord -t raw -f S16_LE -c 4 -r 16000 | bss stream --channels-in 4 --rate 16000 --sources 2 --wav | aplay
  ffmpeg -i meeting.mkv -c:a pcm_f32le -f wav - | bss stream --sources 3 --out meeting
  sox -d -t wav - | bss stream --method bssa --mic-spacing 0.04 --doa 0 > target_and_rest.raw
"""


@click.command(cls=flags.SeparationCommand, epilog=EXAMPLES)
@flags.typed_option("--channels-in", IntegerRange(1, 1024), "N", "Channel count of raw input.")
@flags.typed_option("--rate", IntegerRange(limits.MIN_RATE_HZ, limits.MAX_RATE_HZ), "HZ", "Sample rate of raw input.")
@click.option("--encoding", type=ENCODINGS, help="Sample format of raw input, little-endian.  [default: s16]")
@click.option("--encoding-out", type=ENCODINGS, help="Sample format on stdout. By default, that of the input.")
@click.option("--wav", "write_header", is_flag=True, help="Start stdout with a WAV header.")
@click.option(
    "-o",
    "--out",
    "output_directory",
    type=flags.DIRECTORY,
    metavar="DIR",
    help="Write DIR/source_1.wav, ... as float32, and nothing to stdout.",
)
@click.option("--overwrite", is_flag=True, help="Allow replacing the files in --out.")
@click.option("-q", "--quiet", is_flag=True, help="Do not print the stream format and the delay.")
@flags.separation_options(exclude=DECLARATIONS.keys() - STREAMING_OPTIONS)
def stream(
    channels_in: int | None,
    rate: int | None,
    encoding: str | None,
    encoding_out: str | None,
    write_header: bool,
    output_directory: Path | None,
    overwrite: bool,
    quiet: bool,
    **option_values: Any,
) -> None:
    """Separate live audio from stdin to stdout.

    The input is a WAV stream or raw PCM. The output is raw PCM with one channel per source, delayed by one STFT window.
    The method is online-auxiva, by default with one source per channel, or bssa.
    """
    options = Options(**option_values)
    resolve_streaming_options(options)
    if output_directory and (write_header or encoding_out):
        raise click.UsageError("--wav and --encoding-out apply to stdout, which is unused with --out; omit them.")
    if sys.stdin.isatty():
        raise click.UsageError("bss stream reads audio from stdin; pipe it in, as `bss stream --help` shows.")
    if not output_directory and sys.stdout.isatty():
        raise click.UsageError("bss stream writes audio to stdout; redirect it, or give --out.")

    reader = pcm_stream.PcmReader(cast(BufferedIOBase, sys.stdin.buffer), rate, channels_in, encoding)
    input_format = reader.pcm_format
    separator = StreamingSeparator(input_format.rate, input_format.channel_count, options)
    output_format = replace(
        input_format, channel_count=separator.sources, encoding=encoding_out or input_format.encoding
    )
    if not quiet:
        if output_directory:
            destination = f"in {escape_unprintable(output_directory)}"
        else:
            destination = f"as {'WAV' if write_header else 'raw'} {output_format.encoding}"
        terminal.print_status(
            f"{separator.method}: {input_format.channel_count} channels at {input_format.rate} Hz -> "
            f"{format_count(separator.sources, 'source')} {destination}; "
            f"delay {1000 * separator.delay / input_format.rate:.0f} ms ({separator.delay} samples)"
        )
    blocks = streaming.separate_blocks(separator, reader)
    try:
        if output_directory:
            streaming.write_to_files(blocks, output_directory, separator.sources, input_format.rate, overwrite)
        elif clipped_count := streaming.write_to_pipe(blocks, sys.stdout.buffer, output_format, write_header):
            advice = "reduce the input level, or give --encoding-out f32."
            terminal.print_warnings([f"{format_count(clipped_count, 'sample')} clipped; {advice}"])
    except BrokenPipeError:
        # A closed consumer is the normal end of a stream. Redirect stdout so that the flush at exit cannot fail.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return
    if reader.pending_bytes:
        terminal.print_warnings(["The input ended in the middle of a frame; check --channels-in and --encoding."])
    terminal.print_warnings(reader.warnings)
