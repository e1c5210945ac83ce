"""Training of a model file from directories of stems."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bsscli.io.atomic_writes import open_staging_directory, replace_atomically
from bsscli.io.training_audio import find_stems, load_stems
from bsscli.neural.model_file import TrainedModel
from bsscli.neural.training import EpochResult, TrainingConfig, train_network
from bsscli.numerics.parallel import count_usable_cores
from bsscli.progress import ProgressCallback


def train_model(
    paths_by_class: Mapping[str, Sequence[Path]],
    output_path: Path,
    config: TrainingConfig,
    thread_count: int | None,
    progress: ProgressCallback,
    report_warnings: Callable[[list[str]], None],
    initial_model: TrainedModel | None,
) -> Iterator[EpochResult]:
    """Train on each class's files and directories. After every epoch, `output_path` holds the best weights so far."""
    stems_by_class = {name: find_stems(name, paths) for name, paths in paths_by_class.items()}
    with open_staging_directory(output_path.resolve()):  # An unwritable directory fails before the first epoch.
        pass
    torch.set_num_threads(thread_count or count_usable_cores())
    rng = np.random.default_rng(config.seed)
    with ExitStack() as exit_stack:
        class_signals = []
        for name, paths in stems_by_class.items():
            # The end of each signal is the validation set, which must not depend on the order of the file names.
            shuffled_paths = [paths[index] for index in rng.permutation(len(paths))]
            signal, warnings = load_stems(name, shuffled_paths, config.sample_rate, exit_stack, progress)
            class_signals.append(signal)
            report_warnings(warnings)
        for epoch in train_network(class_signals, config, progress, initial_model.weights if initial_model else None):
            if epoch.weights:
                record = _build_training_record(config, epoch)
                model = TrainedModel(tuple(stems_by_class), config.sample_rate, config.stft, epoch.weights, record)
                with replace_atomically(output_path) as temporary_path:
                    model.save(temporary_path)
            yield epoch


def _build_training_record(config: TrainingConfig, epoch: EpochResult) -> dict[str, Any]:
    """Return the `training` entry of the model header. Its keys are part of the file format."""
    return {
        "rate": config.sample_rate,
        "fft_size": config.fft_size,
        "width": config.hidden_width,
        "depth": config.block_count,
        "nu": config.degrees_of_freedom,
        "rt60": config.max_rt60_seconds,
        "epochs": config.max_epochs,
        "steps": config.steps_per_epoch,
        "batch_size": config.batch_size,
        "patience": config.max_epochs_without_improvement,
        "seed": config.seed,
        "bfloat16": config.use_bfloat16,
        "epoch": epoch.number,
        "validation_loss": epoch.validation_loss,
    }
