"""`bss train`"""

import math
from pathlib import Path

import click

from bsscli.cli import flags, terminal
from bsscli.config import limits
from bsscli.config.option_types import FloatRange, IntegerRange
from bsscli.config.options import DECLARATIONS
from bsscli.errors import BssError, UsageError
lazy from bsscli import extras
lazy from bsscli.jobs import training
lazy from bsscli.neural.model_file import load_model
lazy from bsscli.neural.network import FFT_SIZES, count_blocks, get_weight_shapes
lazy from bsscli.neural.training import TrainingConfig
lazy from bsscli.text import escape_unprintable

DEFAULT_NU = 8.0

EXAMPLES = """\b
Examples:
  bss train --source vocals stems/vocals/ --source bass stems/bass/ --out band.npz
  bss separate song.wav --method idlma --model band.npz
"""


@click.command(epilog=EXAMPLES)
@click.option(
    "-s",
    "--source",
    "class_paths",
    type=(str, flags.PATH),
    multiple=True,
    required=True,
    metavar="NAME PATH",
    help="A class name, and a file or directory of its stems. Repeat a name to add more.",
)
@click.option(
    "-o", "--out", "output_path", type=flags.FILE, default="model.npz", show_default=True, help="The model file."
)
@click.option(
    "--loss",
    type=click.Choice(["t", "gauss"], case_sensitive=False),
    default="t",
    show_default=True,
    help="The density of the sources: Student's t or Gaussian.",
)
@flags.typed_option(
    "--nu", DECLARATIONS["nu"].type, "X", f"Degrees of freedom of Student's t.  [default: {DEFAULT_NU:g}]"
)
@flags.typed_option(
    "--epochs", IntegerRange(1, 10**6), "N", "Maximum epochs; the learning rate decays to zero over them.", 10
)
@flags.typed_option("--steps", IntegerRange(1, 10**6), "N", "Batches per epoch.", 200)
@flags.typed_option("--batch-size", IntegerRange(1, 1024), "N", "Examples per batch. A GPU suits 64 or more.", 4)
@flags.typed_option(
    "--patience", IntegerRange(1, 10**6), "N", "Stop after this many epochs without a lower validation loss.", 5
)
@flags.typed_option("--rt60", FloatRange(0, 3), "S", "Maximum reverberation time of the augmentation; 0 for none.", 0.9)
@flags.typed_option("--rate", IntegerRange(limits.MIN_RATE_HZ, 96_000), "HZ", "The model's sample rate.", 16_000)
@flags.typed_option(
    "--fft-size", IntegerRange(1, limits.MAX_FFT_SIZE), "N", "The model's STFT window, a power of two.", 1024
)
@flags.typed_option("--width", IntegerRange(8, 1024), "N", "Hidden units per frequency band.", 64)
@flags.typed_option("--depth", IntegerRange(1, 64), "N", "Number of residual blocks.", 6)
@flags.typed_option("--seed", DECLARATIONS["seed"].type, "N", "Seed of the weights and of the mixtures.", 0)
@flags.typed_option("--threads", DECLARATIONS["threads"].type, "N", "Threads. By default, one per usable core.")
@click.option(
    "--start",
    "start_path",
    type=flags.FILE,
    help="Continue from this model, whose classes, rate, window, width and depth then apply.",
)
@click.option("--bfloat16", is_flag=True, help="Use mixed precision: faster with hardware bfloat16, otherwise slower.")
@click.option("--overwrite", is_flag=True, help="Allow replacing the model file.")
@flags.quiet_option
def train(
    class_paths: tuple[tuple[str, Path], ...],
    output_path: Path,
    loss: str,
    nu: float | None,
    epochs: int,
    steps: int,
    batch_size: int,
    patience: int,
    rt60: float,
    rate: int,
    fft_size: int,
    width: int,
    depth: int,
    seed: int,
    threads: int | None,
    start_path: Path | None,
    bfloat16: bool,
    overwrite: bool,
    quiet: bool,
) -> None:
    """Train IDLMA's source model on your own stems.

    A stem is an isolated recording of one class, at any sample rate. The stems are convolved with simulated room
    responses and mixed at random gains, with 10% of each class held out for validation. The model file always holds
    the best weights so far, so you can interrupt training at any time after the first epoch.
    """
    paths_by_class = {name: [path for other, path in class_paths if other == name] for name, _ in class_paths}
    if not 2 <= len(paths_by_class) <= limits.MAX_SOURCES or not all(map(str.strip, paths_by_class)):
        raise UsageError(
            f"--source must name from 2 to {limits.MAX_SOURCES} different classes, not {list(paths_by_class)}."
        )
    if fft_size not in FFT_SIZES:
        raise UsageError(f"--fft-size must be one of {', '.join(map(str, FFT_SIZES))}, not {fft_size}.")
    if loss == "gauss" and nu:
        raise UsageError("--nu does not apply to --loss gauss; omit it, or give --loss t.")
    flags.check_output_path("--out", output_path, protected_paths=[path for _, path in class_paths])
    printable_path = escape_unprintable(output_path)
    if output_path.exists() and not overwrite:
        raise BssError(f"{printable_path} exists already. Give another --out, or --overwrite to replace it.")
    extras.require_extra("train", "bss train")
    if initial_model := load_model(str(start_path)) if start_path else None:
        if initial_model.classes != tuple(paths_by_class):
            raise UsageError(
                f"--source must name the classes of --start in their order: {', '.join(initial_model.classes)}."
            )
        rate, fft_size = initial_model.rate, initial_model.stft.size
        width, depth = len(initial_model.weights["input_weight"]), count_blocks(initial_model.weights)
    shapes = get_weight_shapes(len(paths_by_class), fft_size, width, depth).values()
    if (byte_count := 4 * sum(map(math.prod, shapes))) > 0.99 * limits.MAX_MODEL_BYTES:
        raise UsageError(
            f"The model would take {byte_count / 1e6:.0f} MB, and --model reads at most "
            f"{limits.MAX_MODEL_BYTES / 1e6:g} MB. Lower --width or --depth."
        )

    config = TrainingConfig(
        sample_rate=rate,
        fft_size=fft_size,
        hidden_width=width,
        block_count=depth,
        degrees_of_freedom=(nu or DEFAULT_NU) if loss == "t" else None,
        max_rt60_seconds=rt60,
        batch_size=batch_size,
        max_epochs=epochs,
        steps_per_epoch=steps,
        max_epochs_without_improvement=patience,
        seed=seed,
        use_bfloat16=bfloat16,
    )
    best_epoch = 0
    try:
        with terminal.ProgressBar(quiet) as progress_bar:
            for epoch in training.train_model(
                paths_by_class, output_path, config, threads, progress_bar, terminal.print_warnings, initial_model
            ):
                best_epoch = epoch.number if epoch.weights else best_epoch
                if not quiet:
                    progress_bar.clear()
                    losses = f"training loss {epoch.training_loss:.4f}, validation loss {epoch.validation_loss:.4f}"
                    terminal.print_status(f"Epoch {epoch.number}/{epochs}: {losses}")
    finally:
        if best_epoch and not quiet:
            terminal.print_status(f"Kept the weights of epoch {best_epoch}, the best, in {printable_path}.")
    click.echo(printable_path)
