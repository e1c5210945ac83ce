"""Training of IDLMA's network with PyTorch."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from bsscli.dsp.stft import Stft
from bsscli.errors import InputError
from bsscli.neural.augmentation import TrainingExampleGenerator
from bsscli.neural.network import (
    Backend,
    compute_band_levels,
    enhance_outputs,
    expand_to_bins,
    forward,
    initialize_weights,
    pool_into_bands,
)
from bsscli.progress import ProgressCallback

TORCH_BACKEND = Backend(torch, torch.relu_)
VALIDATION_BATCH_COUNT = 24
VALIDATION_FRACTION = 0.1
LEARNING_RATE, FINE_TUNING_FACTOR = 6e-3, 1 / 3
WARM_UP_STEPS = 30
LOSS_FLOOR = 3e-3
"""The offset δ of power and variance in the loss, relative to the mean power of the band."""
DISTORTION_WEIGHT = 0.15
MIN_DISTORTION = 1e-3
"""Relative to the mixture's energy. An example earns nothing for a lower error."""


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    sample_rate: int
    fft_size: int
    hidden_width: int
    block_count: int
    degrees_of_freedom: float | None
    """The parameter ν of the Student's t loss. None selects the Gaussian loss."""
    max_rt60_seconds: float
    batch_size: int
    max_epochs: int
    steps_per_epoch: int
    max_epochs_without_improvement: int
    seed: int
    use_bfloat16: bool

    @property
    def stft(self) -> Stft:
        return Stft(self.fft_size, self.fft_size // 2)


@dataclass(frozen=True)
class EpochResult:
    number: int
    training_loss: float
    validation_loss: float
    weights: dict[str, np.ndarray] | None
    """None unless `validation_loss` is the lowest so far."""


def compute_loss(power: torch.Tensor, variance: torch.Tensor, nu: float | None) -> torch.Tensor:
    """Return the mean negative log-likelihood of `power`, offset to be zero where `variance` equals `power`."""
    ratio = (power + LOSS_FLOOR) / (variance + LOSS_FLOOR)
    data_term = ratio - 1 if nu is None else (1 + nu / 2) * torch.log1p(2 * (ratio - 1) / (nu + 2))
    return (data_term - ratio.log()).mean()


def _compute_power(spectra: torch.Tensor) -> torch.Tensor:
    return spectra.real.square() + spectra.imag.square()


def train_network(
    class_signals: Sequence[np.ndarray],
    config: TrainingConfig,
    progress: ProgressCallback,
    trained_weights: Mapping[str, np.ndarray] | None = None,
) -> Iterator[EpochResult]:
    """Train on one signal per class, with early stopping on the loss of the last `VALIDATION_FRACTION` of each.

    `trained_weights` replace the random initialization.
    """
    rng, device = np.random.default_rng(config.seed), "cuda" if torch.cuda.is_available() else "cpu"
    class_count = len(class_signals)
    fine_tuning_scale = FINE_TUNING_FACTOR if trained_weights else 1
    initial_weights = trained_weights or initialize_weights(
        class_count, config.fft_size, config.hidden_width, config.block_count, rng
    )
    weights = {name: torch.tensor(values, device=device).requires_grad_() for name, values in initial_weights.items()}
    generator = TrainingExampleGenerator(
        config.stft, config.sample_rate, config.max_rt60_seconds, config.batch_size, device, rng
    )
    splits = (np.split(signal, [round((1 - VALIDATION_FRACTION) * len(signal))]) for signal in class_signals)
    training_signals, validation_signals = zip(*splits, strict=True)
    validation_batches = [generator.draw_batch(validation_signals) for _ in range(VALIDATION_BATCH_COUNT)]

    def compute_batch_loss(batch: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
        outputs, sources = batch
        power = _compute_power(torch.cat([outputs, outputs.sum(dim=1, keepdim=True), sources], dim=1))
        bands = pool_into_bands(power, TORCH_BACKEND)
        levels = compute_band_levels(bands[class_count])
        input_power, target_power = (bands / levels).split(class_count + 1)
        with torch.autocast(device, torch.bfloat16, enabled=config.use_bfloat16):
            variance = forward(weights, input_power, TORCH_BACKEND)
        # The likelihood suits the demixing, and the distortion the post-filter.
        enhance_outputs(estimates := outputs.clone(), power[:, :class_count], expand_to_bins(variance * levels) + 1e-12)
        distortion = _compute_power(estimates - sources).sum(dim=(0, 3)) / power[:, class_count].sum(dim=(0, 2))
        return (
            compute_loss(target_power, variance, config.degrees_of_freedom)
            + DISTORTION_WEIGHT * torch.log1p(distortion / MIN_DISTORTION).mean()
        )

    optimizers = _build_optimizers(weights)
    step_count, best_epoch, best_loss = config.max_epochs * config.steps_per_epoch, 0, np.inf
    for epoch in range(1, config.max_epochs + 1):
        losses = []
        for step in range((epoch - 1) * config.steps_per_epoch, epoch * config.steps_per_epoch):
            progress("training", step, step_count)
            loss = compute_batch_loss(generator.draw_batch(training_signals))
            loss.backward()
            torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)
            for optimizer in optimizers:
                optimizer.param_groups[0]["lr"] = (
                    fine_tuning_scale * LEARNING_RATE * min((step + 1) / WARM_UP_STEPS, 1 - step / step_count)
                )
                optimizer.step()
                optimizer.zero_grad()
            losses.append(loss.detach())
        with torch.no_grad():
            validation_loss = float(np.mean([compute_batch_loss(batch).item() for batch in validation_batches]))
        if not np.isfinite(validation_loss):
            raise InputError(
                f"Training diverged: the validation loss of epoch {epoch} is {validation_loss}. "
                "Try another --seed, or --loss t."
            )
        checkpoint = None
        if validation_loss < best_loss:
            best_epoch, best_loss = epoch, validation_loss
            checkpoint = {name: values.numpy(force=True).copy() for name, values in weights.items()}
        yield EpochResult(epoch, torch.stack(losses).mean().item(), validation_loss, checkpoint)
        if epoch - best_epoch >= config.max_epochs_without_improvement:
            return


def _build_optimizers(weights: dict[str, torch.Tensor]) -> list[torch.optim.Optimizer]:
    """Use Muon for the hidden matrices, and Adam for the other weights."""
    hidden_names = [name for name in weights if name.startswith(("expansion_weight", "projection_weight"))]
    return [
        torch.optim.Muon([weights[name] for name in hidden_names], weight_decay=0.02, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam(
            [weights[name] for name in weights if name not in hidden_names], betas=(0.9, 0.98), fused=True
        ),
    ]
