import os

import pytest

from bsscli.io import descriptors
from tests.support.audio_fixtures import FAST_FLAGS


def test_separate_duplicates_no_descriptor_on_windows(bss, talk, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(descriptors, "IS_WINDOWS", True)
        patch.setattr(os, "dup", lambda descriptor: pytest.fail(f"descriptor {descriptor} was duplicated"))
        bss(f"separate talk.wav {FAST_FLAGS} --format pcm16")
