"""`bss train`, with a small network."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import resample_poly

from bsscli.neural import model_file, network
from tests.support import simulated_rooms
from tests.support.audio_fixtures import load_report, read_audio_file, write_audio_file
from tests.support.synthetic_music import synthesize_notes

torch = pytest.importorskip("torch", reason='bss train needs PyTorch; install it with: pip install ".[train]"')

from bsscli.neural import training  # noqa: E402

SMALL_NETWORK_COMMAND = (
    "train -s notes notes -s voice voice --rate 8000 --fft-size 256 --width 16 --depth 2 --rt60 0.2 --threads 1"
)
SHORT_RUN_COMMAND = f"{SMALL_NETWORK_COMMAND} --epochs 2 --steps 3"


@pytest.fixture(autouse=True)
def stems(bss, monkeypatch):
    """One class is at the model's rate, and the other in stereo at another rate, in a subdirectory."""
    monkeypatch.setattr(training, "VALIDATION_BATCH_COUNT", 2)
    monkeypatch.setattr("bsscli.neural.augmentation.RESPONSE_COUNT", 20)
    rng = np.random.default_rng(7)
    for index in range(4):
        write_audio_file(f"voice/{index}.flac", 0.05 * simulated_rooms.synthesize_speech(1, 4, rng)[0])
        write_audio_file(
            f"notes/more/{index}.wav", np.outer(resample_poly(synthesize_notes(4, rng), 3, 2), [0.05, 0.1]), rate=12000
        )


def test_trained_model_separates_unseen_audio_in_class_order(bss):
    assert bss(f"{SMALL_NETWORK_COMMAND} --epochs 2 --steps 120 -o band.npz").stdout == "band.npz\n"
    rng = np.random.default_rng(8)
    for degrees in ((-40, 35), (35, -40)):
        images = 0.05 * simulated_rooms.simulate_images(
            np.array([synthesize_notes(5, rng), simulated_rooms.synthesize_speech(1, 5, rng)[0]]), degrees, 2, rng
        )
        bss(
            "separate -m idlma --model band.npz --plain --overwrite", write_audio_file("song.wav", images.sum(axis=0).T)
        )
        outputs = np.transpose([read_audio_file(f"separated/song/source_{number}.wav") for number in (1, 2)])
        order, snr = simulated_rooms.match_sources(outputs, images[:, 0].T)
        assert order == [0, 1]
        assert snr > 10
    assert [source["name"] for source in load_report("separated/song")["sources"]] == ["notes", "voice"]


def test_model_with_three_classes_gives_three_sources(bss):
    write_audio_file("hiss.wav", 0.1 * np.random.default_rng(0).normal(size=12 * simulated_rooms.RATE))
    bss(f"{SHORT_RUN_COMMAND} -s hiss hiss.wav")
    bss("separate -m idlma --model model.npz", write_audio_file("three.wav", simulated_rooms.simulate_scene(3, 4)[0]))
    assert [source["name"] for source in load_report("separated/three")["sources"]] == ["notes", "voice", "hiss"]
    assert "3 sources with 2" in bss("separate three.wav -m idlma --model model.npz --channels 1,2", status=1).stderr


def test_train_weights_are_determined_by_seed_and_loss(bss):
    def train_input_weights(options):
        bss(f"{SHORT_RUN_COMMAND} --overwrite {options}")
        return model_file.load_model("model.npz").weights["input_weight"].tobytes()

    first, repeated, *others = map(train_input_weights, ["--seed 1", "--seed 1", "--seed 2", "--seed 1 --loss gauss"])
    assert first == repeated
    assert first not in others


def test_forward_matches_between_numpy_and_pytorch():
    weights = model_file.load_model(None).weights
    power = np.random.default_rng(0).exponential(size=(3, network.SUBBANDS_PER_BAND, 32, 2, 20)).astype(np.float32)
    tensors = {name: torch.from_numpy(values) for name, values in weights.items()}
    torch_variances = network.forward(tensors, torch.from_numpy(power), training.TORCH_BACKEND)
    np.testing.assert_allclose(network.forward(weights, power), torch_variances.numpy(), rtol=1e-3)


def test_compute_loss_is_minimal_at_true_variance_and_has_gaussian_limit():
    power = torch.tensor([0.1, 1.0, 7.0], dtype=torch.float64)
    for nu in (None, 3):
        assert training.compute_loss(power, power, nu) == 0
        assert min(training.compute_loss(power, power * factor, nu) for factor in (0.9, 1.1)) > 0
    gaussian_loss = training.compute_loss(power, power / 5, None).item()
    assert training.compute_loss(power, power / 5, 3) < gaussian_loss
    assert training.compute_loss(power, power / 5, 1e7).item() == pytest.approx(gaussian_loss, rel=1e-5)


