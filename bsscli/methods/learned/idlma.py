"""Independent deeply learned matrix analysis."""

import numpy as np

from bsscli.config.options import Options
from bsscli.errors import UsageError
from bsscli.methods.base import Method
from bsscli.methods.problem import Problem, require
from bsscli.neural import model_file
from bsscli.neural.inference import NeuralVarianceEstimator
from bsscli.solvers.demixing.idlma import IdlmaSolver
from bsscli.solvers.demixing.update_rules import UPDATE_RULES
from bsscli.source_models.nmf import NmfModel

PUBLISHED_INFERENCE_INTERVAL = 10
"""The number of iterations between forward passes of the network in the paper."""


def _build_solver(problem: Problem) -> IdlmaSolver:
    options, stft = problem.options, problem.stft
    model = model_file.load_model(options.model)
    estimator = NeuralVarianceEstimator(model, problem.rate)
    whitened, demixing = problem.whitened, problem.initialize_demixing()
    sample_count, class_count = stft.count_samples(whitened.frame_count), len(model.classes)

    def estimate_source_spectra(images: np.ndarray) -> np.ndarray:
        """Convert through the time domain, because the network has a shorter STFT window than the filters."""
        outputs = stft.compute_istft(images, sample_count)
        outputs[:class_count] = estimator.apply_masks(outputs[:class_count])
        return stft.compute_stft(outputs, whitened.bin_count)

    if problem.initial_estimate is None:
        images = np.repeat(problem.spectra[:, :1] / problem.source_count, problem.source_count, axis=1)
    else:
        images = whitened.project_back(demixing)
        permutation = estimator.find_class_permutation(stft.compute_istft(images, sample_count))
        images, demixing = images[:, permutation], demixing[:, permutation]
    inference_interval = PUBLISHED_INFERENCE_INTERVAL if options.plain else 1
    needs_nmf = not options.plain or problem.source_count > class_count
    nmf = NmfModel(*problem.draw_nmf_factors()) if needs_nmf else None
    rule = UPDATE_RULES[require(options.update)]
    return IdlmaSolver(
        (whitened, demixing),
        images,
        estimate_source_spectra,
        rule,
        inference_interval,
        options.nu,
        model.classes,
        nmf,
        not options.plain,
    )


def _validate_options(options: Options) -> None:
    classes = model_file.load_model(options.model).classes
    if options.sources != "auto" and options.sources < len(classes):
        raise UsageError(
            f"The model has {len(classes)} classes ({', '.join(classes)}), but --sources is {options.sources}. "
            f"Give --sources {len(classes)} or more, or train another model with `bss train`."
        )
    if options.doa:
        raise UsageError("idlma orders its sources by the classes of the model; omit --doa.")


IDLMA = Method(
    name="idlma",
    summary="A neural network models and labels the sources: speech and background, or the classes of your --model.",
    paper="Makishima and others 2019, Independent deeply learned matrix analysis",
    build=_build_solver,
    defaults={"iterations": 5, "bases": 24, "update": "ip2", "model": None, "nu": None},
    plain_defaults={"iterations": 100, "update": "ip"},
    choices={"update": tuple(UPDATE_RULES)},
    validate_options=_validate_options,
    realigns_permutations=False,
    post_filter="neural",
    fixes_order=lambda options: True,
    get_source_count=lambda options: len(model_file.load_model(options.model).classes),
    compute_model_sha256=lambda options: model_file.compute_model_sha256(options.model),
    count_extra_arrays=lambda source_count, channel_count: 6 * source_count,
)
