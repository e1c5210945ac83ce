"""The declaration of a separation method."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from bsscli.config.options import Options
from bsscli.methods.pca import whiten_for_demixing
from bsscli.methods.problem import Problem
from bsscli.solvers.base import Solver


@dataclass(frozen=True, kw_only=True)
class Method:
    name: str
    summary: str
    paper: str
    apply_pca: Callable[[Problem], Problem] = whiten_for_demixing
    """The PCA step, which runs before `build` and provides `Problem.whitened`."""
    build: Callable[[Problem], Solver]
    defaults: Mapping[str, Any]
    """The per-method options that the method accepts. `iterations` is the upper limit for the stopping rule."""
    plain_defaults: Mapping[str, Any] = field(default_factory=dict)
    """The overrides of `defaults` that give the published method."""
    choices: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    validate_options: Callable[[Options], None] = lambda options: None
    """Raises UsageError for options that violate a constraint specific to this method."""

    monotone: bool = False
    """With the default options, no iteration increases the cost."""
    needs_close_microphones: bool = False
    """The problem has `bleed_db`, and source k belongs to channel k."""
    needs_geometry: bool = False
    underdetermined: bool = False
    """The method allows more sources than channels."""
    can_skip_pca: bool = False
    """The method accepts `--no-pca`, because its solver supports more channels than sources."""
    time_domain: bool = False
    """The solver receives the waveforms as one real-valued bin, with no STFT and no initial estimate."""
    uses_turns: bool = False
    """The problem has `guidance`, and the filter is estimated anew for each chunk of the recording."""
    uses_initial_estimate: bool = True
    """Without `--plain`, the problem has an initial estimate whenever there are enough channels."""
    realigns_permutations: bool = True
    """After the last iteration, the outputs of each bin are permuted to match the initial estimate."""
    uses_own_alignment: Callable[[Options], bool] = lambda options: False
    """Whether the options select the method's own permutation alignment, which an initial estimate would override."""
    choose_window_ms: Callable[[int, int], float | None] = lambda source_count, channel_count: None
    """The default STFT window. None selects the window search or, with no initial estimate, the `--plain` window."""
    post_filter: Literal["crosstalk", "neural"] = "crosstalk"
    """The post-filter that the pipeline applies to a linear filter's outputs. "neural" uses the `model` option."""
    fixes_order: Callable[[Options], bool] = lambda options: False
    """Whether the method defines the order of its outputs."""
    get_source_count: Callable[[Options], int | None] = lambda options: None
    """The number of sources, if the options determine it."""
    compute_model_sha256: Callable[[Options], str | None] = lambda options: None
    """The digest of the trained model that the result depends on."""
    output_count: int | None = None
    """The number of outputs, if it differs from the number of sources."""
    count_extra_arrays: Callable[[int, int], float] = lambda source_count, channel_count: 0
    """For the memory estimate: how many more float32 (bins, frames) arrays it holds than a demixing solver."""

    @property
    def is_online(self) -> bool:
        """Whether the filters follow the recording with exponential forgetting, so that it needs no segments."""
        return "half_life" in self.defaults