def test_train_stops_early_without_improvement(bss, monkeypatch):
    monkeypatch.setattr(training, "LEARNING_RATE", 0)
    log = bss(f"{SMALL_NETWORK_COMMAND} --epochs 9 --steps 1 --patience 2").stderr
    assert log.count("validation loss") == 3
    assert model_file.load_model("model.npz").training["epoch"] == 1


def test_train_keeps_best_weights_on_interrupt(bss, monkeypatch):
    def diverge_then_interrupt(bar, stage, done, total):
        if stage == "training" and done == 20:
            monkeypatch.setattr(training, "LEARNING_RATE", 1)
        if stage == "training" and done == 31:
            raise KeyboardInterrupt

    monkeypatch.setattr("bsscli.cli.terminal.ProgressBar.__call__", diverge_then_interrupt)
    log = bss(f"{SMALL_NETWORK_COMMAND} --epochs 9 --steps 10", status=130).stderr
    assert "Epoch 3/9" in log
    assert "Kept the weights of epoch 2" in log
    assert model_file.load_model("model.npz").training["epoch"] == 2


@pytest.mark.parametrize(
    ("write_stems", "expected_message"),
    [
        (lambda: Path("extra").mkdir(), "extra holds no audio files"),
        (lambda: None, "extra cannot be opened"),
        (
            lambda: write_audio_file("extra/a.wav", np.zeros(9)).write_text("not audio"),
            "a.wav is damaged, or is not audio",
        ),
        (lambda: write_audio_file("extra/a.wav", np.full(9000, np.nan), "FLOAT"), "a.wav"),
        (lambda: write_audio_file("extra/a.wav", np.zeros(200_000)), "hold 0.0 s of sound"),
    ],
)
def test_train_rejects_invalid_stems_before_first_epoch(bss, write_stems, expected_message):
    write_stems()
    log = bss(f"{SHORT_RUN_COMMAND} -s third extra", status=1).stderr
    assert expected_message in log
    assert "Epoch" not in log
    assert not Path("model.npz").exists()


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("train -s a voice -s a notes", "different classes, not ['a']"),
        (f"{SHORT_RUN_COMMAND} --fft-size 300", "--fft-size must be one of"),
        (f"{SHORT_RUN_COMMAND} --fft-size 4096 --width 1024 --depth 64", "Lower --width or --depth"),
        (f"{SHORT_RUN_COMMAND} --loss gauss --nu 3", "--nu does not apply to --loss gauss"),
    ],
)
def test_train_rejects_invalid_options(bss, command, expected_message):
    assert expected_message in bss(command, status=2).stderr


def test_train_continues_from_a_model(bss):
    bss(f"{SMALL_NETWORK_COMMAND} --epochs 1 --steps 1 --out first.npz")
    bss("train -s notes notes -s voice voice --start first.npz --epochs 1 --steps 1 --seed 3 --threads 1")
    with np.load("first.npz") as first, np.load("model.npz") as second:
        assert 0 < np.abs(second["enter"] - first["enter"]).max() < 1e-3
    assert "notes, voice" in bss("train -s voice voice -s notes notes --start first.npz -o x.npz", status=2).stderr


def test_train_writes_keys_of_format_1(bss):
    bss(f"{SMALL_NETWORK_COMMAND} --epochs 1 --steps 3 --patience 4 --seed 5 --nu 6")
    with np.load("model.npz") as archive:
        keys, record = set(archive), json.loads(archive["header"].item())["training"]
    block_keys = {f"{key}.{index}" for key in ("expand", "bias", "across", "contract") for index in (0, 1)}
    assert keys == {"header", "enter", "place", "leave", "prior", *block_keys}
    assert record.pop("validation_loss") > 0
    assert record == {
        "rate": 8000,
        "fft_size": 256,
        "width": 16,
        "depth": 2,
        "nu": 6,
        "rt60": 0.2,
        "epochs": 1,
        "steps": 3,
        "batch_size": 4,
        "patience": 4,
        "seed": 5,
        "bfloat16": False,
        "epoch": 1,
    }


def test_train_does_not_replace_model_without_overwrite(bss):
    Path("model.npz").write_text("hours of work")
    assert "--overwrite" in bss(SHORT_RUN_COMMAND, status=1).stderr
    assert Path("model.npz").read_text() == "hours of work"
