import os

import numpy as np
import pytest

from bsscli.config import limits
from bsscli.config.side_files import read_limited_bytes
from bsscli.errors import UsageError
from bsscli.neural.model_file import load_model


def test_read_limited_bytes_limits_a_pipe():
    read_descriptor, write_descriptor = os.pipe()
    with os.fdopen(read_descriptor, "rb"):
        os.write(write_descriptor, bytes(11))
        os.close(write_descriptor)
        with pytest.raises(UsageError, match="for --rttm"):
            read_limited_bytes(f"/dev/fd/{read_descriptor}", 10, "--rttm")


@pytest.mark.parametrize(("save", "message"), [(np.savez, "npz exceeds"), (np.savez_compressed, "decompressed")])
def test_load_model_rejects_oversized_archive(tmp_path, monkeypatch, save, message):
    monkeypatch.setattr(limits, "MAX_MODEL_BYTES", 10_000)
    save(tmp_path / "model.npz", header=np.zeros(10_000))
    with pytest.raises(UsageError, match=message):
        load_model(str(tmp_path / "model.npz"))
