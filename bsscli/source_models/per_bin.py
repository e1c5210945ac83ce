"""The source model of frequency-domain ICA, in which frequency bins are independent (Smaragdis 1998)."""

import numpy as np

from bsscli.numerics.outer_products import OutputPower
from bsscli.numerics.parallel import map_parallel
from bsscli.source_models.base import SourceModel


class PerBinLaplaceModel(SourceModel):
    """The Laplace density, with contrast function G = 2|y|."""

    def compute_weights(self, outputs: OutputPower, bins: slice) -> np.ndarray:
        power = outputs.compute_block(bins)
        return np.divide(1, np.sqrt(power, out=power), out=power)

    def compute_cost(self, outputs: OutputPower) -> float:
        return 2 * sum(map_parallel(lambda bins: float(np.sqrt(outputs.compute_block(bins)).sum()), outputs.blocks))
